#include "supervisor.hpp"

#include "exchange_server.hpp"
#include "line_forwarder.hpp"
#include "processes.hpp"
#include "spawner.hpp"

#include <fmt/format.h>

#include <chrono>
#include <map>
#include <optional>
#include <set>

#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tutti::cli {
namespace {

using namespace std::chrono_literals;
using detail::unique_fd;
using std::chrono::steady_clock;

/// Between a failure and TERM: time for the others to notice, and say what they were doing.
constexpr auto settling_time = 250ms;
/// Between a signal that ends the job and KILL.
constexpr auto grace_period = 3s;
/// How long the reader of our output may hold us up once we have been told to end.
constexpr auto output_patience = 1s;

/// A job passes through these in order, skipping some.
enum class phase { running, settling, terminating, flushing };

/// Why the job failed.
struct verdict {
  int status;
  std::string message;
  /// Whether this may be the echo of another rank's death. A dying process closes its sockets
  /// before its parent is told, so those who notice can be the first to exit.
  bool may_be_echo = false;
  steady_clock::time_point when = steady_clock::now();
};

bool same_file(int one, int other) {
  struct stat a{}, b{};
  return ::fstat(one, &a) == 0 && ::fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

/// Unlike fmt::print, does not throw if standard error is broken.
void complain(const std::string& message) {
  std::fprintf(stderr, "tutti: %s\n", message.c_str());
}

class supervisor {
public:
  supervisor(const job& what, pid_t front, const sigset_t& served)
      : job_(what), front_(front), signals_(::signalfd(-1, &served, SFD_CLOEXEC | SFD_NONBLOCK)),
        output_done_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), exchanges_(what.size), ranks_(what),
        out_(output_done_.get()), err_(output_done_.get()) {}

  int run() {
    if (const auto started = start(); !started) {
      kill_job();
      complain(started.error().message);
      ::_exit(started.error().status);
    }
    while (!out_.done() || !err_.done()) {
      wait_and_serve();
      advance();
    }
    for (const int number : {out_.write_error(), err_.write_error()})
      if (number != 0 && number != EPIPE) {
        complain("write the ranks' output: " + detail::errno_text(number));
        return EXIT_FAILURE;
      }
    return verdict_ ? verdict_->status : EXIT_SUCCESS;
  }

private:
  tl::expected<void, spawn_failure> start() {
    const auto failed = [](const error& why) {
      return tl::unexpected{spawn_failure{EXIT_FAILURE, why.message()}};
    };
    if (!signals_ || !output_done_)
      return failed(detail::os_failure("start the job").value());
    if (const auto enough = ranks_.check_descriptor_limit(); !enough)
      return failed(enough.error());

    for (int rank = 0; rank < job_.size; ++rank)
      if (auto started = start_rank(rank); !started)
        return started;
    for (auto* forwarder : {&out_, &err_})
      if (const auto started = forwarder->start(); !started)
        return failed(started.error());
    return {};
  }

  tl::expected<void, spawn_failure> start_rank(int rank) {
    const auto socket = exchanges_.connect(rank);
    if (!socket)
      return tl::unexpected{spawn_failure{EXIT_FAILURE, socket.error().message()}};
    auto spawned = ranks_.spawn(rank, *socket);
    if (!spawned)
      return tl::unexpected{spawned.error()};
    running_.emplace(spawned->pid, rank);
    // Two threads that write to one file would cut into each other's lines.
    auto& for_stdout = same_file(STDOUT_FILENO, STDERR_FILENO) ? err_ : out_;
    const auto label = job_.label ? fmt::format("[{}] ", rank) : "";
    for_stdout.add(std::move(spawned->out), STDOUT_FILENO, label);
    err_.add(std::move(spawned->err), STDERR_FILENO, label);
    return {};
  }

  void wait_and_serve() {
    if (::getppid() != front_) {
      kill_job();
      ::_exit(EXIT_FAILURE);
    }
    std::vector<pollfd> watched{{signals_.get(), POLLIN, 0}, {output_done_.get(), POLLIN, 0}};
    exchanges_.watch(watched);
    int timeout_ms = -1;
    if (deadline_)
      timeout_ms = std::max(0, static_cast<int>((*deadline_ - steady_clock::now()) / 1ms) + 1);
    ::poll(watched.data(), watched.size(), timeout_ms);

    exchanges_.serve(watched.data() + 2);
    eventfd_t ignored = 0;
    ::eventfd_read(output_done_.get(), &ignored);
    for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;)
      on_signal(info);
  }

  void on_signal(const signalfd_siginfo& info) {
    switch (const int number = static_cast<int>(info.ssi_signo)) {
    case SIGCHLD:
      // Of several children that have ended, the signal tells which was first.
      if (info.ssi_pid != 0)
        reap(static_cast<pid_t>(info.ssi_pid));
      while (reap(-1)) {
      }
      if (phase_ == phase::terminating)
        warn_new_groups();
      break;
    case SIGUSR1:
    case SIGUSR2:
      // Not to their groups: helpers that a rank has started would die of it.
      for (const auto& [pid, rank] : running_)
        ::kill(pid, number);
      break;
    case SIGTSTP:
    case SIGCONT:
      signal_job(number);
      break;
    default:
      if (interruption_ == 0) {
        interruption_ = number;
        if (phase_ == phase::flushing)
          enter(phase::flushing, output_patience);
      }
      terminate(number);
    }
  }

