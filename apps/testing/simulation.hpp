#pragma once

#include "actors/caf/stepped_system.hpp"
#include "actors/node/poller_assembly.hpp"
#include "transports/sim/sim.hpp"

#include <tutti/client.hpp>
#include <tutti/communicator.hpp>

#include <deque>

namespace tutti::detail {

/// The real actors of several nodes over `sim`, stepped on the caller's thread in virtual time.
class simulation {
public:
  using system_maker = std::function<std::unique_ptr<stepped_system>(int rank)>;

  /// `hosts` has a letter for each rank's host. Without it, no two ranks share one. Without
  /// `make_system`, all nodes share one actor system, which runs in real time.
  explicit simulation(int ranks, sim::conditions conditions = {}, const config& values = {},
                      std::string_view hosts = {}, const system_maker& make_system = {});
  simulation(const simulation&) = delete;
  simulation& operator=(const simulation&) = delete;
  ~simulation();

  int size() const { return static_cast<int>(nodes_.size()); }
  const communicator& operator[](int index) const { return worlds_[index]; }
  tutti::node& node(int index) { return nodes_[index]; }
  poller_assembly& core(int index) { return *poller_assembly::of(nodes_[index]); }
  sim::network& network() { return network_; }
  time_point now() const { return time_.now(); }

  // These two add a node with the next index, and step until it is in. They need nodes of one
  // poller.

  /// Joins the job with that rank, or with any. It has the links of node `like`, or else new ones.
  result<int> join(std::unique_ptr<stepped_system> system, int rank, std::optional<int> like);

  /// Connects to the members that serve clients. The client's node is a job of its own.
  result<client> connect(std::unique_ptr<stepped_system> system, const client_options& options);

  /// A frozen node is not stepped.
  void freeze(int index);
  void thaw(int index);

  /// That node's own clock, which drifts by up to `conditions::max_drift`.
  const sim::drifting_clock& clock_of(int index) { return network_.clock_of(place_of(index, 0)); }

  // The faults are those of `sim::network`, on all pollers of a node.

  /// A death with proof. The node is still stepped unless it is frozen.
  void crash(int index);

  /// A death of which peers see only what TCP shows. It freezes the node too.
  void kill(int index);

  /// Freezes and silences all nodes on that node's host.
  void vanish(int index);

  void starve(int index, bool starved);

  /// The id by which the network knows that poller of a node.
  process_id place_of(int index, int poller_index) const {
    return index < ranks_ ? process_at(index + poller_index * ranks_)
                          : later_places_[index - ranks_];
  }

  // These apply to every link between two sides. Nodes of one host need no link.
  using side = std::vector<int>;
  void cut(const side& one, const side& other, sim::cut_kind kind = sim::cut_kind::hold);
  void cut_one_way(const side& from, const side& to, sim::cut_kind kind);
  void flap(const side& one, const side& other, duration down, duration up, sim::cut_kind kind);
  void delay(const side& from, const side& to, duration extra, duration jitter = {});
  void reset(const side& one, const side& other, duration lag = {});

  /// Ends all cuts, flapping and delays.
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
  class stepped_poller;

  std::vector<std::unique_ptr<transport>> open_transports(int index, int poller_index);
  bool share_a_host(int a, int b) const {
    return hosts_.empty() || std::max(a, b) >= ranks_ ? a == b : hosts_[a] == hosts_[b];
  }

  /// Where that node listens for clients. The faults of a link go by a place's rank, which is
  /// equal.
  process_id client_port_of(int index) const {
    return process_at(index_of(place_of(index, 0)), incarnation_of(place_of(index, 0)) + 1);
  }

  std::vector<process_id> places_of(int index) const;
  stepped_poller& add_poller(std::unique_ptr<stepped_system> system, std::optional<int> like);
  void add_node(std::shared_ptr<poller_assembly> assembly);
  void for_links(const side& from, const side& to, function_ref<void(process_id, process_id)> act);
  void turn(time_point limit);
  void turn_for_waiter(bool waiter_worked);
  time_point next_timer();

  int ranks_;
  /// The number of pollers of each node.
  int pollers_;
  std::string hosts_;
  config values_;
  /// Of the nodes that were added later.
  std::vector<process_id> later_places_;
  /// How many places have been given out since the start.
  std::uint32_t additions_ = 0;
  /// The first client tries the first member first, and so on.
  std::uint64_t clients_ = 0;
  /// The indices of the nodes that are no clients.
  std::vector<int> members_;
  manual_clock time_;
  sim::network network_;
  /// How long a frame may be on its way.
  duration longest_flight_;
  time_point last_work_;
  /// One for each poller, by node.
  std::vector<std::unique_ptr<stepped_poller>> stepped_;
  std::deque<tutti::node> nodes_;
  std::deque<communicator> worlds_;

  std::function<void()> on_hang_;
  duration wait_allowance_{};
  /// The poller in which a thread waits, which is not ours to step.
  const stepped_poller* waiter_ = nullptr;
};

} // namespace tutti::detail
