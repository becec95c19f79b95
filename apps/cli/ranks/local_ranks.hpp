#pragma once

#include "apps/cli/process/children.hpp"
#include "apps/cli/ranks/rank_processes.hpp"

#include <csignal>
#include <map>
#include <set>

#include <unistd.h>

namespace tutti::cli {

/// Ranks that are children of this process, which adopts their orphans and has no other children.
class local_ranks final : public rank_processes {
public:
  local_ranks(const job& what, const rank_spawner& spawner, node_links& links)
      : spawner_(spawner), links_(links),
        outlives_failures_(what.on_failure != failure_policy::abort) {}

  tl::expected<rank_output, spawn_failure> start(int rank, detail::unique_fd socket) override {
    return spawner_.spawn_rank(rank, socket).map([&](spawned_rank&& spawned) {
      running_.emplace(spawned.pid, rank);
      links_.note_process(rank, spawned.pid);
      return rank_output{std::move(spawned.out), std::move(spawned.err), std::move(spawned.trace)};
    });
  }

  void signal_ranks(int number) override {
    for (const auto& [pid, rank] : running_)
      ::kill(pid, number);
  }

  void signal_groups(int number) override {
    for (const pid_t group : groups())
      ::killpg(group, number);
  }

  void terminate(int number) override {
    term_signal_ = number;
    terminated_groups_.clear();
    terminate_new_groups();
  }

  void tell_dead(int, const node_name& node) override { links_.tell_dead(node); }

  void kill_rank(int rank) override {
    // The group is killed first, or a wrapper script could go on to its next command.
    for (const auto& [pid, each] : running_)
      if (each == rank) {
        ::killpg(pid, SIGKILL);
        ::kill(pid, SIGKILL);
      }
    links_.kill_nodes_of(rank);
  }

  bool busy() const override { return has_children(); }

  void finish() override {
    signal_groups(SIGKILL);
    kill_descendants();
    running_.clear();
  }

  void on_children(const std::vector<child_event>& ended) override {
    for (const auto& [pid, end] : ended) {
      const auto entry = running_.extract(pid);
      if (!entry)
        continue;
      // Processes that a failed wrapper script leaves behind must not go on as that rank.
      if (end.status() != 0 && outlives_failures_ && term_signal_ == 0 && groups().contains(pid))
        ::killpg(pid, SIGKILL);
      events_.exits.push_back({entry.mapped(), end.status(), end.describe()});
    }
    if (term_signal_ != 0)
      terminate_new_groups();
  }

private:
  /// A process group that a rank has made is found only when we adopt one of its members.
  void terminate_new_groups() {
    for (const pid_t group : groups())
      if (terminated_groups_.insert(group).second) {
        ::killpg(group, term_signal_);
        ::killpg(group, SIGCONT); // A stopped process would not see it.
      }
  }

  /// The process groups of the ranks and of the orphans that we have adopted.
  std::set<pid_t> groups() const {
    std::set<pid_t> found;
    for (const auto& [pid, rank] : running_)
      found.insert(pid);
    for (const pid_t pid : children())
      if (const pid_t group = ::getpgid(pid); group > 1 && group != ::getpgrp())
        found.insert(group);
    return found;
  }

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
