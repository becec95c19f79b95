#pragma once

#include "apps/cli/hosts/tunnels.hpp"
#include "apps/cli/ranks/rank_processes.hpp"

#include <set>

namespace tutti::cli {

/// The launcher's side of one connection to a host. It stands in for the ranks there: their output
/// comes out of pipes, and their requests out of their sockets, as if they ran here.
class remote_host {
public:
  /// `shell` is our child, at the other end of `link`. What happens is added to `events`.
  remote_host(const job& what, std::string name, pid_t shell, host_link link, rank_events& events);

  /// Opens the rank's pipes. The agent is told to start it only once `start_ranks` has been called.
  tl::expected<rank_output, spawn_failure> start(int rank, detail::unique_fd socket);

  /// Whether the agent has accepted the job, and waits for `start_ranks`.
  bool ready() const { return stage_ == stage::ready; }
  bool connecting() const { return stage_ < stage::ready; }
  void start_ranks();

  /// Sends one of the frames whose value is a signal.
  void signal(frame_kind how, int number);

  /// These do for this host what the methods of `rank_processes` do for the job.
  void tell_dead(const node_name& node) { link_.send_value(frame_kind::tell_dead, node); }
  void kill_rank(int rank);
  void tell_ended(const node_name& node);

  bool busy() const { return !gone() && (!running_.empty() || idle_after_ != starts_); }
  void finish();
  bool finished() const { return shell_ == 0 && !tunnels_.has_sinks(); }

  /// Whether the connection has ended.
  bool gone() const { return stage_ == stage::gone; }

  /// Does nothing unless `child` was the shell.
  void on_exit(pid_t child, wait_status end);

  void watch(event_loop& loop);
  void serve(const event_loop& loop);

private:
  enum class stage { awaiting_greeting, sending_job, ready, working, gone };

  void handle_input();
  void await_greeting();
  void send_job();
  bool handle_frame(const link_frame& frame);
  bool all_being_killed() const { return !running_.empty() && being_killed_ == running_; }
  bool take_report(std::string_view body);
  bool pass_on_request(const link_frame& frame);
  void fail_job(int status, const std::string& message);
  void lose(const std::string& cause);
  void disconnect(int status, const std::string& description);

  const job& job_;
  std::string name_;
  /// The remote shell's process, or 0 once it has been reaped.
  pid_t shell_;
  host_link link_;
  tunnels tunnels_{link_};
  rank_events& events_;

  stage stage_ = stage::awaiting_greeting;
  /// When to kill a shell that has not exited though its link has ended.
  std::optional<event_loop::time_point> shell_deadline_;
  std::set<int> running_;
  /// The running ranks that the agent was told to kill, and by when it has to have answered.
  std::set<int> being_killed_;
  event_loop::time_point kill_deadline_;
  /// The ranks' ends of their sockets to the exchange server.
  std::map<int, detail::unique_fd> sockets_;
  /// Ranks that wait for `start_ranks`, and their first tunnels.
  std::vector<std::pair<int, std::int32_t>> pending_starts_;
  std::int32_t next_tunnel_ = 0;
  /// How many starts we have asked for, and after how many the agent last had no process left.
  std::int32_t starts_ = 0;
  std::int32_t idle_after_ = 0;
  bool has_input_ = false;
};

} // namespace tutti::cli
