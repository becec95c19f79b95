#include "apps/cli/process/process_spawner.hpp"

#include "apps/cli/process/pipes.hpp"
#include "runtime/topology/topology.hpp"

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include <sys/prctl.h>

namespace tutti::cli {
namespace {

/// What a child sends back if it cannot execute the program.
struct child_report {
  int status;
  int error_number;
};

/// The variables in `own`, and those of our environment that have other names.
std::vector<std::string> environment_with(const std::vector<std::string>& own) {
  auto all = own;
  std::erase_if(all, [](const std::string& each) { return each.find('=') == each.npos; });
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string_view entry = *next;
    const auto replaces = [&](std::string_view ours) {
      return entry.substr(0, entry.find('=')) == ours.substr(0, ours.find('='));
    };
    if (std::ranges::none_of(own, replaces))
      all.emplace_back(entry);
  }
  return all;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (auto& word : words)
    pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

child_report execute(const std::vector<char*>& command, const std::vector<char*>& environment) {
  ::execvpe(command.front(), command.data(), environment.data());
  return {errno == ENOENT || errno == ENOTDIR ? 127 : 126, errno};
}

} // namespace

process_spawner::process_spawner() : parent_(::getpid()) {
  ::getrlimit(RLIMIT_NOFILE, &descriptors_);
  const rlimit raised{descriptors_.rlim_max, descriptors_.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
}

tl::expected<pid_t, spawn_failure> process_spawner::spawn(spawn_options what) const {
  const auto failed = [](child_report why) {
    return tl::unexpected{spawn_failure{why.status, detail::errno_text(why.error_number)}};
  };
  pipe_ends reports;
  if (!reports.open())
    return failed({EXIT_FAILURE, errno});
  // At a restart we have threads, so the child must not allocate.
  auto variables = environment_with(what.variables);
  const auto command = pointers_to(what.command);
  const auto environment = pointers_to(variables);
  const pid_t pid = ::fork();
  if (pid < 0)
    return failed({EXIT_FAILURE, errno});
  if (pid == 0) {
    const child_report report =
        prepare(what) ? execute(command, environment) : child_report{EXIT_FAILURE, errno};
    [[maybe_unused]] const auto sent = ::write(reports.writer.get(), &report, sizeof report);
    ::_exit(report.status);
  }

  reports.writer = {};
  if (child_report report{}; ::read(reports.reader.get(), &report, sizeof report) > 0)
    return failed(report);
  return pid;
}

bool process_spawner::prepare(const spawn_options& what) const {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent_)
    ::_exit(EXIT_FAILURE);

  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::signal(SIGPIPE, SIG_DFL);

  const auto keep = [](int fd) { return ::fcntl(fd, F_SETFD, 0) == 0; };
  const int in = what.in >= 0 ? what.in : ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  return in >= 0 && std::ranges::all_of(what.inherited, keep) && ::setpgid(0, 0) == 0 &&
         ::dup2(in, STDIN_FILENO) >= 0 && ::dup2(what.out, STDOUT_FILENO) >= 0 &&
         ::dup2(what.err, STDERR_FILENO) >= 0 &&
         (what.cpus.empty() || detail::confine_this_thread(what.cpus)) &&
         ::setrlimit(RLIMIT_NOFILE, &descriptors_) == 0;
}

} // namespace tutti::cli
