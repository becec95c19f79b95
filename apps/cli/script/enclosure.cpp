#include "apps/cli/script/enclosure.hpp"

#include "apps/cli/script/network.hpp"

#include <fmt/format.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tutti::cli::script {
namespace {

using detail::unique_fd;

/// What the child says in place of an outcome.
constexpr std::string_view cannot_seal = "?";

/// How far past its timeout, or an interruption, the child itself may be.
constexpr std::chrono::seconds child_leeway{20};

bool write_file(const char* path, const std::string& text) {
  std::ofstream file{path};
  return static_cast<bool>(file << text << std::flush);
}

/// The user keeps their ID, and the ranks have no more rights than they would outside.
bool enter_namespaces(int kinds) {
  if (::unshare(kinds) == 0)
    return true;
  const auto users = fmt::format("{0} {0} 1", ::geteuid());
  const auto groups = fmt::format("{0} {0} 1", ::getegid());
  return ::unshare(kinds | CLONE_NEWUSER) == 0 && write_file("/proc/self/setgroups", "deny") &&
         write_file("/proc/self/uid_map", users) && write_file("/proc/self/gid_map", groups);
}

bool mount_own_view(int hosts) {
  constexpr const char* names = "/dev/shm/hosts";
  return ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         ::mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) == 0 &&
         ::mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, nullptr) == 0 &&
         write_file(names, network::hosts_file(hosts)) &&
         ::mount(names, "/etc/hosts", nullptr, MS_BIND, nullptr) == 0 && ::unlink(names) == 0;
}

/// Returns only in the first process of the new PID namespace, or if there can be none.
bool become_first_process() {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const pid_t first = ::fork();
  if (first > 0) {
    ::waitpid(first, nullptr, 0);
    ::_exit(EXIT_SUCCESS);
  }
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  return first == 0;
}

std::string encoded(const outcome& ran) {
  return static_cast<char>(ran.what) + ran.cause + '\0' + ran.evidence;
}

std::string live_enclosed(const scenario& plan, surroundings here,
                          const std::function<outcome(surroundings)>& body) {
  // Out of reach of a terminal's signals, and of a kill of our parent's group.
  ::setsid();
  ::prctl(PR_SET_NAME, "tutti-scenario");
  // A shell has its background jobs ignore some, which the ranks would inherit.
  for (const int number : {SIGINT, SIGQUIT, SIGHUP, SIGTERM})
    ::signal(number, SIG_DFL);
  // Of a pipe, as in `<(generate)`, the folder means nothing.
  if (std::error_code ignored; std::filesystem::is_regular_file(plan.path, ignored))
    std::filesystem::current_path(std::filesystem::canonical(plan.path, ignored).parent_path(),
                                  ignored);
  if (here.sealed) {
    if (!enter_namespaces(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUTS |
                          CLONE_NEWIPC) ||
        !become_first_process() || !mount_own_view(plan.hosts))
      return std::string{cannot_seal};
  } else if (!enter_namespaces(CLONE_NEWNET)) {
    return encoded({outcome::kind::not_run,
                    fmt::format("make namespaces: {}; that takes root, or unprivileged user "
                                "namespaces",
                                detail::errno_text())});
  }
  adopt_orphans();
  outcome ran;
  try {
    ran = body(here);
  } catch (const std::exception& why) {
    ran = {outcome::kind::not_run, why.what()};
  }
  kill_descendants();
  return encoded(ran);
}

} // namespace

enclosure::enclosure() : strangers_(children()) {
  // Any standard stream that is closed is filled, or one of our descriptors would be taken for it.
  int nothing = -1;
  do
    nothing = ::open("/dev/null", O_RDWR);
  while (nothing >= 0 && nothing <= STDERR_FILENO);
  ::dup2(unique_fd{nothing}.get(), STDIN_FILENO);

  sigset_t served;
  ::sigemptyset(&served);
  for (const int number : {SIGINT, SIGTERM, SIGHUP})
    if (::signal(number, SIG_DFL) == SIG_IGN && number == SIGHUP) // Under nohup.
      ::signal(number, SIG_IGN);
    else
      ::sigaddset(&served, number);
  ::sigprocmask(SIG_BLOCK, &served, nullptr);
  signals_ = unique_fd{::signalfd(-1, &served, SFD_CLOEXEC | SFD_NONBLOCK)};
  ::signal(SIGPIPE, SIG_IGN);
  ::signal(SIGCHLD, SIG_DFL);
  adopt_orphans();
}

int enclosure::interruption() {
  for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;)
    interruption_ = static_cast<int>(info.ssi_signo);
  return interruption_;
}

outcome enclosure::run(const scenario& plan, const std::function<outcome(surroundings)>& body) {
  for (;; seal_ = false)
    if (auto ran = attempt(plan, body))
      return std::move(*ran);
}

std::optional<outcome> enclosure::attempt(const scenario& plan,
                                          const std::function<outcome(surroundings)>& body) {
  int ends[2] = {-1, -1};
  const bool connected = ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
  unique_fd ours{ends[0]};
  unique_fd theirs{ends[1]};
  const pid_t child = connected ? ::fork() : -1;
  if (child < 0)
    return outcome{outcome::kind::not_run, "start the run: " + detail::errno_text()};
  if (child == 0) {
    ours = {};
    const auto report = live_enclosed(plan, {theirs.get(), seal_}, body);
    ::_exit(::send(theirs.get(), report.data(), report.size(), MSG_NOSIGNAL) < 0 ? 1 : 0);
  }
  theirs = {};
  const auto report = hear_out(ours.get(), plan.timeout);
  kill_descendants(strangers_);

  if (report == cannot_seal)
    return std::nullopt;
  const auto gap = report ? report->find('\0') : std::string::npos;
  if (gap == std::string::npos)
    return outcome{outcome::kind::failed,
                   fmt::format("{}: the run itself {}", plan.path, report ? "was killed" : "hung")};
  return outcome{static_cast<outcome::kind>(report->front()), report->substr(1, gap - 1),
                 report->substr(gap + 1)};
}

std::optional<std::string> enclosure::hear_out(int lifeline, duration timeout) {
  using std::chrono::steady_clock;
  auto limit = steady_clock::now() + timeout + child_leeway;
  std::string report;
  while (steady_clock::now() < limit) {
    pollfd watched[] = {{lifeline, POLLIN, 0}, {signals_.get(), POLLIN, 0}};
    ::poll(watched, 2, 1000);
    if (interruption() != 0) {
      ::shutdown(lifeline, SHUT_WR);
      limit = std::min(limit, steady_clock::now() + child_leeway);
    }
    if (watched[0].revents != 0) {
      char block[4096];
      const auto got = ::read(lifeline, block, sizeof block);
      if (got <= 0)
        return report;
      report.append(block, got);
    }
  }
  return std::nullopt;
}

} // namespace tutti::cli::script
