#pragma once

#include "apps/cli/ranks/exchange_server.hpp"
#include "apps/cli/ranks/rank_spawner.hpp"
#include "apps/cli/script/network/network.hpp"
#include "apps/cli/script/transcript.hpp"

namespace tutti::cli::script {

/// The processes of a scenario's job. It is their launcher, and treats a failure as `tutti run`
/// does. A program that cannot be started is a `runtime_error`.
class test_job {
public:
  struct member {
    /// 0 while the rank has no process.
    pid_t pid = 0;
    bool paused = false;
    /// How each of the rank's processes has ended.
    std::vector<wait_status> exits;
  };

  /// `control_socket` ends a `serve` when it becomes readable.
  test_job(const scenario& plan, const rank_spawner& spawner, const network& hosts, transcript& log,
           int control_socket);

  const member& operator[](int rank) const { return members_[rank]; }

  /// Whether the rank runs, or something that it left behind still has its output open.
  bool can_print(int rank) const;

  bool interrupted() const { return interrupted_; }

  /// Such as "is paused" or "exited with status 3".
  std::string state_of(int rank) const;

  void start(int rank);

  /// These send a signal to the rank's own process, or to all in its group.
  void signal(int rank, int number) const;
  void signal_group(int rank, int number) const;

  /// Kills a rank that is to be started again, which is no failure.
  void kill_for_restart(int rank);

  /// Waits until something happens or `limit` passes, and deals with what has happened.
  void serve(time_point limit);

  /// Adds what the rank has written so far to the transcript. If `to_the_end`, an unfinished line
  /// counts too.
  void catch_up(int rank, bool to_the_end = false);

private:
  struct pipe {
    detail::unique_fd fd;
    std::string unfinished;
    std::size_t slot = event_loop::unwatched;
  };

  struct rank_state {
    std::array<pipe, 2> pipes;
    bool restarting = false;
    int restarts = 0;
  };

  bool read_from(int rank, stream which);
  void end_line(int rank, stream which);
  void on_child(const child_event& child);
  void on_exit(int rank, wait_status end);
  void begin_aborting();
  void go_on_aborting();

  const scenario& plan_;
  const network& hosts_;
  transcript& transcript_;
  int control_socket_;
  bool interrupted_ = false;
  event_loop loop_;
  const rank_spawner& spawner_;
  exchange_server exchanges_;
  std::vector<member> members_;
  std::vector<rank_state> states_;
  /// Once a failure ends the job: the signal that the others get next, and when.
  int abort_signal_ = 0;
  time_point abort_at_ = time_point::max();
};

} // namespace tutti::cli::script
