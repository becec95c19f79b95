#pragma once

#include "apps/cli/ranks/node_links.hpp"

#include <algorithm>
#include <optional>

namespace tutti::cli {

/// What became of a rank's nodes. Where they differ, the latest value in this list counts.
enum class node_outcome {
  fine,
  crashed,     ///< One crashed behind a wrapper, whose status decides.
  not_stopped, ///< The process exited without stopping one.
  expelled,    ///< One was expelled, and no other has started since.
  killed,      ///< One was declared dead, so we killed the rank.
};

/// What is known of the nodes of all ranks, and which ranks to kill because they were declared
/// dead.
class node_table {
public:
  using time_point = std::chrono::steady_clock::time_point;

  /// Applies a report. If it has newly declared a node dead, returns that node's rank.
  std::optional<int> note(const node_report& report, time_point now) {
    if (report.what == node_event::expected || report.what == node_event::started)
      add(report.rank, report.node);
    const auto found = nodes_.find(report.node);
    if (found == nodes_.end() || found->second.outcome == node_outcome::killed)
      return {};
    auto& [rank, outcome, linked] = found->second;
    switch (report.what) {
    case node_event::started:
      linked = true;
      break;
    case node_event::stopped:
      if (outcome == node_outcome::fine)
        forget(report.node);
      break;
    case node_event::expelled:
      outcome = node_outcome::expelled;
      if (kill_deadlines_.contains(report.node))
        kill_deadlines_[report.node] = now + time_to_rejoin;
      break;
    case node_event::ended:
      outcome =
          std::max(outcome, report.hidden != 0 ? node_outcome::crashed : node_outcome::not_stopped);
      [[fallthrough]]; // The process's exit status will tell more than that it was declared dead.
    case node_event::going_on:
      kill_deadlines_.erase(report.node);
      break;
    case node_event::declared_dead:
      if (const auto time =
              outcome == node_outcome::expelled ? time_to_rejoin : time_to_acknowledge;
          outcome != node_outcome::crashed && outcome != node_outcome::not_stopped &&
          kill_deadlines_.emplace(report.node, now + time).second)
        return rank;
      break;
    default:
      break;
    }
    return {};
  }

  /// The ranks that have to be killed now.
  std::vector<int> take_overdue(time_point now) {
    std::vector<int> ranks;
    std::erase_if(kill_deadlines_, [&](const auto& each) {
      if (each.second > now)
        return false;
      entry& overdue = nodes_.at(each.first);
      overdue.outcome = node_outcome::killed;
      ranks.push_back(overdue.rank);
      return true;
    });
    return ranks;
  }

  std::optional<time_point> next_deadline() const {
    std::optional<time_point> first;
    for (const auto& [node, due] : kill_deadlines_)
      first = std::min(first.value_or(due), due);
    return first;
  }

  /// A rank that was declared dead, and still runs.
  std::optional<int> first_declared_dead() const {
    if (kill_deadlines_.empty())
      return {};
    return nodes_.at(kill_deadlines_.begin()->first).rank;
  }

  /// Returns what became of the nodes of a rank whose process has ended, and forgets them.
  node_outcome take_outcome(int rank) {
    node_outcome worst = node_outcome::fine;
    for (const node_name& each : std::set{by_rank_[rank]}) {
      worst = std::max(worst, nodes_.at(each).outcome);
      forget(each);
    }
    return worst;
  }

private:
  /// How long a process that was declared dead has to show that it runs, by reporting its
  /// expulsion.
  static constexpr std::chrono::seconds time_to_acknowledge{1};

  /// How long it then has to start a new node.
  static constexpr std::chrono::seconds time_to_rejoin{5};

  struct entry {
    int rank;
    node_outcome outcome = node_outcome::fine;
    bool linked = false;
  };

  void add(int rank, const node_name& node) {
    // A rank that starts a node has dealt with what became of its earlier ones, so those are
    // forgotten, unless they still run.
    for (const node_name& each : std::set{by_rank_[rank]})
      if (const entry& old = nodes_.at(each); old.outcome == node_outcome::fine
                                                  ? !old.linked && each != node
                                                  : old.outcome != node_outcome::killed)
        forget(each);
    if (nodes_.emplace(node, entry{rank}).second)
      by_rank_[rank].insert(node);
  }

  void forget(const node_name& node) {
    if (const auto gone = nodes_.extract(node))
      by_rank_[gone.mapped().rank].erase(node);
    kill_deadlines_.erase(node);
  }

  /// All nodes, except those that were stopped in good order.
  std::map<node_name, entry> nodes_;
  std::map<int, std::set<node_name>> by_rank_;
  /// When to kill the rank of each node that was declared dead.
  std::map<node_name, time_point> kill_deadlines_;
};

} // namespace tutti::cli
