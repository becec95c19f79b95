#include <tutti/detail/pooled.hpp>

#include <array>
#include <mutex>
#include <utility>

// Lets ASan see a use after free although the block has not gone back to the heap.
#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

// Each thread keeps free blocks of a few sizes. Since one thread may free what another made, they
// trade whole batches through a shared depot, which gives what it cannot hold back to the heap.

namespace tutti::detail {

namespace {

constexpr std::size_t granule = 64;
constexpr std::size_t size_classes = 5;
constexpr int batch_size = 128;
constexpr std::size_t batches_in_depot = 128;

struct block {
  block* next;
};

/// Hands out from `current`. With a full batch in reserve, hovering round a batch's end is cheap.
struct shelf {
  block* current;
  block* reserve;
  int count;
  /// 0 until the thread has arranged to clean up, and again once it has.
  int capacity;
};

constinit thread_local std::array<shelf, size_classes> shelves{};
constinit thread_local bool thread_is_ending = false;

void delete_chain(block* first) {
  while (first != nullptr)
    ::operator delete(std::exchange(first, first->next));
}

class depot {
public:
  // Never destroyed, as requests may be dropped while statics are.
  static depot& shared() {
    static auto* const instance = new depot;
    return *instance;
  }

  void put(std::size_t size_class, block* batch) {
    const std::lock_guard lock{mutex_};
    if (counts_[size_class] == batches_in_depot)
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
  std::array<std::array<block*, batches_in_depot>, size_classes> batches_{};
  std::array<std::size_t, size_classes> counts_{};
};

struct shelf_cleaner {
  shelf_cleaner() {
    for (shelf& each : shelves)
      each.capacity = batch_size;
  }

  ~shelf_cleaner() {
    thread_is_ending = true;
    for (shelf& each : shelves) {
      delete_chain(each.current);
      delete_chain(each.reserve);
      each = {};
    }
  }
};

bool open_shelves() {
  if (thread_is_ending)
    return false;
  thread_local const shelf_cleaner cleaner;
  return true;
}

[[gnu::noinline]] bool restock(std::size_t size_class) {
  if (!open_shelves())
    return false;
  shelf& mine = shelves[size_class];
  mine.current = mine.reserve != nullptr ? std::exchange(mine.reserve, nullptr)
                                         : depot::shared().take(size_class);
  mine.count = mine.current != nullptr ? batch_size : 0;
  return mine.current != nullptr;
}

[[gnu::noinline]] bool make_room(std::size_t size_class) {
  if (!open_shelves())
    return false;
  shelf& mine = shelves[size_class];
  if (mine.count == batch_size) {
    if (mine.reserve != nullptr)
      depot::shared().put(size_class, mine.reserve);
    mine.reserve = std::exchange(mine.current, nullptr);
    mine.count = 0;
  }
  return true;
}

} // namespace

void* pooled::operator new(std::size_t size) {
  const auto size_class = (size - 1) / granule;
  if (size_class >= size_classes || (shelves[size_class].count == 0 && !restock(size_class)))
    return ::operator new((size_class + 1) * granule);
  shelf& mine = shelves[size_class];
  --mine.count;
  ASAN_UNPOISON_MEMORY_REGION(mine.current, (size_class + 1) * granule);
  return std::exchange(mine.current, mine.current->next);
}

void pooled::operator delete(void* memory, std::size_t size) noexcept {
  const auto size_class = (size - 1) / granule;
  if (size_class >= size_classes ||
      (shelves[size_class].count == shelves[size_class].capacity && !make_room(size_class)))
    return ::operator delete(memory);
  shelf& mine = shelves[size_class];
  ++mine.count;
  mine.current = ::new (memory) block{mine.current};
  ASAN_POISON_MEMORY_REGION(mine.current + 1, (size_class + 1) * granule - sizeof(block));
}

} // namespace tutti::detail
