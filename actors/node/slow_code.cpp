#include "actors/node/slow_code.hpp"

#include "actors/node/node_core.hpp"
#include "actors/remote/mail_room.hpp"

#include <fmt/chrono.h>

namespace tutti::detail {

void warn_of_slow_code(node_core& node) {
  // The office owns the driver, and so the driver must not own it.
  node.threads().on_slow_code([office = node.mail().room().office.weak_from_this(),
                               limit = node.values().stall_limit](const char* name, duration took) {
    const auto open = office.lock();
    if (!open || took <= limit)
      return;
    open->later([name, limit](mail_room& room) {
      ++room.stalls;
      room.reports.warn(
          fmt::format("{} kept other callbacks waiting for more than stall_limit ({})", name,
                      std::chrono::duration_cast<std::chrono::milliseconds>(limit)),
          warning_kind::slow_callback);
    });
  });
}

} // namespace tutti::detail
