#include "apps/cli/run/supervisor.hpp"

#include "apps/cli/hosts/remote_ranks.hpp"
#include "apps/cli/process/children.hpp"
#include "apps/cli/process/front_process.hpp"
#include "apps/cli/ranks/exchange_server.hpp"
#include "apps/cli/ranks/local_ranks.hpp"
#include "apps/cli/run/job_output.hpp"
#include "apps/cli/run/node_table.hpp"
#include "runtime/base/printable.hpp"

#include <fmt/format.h>

#include <chrono>
#include <map>
#include <optional>
#include <set>

#include <sys/eventfd.h>
#include <unistd.h>

namespace tutti::cli {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

/// How long a host, or the reader of our output, may hold us up once we have been told to end.
constexpr auto flush_timeout = 1s;

/// A job passes through these in order, skipping some.
enum class phase { running, settling, terminating, collecting, flushing };

/// Why the job failed.
struct job_failure {
  int status;
  std::string message;
  /// Whether this failure may only follow from another rank's death. A dying process closes its
  /// sockets before its parent is told, so the ranks that notice can be the first to exit.
  bool may_be_secondary = false;
  steady_clock::time_point when = steady_clock::now();
};

/// Escapes the message, since it may hold the names of programs and files, or a remote shell's
/// text.
std::string launcher_line(const std::string& message) {
  return "tutti: " + detail::printable(message) + '\n';
}

/// Unlike fmt::print, does not throw if standard error is broken.
void print_error(const std::string& message) {
  std::fputs(launcher_line(message).c_str(), stderr);
}

/// Runs one job, and makes all decisions about it: when to restart a rank, when to end the job, and
/// which failure to report.
class supervisor {
public:
  supervisor(const job& what, pid_t front, const sigset_t& signals)
      : job_(what), front_(front), loop_(signals), exchanges_(what.size), spawner_(what),
        output_(what) {
    if (what.hosts.empty())
      ranks_ = std::make_unique<local_ranks>(what, spawner_, exchanges_.sockets().links());
    else
      ranks_ = std::make_unique<remote_ranks>(what, spawner_, output_.errors());
    exchanges_.sockets().links().on_report(
        [this](const node_report& report) { on_report(report); });
  }

  int run() {
    if (const auto started = start(); !started) {
      ranks_->abandon();
      print_error(started.error().message);
      ::_exit(started.error().status);
    }
    while (!output_.done()) {
      wait_and_serve();
      advance();
    }
    if (const auto written = output_.close(); !written) {
      print_error(written.error().message());
      return EXIT_FAILURE;
    }
    return failure_ ? failure_->status : EXIT_SUCCESS;
  }

private:
  tl::expected<void, spawn_failure> start() {
    const auto failed = [](const error& why) { return spawn_failure{EXIT_FAILURE, why.message()}; };
    if (!loop_.takes_signals())
      return tl::unexpected{failed(detail::os_failure("start the job").value())};
    auto started = spawner_.check_descriptor_limit()
                       .and_then([&] { return output_.open(); })
                       .map_error(failed);
    for (int rank = 0; started && rank < job_.size; ++rank)
      started = start_rank(rank);
    return started.and_then([&] { return output_.start().map_error(failed); });
  }

  tl::expected<void, spawn_failure> start_rank(int rank) {
    auto socket = exchanges_.connect(rank);
    if (!socket)
      return tl::unexpected{spawn_failure{EXIT_FAILURE, socket.error().message()}};
    return ranks_->start(rank, std::move(*socket)).map([&](rank_output&& pipes) {
      running_.insert(rank);
      output_.add(rank, std::move(pipes));
    });
  }

  void wait_and_serve() {
    if (::getppid() != front_) {
      ranks_->abandon();
      ::_exit(EXIT_FAILURE);
    }
    if (deadline_)
      loop_.wake_at(*deadline_);
    if (const auto due = nodes_.next_deadline(); due && phase_ == phase::running)
      loop_.wake_at(*due);
    exchanges_.watch(loop_);
    loop_.watch(output_.event(), POLLIN);
    ranks_->watch(loop_);
    loop_.wait();

    exchanges_.serve(loop_);
    ranks_->serve(loop_);
    handle_events();
    eventfd_t ignored = 0;
    ::eventfd_read(output_.event(), &ignored);
    while (const auto signal = loop_.next_signal()) {
      on_signal(*signal);
      handle_events();
    }
    if (phase_ == phase::running)
      for (const int rank : nodes_.take_overdue(steady_clock::now()))
        ranks_->kill_rank(rank);
  }

