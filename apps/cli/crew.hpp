#pragma once

#include "apps/cli/node_links.hpp"
#include "apps/cli/spawner.hpp"

#include <algorithm>
#include <chrono>
#include <optional>
#include <vector>

#include <poll.h>

namespace tutti::cli {

/// What one turn of an event loop waits for.
struct watch_list {
  using time_point = std::chrono::steady_clock::time_point;

  /// The place of a descriptor that was not in the list.
  static constexpr std::size_t unwatched = -1;

  /// Returns its place.
  std::size_t add(int fd, int events) {
    descriptors.push_back({fd, static_cast<short>(events), 0});
    return descriptors.size() - 1;
  }

  void wake_at(time_point when) { deadline = std::min(deadline.value_or(when), when); }

  void wait() {
    using namespace std::chrono;
    const auto left = deadline ? ceil<milliseconds>(*deadline - steady_clock::now()) : 0ms;
    ::poll(descriptors.data(), descriptors.size(),
           deadline ? static_cast<int>(std::max(0ms, left).count()) : -1);
  }

  int events_at(std::size_t place) const {
    return place < descriptors.size() ? descriptors[place].revents : 0;
  }

  std::vector<pollfd> descriptors;
  std::optional<time_point> deadline;
};

/// The end of a rank's process.
struct departure {
  int rank;
  int status;
  /// Such as "exited with status 3".
  std::string deed;
  /// Whether it went with its host.
  bool lost = false;
};

/// The processes of a job, wherever they run. It does as it is told, and never blocks for long.
class crew {
public:
  /// What has happened since the last look.
  struct news {
    /// What ends the job, whatever its failure policy.
    std::optional<spawn_failure> breakdown;
    /// From other hosts. They come before the departures.
    std::vector<node_report> reports;
    std::vector<departure> departures;
  };

  virtual ~crew() = default;

  /// `socket` is the rank's end of the one to the exchange server.
  virtual tl::expected<rank_output, spawn_failure> start(int rank, detail::unique_fd socket) = 0;

  /// To each rank's own process.
  virtual void signal_ranks(int number) = 0;

  /// To the process groups of the ranks and of their orphans.
  virtual void signal_groups(int number) = 0;

  /// The same with the signal that comes before KILL, also for groups that come to light later.
  virtual void warn(int number) = 0;

  /// Tells a node that the job has declared it dead.
  virtual void tell_dead(int rank, const node_name& node) = 0;

  /// Passes the proof of a node's death to other hosts. Its own host has it already.
  virtual void tell_ended(const node_name&) {}

  /// Kills a rank's processes, and so causes its departure.
  virtual void kill_rank(int rank) = 0;

  /// Whether any process is left, be it a rank or not.
  virtual bool busy() const = 0;

  /// Kills what is left. Once it is `finished`, the pipes hold all that the ranks have written.
  virtual void finish() = 0;
  virtual bool finished() const { return true; }

  /// The same at once, at the cost of output that is under way.
  virtual void abandon() { finish(); }

  /// On SIGCHLD, which tells the `first` of the children that have ended, or 0.
  virtual void reap(pid_t first) = 0;

  virtual void watch(watch_list&) {}
  virtual void serve(const watch_list&) {}

  news take_news() { return std::exchange(news_, {}); }

protected:
  news news_;
};

} // namespace tutti::cli
