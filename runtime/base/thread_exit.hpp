#pragma once

#include <pthread.h>

namespace tutti::detail {

/// Has `Action` run when this thread ends, and says whether it will. A `thread_local` with a
/// destructor is no substitute: glibc aborts if it has no memory to note that destructor.
template <void (*Action)()>
[[nodiscard]] bool run_at_thread_exit() noexcept {
  static pthread_key_t key{};
  static const bool has_key = ::pthread_key_create(&key, [](void*) { Action(); }) == 0;
  return has_key && ::pthread_setspecific(key, &key) == 0;
}

} // namespace tutti::detail
