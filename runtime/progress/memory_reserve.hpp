#pragma once

#include "runtime/base/intrusive.hpp"

namespace tutti::detail {

class driver;

/// Keeps a poller going in a process that has reached its limit on memory.
///
/// An actor cannot stop half-way through a message, and what it allocates for peers is bounded by
/// credit that they have been promised. So while any of these objects lives, the process holds some
/// address space that is never touched, and a new-handler gives that up slice by slice. It does not
/// help allocations of `largest_covered` or more: their callers catch `std::bad_alloc`.
class memory_reserve : public list_member {
public:
  static constexpr std::size_t largest_covered = 8 << 20;

  /// Most of the reserve is given up only while `threads` runs its poller.
  explicit memory_reserve(const driver& threads);
  memory_reserve(const memory_reserve&) = delete;
  ~memory_reserve();

  /// Takes back what was given up, as far as there is room to spare.
  static void refill();

private:
  static bool give_up_slice();
  static void on_failed_allocation();

  const driver& threads_;
};

} // namespace tutti::detail
