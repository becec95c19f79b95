#include "system/job.hpp"

#include <csignal>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

TUTTI_OVER_EVERY_ROUTE(death);

job with_victim(job plan, int victim) {
  plan.victims = {victim};
  return plan;
}

TEST_P(death, ends_waiting_operations_with_the_rank_and_survivors_still_talk) {
  run_ranks(with_victim(ranks(3), 2), [](node& self, const communicator& world) {
    if (world.rank() == 2) {
      for (const int peer : {0, 1})
        ASSERT_OK(world.probe(peer, label).wait());
      ::raise(SIGKILL);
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
    const rank other = 1 - world.rank().value();
    auto greeting = world.send(other, label, pattern(100'000, 1));
    EXPECT_TRUE(
        same(world.receive(other, label, bytes(100'000)).wait().value().data, pattern(100'000, 1)));
  });
}

TEST_P(death, in_the_middle_of_large_transfers_both_ways) {
  run_ranks(with_victim(ranks(2), 1), [](node&, const communicator& world) {
    const rank peer = 1 - world.rank().value();
    const bytes out(32 << 20, std::byte{1});
    bytes in(out.size());
    ASSERT_OK(world.barrier().wait());
    auto send = world.send(peer, label, out);
    auto receive = world.receive(peer, label, in);
    // The victim dies on a message that comes right behind the go-ahead for its own transfer.
    if (world.rank() == 1)
      world.receive(0, tag{2}, bytes{}).then([](auto&) { ::raise(SIGKILL); }, [](auto&) {});
    else
      (void)world.send(1, tag{2}, bytes{});
    EXPECT_FAILS(send.wait(), errc::peer_died, "rank 1");
    EXPECT_FAILS(receive.wait(), errc::peer_died, "rank 1");
  });
}

TEST_P(death, during_allreduces_fails_every_survivor_with_the_rank) {
  run_ranks(with_victim(ranks(5), 3), [](node&, const communicator& world) {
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
  });
}

TUTTI_OVER_EVERY_ROUTE(frozen_peer);

/// Rank 1 freezes rank 0 once a transfer between them is under way, and lets it go on later.
TEST_P(frozen_peer, writes_nothing_into_a_receive_that_has_timed_out) {
  run_ranks(ranks(2), [](node&, const communicator& world) {
    const pid_t peer = exchange_pids(world);
    bytes buffer(32 << 20, std::byte{1});
    for (int round = 0; round < 6; ++round) {
      if (world.rank() == 0) {
        const auto sent = world.send(1, label, buffer).wait();
        EXPECT_TRUE(sent || sent.error().code() == errc::peer_gave_up);
        ASSERT_OK(world.barrier().wait());
        continue;
      }
      ASSERT_OK(world.probe(0, label).wait());
      // At first the sender is frozen before it can claim a chunk, and later perhaps within one.
      if (round < 2)
        freeze(peer);
      auto receive = world.receive(0, label, buffer, within(round * 1ms));
      freeze(peer);
      // A claim outlasts the deadline, so give the receive a while and then thaw the claimer.
      EXPECT_FAILS(world.probe(0, tag{2}, within(20ms)).wait(), errc::timed_out);
      EXPECT_TRUE(receive.ended() || (round >= 2 && GetParam().name == std::string{"shm"}));
      if (!receive.ended())
        ::kill(peer, SIGCONT);
      const auto got = receive.wait();
      EXPECT_TRUE(got ? round > 0 : got.error().code() == errc::timed_out);
      std::ranges::fill(buffer, std::byte{});
      ::kill(peer, SIGCONT);
      ASSERT_OK(world.barrier().wait());
      EXPECT_TRUE(same(buffer, bytes(buffer.size())));
    }
  });
}

TEST_P(frozen_peer, does_not_hold_a_send_past_its_deadline_nor_read_its_buffer_afterwards) {
  run_ranks(ranks(2), [](node&, const communicator& world) {
    const pid_t peer = exchange_pids(world);
    bytes buffer(1 << 20, std::byte{1});
    if (world.rank() == 0) {
      auto receive = world.receive(1, label, buffer);
      ASSERT_OK(world.barrier().wait());
      EXPECT_FAILS(receive.wait(), errc::peer_gave_up);
      EXPECT_OK(world.barrier().wait());
      return;
    }
    ASSERT_OK(world.barrier().wait());
    freeze(peer);
    auto send = world.send(0, label, buffer, within(20ms));
    // These put the retraction some polls behind the announcement, so the peer does start to read.
    for (int i = 0; i < 200; ++i)
      (void)world.send(0, tag{3}, bytes{});
    EXPECT_FAILS(send.wait(), errc::timed_out);
    std::ranges::fill(buffer, std::byte{2});
    ::kill(peer, SIGCONT);
    EXPECT_OK(world.barrier().wait());
  });
}

} // namespace
} // namespace tutti::test
