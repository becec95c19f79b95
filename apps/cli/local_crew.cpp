#include "apps/cli/local_crew.hpp"

#include "apps/cli/processes.hpp"

#include <csignal>

#include <sys/wait.h>
#include <unistd.h>

namespace tutti::cli {

tl::expected<rank_output, spawn_failure> local_crew::start(int rank, detail::unique_fd socket) {
  return starter_.spawn(rank, socket).map([&](spawned_rank&& spawned) {
    running_.emplace(spawned.pid, rank);
    links_.note_process(rank, spawned.pid);
    return rank_output{std::move(spawned.out), std::move(spawned.err), std::move(spawned.trace)};
  });
}

void local_crew::signal_ranks(int number) {
  for (const auto& [pid, rank] : running_)
    ::kill(pid, number);
}

void local_crew::signal_groups(int number) {
  for (const pid_t group : groups())
    ::killpg(group, number);
}

void local_crew::warn(int number) {
  warning_ = number;
  warned_.clear();
  warn_new_groups();
}

void local_crew::tell_dead(int, const node_name& node) {
  links_.tell_dead(node);
}

void local_crew::kill_rank(int rank) {
  // Its group goes first, or a wrapper could go on to its next command.
  for (const auto& [pid, each] : running_)
    if (each == rank) {
      ::killpg(pid, SIGKILL);
      ::kill(pid, SIGKILL);
    }
  links_.kill_nodes_of(rank);
}

bool local_crew::busy() const {
  return has_children();
}

void local_crew::finish() {
  signal_groups(SIGKILL);
  kill_descendants();
  running_.clear();
}

void local_crew::reap(pid_t first) {
  if (first != 0)
    reap_one(first);
  while (reap_one(-1)) {
  }
  if (warning_ != 0)
    warn_new_groups();
}

bool local_crew::reap_one(pid_t which) {
  int wait_status = 0;
  const pid_t pid = ::waitpid(which, &wait_status, WNOHANG);
  if (const auto entry = running_.extract(pid)) {
    const ending end{wait_status};
    // What a wrapper leaves behind must not go on as that rank.
    if (end.status() != 0 && outlives_failures_ && warning_ == 0 && groups().contains(pid))
      ::killpg(pid, SIGKILL);
    news_.departures.push_back({entry.mapped(), end.status(), end.describe()});
  }
  return pid > 0;
}

/// A group that a rank made comes to light only when we adopt one of its members.
void local_crew::warn_new_groups() {
  for (const pid_t group : groups())
    if (warned_.insert(group).second) {
      ::killpg(group, warning_);
      ::killpg(group, SIGCONT); // A stopped process would not see it.
    }
}

/// The process groups of the ranks and of the orphans that we have adopted.
std::set<pid_t> local_crew::groups() const {
  std::set<pid_t> found;
  for (const auto& [pid, rank] : running_)
    found.insert(pid);
  for (const pid_t pid : children())
    if (const pid_t group = ::getpgid(pid); group > 1 && group != ::getpgrp())
      found.insert(group);
  return found;
}

} // namespace tutti::cli
