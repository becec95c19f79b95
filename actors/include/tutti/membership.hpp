#pragma once

#include <tutti/types.hpp>

#include <functional>
#include <string>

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
    died,     ///< Its connection broke, or it fell silent.
    expelled, ///< This process was declared dead or has lost the majority. Nothing follows.
  };

  kind what = kind::joined;
  process who;
};

using membership_handler = std::function<void(const membership_change& change)>;

} // namespace tutti
