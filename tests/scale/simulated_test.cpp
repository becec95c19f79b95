// Large jobs with default settings. Two cores cannot time them, so these count.

#include "actors/membership/agreement/tree.hpp"
#include "collectives/providers/host_tree.hpp"
#include "recovery/killable_job.hpp"
#include "support/lowered_limit.hpp"

namespace tutti::test {
namespace {

std::string hosts_of(int hosts, int ranks_each) {
  std::string letters;
  for (int host = 0; host < hosts; ++host)
    letters.append(ranks_each, static_cast<char>('0' + host));
  return letters;
}

std::uint64_t sum_of(const detail::state_report& state, std::string_view ending) {
  std::uint64_t total = 0;
  for (const auto& [name, value] : state)
    total += name.ends_with(ending) ? std::get<std::uint64_t>(value) : 0;
  return total;
}

/// What each rank's `figure(rank)` grows by while `act` runs.
std::vector<std::uint64_t> growth(sim_job& job, auto figure, auto act) {
  std::vector<std::uint64_t> grown(job.size());
  for (int i = 0; i < job.size(); ++i)
    grown[i] = figure(i);
  act();
  for (int i = 0; i < job.size(); ++i)
    grown[i] = std::max(figure(i), grown[i]) - grown[i];
  return grown;
}

std::uint64_t most_of(const std::vector<std::uint64_t>& each) {
  return std::ranges::max(each);
}

std::uint64_t frames_sent(sim_job& job, int rank) {
  std::uint64_t total = 0;
  for (const auto& [peer, target] : job.core(rank).endpoints().all())
    total += job.endpoint_counter(rank, static_cast<int>(peer), "frames_sent");
  return total;
}

/// A death is followed by a round that agrees on the next view, in which the root of the tree sends
/// each of its children a proposal and a grant.
std::uint64_t frames_of_a_round(int ranks) {
  std::uint64_t frames = 0;
  detail::tree::for_each_child(0, ranks, [&](std::size_t) { frames += 2; });
  return frames;
}

/// One rank's call of a collective with one element in each part. An `attempt` would take time in
/// the square of the job's size to work out what is right.
struct small_call {
  small_call(const communicator& on, kind given, int root)
      : what(given >= kind::gatherv ? static_cast<kind>(static_cast<int>(given) - 5) : given),
        self(on.rank().value()), size(on.size()), from_root(root),
        input(detail::input_has_parts(what) ? size : 1),
        output(detail::output_has_parts(what) ? size : 1, untouched) {
    for (int to = 0; int& each : input)
      each = sent(self, to++);
    if (what == kind::broadcast && self == root)
      output = input;
    const auto uneven = [](std::vector<int>& all) {
      return in_parts(all, std::vector<std::size_t>(all.size(), 1));
    };
    pending = given == what ? post(on, input, output) : post(on, uneven(input), uneven(output));
  }

  request<void> post(const communicator& on, auto&& inputs, auto&& outputs) {
    switch (what) {
    case kind::barrier:
      return on.barrier();
    case kind::broadcast:
      return on.broadcast(from_root, output);
    case kind::reduce:
      return on.reduce(from_root, input, output, sum);
    case kind::allreduce:
      return on.allreduce(input, output, sum);
    case kind::scan:
      return on.scan(input, output, sum);
    case kind::exscan:
      return on.exscan(input, output, sum);
    case kind::gather:
      return on.gather(from_root, input, outputs);
    case kind::scatter:
      return on.scatter(from_root, inputs, output);
    case kind::allgather:
      return on.allgather(input, outputs);
    case kind::alltoall:
      return on.alltoall(inputs, outputs);
    default:
      return on.reduce_scatter(inputs, output, sum);
    }
  }

  static int sent(int from, int to) { return 7 * from + 3 * to; }

  bool is_right() const {
    const int to = detail::input_has_parts(what) ? self : 0;
    const int summed = what == kind::scan ? self + 1 : what == kind::exscan ? self : size;
    const bool idle = what == kind::barrier || summed == 0 ||
                      ((what == kind::reduce || what == kind::gather) && self != from_root);
    for (int from = 0; const int got : output) {
      const int due = idle                             ? untouched
                      : detail::output_has_parts(what) ? sent(from++, to)
                      : what == kind::broadcast || what == kind::scatter
                          ? sent(from_root, to)
                          : sent(summed * (summed - 1) / 2, summed * to);
      if (got != due)
        return false;
    }
    return true;
  }

  static constexpr int untouched = -1;

