#include "support/sim_cluster.hpp"

#include <numeric>
#include <random>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

/// Has every rank make its call, each after a random delay, and returns the outcomes.
template <class Call>
auto on_all(sim_cluster& job, Call call, std::uint64_t seed = 1) {
  std::mt19937_64 random{seed};
  std::vector<int> order(job.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  std::vector<decltype(call(job[0], 0))> calls(job.size());
  for (const int i : order) {
    calls[i] = call(job[i], i);
    for (auto steps = random() % 10; steps > 0; --steps)
      job.step();
  }
  std::vector<decltype(calls[0].wait())> outcomes;
  for (auto& each : calls)
    outcomes.push_back(job.finish(each));
  return outcomes;
}

struct collectives : testing::TestWithParam<int> {
  int ranks = GetParam();
  sim_cluster job{ranks};
};

TEST_P(collectives, nobody_leaves_a_barrier_before_the_last_has_come) {
  for (const int last : {0, ranks / 2, ranks - 1}) {
    std::vector<request<void>> barriers;
    for (int i = 0; i < ranks; ++i)
      if (i != last)
        barriers.push_back(job[i].barrier());
    job.settle();
    EXPECT_EQ(test_any(barriers), std::nullopt);
    barriers.push_back(job[last].barrier());
    for (auto& each : barriers)
      EXPECT_OK(job.finish(each));
  }
}

TEST_P(collectives, broadcast_from_any_root) {
  for (int root = 0; root < ranks; ++root) {
    for (const std::size_t size : {0, 1, 50'000}) {
      const auto data = pattern(size, root);
      for (const auto& got : on_all(job, [&](const communicator& world, int self) {
             return world.broadcast(root, self == root ? bytes{data} : bytes(size));
           }))
        ASSERT_TRUE(same(got.value(), data));
    }
  }
}

TEST_P(collectives, allreduce_in_place_and_not_at_sizes_for_both_algorithms) {
  for (const std::size_t count : {0, 1, 7, 1000, 40'001}) {
    std::vector<std::vector<std::int64_t>> inputs(ranks, std::vector<std::int64_t>(count));
    std::vector<std::int64_t> expected(count);
    for (int r = 0; r < ranks; ++r)
      for (std::size_t i = 0; i < count; ++i)
        expected[i] += inputs[r][i] = static_cast<std::int64_t>(i + 1) * (r * r + 1);
    auto outputs = inputs;
    for (auto& each : outputs)
      std::ranges::fill(each, -1);
    on_all(job, [&](const communicator& world, int self) {
      return world.allreduce(inputs[self], outputs[self], sum);
    });
    on_all(job, [&](auto& world, int self) { return world.allreduce(inputs[self], sum); });
    for (int r = 0; r < ranks; ++r)
      ASSERT_TRUE(inputs[r] == expected && outputs[r] == expected) << count << " on rank " << r;
  }
}

INSTANTIATE_TEST_SUITE_P(, collectives, testing::Values(1, 2, 3, 4, 5, 6, 7, 8, 9, 13),
                         testing::PrintToStringParamName());

template <class T>
void check_reducers(sim_cluster& job) {
  const std::array<T, 3> values{2, static_cast<T>(-3), 5};
  const auto check = [&](auto how, T wanted) {
    std::vector<std::vector<T>> data;
    for (const T value : values)
      data.emplace_back(37, value);
    on_all(job, [&](auto& world, int self) { return world.allreduce(data[self], how); });
    EXPECT_TRUE(data[1] == std::vector<T>(37, wanted)) << typeid(T).name();
  };
  check(sum, static_cast<T>(4));
  check(product, static_cast<T>(-30));
  check(min, std::ranges::min(values));
  check(max, std::ranges::max(values));
}

TEST(allreduce, has_every_reducer_for_every_type) {
  sim_cluster job{3};
  [&]<class... Ts>(Ts...) {
    (check_reducers<Ts>(job), ...);
  }(std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{}, std::uint8_t{}, std::uint16_t{},
    std::uint32_t{}, std::uint64_t{}, 0.F, 0.);
}

TEST(allreduce, a_float_sum_has_the_same_bits_on_every_rank_and_in_every_run) {
  for (const int ranks : {3, 5, 7}) {
    for (const std::size_t count : {100, 30'000}) {
      std::vector<float> first;
      for (std::uint64_t seed = 1; seed <= 4; ++seed) {
        sim_cluster job{ranks, {.seed = seed}};
        const auto call = [&](const communicator& world, int self) {
          std::mt19937 random(self);
          std::vector<float> data(count);
          for (float& each : data)
            each = std::ldexp(static_cast<float>(random()), static_cast<int>(random() % 16));
          return world.allreduce(std::move(data), sum);
        };
        for (const auto& got : on_all(job, call, seed)) {
          if (first.empty())
            first = got.value();
          ASSERT_TRUE(same(std::as_bytes(std::span{*got}), std::as_bytes(std::span{first})));
        }
      }
    }
  }
}

TEST(layouts, collectives_touch_only_what_they_select_across_segments) {
  sim_cluster job{3};
  constexpr std::size_t count = 600'000;
  const auto evens = layout::strided(count, 2 * sizeof(int), layout::of<int>());
  std::vector<std::vector<int>> data;
  for (int r = 0; r < 3; ++r)
    data.emplace_back(2 * count, r + 1);
  on_all(job,
         [&](auto& world, int self) { return world.allreduce(laid_out(data[self], evens), sum); });
  for (std::size_t i = 0; i < count; ++i)
    data[2][2 * i] += static_cast<int>(i);
  on_all(job,
         [&](auto& world, int self) { return world.broadcast(2, laid_out(data[self], evens)); });
  for (int r = 0; r < 3; ++r)
    for (std::size_t i = 0; i < 2 * count; ++i)
      if (data[r][i] != (i % 2 == 0 ? static_cast<int>(6 + i / 2) : r + 1))
        FAIL() << "element " << i << " on rank " << r;
}

TEST(communicator, runs_many_calls_in_order_and_builds_a_schedule_once) {
  sim_cluster job{4};
  std::vector<request<std::vector<int>>> calls;
  for (int r = 0; r < 4; ++r)
    for (int i = 0; i < 50; ++i)
      calls.push_back(job[r].allreduce(std::vector{i}, sum));
  for (std::size_t i = 0; i < calls.size(); ++i)
    EXPECT_EQ(job.finish(calls[i]).value()[0], static_cast<int>(i % 50 * 4));
  const auto state = job.core(0).world([] { return nullptr; }).state();
  EXPECT_EQ(std::get<std::uint64_t>(state.at("schedules_built")), 1U);
}

TEST(failure, a_rank_that_differs_is_found_and_the_field_is_named) {
  using call = std::function<request<void>(const communicator&, std::span<int>)>;
  const std::vector<std::pair<const char*, call>> odd_calls{
      {"size", [](auto& world, auto data) { return world.allreduce(data.first(3), sum); }},
      {"reducer", [](auto& world, auto data) { return world.allreduce(data, max); }},
      {"operation", [](auto& world, auto) { return world.barrier(); }},
      {"element type", [](auto& world, auto data) {
         return world.allreduce(std::span{reinterpret_cast<unsigned*>(data.data()), 4}, sum);
       }}};
  for (const auto& odd : odd_calls) {
    sim_cluster job{4};
    std::vector data(4, std::vector{1, 1, 1, 1});
    for (const auto& got : on_all(job, [&](const communicator& world, int self) {
           return self == 2 ? odd.second(world, data[self]) : world.allreduce(data[self], sum);
         }))
      EXPECT_FAILS(got, errc::mismatch, odd.first);
  }
}

TEST(failure, a_deadline_names_who_is_missing_and_ends_collectives_everywhere_but_not_messages) {
  sim_cluster job{4};
  auto patient = job[1].barrier();
  auto other = job[2].barrier();
  EXPECT_FAILS(job.finish(job[0].barrier(within(1ms))), errc::timed_out, "waited for rank 3");
  EXPECT_FAILS(job.finish(patient), errc::timed_out, "rank 3");
  EXPECT_FAILS(job.finish(other), errc::timed_out, "rank 3");
  EXPECT_FAILS(job.finish(job[3].allreduce(std::vector{1}, sum)), errc::timed_out);
  auto send = job[0].send(3, tag{}, bytes(1));
  EXPECT_OK(job.finish(job[3].receive(0, tag{}, bytes(1))));
}

TEST(failure, a_crash_at_any_moment_leaves_no_survivor_hanging_or_wrong) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    sim_cluster job{6, {.seed = seed}};
    const auto victim = static_cast<int>(seed % 6);
    const std::size_t count = seed % 4 < 2 ? 10 : 30'000;
    std::vector<std::vector<request<std::vector<int>>>> calls(6);
    for (int r = 0; r < 6; ++r)
      for (int i = 0; i < 20; ++i)
        calls[r].push_back(job[r].allreduce(std::vector(count, 1), sum));
    for (std::uint64_t i = 0; i < seed * 2; ++i)
      job.step();
    job.network().crash(static_cast<detail::slot>(victim));
    calls.erase(calls.begin() + victim);
    for (auto& of_rank : calls) {
      result<std::vector<int>> got;
      for (auto& each : of_rank)
        if ((got = job.finish(each))) {
          ASSERT_TRUE(*got == std::vector(count, 6));
        }
      ASSERT_FALSE(got) << "seed " << seed;
      EXPECT_EQ(got.error().peer(), rank{victim}) << got.error();
    }
  }
}

} // namespace
} // namespace tutti::test
