#include "apps/cli/node_table.hpp"

#include <algorithm>

namespace tutti::cli {
namespace {

/// For a process that was declared dead to show that it runs, by hearing of it.
constexpr std::chrono::seconds time_to_hear{1};

/// For one that has heard to start a new node.
constexpr std::chrono::seconds time_to_rejoin{5};

} // namespace

std::optional<int> node_table::note(const node_report& report, time_point now) {
  if (report.what == node_event::expected || report.what == node_event::started)
    add(report.rank, report.node);
  const auto found = nodes_.find(report.node);
  if (found == nodes_.end() || found->second.fate == node_fate::killed)
    return {};
  auto& [rank, fate, linked] = found->second;
  switch (report.what) {
  case node_event::started:
    linked = true;
    break;
  case node_event::stopped:
    if (fate == node_fate::fine)
      forget(report.node);
    break;
  case node_event::expelled:
    fate = node_fate::expelled;
    if (condemned_.contains(report.node))
      condemned_[report.node] = now + time_to_rejoin;
    break;
  case node_event::ended:
    fate = std::max(fate, report.hidden != 0 ? node_fate::crashed : node_fate::abandoned);
    [[fallthrough]]; // Its exit will tell more than the job's verdict does.
  case node_event::going_on:
    condemned_.erase(report.node);
    break;
  case node_event::declared_dead:
    if (const auto time = fate == node_fate::expelled ? time_to_rejoin : time_to_hear;
        fate != node_fate::crashed && fate != node_fate::abandoned &&
        condemned_.emplace(report.node, now + time).second)
      return rank;
    break;
  default:
    break;
  }
  return {};
}

std::vector<int> node_table::take_overdue(time_point now) {
  std::vector<int> ranks;
  std::erase_if(condemned_, [&](const auto& each) {
    if (each.second > now)
      return false;
    entry& overdue = nodes_.at(each.first);
    overdue.fate = node_fate::killed;
    ranks.push_back(overdue.rank);
    return true;
  });
  return ranks;
}

std::optional<node_table::time_point> node_table::next_deadline() const {
  std::optional<time_point> first;
  for (const auto& [node, due] : condemned_)
    first = std::min(first.value_or(due), due);
  return first;
}

std::optional<int> node_table::first_condemned() const {
  if (condemned_.empty())
    return {};
  return nodes_.at(condemned_.begin()->first).rank;
}

node_fate node_table::take_fate(int rank) {
  node_fate worst = node_fate::fine;
  for (const node_name& each : std::set{by_rank_[rank]}) {
    worst = std::max(worst, nodes_.at(each).fate);
    forget(each);
  }
  return worst;
}

void node_table::add(int rank, const node_name& node) {
  // The rank has dealt with what became of its earlier nodes. Those that run on stay.
  for (const node_name& each : std::set{by_rank_[rank]})
    if (const entry& old = nodes_.at(each);
        old.fate == node_fate::fine ? !old.linked && each != node : old.fate != node_fate::killed)
      forget(each);
  if (nodes_.emplace(node, entry{rank}).second)
    by_rank_[rank].insert(node);
}

void node_table::forget(const node_name& node) {
  if (const auto gone = nodes_.extract(node))
    by_rank_[gone.mapped().rank].erase(node);
  condemned_.erase(node);
}

} // namespace tutti::cli
