// A rank is killed. Where the moment is a matter of microseconds, the rank kills itself.

#include "role.hpp"

#include <csignal>

namespace tutti::test {
namespace {

void death_while_others_wait() {
  auto self = node::start().value();
  const auto world = communicator::world(self);
  if (world.rank() == 2) {
    for (const int peer : {0, 1})
      ASSERT_OK(world.probe(peer, label).wait());
    await_death();
  }
  ASSERT_OK(world.flush(2).wait());
  auto receive = world.receive(2, label, bytes(8));
  auto probe = world.probe(2, any_tag);
  auto send = world.send(2, label, bytes(1 << 20));
  auto flush = world.flush(2);
  EXPECT_FAILS(receive.wait(), errc::peer_died, "receive from rank 2 (host ");
  EXPECT_FAILS(probe.wait(), errc::peer_died);
  EXPECT_FAILS(flush.wait(), errc::peer_died);
  EXPECT_EQ(send.wait().error().peer(), rank{2});
  EXPECT_FAILS(self.send_active(2, {}, bytes{}).wait(), errc::peer_died);
  EXPECT_TRUE(talks_with(world, 1 - world.rank().value()));
  EXPECT_OK(self.stop());
}

void death_in_large_transfers() {
  auto self = node::start().value();
  const auto world = communicator::world(self);
  const rank peer = 1 - world.rank().value();
  const bytes out(32 << 20, std::byte{1});
  bytes in(out.size());
  ASSERT_OK(world.barrier().wait());
  auto send = world.send(peer, label, out);
  auto receive = world.receive(peer, label, in);
  // The victim dies on a message that comes right behind the clear-to-send for its own transfer.
  if (world.rank() == 1)
    world.receive(0, tag{2}, bytes{}).then([](auto&) { ::raise(SIGKILL); }, [](auto&) {});
  else
    (void)world.send(1, tag{2}, bytes{});
  EXPECT_FAILS(send.wait(), errc::peer_died, "rank 1");
  EXPECT_FAILS(receive.wait(), errc::peer_died, "rank 1");
  EXPECT_OK(self.stop());
}

void death_in_allreduces() {
  auto self = node::start().value();
  const auto world = communicator::world(self);
  for (int round = 0;; ++round) {
    const std::size_t count = round % 2 == 0 ? 200'000 : 1;
    auto call = world.allreduce(std::vector(count, 1), sum);
    if (world.rank() == 3 && round == 4) {
      call.test();
      ::raise(SIGKILL);
    }
    const auto total = call.wait();
    if (!total) {
      EXPECT_FAILS(total, errc::peer_died, "rank 3");
      EXPECT_EQ(total.error().peer(), rank{3});
      break;
    }
    ASSERT_TRUE(*total == std::vector(count, 5));
  }
  const rank next = std::array{1, 2, 4, 0, 0}[world.rank().value()];
  EXPECT_OK(
      wait_all(world.send(next, label, bytes(1)), world.receive(any_source, label, bytes(1))));
  EXPECT_OK(self.stop());
}

const role death_roles[] = {
    {"death-while-others-wait", death_while_others_wait},
    {"death-in-large-transfers", death_in_large_transfers},
    {"death-in-allreduces", death_in_allreduces},
};

} // namespace
} // namespace tutti::test
