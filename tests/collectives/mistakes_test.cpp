#include "collectives/sim_job.hpp"

namespace tutti::test {
namespace {

TUTTI_WITH_EVERY_PROVIDER(mistakes);

/// Steps through a second and a half, which is when ranks that never met compare their calls.
void outwait_a_stall(sim_job& job) {
  job.settle();
  for (int i = 0; i < 150; ++i)
    job.step(10ms);
}

TEST_P(mistakes, of_one_rank_are_found_and_the_field_is_named) {
  using call = std::function<request<void>(const communicator&, std::span<int>, call_options)>;
  const std::vector<std::pair<const char*, call>> odd_calls{
      {"the size (",
       [](auto& on, auto data, auto by) { return on.allreduce(data.first(3), sum, by); }},
      {"the size (", [](auto& on, auto data, auto by) { return on.allreduce(data, sum, by); }},
      {"the reducer (",
       [](auto& on, auto data, auto by) { return on.allreduce(data.first(4), max, by); }},
      {"the operation (", [](auto& on, auto, auto by) { return on.barrier(by); }},
      {"the operation (",
       [](auto& on, auto data, auto by) { return on.scan(in_place, data.first(4), sum, by); }},
      {"the element type (", [](auto& on, auto data, auto by) {
         return on.allreduce(std::span{reinterpret_cast<unsigned*>(data.data()), 4}, sum, by);
       }}};
  for (int round = 0; round < 2 * std::ssize(odd_calls); ++round) {
    const auto& [field, odd] = odd_calls[round / 2];
    const auto options = round % 2 == 0 ? call_options{} : call_options{key{}};
    sim_job job{host_letters};
    std::vector data(4, std::vector(100'000, 1));
    std::vector<request<void>> calls;
    for (int self = 0; self < 4; ++self)
      calls.push_back(self == 2
                          ? odd(job[self], data[self], options)
                          : job[self].allreduce(std::span{data[self]}.first(4), sum, options));
    outwait_a_stall(job);
    for (int self = 0; self < 4; ++self) {
      const auto got = job.finish(calls[self]);
      EXPECT_FAILS(got, errc::mismatch, field) << round;
      EXPECT_FAILS(got, errc::mismatch, "rank 2") << round;
      EXPECT_TRUE(self == 2 || std::count(data[self].begin() + 4, data[self].end(), 1) == 99'996);
    }
  }
}

TEST(a_mistake, under_a_key_is_found_round_a_long_cycle_of_waits) {
  // Each waits for the rank before it, and rank 0 for the last.
  constexpr int size = 6;
  sim_job job{size, forcing(kind::broadcast, algorithm::ring)};
  std::vector data(size, std::array{1});
  std::vector<request<void>> calls;
  calls.push_back(job[0].broadcast(size - 1, std::span{data[0]}, key{}));
  for (int self = 1; self < size; ++self)
    calls.push_back(job[self].scan(in_place, std::span{data[self]}, sum, key{}));
  for (auto& each : calls)
    EXPECT_FAILS(job.finish(each), errc::mismatch, "the operation (");
}

TEST(no_mistake, is_seen_where_ranks_are_stalled_at_different_calls_with_one_key) {
  constexpr int size = 4;
  sim_job job{size};
  std::vector data(size, std::array{1});
  std::vector<request<void>> calls;
  const auto call_both = [&](int self) {
    calls.push_back(job[self].reduce(0, in_place, std::span{data[self]}, sum, key{}));
    calls.push_back(job[self].barrier(key{}));
  };
  for (int self = 0; self < size - 1; ++self)
    call_both(self);
  for (int i = 0; i < 5; ++i)
    outwait_a_stall(job);
  call_both(size - 1);
  for (auto& each : calls)
    EXPECT_OK(job.finish(each));
  EXPECT_EQ(data[0][0], size);
}

TEST_P(mistakes, in_the_root_or_in_one_part_give_nobody_wrong_data) {
  for (int odd = 0; odd < 8; ++odd) {
    sim_job job{host_letters};
    std::list<attempt> attempts;
    for (int self = 0; self < 4; ++self) {
      const bool differs = self == odd % 4;
      attempts.emplace_back(
          job[self], odd < 4 ? trial{kind::broadcast, 3, differs ? (self + 2) % 4 : (odd + 1) % 4}
                             : trial{kind::alltoallv, differs ? 8U : 6U});
    }
    outwait_a_stall(job);
    for (int self = 0; attempt & each : attempts) {
      const auto got = job.finish(each.pending);
      if (self++ == odd % 4 || !got)
        EXPECT_FAILS(got, errc::mismatch, odd < 4 ? "the root (" : "the size (") << odd;
      else
        EXPECT_TRUE(each.right()) << odd;
    }
  }
}

TEST(a_mistake, in_one_uneven_part_is_found_between_hosts_whether_it_is_short_or_long) {
  for (const kind what :
       {kind::gatherv, kind::scatterv, kind::allgatherv, kind::alltoallv, kind::reduce_scatterv}) {
    for (const std::size_t odd_count : {8, 800}) {
      sim_job job{std::string(16, 'a') + std::string(16, 'b')};
      std::list<attempt> attempts;
      for (int self = 0; self < job.size(); ++self)
        attempts.emplace_back(job[self], trial{what, self == 19 ? odd_count : 6});
      outwait_a_stall(job);
      const bool bounds_differ = detail::all_know_parts(what) && odd_count == 800;
      const char* const field = bounds_differ ? "the size of a part" : "the size (";
      int failed = 0;
      for (attempt& each : attempts) {
        if (const auto got = job.finish(each.pending); !got) {
          EXPECT_FAILS(got, errc::mismatch, field) << name_of(what);
          ++failed;
        }
      }
      EXPECT_GT(failed, 0) << name_of(what);
    }
  }
}

TEST(a_mistake, in_parts_that_all_know_is_found_whatever_algorithms_the_ranks_choose) {
  using sizes = std::vector<std::size_t>;
  const sizes usual{3, 1, 4, 1, 2, 0, 4, 2};
  // The first has the same total and the same longest part, and the others change the algorithm.
  for (const sizes& odd : {sizes{1, 3, 4, 1, 2, 0, 4, 2}, sizes{3, 1, 4, 1, 200, 0, 4, 2},
                           sizes{3, 1, 4, 1, 9000, 0, 4, 2}}) {
    for (unsigned odd_ranks = 1; odd_ranks < 255; odd_ranks += 11) {
      sim_job job{8};
      std::vector data(8, std::vector<int>(10'000));
      const auto outcomes = job.on_all([&](auto& world, int self) {
        const auto parts = in_parts(data[self], (odd_ranks >> self & 1) != 0 ? odd : usual);
        return odd_ranks % 2 == 0 ? world.allgather(in_place, parts)
                                  : world.reduce_scatter(in_place, parts, sum);
      });
      for (const auto& got : outcomes)
        EXPECT_FAILS(got, errc::mismatch, "the size of a part") << odd_ranks;
    }
  }
}

TEST_P(mistakes, a_deadline_names_who_is_missing_and_ends_collectives_but_not_messages) {
  for (int round = 0; round < 6; ++round) {
    sim_job job{host_letters};
    // The first call also starts the providers. Before it, a rank that never called would not
    // listen for notices.
    if (round % 2 == 1) {
      ASSERT_TRUE(job.passes({{kind::barrier}}));
    }
    const auto options = round < 4 ? call_options{} : call_options{key{}};
    const int missing = round < 2 ? 3 : 2;
    const auto call = [&](int self, deadline limit = {}) {
      auto mine = options;
      mine.limit = limit;
      return job[self].allreduce(std::vector(5000, 1), sum, mine);
    };
    std::array calls{call(1, within(2ms)), call(0), call(5 - missing)};
    const auto name = "waited for " + job.core(0).peers().describe(detail::process_id(missing));
    for (auto& each : calls) {
      const auto got = job.finish(each);
      EXPECT_FAILS(got, errc::timed_out, name);
      EXPECT_TRUE(!got && got.error().cause().ends_with(name) && got.error().peer() == missing);
    }
    EXPECT_FAILS(job.finish(call(missing)), errc::timed_out);
    auto send = job[0].send(3, tag{}, bytes(1));
    EXPECT_OK(job.finish(job[3].receive(0, tag{}, bytes(1))));
  }
}

TEST_P(mistakes, are_not_suspected_of_a_rank_that_is_only_late) {
  sim_job job{host_letters};
  std::list<attempt> attempts;
  for (int self = 0; self < 4; ++self) {
    for (const trial& each : {trial{.what = kind::broadcast, .options = key{}},
                              trial{.what = kind::reduce, .count = 9, .options = key{}},
                              trial{kind::gather}, trial{kind::allreduce}})
      attempts.emplace_back(job[self], each);
    outwait_a_stall(job);
  }
  EXPECT_TRUE(job.all_right(attempts));
}

TEST(a_deadline, names_all_who_are_missing) {
  sim_job job{"aaaaa"};
  ASSERT_TRUE(job.passes({{kind::barrier}}));
  auto patient = job[2].barrier();
  EXPECT_FAILS(job.finish(job[0].barrier(within(1ms))), errc::timed_out,
               "waited for rank 1 (host a), rank 3 (host a), rank 4 (host a)");
  EXPECT_FAILS(job.finish(patient), errc::timed_out);
}

TEST(a_crash, at_any_moment_leaves_no_survivor_hanging_or_wrong) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    sim_job job{6, {}, {.seed = seed}};
    const auto victim = static_cast<int>(seed % 6);
    const std::size_t count = seed % 4 < 2 ? 10 : 30'000;
    std::vector<std::vector<request<std::vector<int>>>> calls(6);
    for (int r = 0; r < 6; ++r)
      for (std::uint32_t i = 0; i < 20; ++i)
        calls[r].push_back(
            job[r].allreduce(std::vector(count, 1), sum, key{seed % 3 == 0 ? i % 2 : 0}));
    for (std::uint64_t i = 0; i < seed * 2; ++i)
      job.step();
    job.network().crash(static_cast<detail::process_id>(victim));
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

TEST(arguments, that_do_not_fit_together_are_refused_and_harm_nothing) {
  sim_job job{2};
  const communicator& world = job[0];
  std::vector<int> data(6);
  const std::span<int> all{data};
  const auto refused = [](request<void> call, const char* why) {
    EXPECT_FAILS(call.wait(), errc::invalid_argument, why);
  };
  refused(world.reduce(2, in_place, all, sum), "the root is rank 2, but the ranks are 0 to 1");
  refused(world.broadcast(this_root, all), "the root is rank -2");
  refused(world.scan(all.first(2), all.last(3), sum), "input has 8 bytes and the output 12");
  refused(world.allreduce(all.first(4), all.last(4), sum), "overlap");
  refused(world.alltoall(in_place, all.first(5)), "do not make 2 equal parts");
  refused(world.allgather(all.first(1), all.last(4)), "4 bytes in the input and 8 in the output");
  refused(world.allgather(in_place, in_parts(all, {1, 2, 3})), "3 parts for 2 ranks");
  refused(world.allgather(in_place, in_parts(all, {1, 2}, {0})), "2 counts but 1 offsets");
  refused(world.allgather(in_place, in_parts(all, {1, 2}, {0, 5})), "part 1 of the buffer has 2");
  refused(world.allgather(in_place, in_parts(all, {1, SIZE_MAX})), "part 1 of the buffer");
  refused(world.scatter(0, all, in_parts(all, {3})), "the output cannot be in parts");
  refused(world.alltoall(in_place, in_laid_out_parts(all, {{}, layout::of<int>(7)})), "layout");
  EXPECT_TRUE(job.passes({{kind::allreduce}}));
}

} // namespace
} // namespace tutti::test
