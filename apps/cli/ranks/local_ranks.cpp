#include "apps/cli/ranks/local_ranks.hpp"

#include "apps/cli/process/children.hpp"

#include <csignal>

#include <unistd.h>

namespace tutti::cli {

tl::expected<rank_output, spawn_failure> local_ranks::start(int rank, detail::unique_fd socket) {
  return spawner_.spawn_rank(rank, socket).map([&](spawned_rank&& spawned) {
    running_.emplace(spawned.pid, rank);
    links_.note_process(rank, spawned.pid);
    return rank_output{std::move(spawned.out), std::move(spawned.err), std::move(spawned.trace)};
  });
}

void local_ranks::signal_ranks(int number) {
  for (const auto& [pid, rank] : running_)
    ::kill(pid, number);
}

void local_ranks::signal_groups(int number) {
  for (const pid_t group : groups())
    ::killpg(group, number);
}

void local_ranks::terminate(int number) {
  term_signal_ = number;
  terminated_groups_.clear();
  terminate_new_groups();
}

void local_ranks::tell_dead(int, const node_name& node) {
  links_.tell_dead(node);
}

void local_ranks::kill_rank(int rank) {
  // The group is killed first, or a wrapper script could go on to its next command.
  for (const auto& [pid, each] : running_)
    if (each == rank) {
      ::killpg(pid, SIGKILL);
      ::kill(pid, SIGKILL);
    }
  links_.kill_nodes_of(rank);
}

bool local_ranks::busy() const {
  return has_children();
}

void local_ranks::finish() {
  signal_groups(SIGKILL);
  kill_descendants();
  running_.clear();
}

void local_ranks::on_children(const std::vector<child_event>& ended) {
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

/// A process group that a rank has made is found only when we adopt one of its members.
void local_ranks::terminate_new_groups() {
  for (const pid_t group : groups())
    if (terminated_groups_.insert(group).second) {
      ::killpg(group, term_signal_);
      ::killpg(group, SIGCONT); // A stopped process would not see it.
    }
}

/// The process groups of the ranks and of the orphans that we have adopted.
std::set<pid_t> local_ranks::groups() const {
  std::set<pid_t> found;
  for (const auto& [pid, rank] : running_)
    found.insert(pid);
  for (const pid_t pid : children())
    if (const pid_t group = ::getpgid(pid); group > 1 && group != ::getpgrp())
      found.insert(group);
  return found;
}

} // namespace tutti::cli
