#include "apps/cli/supervisor.hpp"

#include "apps/cli/exchange_server.hpp"
#include "apps/cli/hosts/remote_crew.hpp"
#include "apps/cli/job_output.hpp"
#include "apps/cli/local_crew.hpp"
#include "apps/cli/node_table.hpp"
#include "apps/cli/processes.hpp"
#include "runtime/base/printable.hpp"

#include <fmt/format.h>

#include <chrono>
#include <map>
#include <optional>
#include <set>

#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

namespace tutti::cli {
namespace {

using namespace std::chrono_literals;
using detail::unique_fd;
using std::chrono::steady_clock;

/// How long a host, or the reader of our output, may hold us up once we have been told to end.
constexpr auto output_patience = 1s;

/// A job passes through these in order, skipping some.
enum class phase { running, settling, terminating, collecting, flushing };

/// Why the job failed.
struct verdict {
  int status;
  std::string message;
  /// Whether this may be the echo of another rank's death. A dying process closes its sockets
  /// before its parent is told, so those who notice can be the first to exit.
  bool may_be_echo = false;
  steady_clock::time_point when = steady_clock::now();
};

/// The message may hold the names of programs and files, and the words of a remote shell.
std::string own_line(const std::string& message) {
  return "tutti: " + detail::printable(message) + '\n';
}

/// Unlike fmt::print, does not throw if standard error is broken.
void complain(const std::string& message) {
  std::fputs(own_line(message).c_str(), stderr);
}

class supervisor {
public:
  supervisor(const job& what, pid_t front, const sigset_t& served)
      : job_(what), front_(front), signals_(::signalfd(-1, &served, SFD_CLOEXEC | SFD_NONBLOCK)),
        exchanges_(what.size), starter_(what), output_(what) {
    if (what.hosts.empty())
      crew_ = std::make_unique<local_crew>(what, starter_, exchanges_.links());
    else
      crew_ = make_remote_crew(what, starter_, output_.errors());
    exchanges_.links().on_report([this](const node_report& report) { on_report(report); });
  }

  int run() {
    if (const auto started = start(); !started) {
      crew_->abandon();
      complain(started.error().message);
      ::_exit(started.error().status);
    }
    while (!output_.done()) {
      wait_and_serve();
      advance();
    }
    if (const auto written = output_.close(); !written) {
      complain(written.error().message());
      return EXIT_FAILURE;
    }
    return verdict_ ? verdict_->status : EXIT_SUCCESS;
  }

private:
  tl::expected<void, spawn_failure> start() {
    const auto failed = [](const error& why) { return spawn_failure{EXIT_FAILURE, why.message()}; };
    if (!signals_)
      return tl::unexpected{failed(detail::os_failure("start the job").value())};
    auto started = starter_.check_descriptor_limit()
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
    return crew_->start(rank, std::move(*socket)).map([&](rank_output&& pipes) {
      running_.insert(rank);
      output_.add(rank, std::move(pipes));
    });
  }

  void wait_and_serve() {
    if (::getppid() != front_) {
      crew_->abandon();
      ::_exit(EXIT_FAILURE);
    }
    watch_list watched{.deadline = deadline_};
    if (const auto due = nodes_.next_deadline(); due && phase_ == phase::running)
      watched.wake_at(*due);
    exchanges_.watch(watched.descriptors);
    watched.add(signals_.get(), POLLIN);
    watched.add(output_.event(), POLLIN);
    crew_->watch(watched);
    watched.wait();

    exchanges_.serve(watched.descriptors.data());
    crew_->serve(watched);
    heed_news();
    eventfd_t ignored = 0;
    ::eventfd_read(output_.event(), &ignored);
    for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0; heed_news())
      on_signal(info);
    if (phase_ == phase::running)
      for (const int rank : nodes_.take_overdue(steady_clock::now()))
        crew_->kill_rank(rank);
  }

