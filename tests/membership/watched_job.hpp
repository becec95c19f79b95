#pragma once

#include "actors/membership/membership.hpp"
#include "support/sim_cluster.hpp"

#include <gmock/gmock.h>

namespace tutti::test {

using namespace std::chrono_literals;
using testing::ElementsAre;
using change_kind = membership_change::kind;

/// What each rank has heard of, but for joins. It outlives the nodes that write to it.
struct change_logs {
  std::vector<std::vector<std::pair<change_kind, int>>> heard;
};

/// A simulated job whose membership changes are written down.
struct watched_job : change_logs, sim_cluster {
  explicit watched_job(int ranks, const detail::config& values = {}, std::uint64_t seed = 1,
                       std::string_view hosts = {})
      : sim_cluster(ranks, {.seed = seed}, values, hosts) {
    heard.resize(ranks);
    for (int i = 0; i < ranks; ++i)
      node(i).on_membership([this, i](const membership_change& change) {
        if (change.what != change_kind::joined)
          heard[i].emplace_back(change.what, change.who.rank.value());
      });
    pass(100ms);
  }

  std::vector<int> members(int index) {
    std::vector<int> ranks;
    for (const process& each : node(index).members())
      ranks.push_back(each.rank.value());
    return ranks;
  }

  std::vector<int> all_but(const std::vector<int>& some) const {
    std::vector<int> others;
    for (int i = 0; i < size(); ++i)
      if (std::ranges::count(some, i) == 0)
        others.push_back(i);
    return others;
  }

  bool expelled(int index) { return core(index).expelled(); }

  bool nobody_heard_anything() const {
    return std::ranges::all_of(heard, [](const auto& each) { return each.empty(); });
  }

  std::uint64_t pings(int index) {
    return std::get<std::uint64_t>(core(index).members().state().at("heartbeats_sent"));
  }

  /// Whether a message gets from one to the other.
  testing::AssertionResult delivers(int from, int to) {
    auto send = (*this)[from].send(to, tag{99}, pattern(100'000, 1));
    const auto got = finish((*this)[to].receive(from, tag{99}, bytes(100'000)));
    return got && !same(got->data, pattern(100'000, 1)) ? testing::AssertionFailure() << "damaged"
                                                        : succeeded(got);
  }
};

inline std::pair<change_kind, int> died(int rank) {
  return {change_kind::died, rank};
}

} // namespace tutti::test
