#pragma once

#include <tutti/types.hpp>

#include <functional>
#include <string>
#include <vector>

namespace tutti {

/// One process of a job. One that is started again has the same rank and the next incarnation.
struct process {
  tutti::rank rank = 0;
  std::uint32_t incarnation = 0;

  friend auto operator<=>(const process&, const process&) = default;
};

/// Each process joins once and ends at most once, and does so before the next one of its rank
/// joins.
struct membership_change {
  /// Later versions may add more.
  enum class kind : std::uint8_t {
    joined,
    left,     ///< It stopped its node.
    died,     ///< Its death was proven, or a majority removed it for its silence.
    expelled, ///< This process was declared dead or has lost the majority. Nothing follows.
  };

  kind what = kind::joined;
  process who;
};

/// The members that a majority of them has agreed on.
struct membership_view {
  /// 1 at the start, and one more for each join and each end. A view that lacks a process has a
  /// higher number than any that the process was given, so this can serve as a fencing token.
  std::uint64_t number = 0;
  /// By rank.
  std::vector<process> members;
};

using membership_handler = std::function<void(const membership_change& change)>;

} // namespace tutti
