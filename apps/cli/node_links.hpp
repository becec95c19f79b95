#pragma once

#include "runtime/base/os.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"

#include <chrono>
#include <functional>
#include <map>
#include <set>

#include <sys/types.h>

namespace tutti::cli {

using detail::launcher_protocol::node_name;

/// More than a socket holds, so that a process which writes without end cannot hold us up.
inline constexpr int most_waiting_packets = 1024;

enum class node_event : std::uint32_t {
  expected, ///< The others may know of it, though it has yet to open its link.
  started,
  stopped,
  expelled,
  going_on,      ///< It was declared dead, but lives, and needs no majority.
  ended,         ///< Its process has ended, or become another program, without stopping it.
  declared_dead, ///< By a node of `rank`.

  // Of the rank, and of no node.
  aborted,
  speaks_pmi, ///< It runs a program of another MPI.
};

struct node_report {
  node_event what{};
  std::int32_t rank = 0;
  node_name node;
  /// For `aborted`.
  std::int32_t status = 0;
  /// For `ended`: 1 if that was behind a wrapper, and not by `exit`. The wrapper may forgive it.
  std::uint32_t hidden = 0;
};

/// The links to the running nodes of this host's ranks. It tells them of each other's deaths, and
/// decides nothing else. It never blocks.
class node_links {
public:
  node_links();

  /// If not, `errno` has the cause.
  bool usable() const { return events_ && alarm_; }

  void on_report(std::function<void(const node_report&)> listener) {
    listener_ = std::move(listener);
  }

  /// The process that we have started for `rank`. Any other with a node is behind a wrapper.
  void note_process(int rank, pid_t pid) { processes_[rank] = pid; }

  /// Offers a packet from the socket of `rank`. False if it is one for the exchange server.
  bool take(int rank, std::string_view packet, detail::unique_fd& passed);

  /// The exchange server has made `rank` a member of a job.
  void expect(int rank, const node_name& node) const { report({node_event::expected, rank, node}); }

  /// Becomes readable when `serve` has work.
  int descriptor() const { return events_.get(); }
  void serve();

  /// Takes in all that the nodes of `rank` have sent.
  void catch_up(int rank);

  /// Tells the nodes of its job that the process of `node` has ended.
  void tell_ended(const node_name& node);

  void tell_dead(const node_name& node);

  /// They may have left the rank's process group.
  void kill_nodes_of(int rank) const;

private:
  struct link {
    detail::unique_fd socket;
    int rank;
    node_name name;
    /// 0 if it is not known.
    pid_t pid;
    bool exiting = false;
    /// How many of its job's `ended` it has been sent.
    std::size_t told = 0;
    bool full = false;
  };

  struct deaths {
    /// Also for nodes whose links open later.
    std::vector<detail::launcher_protocol::notice> ended;
    std::set<detail::process_id> proven;
    /// By nodes of this host, and by any.
    std::set<detail::process_id> declared;
    std::set<detail::process_id> condemned;
  };

  void add(int rank, const node_name& name, detail::unique_fd socket);
  bool receive(int fd);
  void close(int fd, node_event why);
  void announce();
  void send_deaths(link& to);
  void report(const node_report& what) const;

  detail::unique_fd events_;
  detail::unique_fd alarm_;
  std::function<void(const node_report&)> listener_;
  /// By descriptor.
  std::map<int, link> links_;
  std::map<std::uint64_t, deaths> jobs_;
  std::map<int, pid_t> processes_;
  std::chrono::steady_clock::time_point next_request_to_send_;
  bool alarm_is_set_ = false;
};

} // namespace tutti::cli
