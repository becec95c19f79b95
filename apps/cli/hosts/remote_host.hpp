#pragma once

#include "apps/cli/hosts/tunnels.hpp"
#include "apps/cli/processes.hpp"

#include <set>

namespace tutti::cli {

/// The launcher's side of one connection to a host. It stands in for the ranks there: their output
/// comes out of pipes, and their requests out of their sockets, as if they ran here.
class remote_host {
public:
  /// `shell` is our child, at the other end of `link`. What happens is added to `news`.
  remote_host(const job& what, std::string name, pid_t shell, host_link link, crew::news& news);

  /// The order waits for `release`.
  tl::expected<rank_output, spawn_failure> start(int rank, detail::unique_fd socket);

  /// Whether the agent has accepted the job, and waits for `release`.
  bool ready() const { return stage_ == stage::ready; }
  bool connecting() const { return stage_ < stage::ready; }
  void release();

  /// One of the orders that have a signal as their value.
  void signal(link_word how, int number);

  /// The orders of `crew`, and the proof of a death on any host.
  void tell_dead(const node_name& node);
  void kill_rank(int rank);
  void tell_ended(const node_name& node);

  bool busy() const { return !gone() && (!running_.empty() || idle_after_ != starts_); }
  void finish();
  bool finished() const { return shell_ == 0 && !streams_.has_sinks(); }

  /// Whether it takes no more orders.
  bool gone() const { return stage_ == stage::gone; }

  /// Returns whether `child` was the shell.
  bool on_exit(pid_t child, ending end);

  void watch(watch_list& watched);
  void serve(const watch_list& watched);

private:
  enum class stage { calling, briefing, ready, working, gone };

  void listen();
  void await_greeting();
  void brief();
  bool heed(const link_frame& frame);
  bool all_doomed() const { return !running_.empty() && doomed_ == running_; }
  bool take_report(std::string_view body);
  bool pass_on_request(const link_frame& frame);
  void break_down(int status, const std::string& message);
  void lose(const std::string& cause);
  void hang_up(int status, const std::string& deed);

  const job& job_;
  std::string name_;
  /// 0 once it has been reaped.
  pid_t shell_;
  host_link link_;
  tunnels streams_{link_};
  crew::news& news_;

  stage stage_ = stage::calling;
  /// When to stop waiting for a shell that has nothing more to say.
  std::optional<watch_list::time_point> shell_deadline_;
  std::set<int> running_;
  /// Those of them that the agent was told to kill, and by when it has to have answered.
  std::set<int> doomed_;
  watch_list::time_point kill_deadline_;
  /// The ranks' ends of their sockets to the exchange server.
  std::map<int, detail::unique_fd> sockets_;
  /// Ranks that wait for `release`, and their first tunnels.
  std::vector<std::pair<int, std::int32_t>> held_;
  std::int32_t next_tunnel_ = 0;
  std::int32_t starts_ = 0;
  std::int32_t idle_after_ = 0;
  bool has_input_ = false;
};

} // namespace tutti::cli
