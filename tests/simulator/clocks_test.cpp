#include "apps/testing/simulation.hpp"

#include <gtest/gtest.h>

#include <set>

namespace tutti::detail {
namespace {

using namespace std::chrono_literals;

TEST(a_drifting_clock, says_to_the_nanosecond_when_it_will_show_a_time) {
  for (const std::int64_t drift : {-500'000, -137, 0, 1, 99'999}) {
    manual_clock truth;
    const sim::drifting_clock own{truth, drift};
    for (const duration reading : {7ns, 1'000'003ns, duration{8s}, duration{24h * 365 + 1ns}}) {
      truth.advance(own.true_time_of(time_point{reading}) - 1ns - truth.now());
      EXPECT_LT(own.now(), time_point{reading});
      truth.advance(1ns);
      EXPECT_GE(own.now(), time_point{reading});
    }
    EXPECT_EQ(own.true_time_of(time_point::max()), time_point::max());
  }
}

TEST(simulated_nodes, time_out_by_their_own_clocks_while_time_is_skipped) {
  simulation job{6, {.max_drift = 0.05}};
  std::set<duration::rep> spans;
  for (int i = 0; i < job.size(); ++i) {
    const auto began = job.now();
    const auto began_there = job.clock_of(i).now();
    auto never = job[i].receive(any_source, tag{}, std::vector{0}, within(2s));
    ASSERT_TRUE(job.run_until([&] { return never.ended(); }, 3s));
    EXPECT_EQ((job.clock_of(i).now() - began_there) / 1ms, 2000);
    const auto span = (job.now() - began) / 1ms;
    EXPECT_TRUE(span >= 1904 && span <= 2106) << span;
    spans.insert(span);
  }
  EXPECT_GT(spans.size(), 1U);
}

} // namespace
} // namespace tutti::detail
