// The protocols step by step over sim, where a test decides what happens when.

#include "actors/caf/own_system.hpp"
#include "actors/messaging/overflow_slabs.hpp"
#include "support/sim_cluster.hpp"
#include "transports/catalogue/catalogue.hpp"

#include <deque>

#include <malloc.h>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;
using detail::process_id;

constexpr std::size_t large = 300'000;

struct protocol : testing::Test {
  protocol() { connect(); }

  void connect() {
    EXPECT_OK(job.finish(job[0].flush(1)));
    job.settle();
  }

  sim_cluster job{3};
  bytes data = pattern(large, 1);
  bytes into = bytes(large);
};

TEST_F(protocol, a_message_passes_the_poller_the_endpoint_and_the_pool) {
  auto& endpoint = job.endpoint(1, 0);
  auto& pool = job.core(1).pool_actor();
  auto receive = job[1].receive(0, label, into);
  endpoint.hold();
  pool.hold();
  EXPECT_OK(job.finish(job[0].send(1, label, pattern(8, 1))));
  EXPECT_EQ(job.endpoint_counter(1, 0, "mailbox_queued"), 0U);

  job.settle();
  EXPECT_EQ(job.endpoint_counter(1, 0, "mailbox_queued"), 1U);
  EXPECT_EQ(job.pool_counter(1, "mailbox_queued"), 0U);

  endpoint.release();
  job.settle();
  EXPECT_EQ(job.endpoint_counter(1, 0, "mailbox_queued"), 0U);
  EXPECT_EQ(job.pool_counter(1, "mailbox_queued"), 1U);
  EXPECT_FALSE(receive.ended());

  pool.release();
  EXPECT_OK(job.finish(receive));
}

TEST_F(protocol, a_send_passes_the_endpoint) {
  job.endpoint(0, 1).hold();
  auto send = job[0].send(1, label, pattern(8, 1));
  job.settle();
  EXPECT_FALSE(send.ended());
  job.endpoint(0, 1).release();
  EXPECT_OK(job.finish(send));
}

TEST_F(protocol, a_recall_drops_just_its_own_message_and_only_while_nothing_has_matched_it) {
  std::vector<request<void>> sends;
  for (std::size_t size = 1; size <= 4; ++size)
    sends.push_back(job[0].send(1, label, std::span{data}.first(size)));
  EXPECT_EQ(job.finish(job[1].receive(0, label, into))->size, byte_count{1});
  auto claimed = job.finish(job[1].matched_probe(0, label));
  EXPECT_EQ(job.finish(recall(sends[0])), false);
  EXPECT_EQ(job.finish(recall(sends[1])), false);

  auto first = recall(sends[3]);
  auto again = recall(sends[3]);
  first.cancel();
  EXPECT_EQ(job.finish(first), true);
  EXPECT_EQ(job.finish(again), false);
  EXPECT_EQ(job.finish(job[1].receive(0, label, into))->size, byte_count{3});
  EXPECT_EQ(job.pool_counter(1, "unexpected"), 1U) << "the one that the probe took";
}

TEST_F(protocol, a_recall_needs_a_send_that_has_succeeded_and_a_peer_that_answers) {
  auto big = job[0].send(1, label, data);
  EXPECT_FAILS(job.finish(recall(big)), errc::invalid_argument);
  auto receive = job[1].receive(0, label, into);
  EXPECT_OK(job.finish(big));
  EXPECT_OK(job.finish(receive));
  EXPECT_EQ(job.finish(recall(big)), false);
  EXPECT_FAILS(job.finish(recall(receive)), errc::invalid_argument);
  EXPECT_FAILS(recall(request<void>{}).wait(), errc::invalid_argument);

  auto small = job[0].send(1, label, pattern(8, 1));
  job.settle();
  auto unanswered = recall(small);
  job.network().crash(process_id{1});
  EXPECT_FAILS(job.finish(unanswered), errc::peer_died);
}

TEST(connections, beyond_the_ring_and_the_tree_are_made_on_first_use) {
  sim_cluster job{8};
  job.pass(std::chrono::seconds{5});
  EXPECT_EQ(job.core(0).endpoint_actor(process_id{5}), nullptr);
  EXPECT_OK(job.finish(job[5].send(0, label, bytes{})));
  EXPECT_NE(job.core(0).endpoint_actor(process_id{5}), nullptr);
  EXPECT_EQ(job.core(1).endpoint_actor(process_id{3}), nullptr);
}

