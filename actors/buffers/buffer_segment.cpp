#include "actors/buffers/buffer_segment.hpp"

#include "runtime/base/failure.hpp"
#include "runtime/base/forks.hpp"
#include "transports/shm/memory_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <map>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

constexpr std::size_t holder_words = 5;
constexpr std::size_t slots = 64 * holder_words;
constexpr std::size_t owner_slot = 0;

constexpr std::uint64_t bit_of(std::size_t slot) {
  return std::uint64_t{1} << slot % 64;
}

constexpr std::uint32_t generation_of(std::uint64_t state) {
  return static_cast<std::uint32_t>(state >> 32);
}

constexpr std::uint64_t next_generation(std::uint64_t state) {
  return std::uint64_t{generation_of(state) + 1} << 32;
}

constexpr bool is_live(std::uint64_t state) {
  return generation_of(state) % 2 != 0;
}

std::size_t in_whole_pages(std::size_t size) {
  return (size + page_size() - 1) / page_size() * page_size();
}

unique_fd open_anew(const unique_fd& file) {
  return unique_fd{::open(fmt::format("/proc/self/fd/{}", file.get()).c_str(), O_RDWR | O_CLOEXEC)};
}

struct mapped_segments {
  /// Never destroyed, since buffers may be dropped while the program exits.
  static mapped_segments& of_process() {
    static auto& only = *new mapped_segments;
    return only;
  }

  std::mutex mutex;
  std::map<std::uint64_t, std::weak_ptr<buffer_segment>> by_id;
  /// Resets the mutex in a forked child, since another thread of the parent may have held it.
  fork_handler on_fork{[this] { std::construct_at(&mutex); }};
};

} // namespace

/// The file has this, then the entries, and from the next page on the buffers.
struct alignas(64) buffer_segment::header {
  std::uint64_t id;
  std::uint64_t entry_count;
  std::atomic<std::uint64_t> entries_used;
};

struct buffer_segment::entry {
  /// A generation, which is odd while the block lives, above a count of acquisitions. Whoever frees
  /// the block finds no holder between two equal readings of this.
  std::atomic<std::uint64_t> state;
  std::atomic<std::uint64_t> offset;
  std::atomic<std::uint64_t> size;
  std::array<std::atomic<std::uint64_t>, holder_words> holders;
};

/// The deleter of a shared buffer's bytes.
struct buffer_segment::hold {
  void operator()(std::byte*) const { segment->drop(index); }

  std::shared_ptr<buffer_segment> segment;
  std::uint32_t index;
  std::uint32_t generation;
};

buffer_segment::header& buffer_segment::head() const {
  return *reinterpret_cast<header*>(mapping_.data());
}

std::span<buffer_segment::entry> buffer_segment::used_entries() const {
  return entries_.first(std::min<std::size_t>(head().entries_used, entries_.size()));
}

// -- Mapping -------------------------------------------------------------------------------------

result<void> buffer_segment::create(std::size_t capacity, std::size_t most_blocks) {
  const std::size_t size = in_whole_pages(sizeof(header) + most_blocks * sizeof(entry)) + capacity;
  auto made = shm::create_memory_file(size);
  if (!made)
    return tl::unexpected{made.error()};
  const std::array<std::uint64_t, 2> start{random_number() | 1, most_blocks};
  if (::pwrite(made->get(), start.data(), sizeof start, 0) < 0)
    return os_failure("create shared memory");
  if (auto mapped = map(*made, size); !mapped)
    return mapped;
  // The mapping keeps its descriptor's locks alive, also in a forked child. Without /proc nobody
  // can join, and then the lock does not matter.
  if (file_ = open_anew(*made); !file_)
    file_ = std::move(*made);
  lock_slot(owner_slot, true);
  publish();
  return {};
}

result<std::shared_ptr<buffer_segment>> buffer_segment::join(const unique_fd& file) {
  constexpr auto joining = "map shared buffers";
  struct stat facts{};
  if (::fstat(file.get(), &facts) != 0)
    return os_failure(joining);
  const std::shared_ptr<buffer_segment> made{new buffer_segment};
  if (const auto mapped = made->map(file, static_cast<std::size_t>(facts.st_size)); !mapped)
    return tl::unexpected{mapped.error()};
  made->file_ = open_anew(file);
  if (!made->file_ || ::mprotect(made->data_.data(), made->data_.size(), PROT_READ) != 0)
    return os_failure(joining);
  if (!made->take_slot())
    return failure(errc::out_of_resources, joining, "too many processes have mapped them");
  made->publish();
  return made;
}

