#include "collectives/sim_job.hpp"

namespace tutti::test {
namespace {

using strings = std::vector<std::string>;

// -- Choosing ------------------------------------------------------------------------------------

/// The provider that served the trial, which is the same on all ranks.
std::string server_of(sim_job& job, const trial& it) {
  const auto before = job.actor(job.size() - 1).state();
  EXPECT_TRUE(job.passes({it}));
  for (const auto& [name, value] : job.actor(job.size() - 1).state())
    if (name.starts_with("served_by_") && before.at(name) != value)
      return name.substr(10);
  return "none";
}

TEST(providers, are_chosen_by_where_the_ranks_live) {
  for (const auto& [host_letters, expected] :
       {std::pair{"a", "flat"}, {"abc", "flat"}, {"aaa", "shared"}, {"aab", "hierarchical"}}) {
    sim_job job{host_letters};
    EXPECT_EQ(server_of(job, {kind::allreduce}), expected);
    EXPECT_EQ(server_of(job, {kind::scan}), expected == std::string{"shared"} ? expected : "flat");
    EXPECT_EQ(server_of(job, {kind::alltoall}), expected);
    EXPECT_EQ(server_of(job, {kind::alltoallv}),
              expected == std::string{"shared"} ? expected : "flat");
  }
}

TEST(providers, can_be_turned_off_whole_or_in_part_or_for_few_ranks) {
  for (const auto& [rules, expected] :
       {std::pair{"shared:off", strings{"flat", "flat"}},
        {"shared:off:barrier", {"flat", "shared"}},
        {"shared:least_ranks:4", {"flat", "flat"}},
        {"shared:least_ranks:3,hierarchical:off,flat:off", {"shared", "shared"}}}) {
    sim_job job{"aaa", {{"providers", rules}}};
    EXPECT_EQ((strings{server_of(job, {kind::barrier}), server_of(job, {kind::reduce})}), expected);
  }
  sim_job job{"aab", {{"providers", "flat:off"}}};
  for (const auto& got :
       job.on_all([](auto& world, int) { return world.scan(in_place, std::vector{1}, sum); }))
    EXPECT_FAILS(got, errc::invalid_setting, "scan: the setting `providers`");
  EXPECT_TRUE(job.passes({{kind::barrier}}));
}

TEST(providers, decline_single_calls) {
  const trial ordered{.what = kind::allreduce, .ordered = true};
  sim_job interleaved{"abab"};
  EXPECT_EQ(server_of(interleaved, ordered), "flat");
  EXPECT_EQ(server_of(interleaved, {kind::allreduce}), "hierarchical");
  sim_job consecutive{"aabb"};
  EXPECT_EQ(server_of(consecutive, ordered), "hierarchical");
  sim_job exact{"aaa", {{"reproducible", "true"}}};
  EXPECT_EQ(server_of(exact, ordered), "flat");
  EXPECT_EQ(server_of(exact, {kind::allreduce}), "shared");
}

TEST(providers, leave_large_parts_to_messages_only_where_the_banks_are_slower) {
  constexpr std::size_t large = 70'000;
  sim_job two{"aa"};
  for (const kind what : {kind::broadcast, kind::gather, kind::allgather, kind::alltoall})
    EXPECT_EQ(server_of(two, {what, large}), "shared");
  EXPECT_EQ(server_of(two, {kind::scatter, large / 8}), "shared");
  EXPECT_EQ(server_of(two, {kind::scatter, large}), "flat");
  sim_job nine{"aaaaaaaaa"};
  EXPECT_EQ(server_of(nine, {kind::alltoall, large}), "flat");
}

// -- Setting up a provider -----------------------------------------------------------------------

/// Notes each step, and fails at one. Its barrier does nothing at all.
struct scripted final : detail::provider {
  scripted(strings& log, int self, std::string failing)
      : log_(log), self_(self), failing_(std::move(failing)) {}

  std::size_t record_size() const override { return 1; }

  result<void> introduce(std::span<std::byte> record) override {
    record[0] = static_cast<std::byte>('0' + self_);
    return note("introduce");
  }

  result<bytes> create_group(detail::byte_view records) override {
    return note("create").map([&] { return bytes{records.rbegin(), records.rend()}; });
  }

  result<detail::collective_set> join(detail::byte_view descriptor) override {
    EXPECT_EQ(std::string(reinterpret_cast<const char*>(descriptor.data()), descriptor.size()),
              "20");
    // Only the barrier is common to all ranks.
    return note("join").map([&] { return detail::collective_set{self_ == 3 ? 1U : 0xffU}; });
  }

