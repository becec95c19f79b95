#pragma once

#include "apps/cli/node_links.hpp"

#include <optional>

namespace tutti::cli {

/// What a rank's nodes say about its end, from the least to the most telling.
enum class node_fate {
  fine,
  crashed,   ///< One ended behind a wrapper, whose status tells what that means.
  abandoned, ///< It did not stop one.
  expelled,  ///< One heard that it was out of its job, and no other has started since.
  killed,    ///< One was declared dead, so we killed the rank.
};

/// What is known of the nodes of all ranks, and which ranks to kill because they were declared
/// dead.
class node_table {
public:
  using time_point = std::chrono::steady_clock::time_point;

  /// Returns the rank of a node that has just been declared dead.
  std::optional<int> note(const node_report& report, time_point now);

  /// The ranks that have to be killed now.
  std::vector<int> take_overdue(time_point now);
  std::optional<time_point> next_deadline() const;

  /// A rank that was declared dead, and still runs.
  std::optional<int> first_condemned() const;

  /// Forgets the nodes of a rank whose process has ended.
  node_fate take_fate(int rank);

private:
  struct entry {
    int rank;
    node_fate fate = node_fate::fine;
    bool linked = false;
  };

  void add(int rank, const node_name& node);
  void forget(const node_name& node);

  /// Those that were stopped in good order are left out.
  std::map<node_name, entry> nodes_;
  std::map<int, std::set<node_name>> by_rank_;
  /// When to kill the rank of each node that was declared dead.
  std::map<node_name, time_point> condemned_;
};

} // namespace tutti::cli