  kind what;
  int self;
  int size;
  int from_root;
  std::vector<int> input;
  std::vector<int> output;
  request<void> pending;
};

void run_everywhere(sim_job& job, kind what) {
  std::list<small_call> calls;
  for (int rank = 0; rank < job.size(); ++rank)
    calls.emplace_back(job[rank], what, job.size() / 3);
  int wrong = 0;
  for (small_call& each : calls)
    wrong += job.finish(each.pending) && each.is_right() ? 0 : 1;
  EXPECT_EQ(wrong, 0) << name_of(what);
}

// -- A wide host ---------------------------------------------------------------------------------

/// While it lives, hwloc sees 2 packages of 4 NUMA nodes, each with 3 caches of 8 cores.
struct wide_machine {
  wide_machine() { ::setenv("HWLOC_SYNTHETIC", "pack:2 numa:4 l3:3 core:8 pu:1", 1); }
  wide_machine(const wide_machine&) = delete;
  wide_machine& operator=(const wide_machine&) = delete;
  ~wide_machine() { ::unsetenv("HWLOC_SYNTHETIC"); }
};

TEST(a_host_tree, crosses_between_caches_and_numa_nodes_as_seldom_as_can_be) {
  const wide_machine machine;
  std::vector<detail::cpu_place> places(192);
  // As a launcher that deals ranks out round the NUMA nodes.
  for (int rank = 0; rank < 192; ++rank)
    places[rank] = detail::place_of({rank % 8 * 24 + rank / 8});
  const detail::host_tree tree{places};
  int edges = 0;
  int between_caches = 0;
  int between_nodes = 0;
  for (const auto& group : tree.groups) {
    EXPECT_LE(group.size(), 8U);
    for (const int rank : std::span{group}.subspan(1)) {
      ++edges;
      between_caches += places[rank].l3_cache != places[group[0]].l3_cache ? 1 : 0;
      between_nodes += places[rank].numa_node != places[group[0]].numa_node ? 1 : 0;
    }
  }
  EXPECT_EQ(edges, 191);
  EXPECT_EQ(between_caches, 23);
  EXPECT_EQ(between_nodes, 7);
  EXPECT_FALSE(tree.keeps_order);
  EXPECT_TRUE(detail::host_tree{std::vector<detail::cpu_place>(192)}.keeps_order);
}

enum class placement : std::uint8_t { unbound, in_order, dealt_out };

struct a_wide_host : testing::TestWithParam<placement> {};

TEST_P(a_wide_host, has_each_of_192_ranks_read_at_most_32_lines_for_a_small_allreduce) {
  ASSERT_TRUE(allow_descriptors_for(192));
  const wide_machine machine;
  sim_job job{hosts_of(1, 192)};
  for (int rank = 0; rank < 192 && GetParam() != placement::unbound; ++rank)
    job.core(rank).note_bound_cpus(
        {GetParam() == placement::in_order ? rank : rank % 8 * 24 + rank / 8});
  ASSERT_TRUE(job.passes({{kind::barrier}}));
  // Enough to go round all banks, whose barrier reads lines too.
  constexpr std::uint64_t calls = 128;
  const auto lines = growth(
      job, [&](int rank) { return sum_of(job.actor(rank).state(), "_lines_read"); },
      [&] {
        for (std::uint64_t i = 0; i < calls; ++i)
          run_everywhere(job, kind::allreduce);
      });
  RecordProperty("lines", std::to_string(most_of(lines) / calls));
  EXPECT_GT(std::ranges::min(lines), calls);
  EXPECT_LE(most_of(lines), 32 * calls);

  std::vector<trial> trials;
  for (int form = 0; form < 8; ++form)
    for (const kind what : {kind::reduce, kind::allreduce})
      trials.push_back({what, 2, form * 24, (form & 1) != 0, (form & 2) != 0, form >= 4});
  EXPECT_TRUE(job.passes(trials));
}

std::string placement_name(const testing::TestParamInfo<placement>& each) {
  return std::array{"unbound", "in_order", "dealt_out"}[static_cast<int>(each.param)];
}

INSTANTIATE_TEST_SUITE_P(, a_wide_host,
                         testing::Values(placement::unbound, placement::in_order,
                                         placement::dealt_out),
                         placement_name);

// -- Many hosts ----------------------------------------------------------------------------------

struct job_costs {
  std::uint64_t frames_to_start = 0;
  std::uint64_t bytes_to_start = 0;
  std::uint64_t frames_for_a_death = 0;
  std::uint64_t bytes_for_a_death = 0;
};

/// Runs every collective, kills a rank in the middle of one, and goes on without it. The figures
/// are those of the busiest rank.
void run_and_survive(int hosts, int ranks_each, job_costs& costs) {
  killable_job job{hosts_of(hosts, ranks_each)};
  const auto frames = [&](int rank) { return frames_sent(job, rank); };
  const auto bytes_sent = [&](int rank) { return job.network().bytes_sent(job.place_of(rank, 0)); };
  const auto count = [&](std::uint64_t& most_frames, std::uint64_t& most_bytes, auto act) {
    most_bytes =
        most_of(growth(job, bytes_sent, [&] { most_frames = most_of(growth(job, frames, act)); }));
  };
  count(costs.frames_to_start, costs.bytes_to_start, [&] { run_everywhere(job, kind::barrier); });
  for (const kind what : all_kinds()) {
    EXPECT_LE(most_of(growth(job, frames, [&] { run_everywhere(job, what); })), 32U)
        << name_of(what);
  }
  EXPECT_EQ(job.counter(0, "served_by_flat"), 2U) << "only the scans";
  for (int rank = 0; rank < job.size(); ++rank)
    ASSERT_LE(job.core(rank).endpoints().all().size(), 64U) << rank;

  const int victim = job.size() / 4;
  const auto has_heard = [&](int rank) {
    return rank == victim || job.core(rank).peers().has_gone(job.core(victim).self());
  };
  count(costs.frames_for_a_death, costs.bytes_for_a_death, [&] {
    job.kill(victim);
    ASSERT_TRUE(job.run_until(
        [&] { return std::ranges::all_of(std::views::iota(0, job.size()), has_heard); }, 50ms));
  });

  std::vector<request<std::vector<int>>> doomed;
  std::vector<request<communicator>> shrinking;
  for (int rank = 0; rank < job.size(); ++rank)
    if (rank != victim)
      doomed.push_back(job[rank].allreduce(std::vector{1}, sum));
  for (auto& each : doomed)
    EXPECT_FAILS(job.finish(each), errc::peer_died, "rank " + std::to_string(victim));
  for (int rank = 0; rank < job.size(); ++rank)
    if (rank != victim)
      shrinking.push_back(job[rank].shrink());
  ranks survivors;
  for (auto& each : shrinking)
    survivors.push_back(job.finish(each).value());
  EXPECT_EQ(survivors.front().size(), job.size() - 1);
  EXPECT_TRUE(job.can_sum(survivors));
}

// SCALE_HOSTS=64 makes it 4,096 ranks, which takes minutes and 8 GiB.
TEST(a_large_job, runs_every_collective_and_survives_a_death_at_about_the_cost_of_a_16th) {
  SKIP_UNDER_SANITIZERS();
  const char* given = std::getenv("SCALE_HOSTS");
  const int hosts = given != nullptr ? std::stoi(given) : 32;
  const int ranks_each = hosts;
  if (!allow_descriptors_for(hosts * ranks_each))
    GTEST_SKIP() << "too few descriptors are allowed";
  job_costs small;
  job_costs large;
  run_and_survive(hosts / 4, ranks_each / 4, small);
  run_and_survive(hosts, ranks_each, large);
  for (const job_costs& each : {small, large})
    std::cout << "the busiest rank sent " << each.frames_to_start << " frames and "
              << each.bytes_to_start << " bytes to start, and " << each.frames_for_a_death
              << " and " << each.bytes_for_a_death << " for a death\n";
  EXPECT_LE(large.frames_to_start, 2 * small.frames_to_start);
  EXPECT_LE(large.frames_for_a_death,
            small.frames_for_a_death + frames_of_a_round(hosts * ranks_each));
  // Rounds carry a bit for each rank, and a provider's start a key for each host. That must stay
  // below one list of the members, with nothing but their IDs and IPv4 addresses.
  const std::uint64_t member_list = std::uint64_t{8} * hosts * ranks_each;
  EXPECT_LE(large.bytes_to_start, 2 * small.bytes_to_start + member_list);
  EXPECT_LE(large.bytes_for_a_death, 2 * small.bytes_for_a_death + member_list);
}

TEST(news, costs_a_rank_few_frames_although_all_pairs_are_connected) {
  constexpr int size = 64;
  killable_job job{size};
  ASSERT_TRUE(job.passes({{kind::alltoallv}}));
  job.settle();
  const auto sent = growth(
      job, [&](int rank) { return frames_sent(job, rank); },
      [&] {
        job.kill(5);
        job.settle();
      });
  for (int rank = 0; rank < size; ++rank)
    EXPECT_TRUE(rank == 5 || job.core(rank).peers().has_gone(job.core(5).self())) << rank;
  EXPECT_LE(most_of(sent), 10 + frames_of_a_round(size));
}

TEST(news, is_not_overtaken_by_a_message_of_one_who_has_heard_it) {
  constexpr int size = 32;
  constexpr int teller = 13;
  constexpr int listener = 27;
  killable_job job{size};
  ASSERT_TRUE(job.passes({{kind::alltoallv}}));
  sim_job::side others;
  for (int rank = 0; rank < size; ++rank)
    if (rank != teller && rank != listener)
      others.push_back(rank);
  job.cut({listener}, others);
  job.kill(5);
  job.settle();
  const auto has_heard = [&](int rank) {
    return job.core(rank).peers().has_gone(job.core(5).self());
  };
  ASSERT_TRUE(has_heard(teller));
  ASSERT_FALSE(has_heard(listener)) << "they are no neighbours";
  (void)job[teller].send(listener, label, std::vector{1});
  EXPECT_OK(job.finish(job[listener].receive(teller, label, std::vector{0})));
  EXPECT_TRUE(has_heard(listener));
  job.heal();
}

} // namespace
} // namespace tutti::test