  void on_signal(const signalfd_siginfo& info) {
    switch (const int number = static_cast<int>(info.ssi_signo)) {
    case SIGCHLD:
      crew_->reap(static_cast<pid_t>(info.ssi_pid));
      break;
    case SIGUSR1:
    case SIGUSR2:
      // Not to their groups: helpers that a rank has started would die of it.
      crew_->signal_ranks(number);
      break;
    case SIGTSTP:
    case SIGCONT:
      crew_->signal_groups(number);
      break;
    default:
      if (interruption_ == 0) {
        interruption_ = number;
        if (phase_ >= phase::collecting)
          enter_last(phase_);
      }
      terminate(number);
    }
  }

  void heed_news() {
    for (;;) {
      const auto [breakdown, reports, departures] = crew_->take_news();
      for (const node_report& each : reports)
        on_report(each);
      if (!breakdown && departures.empty())
        return;
      if (breakdown && !verdict_)
        verdict_ = {breakdown->status, breakdown->message};
      if (breakdown && phase_ < phase::terminating)
        terminate(SIGTERM);
      for (const departure& each : departures)
        if (running_.erase(each.rank) != 0)
          on_exit(with_nodes_in_mind(each));
    }
  }

  void on_report(const node_report& report) {
    if (phase_ >= phase::collecting)
      return;
    if (report.what == node_event::ended)
      crew_->tell_ended(report.node);
    if (report.what == node_event::aborted)
      give_up(report.status % 256 != 0 ? report.status & 0xff : EXIT_FAILURE,
              fmt::format("rank {} aborted the job with status {}", report.rank, report.status));
    if (report.what == node_event::speaks_pmi)
      give_up(EXIT_FAILURE, fmt::format("rank {} runs a program of MPICH or its kin; build it with "
                                        "tutti-mpicc, or start it with mpiexec",
                                        report.rank));
    if (const auto condemned = nodes_.note(report, steady_clock::now()))
      crew_->tell_dead(*condemned, report.node);
  }

  /// Ends the job, whatever its failure policy.
  void give_up(int status, std::string message) {
    if (phase_ != phase::running)
      return;
    // The rank may be giving up because another has died.
    if (!verdict_ || job_.on_failure == failure_policy::carry_on)
      verdict_ = {status, std::move(message), true};
    enter(phase::settling, settling_time);
  }

  /// A rank can have failed though its status is 0.
  departure with_nodes_in_mind(departure end) {
    exchanges_.catch_up(end.rank);
    const auto fate = nodes_.take_fate(end.rank);
    if (fate == node_fate::killed || (fate == node_fate::expelled && end.status == 0)) {
      end.deed = "was declared dead by the job, and " + end.deed;
      end.lost = true;
    } else if (fate == node_fate::abandoned && end.status == 0 && interruption_ == 0 &&
               job_.on_failure == failure_policy::abort) {
      end.deed += " without stopping its node (in MPI, without MPI_Finalize)";
    } else {
      return end;
    }
    end.status = std::max(end.status, EXIT_FAILURE);
    return end;
  }

  void on_exit(const departure& end) {
    if (end.status != 0 && phase_ == phase::running) {
      if (job_.on_failure == failure_policy::restart && !verdict_)
        return restart(end);
      if (job_.on_failure == failure_policy::carry_on && !running_.empty())
        output_.errors().say(
            own_line(fmt::format("rank {} {}; the others go on", end.rank, end.deed)));
    }
    exchanges_.rank_exited(end.rank);
    judge(end);
  }

  void restart(const departure& end) {
    const auto deed = fmt::format("rank {} {}", end.rank, end.deed);
    if (int& count = restarts_[end.rank]; count == job_.max_restarts) {
      verdict_ = {end.status, fmt::format("{}, and has used up its restarts ({})", deed, count)};
    } else {
      output_.errors().say(
          own_line(fmt::format("{}; restart {} of {}", deed, ++count, job_.max_restarts)));
      const auto started = start_rank(end.rank);
      if (started)
        return;
      verdict_ = {started.error().status, started.error().message};
    }
    exchanges_.rank_exited(end.rank);
  }