  void leave() override { (void)note("leave"); }
  void release_group() override { (void)note("release"); }

  bool plan(const detail::call_arguments& call, detail::call_route&) override {
    return call.shape.task.kind == kind::barrier || call.shape.task.size == 0;
  }

private:
  result<void> note(const std::string& step) {
    log_.push_back(step + std::to_string(self_));
    if (log_.back() == failing_)
      return tl::unexpected{error{errc::system_error, step, "as planned"}};
    return {};
  }

  strings& log_;
  int self_;
  std::string failing_;
};

/// Runs a communicator with a `scripted` provider until it is freed. Returns the initials of the
/// steps that the provider took, on all ranks.
std::string steps_with(const std::string& failing) {
  strings log;
  sim_job job{"aabb"};
  ranks copy;
  for (auto& each : job.on_all([](auto& world, int) { return world.duplicate(); })) {
    auto made = std::make_unique<scripted>(log, static_cast<int>(copy.size()), failing);
    detail::communicator_actor::of(copy.emplace_back(each.value()))
        .add_provider({"scripted", 99, detail::collective_set{}.set(), std::move(made)});
  }
  EXPECT_TRUE(job.passes({{kind::barrier}, {kind::broadcast, 0}}, copy));
  std::set<std::uint64_t> served;
  for (const communicator& each : copy) {
    const auto state = detail::communicator_actor::of(each).state();
    served.insert(std::get<std::uint64_t>(state.at("served_by_scripted")) * 10 +
                  std::get<std::uint64_t>(state.at("served_by_hierarchical")));
    EXPECT_EQ(std::get<std::string>(state.at("fallback")).starts_with("scripted: "),
              !failing.empty());
  }
  EXPECT_EQ(served, std::set<std::uint64_t>{failing.empty() ? 11U : 2U});
  for (; !copy.empty(); job.settle())
    copy.erase(copy.begin());
  std::string initials;
  for (const auto& step : log)
    initials += step[0];
  return initials;
}

TEST(a_provider, is_introduced_created_and_joined_and_at_the_end_left_and_released) {
  EXPECT_EQ(steps_with(""), "iicjjjjllllr");
}

TEST(a_provider, that_fails_at_any_step_on_any_rank_is_dropped_by_all) {
  EXPECT_EQ(steps_with("introduce0"), "iillll");
  EXPECT_EQ(steps_with("introduce2"), "iillll");
  EXPECT_EQ(steps_with("create0"), "iicllll");
  for (const char* failing : {"join0", "join1", "join2", "join3"})
    EXPECT_EQ(steps_with(failing), "iicjjjjllllr");
}

// -- Stages --------------------------------------------------------------------------------------

TUTTI_WITH_EVERY_PROVIDER(stages);

/// The names of the stages that a host's leader has.
strings stages_of(const std::string& provider) {
  return provider == "hierarchical" ? strings{"up", "leaders", "down"} : strings{provider};
}

/// With tiny banks it has 40 fragments, but 20 for the flat provider.
const trial many_fragments{kind::allreduce, 2560};

TEST_P(stages, each_get_every_fragment_through_their_mailbox) {
  sim_job job{host_letters, tiny_banks()};
  ASSERT_TRUE(job.passes({{kind::barrier}}));
  auto before = job.actor(0).state();
  ASSERT_TRUE(job.passes({many_fragments}));
  const auto grown = [&](const std::string& name) {
    return job.counter(0, name) - std::get<std::uint64_t>(before.at(name));
  };
  const std::uint64_t fragments = provider == "flat" ? 20 : 40;
  for (const auto& name : stages_of(provider)) {
    EXPECT_EQ(grown(name + "_fragments"), fragments) << name;
    EXPECT_GE(grown(name + "_mailbox_handled"), fragments) << name;
  }
  EXPECT_GT(grown("mailbox_handled"), fragments);
}

TEST_P(stages, stall_the_collective_on_all_ranks_while_one_mailbox_is_held) {
  sim_job job{host_letters, tiny_banks()};
  ASSERT_TRUE(job.passes({{kind::barrier}}));
  for (const auto& name : stages_of(provider)) {
    job.stage(0, name).hold();
    std::list<attempt> attempts;
    for (int i = 0; i < job.size(); ++i)
      attempts.emplace_back(job[i], many_fragments);
    job.settle();
    for (const attempt& each : attempts)
      EXPECT_FALSE(each.pending.ended()) << name;
    EXPECT_GT(job.counter(0, name + "_mailbox_queued"), 0U);
    job.stage(0, name).release();
    EXPECT_TRUE(job.all_right(attempts));
  }
}

TEST_P(stages, work_on_several_fragments_at_once) {
  sim_job job{host_letters, tiny_banks(4)};
  ASSERT_TRUE(job.passes({{kind::barrier}}));
  const auto names = stages_of(provider);
  const auto start = job.counter(0, names.back() + "_fragments");
  std::list<attempt> attempts;
  for (int i = 0; i < job.size(); ++i)
    attempts.emplace_back(job[i], many_fragments);
  bool overlapped = false;
  for (; !attempts.front().pending.ended(); job.step()) {
    // Some have left the last stage while others are further back, and so the first is not done.
    const auto last = job.counter(0, names.back() + "_fragments");
    const auto first = job.counter(0, names.front() + "_fragments");
    overlapped |= last > start && first - start < 20 && job.counter(0, "fragments_out") > 1 &&
                  (names.size() == 1 || first > last);
  }
  EXPECT_TRUE(overlapped);
  EXPECT_TRUE(job.all_right(attempts));
}

// -- Banks ---------------------------------------------------------------------------------------

TEST(banks, are_recycled_only_when_all_their_buffers_are_back) {
  detail::banks allocator{2, 256};
  std::array<detail::banks::buffer, 5> taken{};
  for (int i = 0; i < 4; ++i)
    ASSERT_TRUE(allocator.take(100, taken[i]));
  EXPECT_TRUE(taken[1].offset == 128 && taken[2].offset == 256 && taken[2].round == 1);
  EXPECT_FALSE(allocator.take(100, taken[4]));
  for (const int i : {3, 2, 0})
    allocator.release(taken[i]);
  EXPECT_EQ(allocator.drained(), 0U);
  allocator.release(taken[1]);
  EXPECT_EQ(allocator.drained(), 2U);
  EXPECT_FALSE(allocator.take(100, taken[4])) << "the others have not said so";
  allocator.recycle(1);
  EXPECT_TRUE(allocator.take(256, taken[4]) && taken[4].offset == 0 && taken[4].round == 2);
}

TEST(banks, that_ranks_share_run_out_while_one_lags_and_are_recycled_when_it_comes) {
  sim_job job{"aaa", tiny_banks()};
  ASSERT_TRUE(job.passes({{kind::barrier}}));
  // Each takes a quarter of a bank, and the root needs nothing of the others but their banks.
  const trial quarter{kind::broadcast, 64};
  std::list<attempt> attempts;
  for (const int self : {0, 1})
    for (int i = 0; i < 20; ++i)
      attempts.emplace_back(job[self], quarter);
  job.settle();
  for (int i = 0; const attempt& each : attempts)
    EXPECT_EQ(each.pending.ended(), i++ % 20 < 8) << i;
  EXPECT_EQ(job.counter(0, "shared_bank_waits"), 1U);
  EXPECT_EQ(job.counter(0, "shared_banks_recycled"), 0U);
  // Its fifth call is the first that finds the first bank full.
  for (int i = 1; i <= 20; ++i) {
    attempts.emplace_back(job[2], quarter);
    job.settle();
    EXPECT_EQ(job.counter(0, "completed"), 1U + std::min(20, 8 + (i - 1) / 4 * 4)) << i;
  }
  EXPECT_TRUE(job.all_right(attempts));
  EXPECT_EQ(job.counter(0, "shared_banks_recycled"), 3U);
}

TEST_P(stages, make_fragments_wait_for_memory_while_a_rank_lags) {
  sim_job job{host_letters, tiny_banks()};
  ASSERT_TRUE(job.passes({{kind::barrier}}));
  const auto waits = job.counter(0, "bank_waits");
  std::list<attempt> attempts;
  for (int i = 0; i < 3; ++i)
    attempts.emplace_back(job[i], many_fragments);
  job.settle();
  EXPECT_GT(job.counter(0, "bank_waits"), waits);
  EXPECT_LE(job.counter(0, "fragments_out"), 8U);
  attempts.emplace_back(job[3], many_fragments);
  EXPECT_TRUE(job.all_right(attempts));
  EXPECT_GE(job.counter(0, "banks_recycled"), 8U);
}

} // namespace
} // namespace tutti::test
