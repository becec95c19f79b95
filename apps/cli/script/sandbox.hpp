#pragma once

#include "apps/cli/process/event_loop.hpp"
#include "apps/cli/process/pipes.hpp"
#include "apps/cli/script/network/network.hpp"
#include "apps/cli/script/scenario/scenario.hpp"
#include "runtime/base/byte_io.hpp"

#include <fmt/format.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tutti::cli::script {

/// What the sandbox tells the code that runs inside it.
struct sandbox_context {
  /// Becomes readable when the run must end.
  int control_socket;
  /// Whether the run has PID, mount and UTS namespaces of its own, besides the network namespace.
  bool isolated;
};

/// Runs scenarios in a child process with namespaces of its own. They have no names, so the kernel
/// removes them with their last process. The child is the first of a PID namespace, whose end kills
/// all the others; where /proc cannot be mounted for that, it kills them itself.
class sandbox {
public:
  /// Takes over the process's signals and standard input.
  sandbox() : inherited_children_(children()) {
    open_standard_streams();
    ::dup2(detail::unique_fd{::open("/dev/null", O_RDWR)}.get(), STDIN_FILENO);
    loop_ = event_loop{take_over_signals({SIGINT, SIGTERM, SIGHUP})};
    ::signal(SIGCHLD, SIG_DFL);
    adopt_orphans();
  }

  /// Returns once no process of the run is left.
  outcome run(const scenario& plan, const std::function<outcome(sandbox_context)>& body) {
    for (;; isolate_ = false)
      if (auto ran = attempt(plan, body))
        return std::move(*ran);
  }

  /// The signal that has told us to end, or 0.
  int interruption() {
    while (const auto signal = loop_.next_signal())
      interruption_ = signal->number;
    return interruption_;
  }

private:
  /// What the child sends in place of an outcome if it cannot have all its namespaces.
  static constexpr std::string_view cannot_isolate = "?";

  /// How long the child may take to end after its timeout, or after an interruption.
  static constexpr std::chrono::seconds child_grace_period{20};

  static bool write_file(const char* path, const std::string& text) {
    return static_cast<bool>(std::ofstream{path} << text << std::flush);
  }

  /// The user keeps their ID, and the ranks have no more rights than they would outside.
  static bool enter_namespaces(int kinds) {
    if (::unshare(kinds) == 0)
      return true;
    const auto users = fmt::format("{0} {0} 1", ::geteuid());
    const auto groups = fmt::format("{0} {0} 1", ::getegid());
    return ::unshare(kinds | CLONE_NEWUSER) == 0 && write_file("/proc/self/setgroups", "deny") &&
           write_file("/proc/self/uid_map", users) && write_file("/proc/self/gid_map", groups);
  }

  static bool mount_own_view(int hosts) {
    constexpr const char* names = "/dev/shm/hosts";
    return ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
           ::mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) == 0 &&
           ::mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, nullptr) == 0 &&
           write_file(names, network::hosts_file(hosts)) &&
           ::mount(names, "/etc/hosts", nullptr, MS_BIND, nullptr) == 0 && ::unlink(names) == 0;
  }

  /// Returns only in the first process of the new PID namespace, or if there can be none.
  static bool become_first_process() {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    const pid_t first = ::fork();
    if (first > 0) {
      ::waitpid(first, nullptr, 0);
      ::_exit(EXIT_SUCCESS);
    }
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    return first == 0;
  }

  static std::string encoded(const outcome& ran) {
    detail::byte_writer<std::string> out;
    out.plain(ran.what);
    out.list(ran.cause);
    out.list(ran.evidence);
    return std::move(out.bytes);
  }

  static std::string run_inside(const scenario& plan, sandbox_context here,
                                const std::function<outcome(sandbox_context)>& body) {
    // A session of its own keeps the child from a terminal's signals, and from a kill of its
    // parent's group.
    ::setsid();
    ::prctl(PR_SET_NAME, "tutti-scenario");
    // A shell makes its background jobs ignore some signals, and the ranks would inherit that.
    for (const int number : {SIGINT, SIGQUIT, SIGHUP, SIGTERM})
      ::signal(number, SIG_DFL);
    // Ranks start in the scenario's folder, unless the scenario is a pipe, as in `<(generate)`.
    if (std::error_code ignored; std::filesystem::is_regular_file(plan.path, ignored))
      std::filesystem::current_path(std::filesystem::canonical(plan.path, ignored).parent_path(),
                                    ignored);
    if (here.isolated) {
      if (!enter_namespaces(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUTS |
                            CLONE_NEWIPC) ||
          !become_first_process() || !mount_own_view(plan.hosts))
        return std::string{cannot_isolate};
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

  /// Returns nothing if the run could not be isolated.
  std::optional<outcome> attempt(const scenario& plan,
                                 const std::function<outcome(sandbox_context)>& body) {
    auto [ours, theirs] = open_socket_pair(SOCK_STREAM);
    const pid_t child = ours ? ::fork() : -1;
    if (child < 0)
      return outcome{outcome::kind::not_run, "start the run: " + detail::errno_text()};
    if (child == 0) {
      ours = {};
      const auto report = run_inside(plan, {theirs.get(), isolate_}, body);
      ::_exit(::send(theirs.get(), report.data(), report.size(), MSG_NOSIGNAL) < 0 ? 1 : 0);
    }
    theirs = {};
    const auto report = read_report(ours, plan.timeout);
    kill_descendants(inherited_children_);

    if (report == cannot_isolate)
      return std::nullopt;
    outcome ran;
    if (detail::byte_reader in{report ? std::string_view{*report} : std::string_view{}};
        in.plain(ran.what) && in.list(ran.cause) && in.list(ran.evidence))
      return ran;
    return outcome{outcome::kind::failed,
                   fmt::format("{}: the run itself {}", plan.path, report ? "was killed" : "hung")};
  }

  /// Reads all that the child writes. Returns nothing if that takes much longer than `timeout`.
  std::optional<std::string> read_report(detail::unique_fd& control_socket, duration timeout) {
    using std::chrono::steady_clock;
    auto limit = steady_clock::now() + timeout + child_grace_period;
    std::string report;
    while (steady_clock::now() < limit) {
      if (interruption() != 0) {
        ::shutdown(control_socket.get(), SHUT_WR);
        limit = std::min(limit, steady_clock::now() + child_grace_period);
      }
      const auto slot = loop_.watch(control_socket.get(), POLLIN);
      loop_.wake_at(limit);
      loop_.wait();
      if (read_buffer buffer; loop_.events_at(slot) != 0)
        report += read_available(control_socket, buffer);
      if (!control_socket)
        return report;
    }
    return std::nullopt;
  }

  event_loop loop_;
  int interruption_ = 0;
  bool isolate_ = true;
  /// Children that a shell has left us.
  std::vector<pid_t> inherited_children_;
};

} // namespace tutti::cli::script
