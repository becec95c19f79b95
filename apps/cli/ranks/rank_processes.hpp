#pragma once

#include "apps/cli/process/event_loop.hpp"
#include "apps/cli/ranks/node_links.hpp"
#include "apps/cli/ranks/rank_spawner.hpp"

#include <optional>
#include <vector>

namespace tutti::cli {

/// The end of a rank's process.
struct rank_exit {
  int rank;
  int status;
  /// Such as "exited with status 3".
  std::string description;
  /// Whether the process was lost with its host or declared dead, and so did not end by itself.
  bool lost = false;
};

/// What has happened to a job's processes since the supervisor last asked.
struct rank_events {
  /// An error that ends the job, whatever its failure policy.
  std::optional<spawn_failure> fatal_error;
  /// Reports about the nodes on other hosts. They must be handled before `exits`.
  std::vector<node_report> reports;
  std::vector<rank_exit> exits;
};

/// The processes of a job's ranks, on this host (`local_ranks`) or on others (`remote_ranks`). It
/// carries out the supervisor's decisions, and never blocks for long.
class rank_processes {
public:
  virtual ~rank_processes() = default;

  /// Starts a process for `rank`, which inherits `socket` to reach the exchange server.
  virtual tl::expected<rank_output, spawn_failure> start(int rank, detail::unique_fd socket) = 0;

  /// Sends a signal to each rank's own process.
  virtual void signal_ranks(int number) = 0;

  /// Sends a signal to the process groups of the ranks and of their orphans.
  virtual void signal_groups(int number) = 0;

  /// Sends the signal that comes before SIGKILL to those groups, and to any that is found later.
  virtual void terminate(int number) = 0;

  /// Tells a node that the job has declared it dead.
  virtual void tell_dead(int rank, const node_name& node) = 0;

  /// Tells the other hosts that a node's process has ended. Its own host knows already.
  virtual void tell_ended(const node_name&) {}

  /// Kills a rank's processes. A `rank_exit` follows.
  virtual void kill_rank(int rank) = 0;

  /// Whether any process is left, be it a rank or not.
  virtual bool busy() const = 0;

  /// Kills all that is left. Once `finished` is true, the pipes hold all that the ranks have
  /// written.
  virtual void finish() = 0;
  virtual bool finished() const { return true; }

  /// Kills all that is left without waiting for output that is under way.
  virtual void abandon() { finish(); }

  /// Takes note of children that the event loop has reaped.
  virtual void on_children(const std::vector<child_event>& ended) = 0;

  virtual void watch(event_loop&) {}
  virtual void serve(const event_loop&) {}

  rank_events take_events() { return std::exchange(events_, {}); }

protected:
  rank_events events_;
};

} // namespace tutti::cli
