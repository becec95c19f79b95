#pragma once

#include <tutti/detail/caf_version.hpp>

#include <caf/logger.hpp>

namespace tutti::detail {

/// Making a system or spawning an actor leaves the calling thread with a reference to the system's
/// logger, and the system's destructor waits for all of those. Tutti does both on users' threads,
/// which may outlive the system, so this guard drops the reference when it goes out of scope.
class logger_guard {
public:
  logger_guard() = default;
  logger_guard(const logger_guard&) = delete;
  logger_guard& operator=(const logger_guard&) = delete;

  ~logger_guard() {
    if (caf::logger::current_logger() != before_)
      forget_logger();
  }

  /// Drops this thread's reference.
  static void forget_logger() {
#if TUTTI_CAF_1
    caf::logger::current_logger(nullptr);
#else
    caf::logger::set_current_actor_system(nullptr);
#endif
  }

private:
  const caf::logger* before_ = caf::logger::current_logger();
};

} // namespace tutti::detail
