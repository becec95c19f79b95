#pragma once

#include "apps/cli/process/pipes.hpp"
#include "apps/cli/ranks/exchange_server.hpp"
#include "apps/cli/ranks/rank_spawner.hpp"
#include "apps/cli/script/network/network.hpp"
#include "apps/cli/script/scenario/scenario.hpp"
#include "apps/cli/script/transcript.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>

#include <sys/wait.h>

namespace tutti::cli::script {

/// The processes of a scenario's job. It is their launcher, and treats a failure as `tutti run`
/// does. A program that cannot be started is a `runtime_error`.
class test_job {
public:
  struct pipe {
    detail::unique_fd fd;
    std::string unfinished;
    std::size_t slot = event_loop::unwatched;
  };

  struct member {
    /// 0 while the rank has no process.
    pid_t pid = 0;
    bool paused = false;
    /// How each of the rank's processes has ended.
    std::vector<wait_status> exits;
    std::array<pipe, 2> pipes;
    bool restarting = false;
    int restarts = 0;
  };

  /// `control_socket` ends a `serve` when it becomes readable.
  test_job(const scenario& plan, const rank_spawner& spawner, const network& hosts, transcript& log,
           int control_socket)
      : plan_(plan), hosts_(hosts), transcript_(log), control_socket_(control_socket),
        loop_(take_over_signals({SIGCHLD}), WUNTRACED | WCONTINUED), spawner_(spawner),
        exchanges_(plan.ranks), members_(plan.processes()) {
    if (!loop_.takes_signals())
      throw setup_error{"watch the ranks: " + detail::errno_text()};
    if (const auto enough = spawner_.check_descriptor_limit(); !enough)
      throw setup_error{enough.error().message()};
    exchanges_.sockets().links().on_report([this](const node_report& report) {
      if (report.what == node_event::aborted)
        begin_aborting();
    });
  }

  const member& operator[](int rank) const { return members_[rank]; }

  /// Whether the rank runs, or something that it left behind still has its output open.
  bool can_print(int rank) const {
    const auto& pipes = members_[rank].pipes;
    return members_[rank].pid != 0 || pipes[0].fd || pipes[1].fd;
  }

  bool interrupted() const { return interrupted_; }

  /// Such as "is paused" or "exited with status 3".
  std::string state_of(int rank) const {
    const member& one = members_[rank];
    if (one.pid != 0)
      return one.paused ? "is paused" : "still runs";
    return one.exits.empty() ? "has not started" : in_words(one.exits.back());
  }

  void start(int rank) {
    if (rank >= plan_.ranks)
      return start_further(plan_.further[rank - plan_.ranks]);
    const auto socket = exchanges_.connect(rank);
    if (!socket)
      throw setup_error{socket.error().message()};
    const network::host_scope there{hosts_, plan_.host_of(rank)};
    auto spawned = spawner_.spawn_rank(rank, *socket, *plan_.commands[rank]);
    if (!spawned)
      throw std::runtime_error{spawned.error().message};
    members_[rank].pid = spawned->pid;
    members_[rank].pipes = {pipe{non_blocking(std::move(spawned->out))},
                            pipe{non_blocking(std::move(spawned->err))}};
  }

  /// Sends a signal to the rank's own process, and not to the rest of its group.
  void signal(int rank, int number) const {
    if (members_[rank].pid != 0)
      ::kill(members_[rank].pid, number);
  }

  void signal_group(int rank, int number) const {
    if (members_[rank].pid != 0)
      ::killpg(members_[rank].pid, number);
  }

  /// Kills a rank that is to be started again, which is no failure.
  void kill_for_restart(int rank) {
    members_[rank].restarting = members_[rank].pid != 0;
    signal_group(rank, SIGKILL);
  }

  /// Waits until something happens or `limit` passes, and deals with what has happened.
  void serve(time_point limit) {
    const auto control_slot = loop_.watch(control_socket_, POLLIN);
    for (member& rank : members_)
      for (pipe& each : rank.pipes)
        each.slot = loop_.watch(each.fd.get(), POLLIN);
    exchanges_.watch(loop_);
    loop_.wake_at(std::min(limit, abort_at_));
    loop_.wait();

    interrupted_ |= loop_.events_at(control_slot) != 0;
    for (int rank = 0; rank < plan_.processes(); ++rank)
      for (const stream which : both_streams)
        if (loop_.events_at(members_[rank].pipes[static_cast<int>(which)].slot) != 0)
          read_from(rank, which);
    exchanges_.serve(loop_);
    // One batch a turn, so that ranks which fail and restart without end cannot hold up the steps.
    if (const auto signal = loop_.next_signal())
      for (const child_event& child : signal->children)
        on_child(child);
    if (std::chrono::steady_clock::now() >= abort_at_)
      go_on_aborting();
  }