TEST_F(protocol, a_small_send_ends_unreceived_and_a_large_or_synchronous_one_does_not) {
  auto small = job[0].send(1, tag{1}, pattern(1000, 1));
  auto big = job[0].send(1, tag{2}, data);
  auto synchronous = job[0].send_synchronous(1, tag{3}, bytes{});
  job.settle();
  EXPECT_TRUE(small.ended());
  EXPECT_FALSE(big.ended() || synchronous.ended());
  EXPECT_EQ(job.pool_counter(1, "unexpected"), 3U);
  EXPECT_EQ(job.pool_counter(1, "unexpected_bytes"), 1000U);
  EXPECT_OK(job.finish(job[1].probe(0, tag{3})));
  job.settle();
  EXPECT_FALSE(synchronous.ended());
  EXPECT_OK(job.finish(job[1].receive(0, tag{3}, into)));
  EXPECT_OK(job.finish(synchronous));
  EXPECT_OK(job.finish(job[1].receive(0, tag{2}, into)));
  EXPECT_OK(job.finish(big));
}

TEST_F(protocol, small_messages_pass_a_bulk_transfer) {
  data = pattern(8 << 20, 1);
  into.resize(data.size());
  auto send = job[0].send(1, label, data);
  auto receive = job[1].receive(0, label, into);
  while (into.front() != data.front())
    job.step();
  for (int i = 0; i < 5; ++i) {
    auto small = job[0].send_synchronous(1, tag{2}, bytes(8));
    EXPECT_OK(job.finish(job[1].receive(0, tag{2}, bytes(8))));
  }
  EXPECT_FALSE(receive.ended());
  EXPECT_OK(job.finish(receive));
  EXPECT_TRUE(same(into, data));
}

TEST_F(protocol, a_small_synchronous_send_brings_its_data_unless_it_has_a_deadline) {
  auto at_once = job[0].send_synchronous(1, tag{1}, pattern(100, 1));
  auto cancelled = job[0].send_synchronous(1, tag{2}, pattern(100, 2));
  auto limited = job[0].send_synchronous(1, tag{3}, pattern(100, 3), within(1h));
  job.settle();
  EXPECT_EQ(job.pool_counter(1, "unexpected_bytes"), 200U);
  EXPECT_FALSE(at_once.ended() || cancelled.ended() || limited.ended());
  cancelled.cancel();
  EXPECT_FAILS(job.finish(cancelled), errc::cancelled);
  for (const std::uint64_t seed : {1, 3})
    EXPECT_EQ(job.finish(job[1].receive(0, any_tag, bytes(100))).value().data, pattern(100, seed));
  EXPECT_OK(job.finish(at_once));
  EXPECT_OK(job.finish(limited));
  EXPECT_EQ(job.pool_counter(1, "unexpected"), 0U);
}

TEST_F(protocol, a_synchronous_send_brings_its_data_for_as_long_as_that_fits_one_frame) {
  constexpr std::size_t longest = detail::least_max_packed - sizeof(std::uint64_t);
  for (const std::size_t size : {longest, longest + 1}) {
    auto sent = job[0].send_synchronous(1, tag{1}, pattern(size, size));
    job.settle();
    EXPECT_FALSE(sent.ended());
    EXPECT_EQ(job.pool_counter(1, "unexpected_bytes"), size == longest ? size : 0);
    EXPECT_EQ(job.finish(job[1].receive(0, tag{1}, bytes(size))).value().data, pattern(size, size));
    EXPECT_OK(job.finish(sent));
  }
}

TEST_F(protocol, a_flush_waits_for_what_came_before_it_and_not_for_what_came_after) {
  auto before = job[0].send(1, tag{1}, data);
  auto first = job[0].flush(1);
  auto after = job[0].send(1, tag{2}, data);
  auto second = job[0].flush(1);
  job.settle();
  EXPECT_FALSE(first.ended());
  EXPECT_OK(job.finish(job[1].receive(0, tag{1}, into)));
  EXPECT_OK(job.finish(first));
  EXPECT_FALSE(second.ended());
  after.cancel();
  EXPECT_FAILS(job.finish(after), errc::cancelled);
  EXPECT_OK(job.finish(second));
}

