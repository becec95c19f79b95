// Taking nodes off the network and back. The time is virtual.

#include "membership/watched_job.hpp"

namespace tutti::test {
namespace {

/// Messages of many sizes from one rank to another, which must all arrive in order.
struct message_stream {
  message_stream(watched_job& on, int from, int to) : job(on), source(from), target(to) {}

  static bytes payload(std::size_t number) { return pattern(number % 5 * 70'000 + number, number); }

  void send(int count) {
    for (; count > 0; --count)
      sends.push_back(job[source].send(target, label, payload(sends.size())));
  }

  void receive(int count) {
    for (; count > 0; --count)
      receives.push_back(
          job[target].receive(source, label, bytes(payload(receives.size()).size())));
  }

  void check() {
    receive(static_cast<int>(sends.size() - receives.size()));
    for (std::size_t i = 0; i < sends.size(); ++i) {
      const auto got = job.finish(receives[i]);
      ASSERT_OK(got);
      EXPECT_TRUE(same(got->data, payload(i))) << i;
      EXPECT_OK(job.finish(sends[i]));
    }
  }

  watched_job& job;
  int source;
  int target;
  std::vector<request<bytes>> sends;
  std::vector<request<received<bytes>>> receives;
};

TEST(a_quiesce, at_any_moment_of_a_transfer_loses_nothing) {
  for (int steps = 0; steps < 60; steps += 6) {
    watched_job job{3, tiny_pool(), static_cast<std::uint64_t>(steps)};
    std::array both{message_stream{job, 0, 1}, message_stream{job, 1, 0}};
    for (message_stream& each : both) {
      each.send(8);
      each.receive(4);
    }
    for (int i = 0; i < steps; ++i)
      job.step();
    ASSERT_OK(job.finish(job.node(steps / 6 % 2).quiesce()));
    for (message_stream& each : both) {
      each.send(2);
      each.receive(2);
    }
    job.pass(1s);
    EXPECT_FALSE(both[0].sends.back().ended() || both[1].sends.back().ended());
    ASSERT_OK(job.finish(job.node(steps / 6 % 2).resume()));
    for (message_stream& each : both)
      each.check();
    EXPECT_TRUE(job.nobody_heard_anything());
  }
}

TEST(a_quiesce, may_last_beyond_the_liveness_timeout_with_the_process_frozen) {
  watched_job job{6};
  ASSERT_OK(job.finish(job.node(3).quiesce()));
  job.freeze(3);
  message_stream first_contact{job, 0, 3};
  first_contact.send(3);
  job.pass(40s);
  EXPECT_TRUE(job.delivers(2, 4));
  job.thaw(3);
  ASSERT_OK(job.finish(job.node(3).resume()));
  job.pass(1s);
  first_contact.check();
  EXPECT_TRUE(job.nobody_heard_anything());
}

TEST(a_quiesce, of_the_whole_job_carries_on_a_collective_in_any_order_of_resuming) {
  watched_job job{5};
  std::vector<request<std::vector<int>>> sums;
  std::vector<request<void>> calls;
  for (int i = 0; i < 5; ++i)
    sums.push_back(job[i].allreduce(std::vector(100'000, i), sum));
  for (int i = 0; i < 10; ++i)
    job.step();
  for (int i = 0; i < 5; ++i)
    calls.push_back(job.node(i).quiesce());
  for (auto& each : calls)
    ASSERT_OK(job.finish(each));
  for (const int i : {2, 0, 4, 3, 1}) {
    ASSERT_OK(job.finish(job.node(i).resume()));
    job.pass(10s);
  }
  for (auto& each : sums)
    EXPECT_TRUE(job.finish(each).value() == std::vector(100'000, 10));
  EXPECT_TRUE(job.nobody_heard_anything());
}

TEST(a_quiesce, hides_no_death_and_no_cancelled_send_is_read_afterwards) {
  watched_job job{4};
  auto doomed = job[0].send(1, label, pattern(1 << 20, 1), within(1s));
  auto orphan = job[1].receive(3, label, bytes{});
  job.settle();
  ASSERT_OK(job.finish(job.node(1).quiesce()));
  job.network().crash(detail::process_at(3));
  job.pass(2s);
  EXPECT_FAILS(job.finish(doomed), errc::timed_out);
  auto next = job[0].send(1, label, pattern(8, 2));
  ASSERT_OK(job.finish(job.node(1).resume()));
  job.pass(1s);
  EXPECT_EQ(job.finish(job[1].receive(0, label, bytes(8))).value().data, pattern(8, 2));
  EXPECT_FAILS(job.finish(orphan), errc::peer_died, "rank 3");
  EXPECT_THAT(job.heard[1], ElementsAre(died(3)));
}

TEST(a_quiesce, ends_when_a_peer_is_frozen) {
  for (const int frozen : {0, 2}) {
    watched_job job{3};
    job.freeze(frozen);
    auto call = job.node(1).quiesce();
    job.pass(12s);
    ASSERT_TRUE(call.ended());
    EXPECT_OK(call.wait());
    EXPECT_FALSE(job.expelled(2 - frozen));
  }
}

TEST(a_quiesce, can_be_overtaken_by_resume_or_stop) {
  watched_job job{3};
  EXPECT_FAILS(job.finish(job.node(1).quiesce(0s)), errc::invalid_argument, "longer than 0");
  auto call = job.node(1).quiesce();
  EXPECT_OK(job.finish(job.node(1).resume()));
  EXPECT_FAILS(job.finish(call), errc::cancelled, "resumed first");
  EXPECT_TRUE(job.delivers(0, 1));
  ASSERT_OK(job.finish(job.node(1).quiesce()));
  auto last_words = job[1].send(0, label, pattern(8, 1));
  job.core(1).begin_stop();
  EXPECT_EQ(job.finish(job[0].receive(1, label, bytes(8))).value().data, pattern(8, 1));
  job.pass(1s);
  EXPECT_THAT(job.heard[2], ElementsAre(std::pair{change_kind::left, 1}));
}

} // namespace
} // namespace tutti::test
