// What happens to an authenticated peer that sends a length or an index that is out of range.

#include "actors/remote/wire.hpp"
#include "fuzz/mirror.hpp"

#include <tutti/remote.hpp>

#include <caf/send.hpp>
#include <gmock/gmock.h>

namespace tutti::fuzz::limits {

using namespace detail;
using test::bytes;
using test::label;

struct a_peer : testing::Test {
  explicit a_peer(mirror::likeness kind = mirror::likeness::tcp) : peer(kind) {}

  /// Reflects all frames before the first of that kind, and returns that one instead.
  mirror::utterance intercept(frame_kind kind, std::optional<letter_kind> of_letter = {}) {
    for (; peer.speaks(); peer.reflect(1)) {
      const frame_header& next = peer.said.front().header;
      if (kind_of(next) == kind && (!of_letter || form_of(next).kind == of_letter))
        return peer.take();
    }
    throw std::runtime_error{"the node said no such thing"};
  }

  /// A handle that leads through the peer, and so back to an actor which counts its messages.
  caf::actor look_up_counter() {
    EXPECT_OK(peer.node().publish("counter", counter));
    auto found = peer.node().lookup(1, "counter");
    peer.reflect();
    auto remote = peer.cluster.finish(found).value();
    EXPECT_NE(remote.node(), counter.node());
    return remote;
  }

  void expect_refusal(std::string_view words) {
    peer.cluster.settle();
    ASSERT_TRUE(bystander.ended());
    EXPECT_FAILS(bystander.wait(), errc::protocol_error, words);
    EXPECT_EQ(delivered, 0);
  }

  void TearDown() override {
    peer.hang_up();
    caf::anon_send_exit(counter, caf::exit_reason::kill);
  }

