#pragma once

#include "node_core.hpp"
#include "sim.hpp"
#include "stepped_system.hpp"

#include <tutti/communicator.hpp>

namespace tutti::detail {

/// The real actors of several nodes over `sim`, stepped on the caller's thread in virtual time.
class simulation {
public:
  using system_maker = std::function<std::unique_ptr<stepped_system>(int rank)>;

  /// `homes` has a letter for each rank's host. Without it, no two ranks share one. Without
  /// `make_system`, all nodes share one actor system, which runs in real time.
  explicit simulation(int ranks, sim::conditions weather = {}, const config& values = {},
                      std::string_view homes = {}, const system_maker& make_system = {});
  simulation(const simulation&) = delete;
  simulation& operator=(const simulation&) = delete;
  ~simulation();

  int size() const { return static_cast<int>(nodes_.size()); }
  const communicator& operator[](int index) const { return worlds_[index]; }
  tutti::node& node(int index) { return nodes_[index]; }
  node_core& core(int index) { return *node_core::of(nodes_[index]); }
  sim::network& network() { return network_; }
  time_point now() const { return time_.now(); }

  /// A frozen node is not stepped.
  void freeze(int index);
  void thaw(int index);

  /// As if it were killed, on all its pollers. It is still stepped unless it is frozen.
  void crash(int index);

  /// What the network calls that poller of a node.
  process_id place_of(int index, int poller_index) const {
    return process_at(index + poller_index * ranks_);
  }

  /// Cuts every link between the two sides.
  void cut(const std::vector<int>& one_side, const std::vector<int>& other_side);
  void heal();

  /// Lets that much time pass at once, and then steps each node once.
  void step(duration elapsed = std::chrono::microseconds{5});

  /// Steps until `done`, and returns false if `limit` passes first. When no node has work and no
  /// frame is on its way, it skips to the next timer.
  bool run_until(function_ref<bool()> done, duration limit);
  void pass(duration time);

  /// From now on, a thread that waits or tests in one node steps the others too. Once that has
  /// taken `limit` in all, `on_hang` is called and the nodes stop, which ends every wait.
  void step_during_waits(duration limit, std::function<void()> on_hang);

private:
  class seat;

  void turn(time_point limit);
  void turn_for_waiter(bool waiter_worked);
  time_point next_timer();

  int ranks_;
  /// In each node.
  int pollers_;
  manual_clock time_;
  sim::network network_;
  /// How long a frame may be on its way.
  duration longest_flight_;
  time_point last_work_;
  /// One for each poller, by node.
  std::vector<std::unique_ptr<seat>> seats_;
  std::vector<tutti::node> nodes_;
  std::vector<communicator> worlds_;

  std::function<void()> on_hang_;
  duration wait_allowance_{};
  /// The poller in which a thread waits, which is not ours to step.
  const seat* waiter_ = nullptr;
};

} // namespace tutti::detail
