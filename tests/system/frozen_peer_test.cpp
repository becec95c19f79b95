#include "support/fabric_under_test.hpp"
#include "system/job.hpp"

#include <csignal>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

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
      EXPECT_FAILS(world.probe(0, tag{2}, within(20ms)).wait(), errc::timed_out);
      // Only a read that a fabric's library has begun outlasts the deadline.
      const bool on_fabric = std::string{GetParam().name} == fabric_under_test();
      EXPECT_TRUE(receive.ended() || (round >= 2 && on_fabric));
      if (!receive.ended())
        ::kill(peer, SIGCONT);
      const auto got = receive.wait();
      EXPECT_TRUE(got ? round > 0 : got.error().code() == errc::timed_out)
          << round << ' ' << (got ? "received" : got.error().message());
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
    // These put the retraction some polls behind the request-to-send, so the peer does start to
    // read.
    for (int i = 0; i < 200; ++i)
      (void)world.send(0, tag{3}, bytes{});
    EXPECT_FAILS(send.wait(), errc::timed_out);
    std::ranges::fill(buffer, std::byte{2});
    ::kill(peer, SIGCONT);
    EXPECT_OK(world.barrier().wait());
  });
}

TEST_P(frozen_peer, that_has_matched_gets_the_data_as_it_was_sent_or_an_error) {
  run_ranks(ranks(2), [](node&, const communicator& world) {
    const pid_t peer = exchange_pids(world);
    const bytes sent(32 << 20, std::byte{1});
    bytes buffer = world.rank() == 0 ? bytes(sent.size()) : sent;
    if (world.rank() == 0) {
      auto receive = world.receive(1, label, buffer);
      ASSERT_OK(world.barrier().wait());
      ASSERT_OK(world.receive(1, tag{2}, bytes{}).wait());
      ASSERT_OK(world.send(1, tag{2}, bytes{}).wait());
      const auto got = receive.wait();
      EXPECT_TRUE(got ? same(buffer, sent) : got.error().code() == errc::peer_gave_up);
      EXPECT_OK(world.barrier().wait());
      return;
    }
    ASSERT_OK(world.barrier().wait());
    auto send = world.send(0, label, buffer, within(50ms));
    ASSERT_OK(world.send(0, tag{2}, bytes{}).wait());
    ASSERT_OK(world.receive(0, tag{2}, bytes{}).wait());
    freeze(peer);
    EXPECT_FAILS(world.probe(0, tag{3}, within(100ms)).wait(), errc::timed_out);
    // Only a buffer that a fabric has lent is held past the deadline.
    EXPECT_TRUE(send.ended() || std::string{GetParam().name} == fabric_under_test());
    if (!send.ended())
      ::kill(peer, SIGCONT);
    static_cast<void>(send.wait());
    std::ranges::fill(buffer, std::byte{2});
    ::kill(peer, SIGCONT);
    EXPECT_OK(world.barrier().wait());
  });
}

} // namespace
} // namespace tutti::test
