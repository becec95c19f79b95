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

/// The most packets to read from a socket in one go. It is more than a socket holds, and keeps a
/// process that writes without end from holding us up.
inline constexpr int most_waiting_packets = 1024;

enum class node_event : std::uint32_t {
  expected, ///< Other nodes may know of it, though it has no link yet.
  started,
  stopped,
  expelled,
  going_on,      ///< It was declared dead, but lives, and needs no majority.
  ended,         ///< Its process has ended, or become another program, without stopping it.
  declared_dead, ///< By a node of `rank`.

  // These concern the rank, and name no node.
  aborted,
  speaks_pmi, ///< It runs a program of another MPI.
};

/// Something that has happened to a node. Agents send it to the launcher as it lies in memory.
struct node_report {
  node_event what{};
  std::int32_t rank = 0;
  node_name node;
  /// For `aborted`.
  std::int32_t status = 0;
  /// For `ended`: 1 if the process crashed behind a wrapper script, whose own status then counts.
  std::uint32_t hidden = 0;
};

/// The sockets ("links") that the running nodes of this host's ranks have opened to us. It tells
/// the nodes of each other's deaths, and reports all else to a listener. It never blocks.
class node_links {
public:
  node_links();

  /// If this is false after construction, `errno` has the cause.
  bool usable() const { return epoll_ && timer_; }

  void on_report(std::function<void(const node_report&)> listener) {
    listener_ = std::move(listener);
  }

  /// Notes the process that we have started for `rank`. A node in any other is behind a wrapper.
  void note_process(int rank, pid_t pid) { processes_[rank] = pid; }

  /// Handles a packet from the socket of `rank`. Returns false if it is for the exchange server.
  bool take(int rank, std::string_view packet, detail::unique_fd& passed);

  /// Reports that the exchange server has made `rank` a member of a job.
  void expect(int rank, const node_name& node) const { report({node_event::expected, rank, node}); }

  /// Becomes readable when `serve` has work.
  int descriptor() const { return epoll_.get(); }
  void serve();

  /// Takes in all that the nodes of `rank` have sent.
  void catch_up(int rank);

  /// Tells the nodes of its job that the process of `node` has ended.
  void tell_ended(const node_name& node);

  /// Tells `node` that its job has declared it dead, now or once it opens its link.
  void tell_dead(const node_name& node);

  /// Kills the processes of the rank's nodes, which may have left its process group.
  void kill_nodes_of(int rank) const;

private:
  struct link {
    detail::unique_fd socket;
    int rank;
    node_name name;
    /// 0 if it is not known.
    pid_t pid;
    bool exiting = false;
    /// How many of the notices in its job's `deaths::ended` this node has been sent.
    std::size_t told = 0;
    bool full = false;
  };

  struct deaths {
    /// A notice for each process that has ended. They are kept for nodes whose links open later.
    std::vector<detail::launcher_protocol::notice> ended;
    std::set<detail::process_id> proven;
    /// The nodes that were declared dead by a node of this host, and by a node of any host.
    std::set<detail::process_id> declared_here;
    std::set<detail::process_id> declared_anywhere;
  };

  void add(int rank, const node_name& name, detail::unique_fd socket);
  bool receive(int fd);
  void close(int fd, node_event why);
  void broadcast_deaths();
  void send_deaths(link& to);
  void report(const node_report& what) const;

  detail::unique_fd epoll_;
  detail::unique_fd timer_;
  std::function<void(const node_report&)> listener_;
  /// By descriptor.
  std::map<int, link> links_;
  std::map<std::uint64_t, deaths> jobs_;
  std::map<int, pid_t> processes_;
  std::chrono::steady_clock::time_point next_broadcast_;
  bool timer_is_set_ = false;
};

} // namespace tutti::cli
