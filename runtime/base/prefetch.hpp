#pragma once

namespace tutti::detail {

/// Asks for a cache line, without waiting for it.
inline void prefetch_for_reading(const void* address) {
  __builtin_prefetch(address);
  // GCC may drop a loop that does nothing else.
  asm volatile("");
}

/// Asks for all lines of an object, so that their misses overlap.
template <class T>
void prefetch_whole(const T& object) {
  for (unsigned done = 0; done < sizeof object; done += 64)
    prefetch_for_reading(reinterpret_cast<const char*>(&object) + done);
}

/// Asks for a cache line in order to write it, without waiting for it.
inline void prefetch_for_writing(const void* address) {
#if defined(__x86_64__)
  // The builtin would fetch it for reading, unless all code were compiled for newer processors.
  asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

} // namespace tutti::detail
