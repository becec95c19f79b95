#include "actors/core/block_cache.hpp"

#include "runtime/base/thread_exit.hpp"

#include <tutti/detail/pooled.hpp>

#include <mutex>

namespace tutti::detail {

namespace block_cache {

namespace {

constexpr int batch_size = 128;

// What the shared cache cannot hold goes back to the heap.
constexpr std::size_t batches_in_shared_cache = 128;

constinit thread_local bool thread_is_ending = false;

void delete_chain(block* first) {
  while (first != nullptr)
    ::operator delete(std::exchange(first, first->next));
}

class shared_cache {
public:
  // Never destroyed, as requests may be dropped while statics are.
  static shared_cache& shared() {
    static auto* const instance = new shared_cache;
    return *instance;
  }

  void put(std::size_t size_class, block* batch) {
    const std::lock_guard lock{mutex_};
    if (counts_[size_class] == batches_in_shared_cache)
      delete_chain(batch);
    else
      batches_[size_class][counts_[size_class]++] = batch;
  }

  block* take(std::size_t size_class) {
    const std::lock_guard lock{mutex_};
    return counts_[size_class] == 0 ? nullptr : batches_[size_class][--counts_[size_class]];
  }

private:
  std::mutex mutex_;
  std::array<std::array<block*, batches_in_shared_cache>, size_classes> batches_{};
  std::array<std::size_t, size_classes> counts_{};
};

void close_free_lists() {
  thread_is_ending = true;
  for (free_list& each : free_lists) {
    delete_chain(each.current);
    delete_chain(each.reserve);
    each = {};
  }
}

bool open_free_lists() {
  if (free_lists[0].capacity != 0)
    return true;
  if (thread_is_ending || !run_at_thread_exit<close_free_lists>())
    return false;
  for (free_list& each : free_lists)
    each.capacity = batch_size;
  return true;
}

bool refill(std::size_t size_class) {
  if (!open_free_lists())
    return false;
  free_list& mine = free_lists[size_class];
  mine.current = mine.reserve != nullptr ? std::exchange(mine.reserve, nullptr)
                                         : shared_cache::shared().take(size_class);
  mine.count = mine.current != nullptr ? batch_size : 0;
  return mine.current != nullptr;
}

bool make_room(std::size_t size_class) {
  if (!open_free_lists())
    return false;
  free_list& mine = free_lists[size_class];
  if (mine.count == batch_size) {
    if (mine.reserve != nullptr)
      shared_cache::shared().put(size_class, mine.reserve);
    mine.reserve = std::exchange(mine.current, nullptr);
    mine.count = 0;
  }
  return true;
}

} // namespace

void* allocate_slow(std::size_t size) {
  if (class_of(size) < size_classes && refill(class_of(size)))
    return allocate(size);
  return ::operator new(rounded(size));
}

void free_slow(void* memory, std::size_t size) noexcept {
  if (class_of(size) < size_classes && make_room(class_of(size)))
    return free(memory, size);
  ::operator delete(memory);
}

} // namespace block_cache

void* pooled::operator new(std::size_t size) {
  return block_cache::allocate(size);
}

void pooled::operator delete(void* block, std::size_t size) noexcept {
  block_cache::free(block, size);
}

} // namespace tutti::detail