result<void> buffer_segment::map(const unique_fd& file, std::size_t size) {
  const auto mapped = shm::map_memory_file(file.get(), size);
  if (!mapped)
    return tl::unexpected{mapped.error()};
  mapping_ = {static_cast<std::byte*>(*mapped), size};
  // A core dump would read every page, and so allocate it.
  ::madvise(mapping_.data(), size, MADV_DONTDUMP);
  const std::uint64_t count = head().entry_count;
  if (size % page_size() != 0 || count >= size / sizeof(entry))
    return failure(errc::protocol_error, "map shared buffers", "their file is malformed");
  entries_ = {reinterpret_cast<entry*>(mapping_.data() + sizeof(header)), count};
  data_ = mapping_.subspan(in_whole_pages(sizeof(header) + entries_.size_bytes()));
  id_ = head().id;
  fork_generation_ = fork_generation();
  return {};
}

buffer_segment::~buffer_segment() {
  if (!mapping_.empty())
    ::munmap(mapping_.data(), mapping_.size());
}

void buffer_segment::publish() {
  auto& all = mapped_segments::of_process();
  const std::lock_guard lock{all.mutex};
  std::erase_if(all.by_id, [](const auto& each) { return each.second.expired(); });
  all.by_id[id_] = weak_from_this();
}

std::shared_ptr<buffer_segment> buffer_segment::find(std::uint64_t id) {
  auto& all = mapped_segments::of_process();
  std::unique_lock lock{all.mutex};
  const auto found = all.by_id.find(id);
  const auto known = found != all.by_id.end() ? found->second.lock() : nullptr;
  lock.unlock();
  return known && known->fork_generation_ == fork_generation() ? known : nullptr;
}

unique_fd buffer_segment::reopen() const {
  return fork_generation_ == fork_generation() ? open_anew(file_) : unique_fd{};
}

// -- Slots ---------------------------------------------------------------------------------------

bool buffer_segment::lock_slot(std::size_t slot, bool locked) const {
  struct flock range{.l_type = static_cast<short>(locked ? F_WRLCK : F_UNLCK),
                     .l_whence = SEEK_SET,
                     .l_start = static_cast<off_t>(slot),
                     .l_len = 1};
  return ::fcntl(file_.get(), F_OFD_SETLK, &range) == 0;
}

// The search starts anywhere, so that the last of many joiners need not try them all.
bool buffer_segment::take_slot() {
  const auto first = random_number() % slots;
  for (std::size_t tried = 0; tried < slots; ++tried) {
    slot_ = (first + tried) % slots;
    if (slot_ != owner_slot && lock_slot(slot_, true)) {
      clear_slot(slot_);
      return true;
    }
  }
  return false;
}

/// Needs the lock on that slot.
void buffer_segment::clear_slot(std::size_t slot) {
  for (entry& each : used_entries())
    if (auto& word = each.holders[slot / 64]; (word & bit_of(slot)) != 0)
      word &= ~bit_of(slot);
}

void buffer_segment::forget_dead_holders(const std::vector<std::uint32_t>& blocks) {
  std::array<std::uint64_t, holder_words> holding{};
  for (const std::uint32_t index : blocks)
    for (std::size_t word = 0; word < holder_words; ++word)
      holding[word] |= entries_[index].holders[word];
  const std::lock_guard lock{sweeping_};
  for (std::size_t slot = 0; slot < slots; ++slot) {
    if ((holding[slot / 64] & bit_of(slot)) != 0 && slot != slot_ && lock_slot(slot, true)) {
      clear_slot(slot);
      lock_slot(slot, false);
    }
  }
}

// -- Holding -------------------------------------------------------------------------------------

buffer buffer_segment::open_block(std::uint32_t index, extent place) {
  entry& opened = entries_[index];
  std::unique_lock lock{mutex_};
  holds_[index] = 1;
  if (index >= head().entries_used)
    head().entries_used = index + 1;
  opened.offset.store(place.offset, std::memory_order_relaxed);
  opened.size.store(place.size, std::memory_order_relaxed);
  opened.holders[slot_ / 64] |= bit_of(slot_);
  const auto state = next_generation(opened.state);
  opened.state = state;
  lock.unlock();
  return make_buffer(index, generation_of(state), place);
}

