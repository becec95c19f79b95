#pragma once

#include "apps/cli/crew.hpp"

#include <map>
#include <set>

namespace tutti::cli {

/// Ranks that are our children. We have no others, and adopt orphans.
class local_crew final : public crew {
public:
  local_crew(const job& what, const spawner& starter, node_links& links)
      : starter_(starter), links_(links),
        outlives_failures_(what.on_failure != failure_policy::abort) {}

  tl::expected<rank_output, spawn_failure> start(int rank, detail::unique_fd socket) override;
  void signal_ranks(int number) override;
  void signal_groups(int number) override;
  void warn(int number) override;
  void tell_dead(int rank, const node_name& node) override;
  void kill_rank(int rank) override;
  bool busy() const override;
  void finish() override;
  void reap(pid_t first) override;

private:
  bool reap_one(pid_t which);
  void warn_new_groups();
  std::set<pid_t> groups() const;

  const spawner& starter_;
  node_links& links_;
  bool outlives_failures_;
  /// The ranks that have not been reaped.
  std::map<pid_t, int> running_;
  /// The signal that comes before KILL, and the groups that have had it.
  int warning_ = 0;
  std::set<pid_t> warned_;
};

} // namespace tutti::cli