  bool reap(pid_t which) {
    int wait_status = 0;
    const pid_t pid = ::waitpid(which, &wait_status, WNOHANG);
    if (const auto entry = running_.extract(pid))
      on_exit(pid, entry.mapped(), ending{wait_status});
    return pid > 0;
  }

  void on_exit(pid_t pid, int rank, ending end) {
    if (end.status() != 0 && job_.on_failure != failure_policy::abort && phase_ == phase::running) {
      // What a wrapper leaves behind must not go on as that rank.
      if (groups().contains(pid))
        ::killpg(pid, SIGKILL);
      if (job_.on_failure == failure_policy::restart && !verdict_)
        return restart(rank, end);
      if (job_.on_failure == failure_policy::carry_on && !running_.empty())
        err_.say(fmt::format("tutti: rank {} {}; the others go on\n", rank, end.describe()));
    }
    exchanges_.rank_exited(rank);
    judge(rank, end);
  }

  void restart(int rank, ending end) {
    const auto deed = fmt::format("rank {} {}", rank, end.describe());
    if (int& count = restarts_[rank]; count == job_.max_restarts) {
      verdict_ = {end.status(), fmt::format("{}, and has used up its restarts ({})", deed, count)};
    } else {
      err_.say(fmt::format("tutti: {}; restart {} of {}\n", deed, ++count, job_.max_restarts));
      const auto started = start_rank(rank);
      if (started)
        return;
      verdict_ = {started.error().status, started.error().message};
    }
    exchanges_.rank_exited(rank);
  }

  void judge(int rank, ending end) {
    if (end.status() == 0)
      return;
    // A program that is told of a failure exits, aborts on an exception, or writes to a dead peer.
    // The status counts as the signal, since that is all that a shell in between leaves of it.
    const bool killed =
        end.status() > status_of_signal(0) && end.status() < status_of_signal(NSIG) &&
        end.status() != status_of_signal(SIGABRT) && end.status() != status_of_signal(SIGPIPE);
    const bool close_behind = verdict_ && phase_ <= phase::settling &&
                              (job_.on_failure != failure_policy::carry_on ||
                               steady_clock::now() < verdict_->when + settling_time);
    if (!verdict_ || (verdict_->may_be_echo && killed && close_behind))
      verdict_ = {end.status(), fmt::format("rank {} {}", rank, end.describe()), !killed};
  }

  /// Moves on to the next phase, if it is due.
  void advance() {
    const bool overdue = deadline_ && steady_clock::now() >= *deadline_;
    if (phase_ == phase::flushing) {
      if (overdue) // A forwarder is stuck in a write, and cannot be joined.
        ::_exit(verdict_ ? verdict_->status : status_of_signal(interruption_));
    } else if (!has_children()) {
      flush();
    } else if (phase_ == phase::running) {
      if ((verdict_ && job_.on_failure != failure_policy::carry_on) || running_.empty())
        enter(phase::settling, settling_time);
    } else if (overdue && phase_ == phase::settling) {
      terminate(SIGTERM);
    } else if (overdue) {
      if (!verdict_ && !running_.empty())
        verdict_ = {status_of_signal(interruption_),
                    fmt::format("rank {} was killed, as it still ran {} s after signal {}",
                                running_.begin()->second, grace_period.count(), interruption_)};
      kill_job();
      flush();
    }
  }

  void enter(phase next, steady_clock::duration limit) {
    phase_ = next;
    deadline_ = steady_clock::now() + limit;
  }

  void terminate(int number) {
    warning_ = number;
    warned_.clear();
    warn_new_groups();
    if (phase_ < phase::terminating)
      enter(phase::terminating, grace_period);
  }

  /// A group that a rank made comes to light only when we adopt one of its members.
  void warn_new_groups() {
    for (const pid_t group : groups())
      if (warned_.insert(group).second) {
        ::killpg(group, warning_);
        ::killpg(group, SIGCONT); // A stopped process would not see it.
      }
  }

  void flush() {
    out_.finish();
    err_.finish(verdict_ ? fmt::format("tutti: {}\n", verdict_->message) : "");
    enter(phase::flushing, output_patience);
    if (interruption_ == 0)
      deadline_.reset();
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

  void signal_job(int number) const {
    for (const pid_t group : groups())
      ::killpg(group, number);
  }

  void kill_job() {
    signal_job(SIGKILL);
    kill_descendants();
    running_.clear();
  }

  const job& job_;
  pid_t front_;
  unique_fd signals_;
  unique_fd output_done_;
  exchange_server exchanges_;
  spawner ranks_;
  line_forwarder out_;
  line_forwarder err_;

  /// The ranks that have not been reaped.
  std::map<pid_t, int> running_;
  std::map<int, int> restarts_;
  phase phase_ = phase::running;
  std::optional<steady_clock::time_point> deadline_;
  std::optional<verdict> verdict_;
  /// The first signal that told us to end, or 0.
  int interruption_ = 0;
  /// The signal that comes before KILL, and the groups that have had it.
  int warning_ = 0;
  std::set<pid_t> warned_;
};

} // namespace

int supervise(const job& what, pid_t front, sigset_t served) {
  ::sigaddset(&served, SIGCONT);
  ::sigprocmask(SIG_BLOCK, &served, nullptr);
  adopt_orphans();
  // Any signal that wakes us will do, since we look who our parent is before every wait.
  ::prctl(PR_SET_PDEATHSIG, SIGCHLD);
  return supervisor{what, front, served}.run();
}

} // namespace tutti::cli
