#pragma once

#include "process_id.hpp"
#include "transport.hpp"

namespace tutti::detail::sim {

/// How badly a simulated network behaves.
struct conditions {
  std::uint64_t seed = 1;
  /// Each frame takes `min_delay` and up to this much more. Those of a channel keep their order.
  duration max_delay = std::chrono::microseconds{20};
  /// The share of sends that are refused although there is room.
  double no_resource = 0.05;
  /// How many frames a channel holds.
  std::size_t depth = 32;
  duration min_delay{};
  /// Whether channels read and write registered memory, which each takes a delay and no order.
  bool native_access = false;
};

struct fabric;

/// Transports in memory, for many nodes on one thread. One seed gives one history. The memory that
/// nodes share through them knows no delay, cut or crash.
class network {
public:
  /// `time` is the pollers' clock too.
  network(const clock& time, conditions weather);

  std::unique_ptr<transport> open(poller& owner, process_id place);

  /// Frames between the ranks of the two wait, without a word to either, until `heal`.
  void cut(process_id a, process_id b);
  void heal(process_id a, process_id b);

  /// As if that process were killed: peers get what it had sent, and then find it gone.
  void crash(process_id victim);

private:
  std::shared_ptr<fabric> fabric_;
};

} // namespace tutti::detail::sim
