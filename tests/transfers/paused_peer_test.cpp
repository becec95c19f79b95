// What a process keeps for a peer that reads nothing must not grow with the time of the pause.

#include "support/sim_cluster.hpp"

#include <tutti/remote.hpp>
#include <tutti/window.hpp>

#include <malloc.h>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

detail::config patient_with_a_tiny_pool() {
  auto values = tiny_pool();
  values.liveness_timeout = 1h;
  return values;
}

struct paused_peer : testing::Test {
  paused_peer() {
    EXPECT_OK(job.finish(job[0].flush(1)));
    job.settle();
  }

  /// Pauses rank 1, and repeats `round` on rank 0. The first rounds fill the channel. A sanitizer's
  /// heap is not counted, so there only the outcome after the pause is checked.
  void flood(const std::function<void()>& round) {
    constexpr int rounds = 3000;
    job.freeze(1);
    for (int i = 0; i < rounds / 3; ++i)
      round();
    // The first redials come often, and the simulated kernel keeps them on this heap.
    for (int second = 0; second < 120; ++second)
      job.step(1s);
    const auto before = heap_in_use();
    for (int i = 0; i < rounds; ++i)
      round();
    EXPECT_LT(heap_in_use(), before + rounds * std::size_t{4});
    job.thaw(1);
  }

  static std::size_t heap_in_use() {
    const auto heap = ::mallinfo2();
    return heap.uordblks + heap.hblkhd;
  }

  template <class T>
  void time_out(request<T> pending) {
    job.step(2ms);
    EXPECT_FAILS(job.finish(pending), errc::timed_out);
  }

  sim_cluster job{2, {}, patient_with_a_tiny_pool()};
};

TEST_F(paused_peer, costs_nothing_for_each_lookup_that_times_out) {
  flood([&] { time_out(job.node(0).lookup(1, "absent", within(1ms))); });
  EXPECT_FAILS(job.finish(job.node(0).try_lookup(1, "absent")), errc::not_found);
}

TEST_F(paused_peer, with_a_backlog_costs_nothing_for_each_wildcard_receive) {
  std::vector<request<bytes>> backlog;
  backlog.reserve(200);
  for (int i = 0; i < 200; ++i)
    backlog.push_back(job[1].send(0, tag{i < 199 ? 5U : 6U}, pattern(1000, i)));
  job.settle();
  ASSERT_GT(job.endpoint_counter(1, 0, "times_starved"), 0U);
  std::optional<request<received<bytes>>> last;
  int round = 0;
  flood([&] {
    auto receive = job[0].receive(any_source, label, bytes(1));
    EXPECT_OK(job.finish(job[0].send(0, label, bytes(1))));
    EXPECT_OK(job.finish(receive));
    if (++round == 2000)
      last = job[0].receive(any_source, tag{6}, bytes(1000));
  });
  // The one receive that stayed posted still reaches into the backlog.
  EXPECT_EQ(job.finish(last.value()).value().data, pattern(1000, 199));
  for (int i = 0; i < 199; ++i)
    ASSERT_EQ(job.finish(job[0].receive(1, tag{5}, bytes(1000))).value().data, pattern(1000, i));
}

TEST_F(paused_peer, costs_nothing_for_each_flush_that_times_out) {
  flood([&] { time_out(job[0].flush(1, within(1ms))); });
  EXPECT_OK(job.finish(job[0].flush(1)));
}

TEST_F(paused_peer, costs_nothing_for_each_flush_and_cancel_behind_a_send_that_is_stuck) {
  auto stuck = job[0].send_synchronous(1, label, bytes(1));
  flood([&] {
    stuck.cancel();
    time_out(job[0].flush(1, within(1ms)));
  });
  auto flush = job[0].flush(1);
  EXPECT_FAILS(job.finish(stuck), errc::cancelled);
  EXPECT_OK(job.finish(flush));
}

TEST_F(paused_peer, costs_nothing_for_each_send_that_times_out) {
  flood([&] { time_out(job[0].send_synchronous(1, label, bytes(1), within(1ms))); });
  EXPECT_OK(job.finish(job[0].send(1, label, pattern(8, 1))));
  job.settle();
  EXPECT_EQ(job.finish(job[1].receive(0, label, bytes(8))).value().data, pattern(8, 1));
}

TEST_F(paused_peer, costs_nothing_for_each_view_of_its_window_that_is_dropped) {
  const auto theirs = window::allocate(job.node(1), byte_count{8}).value();
  flood([&] { time_out(remote_window{job.node(0), theirs.key()}.get(0, bytes(8), within(1ms))); });
  job.settle();
  EXPECT_OK(job.finish(theirs.withdraw()));
}

} // namespace
} // namespace tutti::test
