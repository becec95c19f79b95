// What a communicator does not pay for: providers that it has no use for, and connections to ranks
// that are only late.

#include "collectives/sim_job.hpp"

#include <cmath>

namespace tutti::test {
namespace {

ranks duplicates_of_the_world(sim_job& job) {
  ranks handles;
  for (auto& each : job.on_all([](const communicator& world, int) { return world.duplicate(); }))
    handles.push_back(each.value());
  return handles;
}

std::uint64_t served_by(const communicator& handle, const std::string& provider) {
  return std::get<std::uint64_t>(
      detail::communicator_actor::of(handle).state().at("served_by_" + provider));
}

TEST(a_new_communicator, starts_its_providers_only_after_64_small_calls) {
  sim_job job{"aaaa"};
  const ranks handles = duplicates_of_the_world(job);
  const auto flat_before = served_by(handles[0], "flat");
  ASSERT_TRUE(job.passes(std::vector<trial>(60, {kind::allreduce}), handles));
  EXPECT_EQ(detail::communicator_actor::of(handles[0]).stages().size(), 1U);
  // These are all pending at once, on both sides of the change.
  ASSERT_TRUE(job.passes(std::vector<trial>(10, {kind::broadcast}), handles));
  for (const communicator& each : handles) {
    EXPECT_EQ(served_by(each, "flat") - flat_before, 64U);
    EXPECT_EQ(served_by(each, "shared"), 6U);
  }
}

TEST(a_new_communicator, starts_them_at_once_for_a_large_call) {
  sim_job job{"aa"};
  const ranks handles = duplicates_of_the_world(job);
  ASSERT_TRUE(job.passes({{kind::allreduce, 1 << 21}}, handles));
  EXPECT_EQ(served_by(handles[1], "shared"), 1U);
}

/// Values of very different sizes, so that another grouping gives other bits.
std::vector<float> uneven_floats(int rank, std::size_t count) {
  std::mt19937 random{static_cast<unsigned>(rank)};
  std::vector<float> values(count);
  for (float& each : values)
    each = std::ldexp(static_cast<float>(random() % 2000) - 1000, static_cast<int>(random() % 24));
  return values;
}

TEST(a_new_communicator, gives_one_sum_of_floats_the_same_bits_in_every_call) {
  struct setting {
    std::string hosts;
    std::size_t count;
    bool begins_with_messages;
  };
  const std::string wide(18, 'a');
  for (const setting& it : std::vector<setting>{{"aaaa", 20, true},
                                                {"aaaaaaa", 500, true},
                                                {"aaaaa", 70'000, true},
                                                {wide, 5'000, true},
                                                {wide, 20, false},
                                                {"aabbb", 20, false}}) {
    SCOPED_TRACE(it.hosts + " " + std::to_string(it.count));
    sim_job job{it.hosts};
    const ranks handles = duplicates_of_the_world(job);
    std::vector<std::vector<float>> inputs;
    for (int i = 0; i < job.size(); ++i)
      inputs.push_back(uneven_floats(i, it.count));
    const auto totals = [&] {
      std::set<std::vector<float>> seen;
      for (const auto& got : job.on_all([&](const communicator&, int i) {
             return handles[i].allreduce(std::vector{inputs[i]}, sum);
           }))
        seen.insert(got.value());
      seen.insert(job.on_all([&](const communicator&, int i) {
                       return handles[i].reduce(1, inputs[i], std::vector<float>(it.count), sum);
                     })[1]
                      .value());
      return seen;
    };
    const auto first = totals();
    EXPECT_EQ(served_by(handles[0], "flat"), it.begins_with_messages ? 2U : 0U);
    ASSERT_TRUE(job.passes(std::vector<trial>(64, {kind::barrier}), handles));
    const auto flat_before = served_by(handles[0], "flat");
    EXPECT_TRUE(totals() == first);
    EXPECT_EQ(served_by(handles[0], "flat"), flat_before);
  }
}

TEST(a_new_communicator, finds_a_mismatch_after_which_only_one_rank_starts_its_providers) {
  sim_job job{"aa"};
  const ranks handles = duplicates_of_the_world(job);
  EXPECT_OK(job.finish(handles[0].broadcast(0, bytes(8))));
  auto large = handles[1].broadcast(0, bytes(8 << 20));
  auto next = handles[0].barrier();
  EXPECT_FAILS(job.finish(large), errc::mismatch, "the size");
  EXPECT_FAILS(job.finish(next), errc::mismatch, "the size");
}

TEST(a_new_communicator, chooses_alike_on_ranks_that_make_a_keyed_call_in_different_places) {
  sim_job job{"aabb"};
  const ranks handles = duplicates_of_the_world(job);
  std::list<attempt> attempts;
  for (int i = 0; i < 4; ++i) {
    for (int call = 0; call < 80; ++call) {
      if (call == 25 * i)
        attempts.emplace_back(handles[i], trial{.what = kind::allreduce, .options = {key{}}});
      attempts.emplace_back(handles[i], trial{kind::allreduce});
    }
    job.settle();
  }
  EXPECT_TRUE(job.all_right(attempts));
}

/// Ranks of one host, which wait for each other in shared memory.
struct late_ranks : testing::Test {
  static constexpr int size = 24;

  late_ranks() { EXPECT_TRUE(job.passes({{kind::barrier}})); }

  int count_connections() {
    int count = 0;
    for (int from = 0; from < size; ++from)
      for (int to = 0; to < size; ++to)
        count += job.core(from).endpoint_actor(detail::process_at(to)) != nullptr ? 1 : 0;
    return count;
  }

  sim_job job{std::string(size, 'a')};
  std::vector<request<void>> calls;
};

TEST_F(late_ranks, cost_those_who_wait_no_connection) {
  for (const int every : {2, size}) {
    job.pass(3s);
    const int before = count_connections();
    for (int i = 0; i < size; ++i)
      if (i % every != 1)
        calls.push_back(job[i].barrier());
    job.pass(5s);
    EXPECT_EQ(count_connections(), before) << every;
    for (int i = 1; i < size; i += every)
      calls.push_back(job[i].barrier());
    for (auto& each : std::exchange(calls, {}))
      EXPECT_OK(job.finish(each));
  }
}

TEST_F(late_ranks, that_die_are_named_by_all) {
  for (int i = 0; i < size; ++i)
    if (i != 13)
      calls.push_back(job[i].barrier());
  job.pass(50ms);
  job.kill(13);
  for (auto& each : calls)
    EXPECT_FAILS(job.finish(each), errc::peer_died, "rank 13");
}

// All other ranks are done at once, so the root is the only one that can notice.
TEST_F(late_ranks, that_have_made_another_call_are_found_by_a_lone_root) {
  std::vector<int> values(size);
  std::vector<int> totals(size);
  const auto of = [](std::vector<int>& all, int i) { return std::span{&all[i], 1}; };
  for (int i = 0; i < size; ++i)
    calls.push_back(i == 13 ? job[i].gather(14, of(values, i), in_parts(totals, {}))
                            : job[i].reduce(0, of(values, i), of(totals, i), sum));
  EXPECT_FAILS(job.finish(calls[0]), errc::mismatch, "rank 13");
  for (auto& each : std::span{calls}.subspan(1))
    (void)job.finish(each);
}

} // namespace
} // namespace tutti::test
