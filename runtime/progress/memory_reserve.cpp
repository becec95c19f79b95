#include "runtime/progress/memory_reserve.hpp"

#include "runtime/progress/driver.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <new>
#include <utility>

#include <sys/mman.h>

namespace tutti::detail {

namespace {

// The C library takes memory from the system in steps of up to this size.
constexpr std::size_t reserve_slice = 1 << 20;

// Enough for a default pool that is full of the smallest messages, with their index.
constexpr std::size_t reserve_slices = 32;

// The last slices are given up only while a poller runs. The first ones serve any thread, since a
// post cannot be told from the program's own work.
constexpr std::size_t slices_for_pollers_only = 24;

struct reserve_state {
  std::mutex guard;
  linked_list<memory_reserve> users;
  std::array<void*, reserve_slices> slices{};
  std::size_t held = 0;
  bool installed = false;
  std::new_handler earlier_handler = nullptr;
};

// Never destroyed, since a node may still run while the program exits.
reserve_state& process_reserve() {
  static auto& only = *new reserve_state;
  return only;
}

/// Null if there is no room. Being writable, it counts against every limit that the heap does.
void* claim_address_space(std::size_t size) {
  void* const start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start != MAP_FAILED ? start : nullptr;
}

bool has_room_for(std::size_t size) {
  void* const trial = claim_address_space(size);
  return trial != nullptr && ::munmap(trial, size) == 0;
}

} // namespace

memory_reserve::memory_reserve(const driver& threads) : threads_(threads) {
  reserve_state& state = process_reserve();
  {
    const std::lock_guard lock{state.guard};
    if (!std::exchange(state.installed, true))
      state.earlier_handler = std::set_new_handler(on_failed_allocation);
    state.users.push_back(*this);
  }
  refill();
}

memory_reserve::~memory_reserve() {
  reserve_state& state = process_reserve();
  const std::lock_guard lock{state.guard};
  unlink();
  if (!state.users.empty())
    return;
  // A handler that was installed after ours may still pass failures on to it.
  if (std::get_new_handler() == on_failed_allocation) {
    std::set_new_handler(state.earlier_handler);
    state.installed = false;
  }
  while (state.held > 0)
    ::munmap(state.slices.at(--state.held), reserve_slice);
}

void memory_reserve::refill() {
  reserve_state& state = process_reserve();
  const std::lock_guard lock{state.guard};
  const auto missing = reserve_slices - state.held;
  for (auto wanted = missing; wanted > 0 && state.held < reserve_slices; wanted /= 2) {
    if (!has_room_for(wanted * reserve_slice + largest_covered))
      continue;
    const auto count = std::min(wanted, reserve_slices - state.held);
    auto* const start = static_cast<std::byte*>(claim_address_space(count * reserve_slice));
    for (std::size_t i = 0; start != nullptr && i < count; ++i)
      state.slices.at(state.held++) = start + i * reserve_slice;
  }
}

// A new-handler is not told the size that failed. If `largest_covered` bytes still fit, the
// allocation was larger than that, and the reserve is not for it.
bool memory_reserve::give_up_slice() {
  reserve_state& state = process_reserve();
  const std::lock_guard lock{state.guard};
  const bool for_a_poller = std::ranges::any_of(
      state.users, [](const memory_reserve& each) { return each.threads_.is_running(); });
  if (state.held <= (for_a_poller ? 0 : slices_for_pollers_only) || has_room_for(largest_covered))
    return false;
  ::munmap(state.slices.at(--state.held), reserve_slice);
  return true;
}

void memory_reserve::on_failed_allocation() {
  if (give_up_slice())
    return;
  if (const std::new_handler next = process_reserve().earlier_handler)
    return next();
  throw std::bad_alloc{};
}

} // namespace tutti::detail
