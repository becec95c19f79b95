#pragma once

#include "apps/cli/exchange_server.hpp"
#include "apps/cli/script/network.hpp"
#include "apps/cli/script/transcript.hpp"
#include "apps/cli/spawner.hpp"

namespace tutti::cli::script {

/// The processes of a scenario's job. It is their launcher, and treats a failure as `tutti run`
/// does. A program that cannot be started is a `runtime_error`.
class ensemble {
public:
  struct member {
    /// 0 while the rank has no process.
    pid_t pid = 0;
    bool paused = false;
    /// Of each process that the rank has had.
    std::vector<ending> endings;
  };

  /// `lifeline` ends a `serve` when it becomes readable.
  ensemble(const scenario& plan, const spawner& starter, const network& hosts, transcript& record,
           int lifeline);

  const member& operator[](int rank) const { return members_[rank]; }

  /// Whether the rank runs, or something that it left behind still has its output open.
  bool can_print(int rank) const;

  bool cut_off() const { return cut_off_; }

  /// Such as "is paused" or "exited with status 3".
  std::string state_of(int rank) const;

  void start(int rank);

  /// To the rank's own process, or to all in its group.
  void signal(int rank, int number) const;
  void signal_group(int rank, int number) const;

  /// Kills a rank that is to be started again, which is no failure.
  void retire(int rank);

  /// Waits until something happens or `limit` passes, and deals with what has happened.
  void serve(time_point limit);

  /// Hears what the rank has written so far. If `to_the_end`, an unfinished line counts too.
  void catch_up(int rank, bool to_the_end = false);

private:
  struct pipe {
    detail::unique_fd fd;
    std::string unfinished;
  };

  struct plumbing {
    std::array<pipe, 2> pipes;
    bool retired = false;
    int restarts = 0;
  };

  bool read_from(int rank, stream which);
  void end_line(int rank, stream which);
  void reap();
  void on_exit(int rank, ending end);
  void begin_aborting();
  void go_on_aborting();

  const scenario& plan_;
  const network& hosts_;
  transcript& record_;
  int lifeline_;
  bool cut_off_ = false;
  detail::unique_fd child_signals_;
  const spawner& spawner_;
  exchange_server exchanges_;
  std::vector<member> members_;
  std::vector<plumbing> plumbing_;
  /// Once a failure ends the job: the signal that the others get next, and when.
  int abort_signal_ = 0;
  time_point abort_at_ = time_point::max();
};

} // namespace tutti::cli::script