TEST_F(protocol, a_flush_waits_until_the_peer_has_the_data) {
  job.network().cut(process_id{0}, process_id{1});
  auto send = job[0].send(1, label, bytes(8));
  auto flush = job[0].flush(1);
  job.settle();
  EXPECT_FALSE(flush.ended());
  job.network().heal(process_id{0}, process_id{1});
  EXPECT_OK(job.finish(flush));
  EXPECT_EQ(job.pool_counter(1, "unexpected"), 1U);
}

TEST_F(protocol, every_operation_has_its_deadline_when_the_peer_is_cut_off) {
  job.network().cut(process_id{0}, process_id{1});
  const auto limit = within(1ms);
  const auto& world = job[0];
  EXPECT_FAILS(job.finish(world.send(1, label, data, limit)), errc::timed_out, "send to rank 1");
  EXPECT_FAILS(job.finish(world.send_synchronous(1, label, bytes{}, limit)), errc::timed_out);
  EXPECT_FAILS(job.finish(world.receive(1, label, into, limit)), errc::timed_out, "receive from");
  EXPECT_FAILS(job.finish(world.probe(any_source, any_tag, limit)), errc::timed_out, "any rank");
  EXPECT_FAILS(job.finish(world.matched_probe(1, label, limit)), errc::timed_out);
  EXPECT_FAILS(job.finish(world.flush(1, limit)), errc::timed_out);
  EXPECT_FAILS(job.finish(job.node(0).send_active(1, {}, bytes{}, limit)), errc::timed_out);
  job.network().heal(process_id{0}, process_id{1});
  job.settle();
  EXPECT_EQ(job.pool_counter(1, "unexpected"), 0U);
}

TEST_F(protocol, a_deadline_in_mid_transfer_ends_both_sides_and_the_connection_lives) {
  data = pattern(8 << 20, 1);
  into.resize(data.size());
  for (const bool on_sender : {true, false}) {
    const auto limit = within(150us);
    auto send = job[0].send(1, label, data, on_sender ? limit : deadline{});
    auto receive = job[1].receive(0, label, into, on_sender ? deadline{} : limit);
    EXPECT_FAILS(job.finish(receive), on_sender ? errc::peer_gave_up : errc::timed_out);
    std::ranges::fill(into, std::byte{});
    EXPECT_FAILS(job.finish(send), on_sender ? errc::timed_out : errc::peer_gave_up);
    job.settle();
    EXPECT_TRUE(same(into, bytes(into.size())));
  }
  EXPECT_OK(job.finish(job[0].flush(1)));
}

TEST_F(protocol, a_message_that_a_probe_has_matched_fails_if_its_sender_gives_up) {
  auto send = job[0].send(1, label, data, within(1ms));
  auto message = job.finish(job[1].matched_probe(0, label)).value();
  EXPECT_FAILS(job.finish(send), errc::timed_out);
  job.settle();
  EXPECT_FAILS(job.finish(std::move(message).receive(into)), errc::peer_gave_up);
}

TEST_F(protocol, a_crash_ends_every_operation_with_the_rank_and_keeps_what_had_come) {
  EXPECT_OK(job.finish(job[1].send(0, tag{7}, pattern(8, 7))));
  auto announced = job[1].send(0, tag{8}, bytes(large));
  auto send = job[0].send(1, label, data);
  auto receive = job[0].receive(1, label, into);
  auto wildcard = job[0].receive(any_source, tag{9}, into);
  auto flush = job[0].flush(1);
  job.settle();
  job.network().crash(process_id{1});
  EXPECT_FAILS(job.finish(send), errc::peer_died, "send to rank 1 (host sim): peer died");
  EXPECT_FAILS(job.finish(receive), errc::peer_died, "receive from rank 1");
  EXPECT_FAILS(job.finish(flush), errc::peer_died);
  EXPECT_EQ(job.finish(job[0].send(1, label, data)).error().peer(), rank{1});
  EXPECT_EQ(job.finish(job[0].receive(1, tag{7}, bytes(8))).value().data, pattern(8, 7));
  EXPECT_FAILS(job.finish(job[0].receive(1, tag{8}, into)), errc::peer_died);
  EXPECT_FAILS(job.finish(job[2].receive(1, label, into)), errc::peer_died, "rank 1");
  auto survivor = job[2].send(0, tag{9}, bytes(8));
  EXPECT_EQ(job.finish(wildcard).value().source, rank{2});
}

