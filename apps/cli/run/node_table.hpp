#pragma once

#include "apps/cli/ranks/node_links.hpp"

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
  std::optional<int> note(const node_report& report, time_point now);

  /// The ranks that have to be killed now.
  std::vector<int> take_overdue(time_point now);
  std::optional<time_point> next_deadline() const;

  /// A rank that was declared dead, and still runs.
  std::optional<int> first_declared_dead() const;

  /// Returns what became of the nodes of a rank whose process has ended, and forgets them.
  node_outcome take_outcome(int rank);

private:
  struct entry {
    int rank;
    node_outcome outcome = node_outcome::fine;
    bool linked = false;
  };

  void add(int rank, const node_name& node);
  void forget(const node_name& node);

  /// All nodes, except those that were stopped in good order.
  std::map<node_name, entry> nodes_;
  std::map<int, std::set<node_name>> by_rank_;
  /// When to kill the rank of each node that was declared dead.
  std::map<node_name, time_point> kill_deadlines_;
};

} // namespace tutti::cli