  /// Adds what the rank has written so far to the transcript. If `to_the_end`, an unfinished line
  /// counts too.
  void catch_up(int rank, bool to_the_end = false) {
    for (const stream which : both_streams) {
      for (int blocks = 0; blocks < blocks_to_catch_up && read_from(rank, which); ++blocks) {
      }
      if (to_the_end)
        end_line(rank, which);
    }
  }

private:
  /// A longer line is matched in pieces.
  static constexpr std::size_t longest_line = 1 << 20;
  /// So many reads empty the largest pipe. Anything more is new output, of which there may be no
  /// end.
  static constexpr int blocks_to_catch_up = 16;

  static constexpr stream both_streams[] = {stream::out, stream::err};

  /// It has no launcher, so a node in it is alone or joins by an address.
  void start_further(const start_process& wanted) {
    pipe_ends out;
    pipe_ends err;
    if (!out.open() || !err.open())
      throw setup_error{"open a pipe: " + detail::errno_text()};
    spawn_options options{
        .command = wanted.command, .out = out.writer.get(), .err = err.writer.get()};
    for (const char* name : {"TUTTI_RANK", "TUTTI_SIZE", "TUTTI_LAUNCHER_FD"})
      if (!wanted.variables.contains(name))
        options.variables.emplace_back(name);
    for (const auto& [name, value] : wanted.variables)
      options.variables.push_back(fmt::format("{}={}", name, value));
    const network::host_scope there{hosts_, wanted.host};
    const auto pid = spawner_.spawn(std::move(options));
    if (!pid)
      throw std::runtime_error{
          fmt::format("could not start '{}': {}", wanted.command.front(), pid.error().message)};
    members_[wanted.number].pid = *pid;
    members_[wanted.number].pipes = {pipe{non_blocking(std::move(out.reader))},
                                     pipe{non_blocking(std::move(err.reader))}};
  }

  /// Returns whether there was anything to read.
  bool read_from(int rank, stream which) {
    pipe& from = members_[rank].pipes[static_cast<int>(which)];
    if (!from.fd)
      return false;
    read_buffer buffer;
    auto rest = read_available(from.fd, buffer);
    if (!from.fd)
      end_line(rank, which);
    if (rest.empty())
      return false;
    for (auto end = rest.find('\n'); end != rest.npos; end = rest.find('\n')) {
      transcript_.add_line(rank, which,
                           std::exchange(from.unfinished, {}).append(rest.substr(0, end)));
      rest.remove_prefix(end + 1);
    }
    from.unfinished += rest;
    if (from.unfinished.size() > longest_line)
      end_line(rank, which);
    return true;
  }

  void end_line(int rank, stream which) {
    if (auto& line = members_[rank].pipes[static_cast<int>(which)].unfinished; !line.empty())
      transcript_.add_line(rank, which, std::exchange(line, {}));
  }

  void on_child(const child_event& child) {
    const auto found = std::ranges::find(members_, child.pid, &member::pid);
    if (found == members_.end())
      return;
    found->paused = child.status.stopped();
    if (child.status.ended())
      on_exit(static_cast<int>(found - members_.begin()), child.status);
  }

  void on_exit(int rank, wait_status end) {
    // Processes that a failed wrapper script leaves behind must not go on as that rank.
    if (end.status() != 0)
      signal_group(rank, SIGKILL);
    members_[rank].pid = 0;
    members_[rank].exits.push_back(end);
    catch_up(rank, true);
    transcript_.note(fmt::format("rank {} {}", rank, in_words(end)));
    if (std::exchange(members_[rank].restarting, false) || rank >= plan_.ranks)
      return;

    exchanges_.sockets().catch_up(rank);
    const bool matters =
        end.status() != 0 && plan_.on_failure != failure_policy::carry_on && abort_signal_ == 0;
    if (int& count = members_[rank].restarts;
        matters && plan_.on_failure == failure_policy::restart && count < plan_.max_restarts) {
      transcript_.note(fmt::format("rank {}: restart {} of {}", rank, ++count, plan_.max_restarts));
      return start(rank);
    }
    exchanges_.rank_exited(rank);
    if (matters)
      begin_aborting();
  }

  void begin_aborting() {
    if (abort_signal_ != 0)
      return;
    abort_signal_ = SIGTERM;
    abort_at_ = std::chrono::steady_clock::now() + settling_time;
  }

  void go_on_aborting() {
    transcript_.note(fmt::format("a failure ends the job (see on_failure): the other ranks get {}",
                                 signal_name(abort_signal_)));
    for (int rank = 0; rank < plan_.processes(); ++rank) {
      signal_group(rank, abort_signal_);
      signal_group(rank, SIGCONT);
    }
    abort_at_ = abort_signal_ == SIGTERM ? std::chrono::steady_clock::now() + grace_period
                                         : time_point::max();
    abort_signal_ = SIGKILL;
  }

  const scenario& plan_;
  const network& hosts_;
  transcript& transcript_;
  int control_socket_;
  bool interrupted_ = false;
  event_loop loop_;
  const rank_spawner& spawner_;
  exchange_server exchanges_;
  std::vector<member> members_;
  /// Once a failure ends the job: the signal that the others get next, and when.
  int abort_signal_ = 0;
  time_point abort_at_ = time_point::max();
};

} // namespace tutti::cli::script
