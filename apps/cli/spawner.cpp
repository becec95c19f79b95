#include "apps/cli/spawner.hpp"

#include "apps/cli/pipes.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/topology/topology.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <termios.h>

namespace tutti::cli {
namespace {

using detail::unique_fd;

/// Two pipes, the launcher socket, and a stream during an exchange.
constexpr rlim_t descriptors_per_rank = 4;
/// The link of a running node, which on another host the agent holds.
constexpr rlim_t links_per_rank = 1;
constexpr rlim_t spare_descriptors = 32;

/// Shell scripts in between use the numbers below as they please.
constexpr int lowest_inherited_fd = 10;

/// What a child sends back if it does not become the program.
struct child_report {
  int status;
  int error_number;
};

/// `own`, and those of our variables that have other names.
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

unique_fd high_copy_of(const unique_fd& file) {
  return unique_fd{::fcntl(file.get(), F_DUPFD_CLOEXEC, lowest_inherited_fd)};
}

/// Programs of MPICH and Open MPI would each run as a job of one, and say nothing. With these, the
/// first kind calls on our socket, and the second fails with our words. Their own launchers
/// override or ignore them.
void refuse_other_mpis(std::vector<std::string>& variables, int socket) {
  variables.push_back(fmt::format("PMI_FD={}", socket));
  variables.emplace_back("OMPI_MCA_ess_singleton_server=file:[tutti run cannot start a program of "
                         "Open MPI. Build it with tutti-mpicc, or start it with mpirun]");
  // Open MPI 5 then looks for a PMIx server, and says to use mpirun.
  variables.emplace_back("PMIX_NAMESPACE=tutti-run");
}

/// Opens `ends` as a pseudo-terminal that passes bytes unchanged, so that stdio flushes each line.
bool open_terminal(pipe_ends& ends) {
  ends.reader = unique_fd{::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};
  if (!ends.reader || ::unlockpt(ends.reader.get()) != 0)
    return false;
  ends.writer = unique_fd{::ioctl(ends.reader.get(), TIOCGPTPEER, O_WRONLY | O_NOCTTY | O_CLOEXEC)};
  if (winsize size{}; ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
    ::ioctl(ends.reader.get(), TIOCSWINSZ, &size);
  termios modes{};
  ::tcgetattr(ends.writer.get(), &modes);
  ::cfmakeraw(&modes);
  return ::tcsetattr(ends.writer.get(), TCSANOW, &modes) == 0;
}

child_report execute(const std::vector<char*>& command, const std::vector<char*>& environment) {
  ::execvpe(command.front(), command.data(), environment.data());
  return {errno == ENOENT || errno == ENOTDIR ? 127 : 126, errno};
}

} // namespace

spawner::spawner(const job& what) : job_(what), parent_(::getpid()) {
  ::getrlimit(RLIMIT_NOFILE, &descriptors_);
  const rlimit raised{descriptors_.rlim_max, descriptors_.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
  if (job_.bind != detail::binding::none && job_.hosts.empty())
    places_ = detail::binding_places(job_.bind);
}

result<void> spawner::check_descriptor_limit() const {
  // Of a rank on another host we hold both ends of each, and up to three more lead to its host.
  const rlim_t here = descriptors_per_rank + (job_.trace.empty() ? 0 : 1);
  const rlim_t needed =
      (job_.hosts.empty() ? here + links_per_rank : 2 * here + 3) * job_.size + spare_descriptors;
  if (needed <= descriptors_.rlim_max)
    return {};
  return detail::failure(
      errc::system_error, fmt::format("start {} ranks", job_.size),
      fmt::format("that takes {} open files, and the hard limit (ulimit -Hn) is {}", needed,
                  descriptors_.rlim_max));
}

result<std::vector<int>> spawner::cpus_of(int rank) const {
  return places_.map([&](const auto& places) {
    const auto turn = turns_.emplace(rank, turns_.size()).first->second;
    return places.empty() ? std::vector<int>{} : places[turn % places.size()];
  });
}

tl::expected<spawned_rank, spawn_failure>
spawner::spawn(int rank, const unique_fd& launcher_socket,
               const std::vector<std::string>& command) const {
  const auto& words = command.empty() ? job_.command : command;
  const auto failed = [&](const spawn_failure& why) {
    return tl::unexpected{spawn_failure{why.status, fmt::format("rank {} could not start '{}': {}",
                                                                rank, words.front(), why.message)}};
  };

  const auto cpus = cpus_of(rank);
  if (!cpus)
    return failed({EXIT_FAILURE, cpus.error().message()});
  pipe_ends out, err, trace;
  const unique_fd socket = high_copy_of(launcher_socket);
  // A host has only so many terminals.
  if (!socket || !((job_.to_terminal && open_terminal(out)) || out.open()) || !err.open())
    return failed({EXIT_FAILURE, detail::errno_text()});
  recipe made{.command = words,
              .variables = {fmt::format("TUTTI_RANK={}", rank),
                            fmt::format("TUTTI_SIZE={}", job_.size),
                            fmt::format("TUTTI_LAUNCHER_FD={}", socket.get()), "TUTTI_LAUNCHER"},
              .in = rank == 0 ? STDIN_FILENO : -1,
              .out = out.writer.get(),
              .err = err.writer.get(),
              .inherited = {socket.get()},
              .cpus = *cpus};
  if (job_.size > 1)
    refuse_other_mpis(made.variables, socket.get());
  if (job_.trace.empty()) {
    made.variables.emplace_back("TUTTI_TRACE_FD");
  } else {
    if (!trace.open() || !(trace.writer = high_copy_of(trace.writer)))
      return failed({EXIT_FAILURE, detail::errno_text()});
    made.variables.push_back(fmt::format("TUTTI_TRACE_FD={}", trace.writer.get()));
    made.inherited.push_back(trace.writer.get());
  }
  const auto pid = spawn(std::move(made));
  if (!pid)
    return failed(pid.error());
  return spawned_rank{{std::move(out.reader), std::move(err.reader), std::move(trace.reader)},
                      *pid};
}

tl::expected<pid_t, spawn_failure> spawner::spawn(recipe what) const {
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

bool spawner::prepare(const recipe& what) const {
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
