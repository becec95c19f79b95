#pragma once

#include <atomic>

namespace tutti::detail {

/// Keeps an object that must never be destroyed reachable, so that no leak checker reports it.
inline void leak_on_purpose(const void* object) {
  struct link {
    const void* object;
    link* next;
  };
  static constinit std::atomic<link*> latest{nullptr};
  auto* added = new link{object, nullptr};
  added->next = latest.exchange(added);
}

} // namespace tutti::detail
