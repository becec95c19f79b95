// A rank falls silent, or the network loses what it says.

#include "role.hpp"

namespace tutti::test {
namespace {

void frozen_while_idle() {
  auto self = node::start().value();
  const auto world = communicator::world(self);
  ASSERT_OK(world.barrier().wait());
  say("ready");
  if (world.rank() == 0) {
    EXPECT_FAILS(world.receive(any_source, label, bytes{}).wait(), errc::expelled, "declared dead");
    EXPECT_FAILS(self.stop(), errc::expelled);
    return;
  }
  EXPECT_FAILS(world.receive(0, label, bytes{}).wait(), errc::peer_died, "rank 0");
  EXPECT_EQ(self.members(), (std::vector<process>{{1}, {2}}));
  EXPECT_TRUE(talks_with(world, 3 - world.rank().value()));
  say("went on");
  await_sigusr1();
  EXPECT_OK(self.stop());
}

void cut_off() {
  auto self = node::start().value();
  const auto world = communicator::world(self);
  for (int peer = 0; peer < self.size(); ++peer)
    ASSERT_OK(world.flush(peer).wait());
  say("ready");
  if (world.rank() == 2) {
    EXPECT_FAILS(world.receive(any_source, tag{3}, bytes{}).wait(), errc::expelled, "majority");
    return;
  }
  EXPECT_FAILS(world.send(2, label, bytes(8 << 20)).wait(), errc::peer_died, "rank 2");
  EXPECT_TRUE(talks_with(world, 1 - world.rank().value()));
  EXPECT_OK(self.stop());
}

/// At each of two SIGUSR1s, passes messages round the ring and sums. No rank may be taken for dead.
void exchange_at_signals() {
  auto self = node::start().value();
  const auto world = communicator::world(self);
  const int own = world.rank().value();
  const int size = world.size();
  ASSERT_OK(world.barrier().wait());
  say("ready");
  for (int act = 0; act < 2; ++act) {
    await_sigusr1();
    say("exchanging");
    for (int round = 0; round < 6; ++round) {
      const auto message = pattern(std::size_t{40} << (2 * round), round);
      auto out = world.send((own + 1) % size, label, message);
      const auto in = world.receive((own + size - 1) % size, label, bytes(message.size())).wait();
      ASSERT_OK(in);
      EXPECT_TRUE(same(in->data, message));
      EXPECT_OK(out.wait());
    }
    EXPECT_EQ(world.allreduce(std::vector(1000, 1), sum).wait().value(), std::vector(1000, size));
    EXPECT_EQ(std::ssize(self.members()), size);
    say("exchanged");
  }
  await_sigusr1();
  EXPECT_OK(self.stop());
}

const role silence_roles[] = {{"frozen-while-idle", frozen_while_idle},
                              {"cut-off", cut_off},
                              {"exchange-on-cue", exchange_at_signals}};

} // namespace
} // namespace tutti::test
