// Eager messages in parts. The mirror hands the parts back one at a time.

#include "fuzz/mirror.hpp"

namespace tutti::fuzz::parts {

using namespace detail;
using namespace std::chrono_literals;
using test::bytes;
using test::label;
using test::pattern;
using test::same;

struct a_message_in_parts : testing::Test {
  static constexpr std::size_t size = 50'000;
  /// Its head, and four parts.
  static constexpr std::size_t frames = 5;

  void SetUp() override {
    peer.reflect();
    ASSERT_OK(peer.cluster.finish(peer.world().send(1, label, pattern(size, 1))));
    ASSERT_EQ(peer.said.size(), frames);
  }

  void TearDown() override { peer.hang_up(); }

  request<received<bytes>> receive(deadline limit = {}) {
    return peer.world().receive(any_source, label, bytes(size), limit);
  }

  void expect_whole(request<received<bytes>> posted) {
    peer.reflect();
    const auto got = peer.cluster.finish(posted);
    ASSERT_OK(got);
    EXPECT_EQ(got->size.value(), size);
    EXPECT_TRUE(same(got->data, pattern(size, 1)));
    EXPECT_EQ(peer.cluster.pool_counter(0, "unexpected"), 0U);
  }

  mirror peer{mirror::likeness::fabric, {}};
};

struct receive_posted : a_message_in_parts, testing::WithParamInterface<std::size_t> {};

TEST_P(receive_posted, after_so_many_frames_gets_it_whole) {
  peer.reflect(GetParam());
  expect_whole(receive());
}

INSTANTIATE_TEST_SUITE_P(a_message_in_parts, receive_posted,
                         testing::Range<std::size_t>(0, a_message_in_parts::frames + 1));

TEST_F(a_message_in_parts, is_seen_by_a_probe_only_once_it_is_whole) {
  auto probed = peer.world().probe(1, label);
  peer.reflect(frames - 1);
  EXPECT_FALSE(probed.ended());
  peer.reflect();
  EXPECT_EQ(peer.cluster.finish(probed).value().size.value(), size);
  expect_whole(receive());
}

TEST_F(a_message_in_parts, does_not_overrun_a_short_buffer) {
  bytes memory(size);
  auto posted = peer.world().receive(1, label, std::span{memory}.first(size / 2));
  peer.reflect();
  EXPECT_FAILS(peer.cluster.finish(posted), errc::truncated);
  auto wanted = pattern(size / 2, 1);
  wanted.resize(size);
  EXPECT_TRUE(same(memory, wanted));
}

TEST_F(a_message_in_parts, stays_for_the_next_receive_if_a_deadline_passes_halfway) {
  auto first = receive(within(1s));
  peer.reflect(3);
  EXPECT_FAILS(peer.cluster.finish(first), errc::timed_out);
  expect_whole(receive());
}

TEST_F(a_message_in_parts, declines_a_cancel_halfway) {
  auto posted = receive();
  peer.reflect(3);
  posted.cancel();
  expect_whole(std::move(posted));
}

TEST_F(a_message_in_parts, fails_its_receive_and_leaves_nothing_if_its_sender_goes_halfway) {
  auto posted = receive();
  peer.reflect(3);
  peer.hang_up();
  EXPECT_FAILS(peer.cluster.finish(posted), errc::peer_died);
  EXPECT_EQ(peer.cluster.pool_counter(0, "unexpected"), 0U);
}

TEST_F(a_message_in_parts, fails_its_receive_if_the_communicator_is_revoked_halfway) {
  auto posted = receive();
  peer.reflect(3);
  peer.world().revoke();
  EXPECT_FAILS(peer.cluster.finish(posted), errc::revoked);
  peer.reflect();
  EXPECT_EQ(peer.cluster.pool_counter(0, "unexpected"), 0U);
}

TEST_F(a_message_in_parts, gives_its_credit_back) {
  expect_whole(receive());
  // Together they are more than the whole pool.
  for (int i = 0; i < 1000; ++i) {
    const auto sent = peer.world().send(1, label, pattern(size, 1));
    peer.reflect(i % (frames + 1));
    expect_whole(receive());
  }
  EXPECT_EQ(peer.cluster.endpoint_counter(0, 1, "eager_sent"), 1001U);
}

TEST_F(a_message_in_parts, is_refused_if_it_grows_beyond_its_size) {
  auto posted = receive();
  peer.reflect(frames - 1);
  peer.hear({header_of(frame_kind::eager_part, 0), bytes(16 << 10)});
  EXPECT_FAILS(peer.cluster.finish(posted), errc::protocol_error);
}

TEST_F(a_message_in_parts, is_refused_if_another_begins_before_its_end) {
  auto posted = receive();
  const auto head = peer.said.front();
  peer.reflect(2);
  peer.hear(head);
  EXPECT_FAILS(peer.cluster.finish(posted), errc::protocol_error);
}

TEST_F(a_message_in_parts, is_refused_without_its_head) {
  auto posted = peer.world().receive(1, label, bytes(size));
  peer.take();
  peer.reflect();
  EXPECT_FAILS(peer.cluster.finish(posted), errc::protocol_error);
}

} // namespace tutti::fuzz::parts
