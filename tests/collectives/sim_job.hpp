#pragma once

#include "collectives/algorithms/selection.hpp"
#include "collectives/communicator/communicator_actor.hpp"
#include "support/collective_trial.hpp"
#include "support/sim_cluster.hpp"

#include <list>
#include <numeric>
#include <random>
#include <set>

namespace tutti::test {

using namespace std::chrono_literals;

using ranks = std::vector<communicator>;
using assignments = std::vector<std::pair<const char*, std::string>>;

/// Banks so small that a few hundred elements make many fragments, and must wait for memory.
inline assignments tiny_banks(int count = 2) {
  return {{"bank_count", std::to_string(count)}, {"bank_size", "1KiB"}, {"fragment_size", "256B"}};
}

using detail::algorithm;

/// Settings that make one algorithm the choice for its collective.
inline assignments forcing(kind what, algorithm choice, assignments more = {}) {
  more.emplace_back("algorithms",
                    std::string{name_of(what)} + ":" + detail::algorithm_name_of({what, choice}));
  return more;
}

inline std::set<std::pair<kind, algorithm>> all_algorithms() {
  std::set<std::pair<kind, algorithm>> all;
  for (const auto& rule : detail::default_algorithm_rules())
    all.emplace(rule.kind, rule.choice);
  return all;
}

/// A simulated job. `host_letters` has a letter for each rank's host.
struct sim_job : sim_cluster {
  explicit sim_job(std::string_view host_letters, const assignments& changes = {},
                   detail::sim::conditions link_conditions = {})
      : sim_cluster(static_cast<int>(host_letters.size()), link_conditions, configured(changes),
                    host_letters),
        random(link_conditions.seed) {}

  /// Ranks that each have a host of their own.
  explicit sim_job(int count, const assignments& changes = {},
                   detail::sim::conditions link_conditions = {})
      : sim_cluster(count, link_conditions, configured(changes)), random(link_conditions.seed) {}

  static detail::config configured(const assignments& changes) {
    settings values;
    for (const auto& [name, value] : changes)
      EXPECT_OK(values.set(name, value));
    return detail::config::of(values);
  }

  ranks world() const {
    ranks all;
    for (int i = 0; i < size(); ++i)
      all.push_back((*this)[i]);
    return all;
  }

  /// Calls `act(index)` for each of `count`, in a random order and with random delays.
  void in_any_order(std::size_t count, detail::function_ref<void(int)> act) {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    for (const int i : order) {
      act(i);
      for (auto steps = count > 20 ? 0 : random() % 4; steps > 0; --steps)
        step();
    }
  }

  /// Has every rank of the job make its call, and returns the outcomes.
  template <class Call>
  auto on_all(Call call) {
    std::vector<decltype(call((*this)[0], 0))> calls(size());
    in_any_order(size(), [&](int i) { calls[i] = call((*this)[i], i); });
    std::vector<decltype(calls[0].wait())> outcomes;
    for (auto& each : calls)
      outcomes.push_back(finish(each));
    return outcomes;
  }

  /// Ends all attempts before it judges any, since dropping one that is pending would block.
  testing::AssertionResult all_right(std::list<attempt>& attempts) {
    for (attempt& each : attempts)
      (void)finish(each.pending);
    for (attempt& each : attempts)
      if (auto outcome = each.right(); !outcome)
        return outcome;
    return testing::AssertionSuccess();
  }

  /// Runs all trials at once on each of `handles`.
  testing::AssertionResult passes(const std::vector<trial>& trials, const ranks& handles) {
    std::list<attempt> attempts;
    in_any_order(handles.size(), [&](int i) {
      for (const trial& each : trials)
        attempts.emplace_back(handles[i], each);
    });
    return all_right(attempts);
  }

  testing::AssertionResult passes(const std::vector<trial>& trials) {
    return passes(trials, world());
  }

  detail::communicator_actor& actor(int index) {
    return detail::communicator_actor::of((*this)[index]);
  }

  /// 0 for a counter of a stage that the rank does not have.
  std::uint64_t counter(int index, const std::string& name) {
    return std::get<std::uint64_t>(actor(index).state()[name]);
  }

  std::string text(int index, const std::string& name) {
    return std::get<std::string>(actor(index).state().at(name));
  }

  detail::pinned_actor& stage(int index, const std::string& name) {
    for (const auto& each : actor(index).stages())
      if (each.stage != nullptr && each.stage->actor().name() == "tutti.stage." + name)
        return each.stage->actor();
    throw std::out_of_range{"no stage " + name};
  }

  std::mt19937_64 random;
};

/// Four ranks for each provider, under its name.
struct with_every_provider : testing::TestWithParam<const char*> {
  static std::string name_of(const testing::TestParamInfo<const char*>& each) { return each.param; }

  std::string provider = GetParam();
  std::string_view host_letters = provider == "flat"     ? "abcd"
                                  : provider == "shared" ? "aaaa"
                                                         : "aabb";
};

#define TUTTI_WITH_EVERY_PROVIDER(suite)                                                           \
  struct suite : with_every_provider {};                                                           \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values("flat", "shared", "hierarchical"),             \
                           suite::name_of)

} // namespace tutti::test
