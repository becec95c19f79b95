#pragma once

#include "transports/interface/growing_memory.hpp"
#include "transports/sim/remote_access.hpp"
#include "transports/sim/sim.hpp"
#include "transports/sim/socket.hpp"

#include <array>
#include <map>
#include <random>

namespace tutti::detail::sim {

/// One direction of a link.
struct path {
  std::optional<cut_kind> cut;
  duration extra{};
  duration jitter{};
  /// The sockets that send along it.
  socket_list<by_path> senders;
  /// Counts the faults that were set, so that a flap knows when it has been replaced.
  std::uint64_t fault_count = 0;
};

struct countdown {
  std::uint64_t frames_left = 0;
  std::function<void()> then;
};

enum class life : std::uint8_t { alive, killed, crashed, vanished };

/// What the kernel knows of the process at one place.
struct process_state {
  struct port {
    bool listening = false;
    /// The connections that it has yet to accept.
    std::deque<std::shared_ptr<socket>> backlog;
  };

  explicit process_state(process_id at) : place(at) {}

  bool alive() const { return state == life::alive; }
  port& port_for(medium over) { return ports[static_cast<std::size_t>(over)]; }

  void count_frame() {
    if (trigger && trigger->frames_left > 0 && --trigger->frames_left == 0)
      std::exchange(trigger->then, {})();
  }

  process_id place;
  life state = life::alive;
  bool starved = false;
  std::uint64_t bytes_sent = 0;
  std::shared_ptr<countdown> trigger;
  socket_list<by_process> sockets;
  std::array<port, 2> ports;
};

/// All that the transports of one simulated network share.
struct network_state {
  using event = std::function<void(time_point)>;

  network_state(const clock& true_time, conditions given)
      : time(true_time), behaviour(given), random(given.seed) {}

  // Written by hand, since the standard fixes the engine's numbers but not the distributions'.
  bool chance(double share) { return static_cast<double>(random() % 1000) < share * 1000; }
  duration up_to(duration most) { return duration{random() % (most.count() + 1)}; }
  duration delay() { return behaviour.min_delay + up_to(behaviour.max_delay); }

  path& path_between(process_id from, process_id to) { return paths[{rank_of(from), rank_of(to)}]; }

  process_state& process_state_at(process_id place) {
    process_state*& latest = latest_processes[place];
    return *(latest != nullptr ? latest : latest = &processes.emplace_back(place));
  }

  /// Makes whoever skips time stop at `due`.
  void wake_at(time_point due) { events.emplace(due, nullptr); }

  /// Runs the events that are due, each as of its own time, and returns the present.
  time_point catch_up() {
    const auto now = time.now();
    while (!events.empty() && events.begin()->first <= now)
      if (const auto due = events.extract(events.begin()); due.mapped())
        due.mapped()(due.key());
    return now;
  }

  const clock& time;
  conditions behaviour;
  std::mt19937_64 random;
  std::map<std::pair<int, int>, path> paths;
  /// What local channels take. It has no faults.
  path within_a_host;
  /// Dead processes stay, as their sockets may outlive them.
  std::deque<process_state> processes;
  std::map<process_id, process_state*> latest_processes;
  std::map<process_id, drifting_clock> clocks;
  /// What kernels and links do by themselves. No event calls a channel's sink.
  std::multimap<time_point, event> events;
  struct invitation {
    std::weak_ptr<std::byte> base;
    std::weak_ptr<growing_memory> enclosed;
  };
  /// The shared memories, indexed by `memory_key`.
  std::vector<invitation> memories;
  registry registered;
};

} // namespace tutti::detail::sim