TEST_F(protocol, stopping_delivers_sends_cancels_receives_and_frees_the_endpoint) {
  auto send = job[0].send(1, label, data);
  auto receive = job[0].receive(1, label, bytes(8));
  auto unwanted = job[1].send(0, tag{2}, data);
  job.core(0).begin_stop();
  EXPECT_FAILS(job.finish(receive), errc::cancelled, "the node stopped");
  EXPECT_FAILS(job.finish(unwanted), errc::peer_left);
  EXPECT_FALSE(job.core(0).stopped());
  EXPECT_OK(job.finish(job[1].receive(0, label, into)));
  EXPECT_TRUE(same(into, data));
  job.settle();
  EXPECT_TRUE(job.core(0).stopped());
  EXPECT_OK(send.wait());
  EXPECT_EQ(job.core(0).endpoint_actor(process_id{1}), nullptr);
  EXPECT_EQ(job.core(1).endpoint_actor(process_id{0}), nullptr);
  EXPECT_FAILS(job[0].send(1, label, data).wait(), errc::stopped);
  EXPECT_FAILS(job.finish(job[1].receive(0, label, into)), errc::peer_left);
}

TEST_F(protocol, a_flush_succeeds_after_the_peer_has_left_with_everything) {
  auto send = job[0].send(1, label, bytes(8));
  EXPECT_OK(job.finish(job[1].receive(0, label, into)));
  job.core(1).begin_stop();
  EXPECT_OK(job.finish(job[0].flush(1)));
  job.settle();
  EXPECT_OK(job.finish(job[0].flush(1)));
}

TEST(a_goodbye, that_overtakes_completions_fails_only_the_sends_that_did_not_arrive) {
  sim_cluster job{
      2, {.no_resource = 0, .min_delay = 1ms, .completion_delay = 20s, .native_access = true}};
  auto arrived = job[1].send(0, label, pattern(8, 1));
  EXPECT_OK(job.finish(job[0].receive(1, label, bytes(8))));
  job.endpoint(1, 0).hold();
  auto too_late = job[1].send(0, label, pattern(8, 2));
  job.core(0).begin_stop();
  ASSERT_TRUE(job.run_until([&] { return job.core(0).has_said_goodbye(); }, 10s));
  job.endpoint(1, 0).release();
  ASSERT_FALSE(arrived.ended());
  EXPECT_FAILS(job.finish(too_late), errc::peer_left);
  EXPECT_OK(job.finish(arrived));
}

TEST_F(protocol, stopping_gives_up_on_a_peer_that_takes_nothing) {
  auto send = job[0].send(1, label, data);
  job.core(0).begin_stop();
  job.settle();
  job.step(detail::config{}.stop_timeout);
  job.settle();
  EXPECT_FAILS(job.node(0).stop(), errc::timed_out, "rank 1");
  EXPECT_FAILS(send.wait(), errc::timed_out, "stop_timeout");
}

TEST_F(protocol, a_peek_describes_a_message_that_has_come_and_leaves_it) {
  const peek_result early = job[1].peek(0, label);
  EXPECT_TRUE(early.conclusive && !early.message);
  auto send = job[0].send(1, label, data);
  job.settle();
  for (const peek_result& seen : {job[1].peek(0, label), job[1].peek(any_source, any_tag)})
    EXPECT_TRUE(seen.message && seen.message->source == 0 &&
                seen.message->size == byte_count{large});
  EXPECT_FALSE(job[1].peek(0, tag{label.value() + 1}).message);
  EXPECT_EQ(job.pool_counter(1, "posted"), 0U);
  EXPECT_OK(job.finish(job[1].receive(0, label, into)));
  EXPECT_FALSE(job[1].peek(0, label).message);
}

TEST_F(protocol, a_peek_is_inconclusive_where_a_probe_would_fail) {
  EXPECT_FALSE(job[1].peek(3, label).conclusive);
  job.kill(0);
  EXPECT_FAILS(job.finish(job[1].probe(0, label)), errc::peer_died, "rank 0");
  EXPECT_FALSE(job[1].peek(0, label).conclusive);
}

