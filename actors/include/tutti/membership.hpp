#pragma once

#include <tutti/types.hpp>

#include <functional>
#include <string>
#include <vector>

namespace tutti {

/// One process of a job. One that is started again has the same rank and the next incarnation.
struct process {
  tutti::rank rank = 0;          ///< Its rank in the job.
  std::uint32_t incarnation = 0; ///< How many processes have had that rank before it.

  /// Orders by rank, and then by incarnation.
  friend auto operator<=>(const process&, const process&) = default;
};

/// A process has joined the job or ended. Each joins once and ends at most once, before the next
/// one of its rank joins.
struct membership_change {
  /// What can happen to a process. Later versions may add more.
  enum class kind : std::uint8_t {
    joined,   ///< It is a member. A new subscriber first gets this for every member.
    left,     ///< It stopped its node.
    died,     ///< Its death was proven, or a majority removed it for its silence.
    expelled, ///< This process was declared dead or has lost the majority. Nothing follows.
  };

  kind what = kind::joined; ///< What has happened.
  process who;              ///< The process that it has happened to.
};

/// The members that a majority of them has agreed on.
struct membership_view {
  /// 1 at the start, and one more for each join and each end. A view that lacks a process has a
  /// higher number than any that the process was given, so this can serve as a fencing token.
  std::uint64_t number = 0;
  /// The members, in the order of their ranks.
  std::vector<process> members;
};

/// Takes the changes for `node::on_membership`. It runs as a request's callback does.
using membership_handler = std::function<void(const membership_change& change)>;

} // namespace tutti
