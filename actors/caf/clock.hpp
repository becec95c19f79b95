#pragma once

#include <caf/actor_clock.hpp>

#include <memory>

namespace tutti::detail {

/// The timeouts and delayed messages of an actor system. CAF's own clock wakes its thread for each
/// that is set, which takes longer than a remote request. This one does so only for the earliest.
class clock_loop : public caf::actor_clock {
public:
  static std::unique_ptr<clock_loop> make();

  /// Fires the timers on the calling thread, until `stop`. Then it drops those that are left.
  virtual void run() = 0;
  virtual void stop() = 0;
};

} // namespace tutti::detail
