#include "apps/cli/process/children.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include <dirent.h>
#include <sys/prctl.h>

namespace tutti::cli {
namespace {

bool can_wait_for(idtype_t kind, pid_t pid) {
  siginfo_t ignored{};
  return ::waitid(kind, pid, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
}

} // namespace

std::string wait_status::describe() const {
  if (signal() == 0)
    return fmt::format("exited with status {}", status());
  return fmt::format("was killed by signal {} ({})", signal(), ::strsignal(signal()));
}

std::vector<child_event> reap_children(pid_t first, int wait_flags) {
  std::vector<child_event> events;
  const auto reap = [&](pid_t which) {
    int raw = 0;
    const pid_t pid = ::waitpid(which, &raw, WNOHANG | wait_flags);
    if (pid > 0)
      events.push_back({pid, wait_status{raw}});
    return pid > 0;
  };
  if (first != 0)
    reap(first);
  while (reap(-1)) {
  }
  return events;
}

void adopt_orphans() {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
}

bool has_children() {
  return can_wait_for(P_ALL, 0);
}

std::vector<pid_t> all_processes() {
  std::vector<pid_t> found;
  DIR* processes = ::opendir("/proc");
  if (processes == nullptr)
    return found;
  while (const dirent* entry = ::readdir(processes))
    if (const pid_t pid = std::atoi(entry->d_name); pid > 0)
      found.push_back(pid);
  ::closedir(processes);
  return found;
}

std::vector<pid_t> children() {
  auto found = has_children() ? all_processes() : std::vector<pid_t>{};
  // /proc only suggests numbers, as it may belong to another PID namespace. The kernel confirms
  // them, and a child's number cannot be reused before we reap it.
  std::erase_if(found, [](pid_t pid) { return !can_wait_for(P_PID, pid); });
  return found;
}

void kill_descendants(const std::vector<pid_t>& spared) {
  for (;;) {
    std::vector<pid_t> killed;
    for (const pid_t pid : children())
      if (std::ranges::count(spared, pid) == 0 && ::kill(pid, SIGKILL) == 0)
        killed.push_back(pid);
    if (killed.empty())
      return;
    for (const pid_t pid : killed)
      ::waitpid(pid, nullptr, 0);
  }
}

} // namespace tutti::cli