std::optional<buffer> buffer_segment::acquire(const block_reference& wanted, std::size_t size) {
  if (wanted.index >= entries_.size())
    return std::nullopt;
  entry& block = entries_[wanted.index];
  auto& own_word = block.holders[slot_ / 64];
  std::unique_lock lock{mutex_};
  own_word |= bit_of(slot_);
  const extent place{block.offset, block.size};
  const bool fits =
      place.size == size && size <= data_.size() && place.offset <= data_.size() - size;
  for (auto seen = block.state.load();
       fits && is_live(seen) && generation_of(seen) == wanted.generation;) {
    const auto counted = seen >> 32 << 32 | static_cast<std::uint32_t>(seen + 1);
    if (block.state.compare_exchange_weak(seen, counted)) {
      ++holds_[wanted.index];
      lock.unlock();
      return make_buffer(wanted.index, wanted.generation, place);
    }
  }
  if (!holds_.contains(wanted.index))
    own_word &= ~bit_of(slot_);
  return std::nullopt;
}

buffer buffer_segment::make_buffer(std::uint32_t index, std::uint32_t generation, extent place) {
  buffer made;
  made.bytes_ = {data_.data() + place.offset, hold{shared_from_this(), index, generation}};
  made.size_ = place.size;
  return made;
}

void buffer_segment::drop(std::uint32_t index) {
  // A forked child's copy of a buffer must not release the parent's.
  if (fork_generation_ != fork_generation())
    return;
  {
    const std::lock_guard lock{mutex_};
    const auto held = holds_.find(index);
    if (--held->second != 0)
      return;
    holds_.erase(held);
    entries_[index].holders[slot_ / 64] &= ~bit_of(slot_);
  }
  on_dropped(index);
}

bool buffer_segment::is_held() const {
  const std::lock_guard lock{mutex_};
  return !holds_.empty();
}

block_reference buffer_segment::reference_to(const buffer& data) {
  const auto* held = std::get_deleter<hold>(data.bytes_);
  if (held == nullptr)
    return {};
  return {held->segment->id_, held->index, held->generation};
}

std::shared_ptr<buffer_segment> buffer_segment::of(const buffer& data) {
  const auto* held = std::get_deleter<hold>(data.bytes_);
  return held != nullptr ? held->segment : nullptr;
}

// -- Freeing -------------------------------------------------------------------------------------

bool buffer_segment::try_free(std::uint32_t index) {
  entry& block = entries_[index];
  auto seen = block.state.load();
  return is_live(seen) &&
         std::ranges::all_of(block.holders, [](const auto& word) { return word == 0; }) &&
         block.state.compare_exchange_strong(seen, next_generation(seen));
}

void buffer_segment::free_pages(extent place) const {
  const std::size_t start = mapping_.size() - data_.size() + place.offset;
  ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(start),
              static_cast<off_t>(place.size));
}

// No block is opened any more, so any number of holders may do this at once.
void buffer_segment::free_orphaned_pages() {
  std::unique_lock lock{sweeping_};
  if (slot_ == owner_slot || !lock_slot(owner_slot, true))
    return;
  lock_slot(owner_slot, false);
  lock.unlock();
  std::vector<std::uint32_t> live;
  for (std::uint32_t index = 0; index < used_entries().size(); ++index)
    if (is_live(entries_[index].state))
      live.push_back(index);
  forget_dead_holders(live);
  std::map<std::size_t, std::size_t> kept{{data_.size(), 0}};
  for (const std::uint32_t index : live)
    if (!try_free(index))
      kept[entries_[index].offset] = entries_[index].size;
  lock.lock();
  if (std::exchange(blocks_at_last_sweep_, kept.size()) == kept.size())
    return;
  std::size_t end = 0;
  for (const auto& [offset, size] : kept) {
    if (offset > end)
      free_pages({end, offset - end});
    end = in_whole_pages(offset + size);
  }
}

} // namespace tutti::detail

bool tutti::buffer::is_shared() const {
  return detail::buffer_segment::reference_to(*this).segment != 0;
}
