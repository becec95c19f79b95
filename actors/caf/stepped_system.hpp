#pragma once

#include "runtime/base/clock.hpp"

#include <caf/fwd.hpp>

#include <functional>
#include <memory>

namespace tutti::detail {

/// An actor system for a simulation. It has no workers and no clock of its own: its actors run only
/// when it is stepped, in an order that a seed decides.
class stepped_system {
public:
  /// Systems that talk to each other need different seeds. `configure` may be empty.
  stepped_system(std::uint64_t seed,
                 const std::function<void(caf::actor_system_config&)>& configure);
  ~stepped_system();

  caf::actor_system& get() const;

  /// Fires the timers that are due, and has a few messages handled. Returns whether there were any.
  bool step(time_point now);

  /// When the first timer is due, or `time_point::max()`.
  time_point next_timer() const;

  /// Kills every actor that has been scheduled so far, ahead of its messages.
  void kill_actors();

private:
  struct state;

  std::unique_ptr<state> state_;
};

} // namespace tutti::detail
