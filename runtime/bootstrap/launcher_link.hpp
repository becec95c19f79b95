#pragma once

#include "runtime/base/process_id.hpp"
#include "runtime/progress/poller.hpp"
#include "runtime/settings/config.hpp"

#include <functional>
#include <memory>

namespace tutti::detail {

/// A running node's connection to `tutti run`, which proves deaths and ends the ranks that the job
/// has declared dead. It belongs to its poller's thread, and never blocks.
class launcher_link {
public:
  /// Null if this process has no such launcher. `on_ended` gets each other node of `job` whose
  /// process has ended without stopping it, once. The link's own methods never call it.
  static std::unique_ptr<launcher_link> open(const config& values, poller& loop, std::uint64_t job,
                                             process_id self,
                                             std::function<void(process_id)> on_ended);

  /// Counts as `report_stopped`. Like a `watch`, it must not be destroyed by a watch's action.
  virtual ~launcher_link() = default;

  /// Call it only once the job has declared `peer` dead, never on suspicion: the launcher kills
  /// that process.
  virtual void report_dead(process_id peer) = 0;

  /// From now on, this process may exit without failing.
  virtual void report_stopped() = 0;

  /// Gives the process a few seconds to start a new node, which joins the job again.
  virtual void report_expelled() = 0;
};

} // namespace tutti::detail