  void judge(const departure& end) {
    if (end.status == 0)
      return;
    // A program that is told of a failure exits, aborts on an exception, or writes to a dead peer.
    // The status counts as the signal, since that is all that a shell in between leaves of it.
    const bool killed =
        end.lost ||
        (end.status > status_of_signal(0) && end.status < status_of_signal(NSIG) &&
         end.status != status_of_signal(SIGABRT) && end.status != status_of_signal(SIGPIPE));
    const bool close_behind = verdict_ && phase_ <= phase::settling &&
                              (job_.on_failure != failure_policy::carry_on ||
                               steady_clock::now() < verdict_->when + settling_time);
    if (!verdict_ || (verdict_->may_be_echo && killed && close_behind))
      verdict_ = {end.status, fmt::format("rank {} {}", end.rank, end.deed), !killed};
  }

  /// Moves on to the next phase, if it is due.
  void advance() {
    const bool overdue = deadline_ && steady_clock::now() >= *deadline_;
    if (phase_ == phase::flushing) {
      if (overdue) // A forwarder is stuck in a write, and cannot be joined.
        ::_exit(verdict_ ? verdict_->status : status_of_signal(interruption_));
    } else if (phase_ == phase::collecting) {
      if (overdue) {
        crew_->abandon();
        if (!verdict_)
          verdict_ = {status_of_signal(interruption_), "the last of the ranks' output was dropped"};
      }
    } else if (!crew_->busy()) {
      collect();
    } else if (phase_ == phase::running) {
      if ((verdict_ && job_.on_failure != failure_policy::carry_on) || running_.empty())
        enter(phase::settling, settling_time);
    } else if (overdue && phase_ == phase::settling) {
      // Those who exit on hearing of a death do not wait for us to kill the dead.
      if (const auto dead = nodes_.first_condemned(); dead && verdict_ && verdict_->may_be_echo)
        verdict_ = {verdict_->status, fmt::format("rank {} was declared dead by the job", *dead)};
      terminate(SIGTERM);
    } else if (overdue) {
      if (!verdict_ && !running_.empty())
        verdict_ = {status_of_signal(interruption_),
                    fmt::format("rank {} was killed, as it still ran {} s after signal {}",
                                *running_.begin(), grace_period.count(), interruption_)};
      collect();
    }
    if (phase_ == phase::collecting && crew_->finished()) {
      output_.finish(verdict_ ? own_line(verdict_->message) : "");
      enter_last(phase::flushing);
    }
  }

  void enter(phase next, steady_clock::duration limit) {
    phase_ = next;
    deadline_ = steady_clock::now() + limit;
  }

  /// The last two take as long as the output's reader does, unless we were told to end.
  void enter_last(phase next) {
    enter(next, output_patience);
    if (interruption_ == 0)
      deadline_.reset();
  }

  void terminate(int number) {
    if (phase_ < phase::terminating)
      enter(phase::terminating, grace_period);
    if (phase_ == phase::terminating)
      crew_->warn(number);
  }

  void collect() {
    running_.clear();
    crew_->finish();
    enter_last(phase::collecting);
  }

  const job& job_;
  pid_t front_;
  unique_fd signals_;
  exchange_server exchanges_;
  node_table nodes_;
  spawner starter_;
  job_output output_;
  std::unique_ptr<crew> crew_;

  /// The ranks of whose end we have not heard.
  std::set<int> running_;
  std::map<int, int> restarts_;
  phase phase_ = phase::running;
  std::optional<steady_clock::time_point> deadline_;
  std::optional<verdict> verdict_;
  /// The first signal that told us to end, or 0.
  int interruption_ = 0;
};

} // namespace

int supervise(const job& what, pid_t front, const sigset_t& served) {
  return supervisor{what, front, served}.run();
}

} // namespace tutti::cli
