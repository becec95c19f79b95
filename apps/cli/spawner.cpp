#include "spawner.hpp"

#include "failure.hpp"

#include <fmt/format.h>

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

bool set_variable(const char* name, int value) {
  return ::setenv(name, std::to_string(value).c_str(), 1) == 0;
}

child_report execute(std::vector<std::string> command) {
  std::vector<char*> words;
  for (auto& word : command)
    words.push_back(word.data());
  words.push_back(nullptr);
  ::execvp(words.front(), words.data());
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
  if (!out.open() || !err.open() || !reports.open())
    return failed({EXIT_FAILURE, errno});
  const pid_t pid = ::fork();
  if (pid < 0)
    return failed({EXIT_FAILURE, errno});
  if (pid == 0) {
    const child_report report =
        prepare(rank, launcher_socket.get(), out.writer.get(), err.writer.get())
            ? execute(job_.command)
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
  const int inherited = ::fcntl(launcher_socket, F_DUPFD, lowest_launcher_fd);
  return in >= 0 && inherited >= 0 && ::setpgid(0, 0) == 0 && ::dup2(in, STDIN_FILENO) >= 0 &&
         ::dup2(out, STDOUT_FILENO) >= 0 && ::dup2(err, STDERR_FILENO) >= 0 &&
         set_variable("TUTTI_RANK", rank) && set_variable("TUTTI_SIZE", job_.size) &&
         set_variable("TUTTI_LAUNCHER_FD", inherited) &&
         ::setrlimit(RLIMIT_NOFILE, &descriptors_) == 0;
}

} // namespace tutti::cli
