#include "spawner.hpp"

#include "failure.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

namespace tutti::cli {
namespace {

using detail::unique_fd;

/// Two pipes, the launcher socket, and a stream during an exchange.
constexpr rlim_t descriptors_per_rank = 4;
constexpr rlim_t spare_descriptors = 32;

/// Shell scripts in between use the numbers below as they please.
constexpr int lowest_launcher_fd = 10;

struct pipe_ends {
  bool open() {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0)
      return false;
    reader = unique_fd{ends[0]};
    writer = unique_fd{ends[1]};
    return true;
  }

  unique_fd reader;
  unique_fd writer;
};

/// What a child sends back if it does not become the program.
struct child_report {
  int status;
  int error_number;
};

/// Ours, with the three variables that tell a rank its place.
std::vector<std::string> environment_of(int rank, int size, int launcher_socket) {
  const std::vector<std::string> own{fmt::format("TUTTI_RANK={}", rank),
                                     fmt::format("TUTTI_SIZE={}", size),
                                     fmt::format("TUTTI_LAUNCHER_FD={}", launcher_socket)};
  auto all = own;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string_view entry = *next;
    const auto replaces = [&](std::string_view ours) {
      return entry.starts_with(ours.substr(0, ours.find('=') + 1));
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

spawner::spawner(const job& what) : job_(what), parent_(::getpid()) {
  ::getrlimit(RLIMIT_NOFILE, &descriptors_);
  const rlimit raised{descriptors_.rlim_max, descriptors_.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
}

result<void> spawner::check_descriptor_limit() const {
  const rlim_t needed = descriptors_per_rank * job_.size + spare_descriptors;
  if (needed <= descriptors_.rlim_max)
    return {};
  return detail::failure(
      errc::system_error, fmt::format("start {} ranks", job_.size),
      fmt::format("that takes {} open files, and the hard limit (ulimit -Hn) is {}", needed,
                  descriptors_.rlim_max));
}

tl::expected<spawned_rank, spawn_failure> spawner::spawn(int rank,
                                                         const unique_fd& launcher_socket) const {
  const auto failed = [&](child_report why) {
    return tl::unexpected{spawn_failure{
        why.status, fmt::format("rank {} could not start '{}': {}", rank, job_.command.front(),
                                detail::errno_text(why.error_number))}};
  };

  pipe_ends out, err, reports;
  const unique_fd inherited{::fcntl(launcher_socket.get(), F_DUPFD_CLOEXEC, lowest_launcher_fd)};
  if (!inherited || !out.open() || !err.open() || !reports.open())
    return failed({EXIT_FAILURE, errno});
  // At a restart we have threads, so the child must not allocate.
  auto words = job_.command;
  auto variables = environment_of(rank, job_.size, inherited.get());
  const auto command = pointers_to(words);
  const auto environment = pointers_to(variables);
  const pid_t pid = ::fork();
  if (pid < 0)
    return failed({EXIT_FAILURE, errno});
  if (pid == 0) {
    const child_report report = prepare(rank, inherited.get(), out.writer.get(), err.writer.get())
                                    ? execute(command, environment)
                                    : child_report{EXIT_FAILURE, errno};
    [[maybe_unused]] const auto sent = ::write(reports.writer.get(), &report, sizeof report);
    ::_exit(report.status);
  }

  reports.writer = {};
  if (child_report report{}; ::read(reports.reader.get(), &report, sizeof report) > 0)
    return failed(report);
  return spawned_rank{pid, std::move(out.reader), std::move(err.reader)};
}

bool spawner::prepare(int rank, int launcher_socket, int out, int err) const {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent_)
    ::_exit(EXIT_FAILURE);

  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::signal(SIGPIPE, SIG_DFL);

  const int in = rank == 0 ? STDIN_FILENO : ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  return in >= 0 && ::fcntl(launcher_socket, F_SETFD, 0) == 0 && ::setpgid(0, 0) == 0 &&
         ::dup2(in, STDIN_FILENO) >= 0 && ::dup2(out, STDOUT_FILENO) >= 0 &&
         ::dup2(err, STDERR_FILENO) >= 0 && ::setrlimit(RLIMIT_NOFILE, &descriptors_) == 0;
}

} // namespace tutti::cli