TEST(credit, a_full_pool_blocks_neither_the_last_tag_nor_probes_nor_collectives) {
  sim_cluster job{2, {}, tiny_pool()};
  constexpr std::uint32_t count = 2000;
  std::vector<request<bytes>> sends;
  for (std::uint32_t i = 0; i < count; ++i)
    sends.push_back(job[0].send(1, tag{i}, pattern(1000, i)));
  job.settle();
  EXPECT_EQ(job.endpoint_counter(0, 1, "times_starved"), 1U);
  EXPECT_LT(job.pool_counter(1, "unexpected"), 200U);

  auto barrier = job[0].barrier();
  EXPECT_OK(job.finish(job[1].barrier()));
  EXPECT_EQ(job.finish(job[1].probe(0, tag{count - 2})).value().size, byte_count{1000});
  auto claimed = job.finish(job[1].matched_probe(any_source, tag{count - 1})).value();
  EXPECT_EQ(job.finish(std::move(claimed).receive(bytes(1000))).value().data,
            pattern(1000, count - 1));
  for (std::uint32_t i = count - 1; i-- > 0;) {
    ASSERT_EQ(job.finish(job[1].receive(0, tag{i}, bytes(1000))).value().data, pattern(1000, i));
    ASSERT_LT(job.pool_counter(1, "unexpected_bytes"), tiny_pool().slab_size.value());
  }
  job.settle();
  EXPECT_TRUE(test_all(sends));
  EXPECT_EQ(job.pool_counter(1, "unexpected"), 0U);
}

TEST(credit, an_offer_for_a_receive_that_has_gone_overtakes_nothing) {
  sim_cluster job{2, {.no_resource = 0}, tiny_pool()};
  constexpr std::uint32_t count = 500;
  for (std::uint32_t i = 0; i < count; ++i)
    (void)job[0].send(1, tag{i}, bytes(1000));
  job.settle();
  auto last = job[1].receive(0, tag{count - 1}, bytes(1000));
  job.endpoint(1, 0).hold();
  job.settle();
  ASSERT_EQ(job.endpoint_counter(1, 0, "mailbox_queued"), 1U) << "the offer";

  last.cancel();
  std::vector<request<received<bytes>>> receives;
  for (std::uint32_t i = 0; i < count; ++i)
    receives.push_back(job[1].receive(0, any_tag, bytes(1000)));
  job.endpoint(1, 0).release();
  for (std::uint32_t i = 0; i < count; ++i)
    ASSERT_EQ(job.finish(receives[i]).value().tag.value(), i);
}

TEST(memory, a_peer_that_was_never_talked_to_costs_under_256_bytes) {
#ifdef TUTTI_SANITIZED
  GTEST_SKIP() << "a sanitizer has a heap of its own";
#endif
  const auto heap = [] { return ::mallinfo2().uordblks + ::mallinfo2().hblkhd; };
  constexpr std::size_t ranks = 10'000;
  detail::manual_clock time;
  detail::poller_assembly::parts given{.system = detail::make_actor_system(),
                                       .progress = detail::progress_engine::make(time, {}).value()};
  given.transports = open_transports(*given.progress->loop, {}, detail::reach::this_host).value();
  const auto address_record = detail::directory::address_record(given.transports);
  const auto before = heap();
  for (std::size_t i = 0; i < ranks; ++i)
    given.peers.add_initial_rank(detail::host_id{static_cast<unsigned>(i / 8)},
                                 "host-" + std::to_string(i / 8), address_record);
  const auto core = std::make_shared<detail::poller_assembly>(std::move(given));
  const node self{core};
  EXPECT_LT(heap() - before, 256 * ranks);
  // Its neighbours do not exist, and it takes time to give up on them.
  for (core->begin_stop(); !core->stopped(); core->threads().try_step())
    time.advance(std::chrono::milliseconds{10});
}

TEST(slabs, retire_rearm_and_copy_out_stragglers) {
  detail::overflow_slabs store{2, 128 << 10};
  std::deque<detail::overflow_slabs::stored_data> stored(8);
  const auto data = [](std::size_t i) { return pattern(40 << 10, i); };
  for (std::size_t i = 0; i < 4; ++i)
    store.store(stored[i], data(i));
  EXPECT_EQ(store.times_retired(), 2U);

  store.release(stored[0]);
  EXPECT_EQ(store.times_rearmed(), 0U);
  store.release(stored[1]);
  EXPECT_EQ(store.times_rearmed(), 1U);

  store.release(stored[2]);
  for (std::size_t i = 4; i < 8; ++i)
    store.store(stored[i], data(i));
  EXPECT_EQ(store.times_copied_out(), 1U);
  for (std::size_t i = 3; i < 8; ++i) {
    EXPECT_TRUE(same(stored[i].bytes(), data(i)));
    store.release(stored[i]);
  }
  EXPECT_EQ(store.bytes_stored(), 0U);
  EXPECT_EQ(store.in_use(), 0U);
}

} // namespace
} // namespace tutti::test
