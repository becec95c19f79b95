#pragma once

#include "node_core.hpp"
#include "sim.hpp"
#include "support/checks.hpp"

#include <tutti/communicator.hpp>

#include <set>

namespace tutti::test {

/// The real actors of several nodes over `sim`, stepped on this thread in virtual time.
class sim_cluster {
public:
  /// `homes` has a letter for each rank's host. Without it, no two ranks share one.
  explicit sim_cluster(int ranks, detail::sim::conditions weather = {},
                       const detail::config& values = {}, std::string_view homes = {})
      : network_(time_, weather) {
    const auto system = detail::make_actor_system();
    std::vector<detail::node_core::parts> all(ranks);
    detail::directory peers;
    for (int i = 0; i < ranks; ++i) {
      const auto place = static_cast<detail::process_id>(i);
      all[i] = {values, system, detail::engine::make(time_, {}).value(), {{.from = place}, "s"}};
      all[i].transports.push_back(network_.open(*all[i].context->loop, place));
      const std::string home = homes.empty() ? "sim" : std::string{homes[i]};
      peers.add_founder(detail::host_id_of(homes.empty() ? std::to_string(i) : home), home,
                        detail::directory::card(all[i].transports));
    }
    for (auto& parts : all) {
      parts.peers = peers;
      nodes_.emplace_back(std::make_shared<detail::node_core>(std::move(parts)));
      worlds_.push_back(communicator::world(nodes_.back()));
    }
  }

  ~sim_cluster() {
    for (int i = 0; i < size(); ++i)
      core(i).begin_stop();
    frozen_.clear();
    // In long strides, as a crashed node has to wait out its stop_timeout.
    for (int i = 0; i < size(); ++i)
      while (!core(i).stopped())
        step(std::chrono::milliseconds{10});
  }

  int size() const { return static_cast<int>(nodes_.size()); }
  const communicator& operator[](int index) const { return worlds_[index]; }
  tutti::node& node(int index) { return nodes_[index]; }
  detail::node_core& core(int index) { return *detail::node_core::of(nodes_[index]); }
  detail::sim::network& network() { return network_; }

  /// A frozen node is not stepped.
  void freeze(int index) { frozen_.insert(index); }
  void thaw(int index) { frozen_.erase(index); }

  void step(detail::duration elapsed = std::chrono::microseconds{5}) {
    time_.advance(elapsed);
    for (int i = 0; i < size(); ++i) {
      if (frozen_.contains(i))
        continue;
      core(i).loop().look_around_soon();
      core(i).threads().try_step();
    }
  }

  /// Steps for long enough that what is under way has arrived.
  void settle() {
    for (int i = 0; i < 500; ++i)
      step();
  }

  /// Steps until `pending` has ended. One that hangs would hang its destructor too, so that aborts.
  template <class T>
  result<T> finish(request<T>& pending) {
    for (int steps = 0; !pending.ended(); ++steps) {
      if (steps == 1'000'000) {
        ADD_FAILURE() << "a request hangs";
        std::abort();
      }
      step();
    }
    return pending.wait();
  }

  template <class T>
  result<T> finish(request<T>&& pending) {
    return finish(pending);
  }

  std::uint64_t pool_counter(int index, const char* name) {
    return std::get<std::uint64_t>(core(index).pool_actor().state().at(name));
  }

  detail::pinned_actor& endpoint(int index, int peer) {
    return *core(index).endpoint_actor(static_cast<detail::process_id>(peer));
  }

  std::uint64_t endpoint_counter(int index, int peer, const char* name) {
    return std::get<std::uint64_t>(endpoint(index, peer).state().at(name));
  }

private:
  detail::manual_clock time_;
  detail::sim::network network_;
  std::vector<tutti::node> nodes_;
  std::vector<communicator> worlds_;
  std::set<int> frozen_;
};

/// The least memory that a pool can be given, so that credit runs out soon.
inline detail::config tiny_pool() {
  return {.slab_count = 1, .slab_size = byte_count{128 << 10}};
}

} // namespace tutti::test