  void on_signal(const signal_event& signal) {
    switch (const int number = signal.number) {
    case SIGCHLD:
      ranks_->on_children(signal.children);
      break;
    case SIGUSR1:
    case SIGUSR2:
      // Not to their groups: helpers that a rank has started would die of it.
      ranks_->signal_ranks(number);
      break;
    case SIGTSTP:
    case SIGCONT:
      ranks_->signal_groups(number);
      break;
    default:
      if (interruption_ == 0) {
        interruption_ = number;
        if (phase_ >= phase::collecting)
          enter_output_phase(phase_);
      }
      terminate(number);
    }
  }

  void handle_events() {
    for (;;) {
      const auto [fatal_error, reports, exits] = ranks_->take_events();
      for (const node_report& each : reports)
        on_report(each);
      if (!fatal_error && exits.empty())
        return;
      if (fatal_error && !failure_)
        failure_ = {fatal_error->status, fatal_error->message};
      if (fatal_error && phase_ < phase::terminating)
        terminate(SIGTERM);
      for (const rank_exit& each : exits)
        if (running_.erase(each.rank) != 0)
          on_exit(add_node_outcome(each));
    }
  }

  void on_report(const node_report& report) {
    if (phase_ >= phase::collecting)
      return;
    if (report.what == node_event::ended)
      ranks_->tell_ended(report.node);
    if (report.what == node_event::aborted)
      abort_job(report.status % 256 != 0 ? report.status & 0xff : EXIT_FAILURE,
                fmt::format("rank {} aborted the job with status {}", report.rank, report.status));
    if (report.what == node_event::speaks_pmi)
      abort_job(EXIT_FAILURE,
                fmt::format("rank {} runs a program of MPICH or its kin; build it with "
                            "tutti-mpicc, or start it with mpiexec",
                            report.rank));
    if (const auto dead = nodes_.note(report, steady_clock::now()))
      ranks_->tell_dead(*dead, report.node);
  }

  /// Ends the job, whatever its failure policy.
  void abort_job(int status, std::string message) {
    if (phase_ != phase::running)
      return;
    // The rank may be giving up because another has died.
    if (!failure_ || job_.on_failure == failure_policy::carry_on)
      failure_ = {status, std::move(message), true};
    enter(phase::settling, settling_time);
  }

  /// Adds what is known of the rank's nodes, by which it can have failed though its status is 0.
  rank_exit add_node_outcome(rank_exit end) {
    exchanges_.sockets().catch_up(end.rank);
    const auto outcome = nodes_.take_outcome(end.rank);
    if (outcome == node_outcome::killed || (outcome == node_outcome::expelled && end.status == 0)) {
      end.description = "was declared dead by the job, and " + end.description;
      end.lost = true;
    } else if (outcome == node_outcome::not_stopped && end.status == 0 && interruption_ == 0 &&
               job_.on_failure == failure_policy::abort) {
      end.description += " without stopping its node (in MPI, without MPI_Finalize)";
    } else {
      return end;
    }
    end.status = std::max(end.status, EXIT_FAILURE);
    return end;
  }

  void on_exit(const rank_exit& end) {
    if (end.status != 0 && phase_ == phase::running) {
      if (job_.on_failure == failure_policy::restart && !failure_)
        return restart(end);
      if (job_.on_failure == failure_policy::carry_on && !running_.empty())
        output_.errors().add_message(
            launcher_line(fmt::format("rank {} {}; the others go on", end.rank, end.description)));
    }
    exchanges_.rank_exited(end.rank);
    record_failure(end);
  }

  void restart(const rank_exit& end) {
    const auto description = fmt::format("rank {} {}", end.rank, end.description);
    if (int& count = restarts_[end.rank]; count == job_.max_restarts) {
      failure_ = {end.status,
                  fmt::format("{}, and has used up its restarts ({})", description, count)};
    } else {
      output_.errors().add_message(launcher_line(
          fmt::format("{}; restart {} of {}", description, ++count, job_.max_restarts)));
      const auto started = start_rank(end.rank);
      if (started)
        return;
      failure_ = {started.error().status, started.error().message};
    }
    exchanges_.rank_exited(end.rank);
  }

