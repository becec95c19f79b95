#pragma once

#include "apps/cli/ranks/rank_processes.hpp"

#include <map>
#include <set>

namespace tutti::cli {

/// Ranks that are children of this process, which adopts their orphans and has no other children.
class local_ranks final : public rank_processes {
public:
  local_ranks(const job& what, const rank_spawner& spawner, node_links& links)
      : spawner_(spawner), links_(links),
        outlives_failures_(what.on_failure != failure_policy::abort) {}

  tl::expected<rank_output, spawn_failure> start(int rank, detail::unique_fd socket) override;
  void signal_ranks(int number) override;
  void signal_groups(int number) override;
  void terminate(int number) override;
  void tell_dead(int rank, const node_name& node) override;
  void kill_rank(int rank) override;
  bool busy() const override;
  void finish() override;
  void on_children(const std::vector<child_event>& ended) override;

private:
  void terminate_new_groups();
  std::set<pid_t> groups() const;

  const rank_spawner& spawner_;
  node_links& links_;
  bool outlives_failures_;
  /// The ranks that have not been reaped.
  std::map<pid_t, int> running_;
  /// The signal that comes before SIGKILL, or 0, and the groups that have had it.
  int term_signal_ = 0;
  std::set<pid_t> terminated_groups_;
};

} // namespace tutti::cli