  int delivered = 0;
  mirror peer;
  request<status> bystander = peer.world().probe(1, tag{99});
  caf::actor counter = peer.node().spawn_pinned([this](caf::event_based_actor*) -> caf::behavior {
    return {[this](const buffer&) { ++delivered; },
            [this](const std::vector<caf::actor>&) { ++delivered; }};
  });
};

TEST_F(a_peer, that_keeps_to_the_rules_is_served) {
  caf::anon_send(look_up_counter(), buffer{byte_count{50'000}});
  peer.reflect();
  peer.cluster.settle();
  EXPECT_EQ(delivered, 1);
  EXPECT_FALSE(bystander.ended());
}

TEST_F(a_peer, that_has_gone_leaves_no_synchronous_message_to_be_received) {
  auto sent = peer.world().send_synchronous(1, label, bytes(100));
  peer.hear(intercept(frame_kind::eager_synchronous));
  peer.hang_up();
  EXPECT_FAILS(peer.cluster.finish(sent), errc::peer_died);
  EXPECT_FAILS(peer.cluster.finish(peer.world().receive(1, label, bytes(100))), errc::peer_died);
}

TEST_F(a_peer, is_refused_for_an_unknown_kind_of_frame) {
  peer.hear({{.kind = 200}});
  expect_refusal("a frame of kind 200");
}

TEST_F(a_peer, is_refused_for_an_unknown_traffic_class) {
  peer.hear({header_of(frame_kind::eager, 0, traffic{3})});
  expect_refusal("a frame of kind 16");
}

TEST_F(a_peer, is_refused_for_a_source_beyond_the_communicator) {
  auto taken = peer.world().receive(any_source, label, bytes{});
  peer.hear({header_of(frame_kind::eager, 2, {}, {.tag = label.value()})});
  expect_refusal("no rank of its communicator");
  EXPECT_FAILS(peer.cluster.finish(taken), errc::protocol_error);
}

TEST_F(a_peer, is_refused_for_such_a_source_when_a_probe_finds_it) {
  peer.hear({header_of(frame_kind::eager, UINT32_MAX, {}, {.tag = label.value()})});
  EXPECT_FAILS(peer.cluster.finish(peer.world().probe(any_source, label)), errc::protocol_error);
  expect_refusal("no rank of its communicator");
}

TEST_F(a_peer, is_refused_for_sending_beyond_its_credit) {
  for (int i = 0; i < 10; ++i)
    peer.hear({header_of(frame_kind::eager, 0), bytes(10'000)});
  expect_refusal("over a limit");
}

TEST_F(a_peer, is_refused_for_repaying_what_it_has_not_borrowed) {
  peer.hear({header_of(frame_kind::repay, 0), bytes(sizeof(credit), std::byte{1})});
  expect_refusal("over a limit");
}

TEST_F(a_peer, is_refused_for_an_active_message_that_is_too_long) {
  peer.hear({header_of(frame_kind::active, 1), bytes(max_active_message.value() + 1)});
  expect_refusal("over a limit");
}

TEST_F(a_peer, is_refused_for_asking_beyond_the_end_of_a_message) {
  const auto sent = peer.world().send(1, label, bytes(100'000));
  request_to_send message;
  std::memcpy(&message, intercept(frame_kind::request_to_send).payload.data(), sizeof message);
  peer.hear({header_of(frame_kind::clear_to_send, message.id),
             seed{} << clear_to_send_body{.part = {1, UINT64_MAX}}});
  expect_refusal("malformed");
}

TEST_F(a_peer, is_refused_as_soon_as_a_letter_grows_too_long) {
  const mirror::utterance part{header_of(frame_kind::letter_part, 0), bytes(64 << 10)};
  for (std::size_t size = 0; size < largest_letter; size += part.payload.size())
    peer.hear(part);
  EXPECT_FALSE(bystander.ended());
  peer.hear(part);
  expect_refusal("a letter is over 16 MiB");
}

TEST_F(a_peer, is_refused_for_too_many_types) {
  const auto found = peer.node().lookup(1, "counter");
  auto hello = intercept(frame_kind::letter, letter_kind::hello);
  peer.hear(
      {header_of(frame_kind::letter_part, 0), std::exchange(hello.payload, bytes(most_types))});
  peer.hear(hello);
  expect_refusal("more than 65,536 types");
}

TEST_F(a_peer, is_refused_for_a_plain_message_in_the_queue_of_a_stream) {
  caf::anon_send(look_up_counter(), buffer{});
  auto message = intercept(frame_kind::letter, letter_kind::message);
  message.header.word |= std::uint64_t{3} << 60;
  peer.hear(message);
  expect_refusal("a letter is malformed");
}

TEST_F(a_peer, is_refused_for_an_attachment_that_is_shorter_than_it_said) {
  caf::anon_send(look_up_counter(), buffer{byte_count{50'000}});
  auto shortened = intercept(frame_kind::request_to_send);
  shortened.payload[offsetof(request_to_send, size) + 1] = std::byte{1};
  peer.hear(shortened);
  peer.reflect();
  expect_refusal("a letter is malformed");
}

TEST_F(a_peer, is_refused_for_news_that_is_cut_short) {
  peer.hear({header_of(frame_kind::update, 0), bytes(5)});
  peer.cluster.step(std::chrono::milliseconds{20});
  expect_refusal("broke the protocol");
}

TEST_F(a_peer, is_not_sent_a_letter_that_it_would_refuse) {
  SKIP_UNDER_SANITIZERS();
  std::string cause;
  peer.node().on_dead_letters([&](const error& why, std::uint64_t) { cause = why.cause(); });
  const auto remote = look_up_counter();
  caf::anon_send(remote, std::vector(largest_letter / sizeof(named_actor) + 1, remote));
  peer.reflect();
  EXPECT_THAT(cause, testing::HasSubstr("actor handles is over 16 MiB"));
  EXPECT_FALSE(bystander.ended());
}

struct a_peer_on_this_host : a_peer {
  a_peer_on_this_host() : a_peer(mirror::likeness::shm) {}
};

TEST_F(a_peer_on_this_host, is_refused_for_a_chunk_size_that_would_overflow) {
  const auto sent = peer.world().send(1, label, bytes(100'000));
  request_to_send message;
  std::memcpy(&message, intercept(frame_kind::request_to_send).payload.data(), sizeof message);
  peer.claims.cursors[0].open(1, {1, 2});
  peer.hear({header_of(frame_kind::single_copy, message.id),
             seed{} << shared_copy{.size = 100'000, .chunk_size = 1ULL << 63, .epoch = 1}});
  expect_refusal("malformed");
}

} // namespace tutti::fuzz::limits