  void record_failure(const rank_exit& end) {
    if (end.status == 0)
      return;
    // A program that is told of a failure exits, aborts on an exception, or writes to a dead peer.
    // The status counts as the signal, since that is all that a shell in between leaves of it.
    const bool killed =
        end.lost ||
        (end.status > status_of_signal(0) && end.status < status_of_signal(NSIG) &&
         end.status != status_of_signal(SIGABRT) && end.status != status_of_signal(SIGPIPE));
    const bool close_behind = failure_ && phase_ <= phase::settling &&
                              (job_.on_failure != failure_policy::carry_on ||
                               steady_clock::now() < failure_->when + settling_time);
    if (!failure_ || (failure_->may_be_secondary && killed && close_behind))
      failure_ = {end.status, fmt::format("rank {} {}", end.rank, end.description), !killed};
  }

  /// Moves on to the next phase, if it is due.
  void advance() {
    const bool overdue = deadline_ && steady_clock::now() >= *deadline_;
    if (phase_ == phase::flushing) {
      if (overdue) // A forwarder is stuck in a write, and cannot be joined.
        ::_exit(failure_ ? failure_->status : status_of_signal(interruption_));
    } else if (phase_ == phase::collecting) {
      if (overdue) {
        ranks_->abandon();
        if (!failure_)
          failure_ = {status_of_signal(interruption_), "the last of the ranks' output was dropped"};
      }
    } else if (!ranks_->busy()) {
      collect();
    } else if (phase_ == phase::running) {
      if ((failure_ && job_.on_failure != failure_policy::carry_on) || running_.empty())
        enter(phase::settling, settling_time);
    } else if (overdue && phase_ == phase::settling) {
      // Ranks that exit on hearing of a death may do so before we have killed the dead rank.
      if (const auto dead = nodes_.first_declared_dead();
          dead && failure_ && failure_->may_be_secondary)
        failure_ = {failure_->status, fmt::format("rank {} was declared dead by the job", *dead)};
      terminate(SIGTERM);
    } else if (overdue) {
      if (!failure_ && !running_.empty())
        failure_ = {status_of_signal(interruption_),
                    fmt::format("rank {} was killed, as it still ran {} s after signal {}",
                                *running_.begin(), grace_period.count(), interruption_)};
      collect();
    }
    if (phase_ == phase::collecting && ranks_->finished()) {
      output_.finish(failure_ ? launcher_line(failure_->message) : "");
      enter_output_phase(phase::flushing);
    }
  }

  void enter(phase next, steady_clock::duration limit) {
    phase_ = next;
    deadline_ = steady_clock::now() + limit;
  }

  /// Collecting and flushing take as long as the output's reader does, unless we were told to end.
  void enter_output_phase(phase next) {
    enter(next, flush_timeout);
    if (interruption_ == 0)
      deadline_.reset();
  }

  void terminate(int number) {
    if (phase_ < phase::terminating)
      enter(phase::terminating, grace_period);
    if (phase_ == phase::terminating)
      ranks_->terminate(number);
  }

  void collect() {
    running_.clear();
    ranks_->finish();
    enter_output_phase(phase::collecting);
  }

  const job& job_;
  pid_t front_;
  event_loop loop_;
  exchange_server exchanges_;
  node_table nodes_;
  rank_spawner spawner_;
  job_output output_;
  std::unique_ptr<rank_processes> ranks_;

  /// The ranks whose exit has not been reported yet.
  std::set<int> running_;
  std::map<int, int> restarts_;
  phase phase_ = phase::running;
  std::optional<steady_clock::time_point> deadline_;
  std::optional<job_failure> failure_;
  /// The first signal that told us to end, or 0.
  int interruption_ = 0;
};

} // namespace

int launch(job what) {
  what.to_terminal = ::isatty(STDOUT_FILENO) != 0;
  return run_behind_front_process(
      [&](pid_t front, const sigset_t& signals) { return supervisor{what, front, signals}.run(); });
}

} // namespace tutti::cli
