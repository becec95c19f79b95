#pragma once

#include "membership/actor_timer.hpp"
#include "record.hpp"

#include <set>

namespace tutti::detail {

class node_core;

/// Sees to it that a member that stays hears of all who leave, even when most of the job stops at
/// once. Otherwise it would count them as silent, and lose its majority.
///
/// A stopping node holds its goodbyes back until each of its children in the overlay's tree has
/// either gone or said that it stays. It then leaves what it has heard to its parent, or to a child
/// that stays.
class departure {
public:
  /// The word of a `hand_over` frame that asks whether the peer stays.
  static constexpr std::uint64_t question = ~std::uint64_t{0};

  departure(node_core& node, membership& owner);

  void begin(duration limit);
  bool holds_goodbyes() const { return active_; }

  /// News that a stopping node has not spread.
  void keep(std::string news);

  void on_stays(process_id peer);

  /// Follows every event that may have ended the wait.
  void advance();

private:
  bool may_answer(process_id peer) const;
  void list_children(std::size_t rank, std::vector<process_id>& found) const;
  void release(process_id heir);

  node_core& node_;
  bool active_ = false;
  std::set<process_id> asked_;
  std::set<process_id> staying_;
  std::vector<std::string> kept_;
  actor_timer limit_;
};

} // namespace tutti::detail
