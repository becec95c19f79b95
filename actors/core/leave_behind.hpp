#pragma once

#include <atomic>

namespace tutti::detail {

/// For what must never be destroyed. It stays reachable, so that no checker takes it for a leak.
inline void leave_behind(const void* object) {
  struct link {
    const void* object;
    link* next;
  };
  static constinit std::atomic<link*> latest{nullptr};
  auto* added = new link{object, nullptr};
  added->next = latest.exchange(added);
}

} // namespace tutti::detail
