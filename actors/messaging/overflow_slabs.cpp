#include "actors/messaging/overflow_slabs.hpp"

#include "runtime/datatype/copy.hpp"

#include <algorithm>

namespace tutti::detail {

void overflow_slabs::store(stored_data& into, byte_view data) {
  if (data.empty())
    return;
  if (current_ == nullptr)
    current_ = take_armed();
  if (current_ == nullptr) [[unlikely]] {
    bytes_stored_ += data.size();
    return keep_on_heap(into, data);
  }
  slab& owner = *current_;
  std::byte* place = owner.memory.get() + owner.filled;
  copy_bytes(place, data.data(), data.size());
  into.bytes_ = {place, data.size()};
  into.slab_ = &owner;
  owner.contents.push_back(into);
  owner.filled += data.size();
  owner.live += data.size();
  bytes_stored_ += data.size();
  if (size_ - owner.filled < largest_message) {
    current_ = nullptr;
    ++times_retired_;
  }
}

void overflow_slabs::release(stored_data& stored) {
  bytes_stored_ -= stored.bytes_.size();
  slab* owner = std::exchange(stored.slab_, nullptr);
  if (owner == nullptr)
    return;
  stored.unlink();
  owner->live -= stored.bytes_.size();
  if (owner->live != 0)
    return;
  // Starting over also keeps light traffic within a few warm cache lines.
  owner->filled = 0;
  if (owner != current_) {
    armed_.push_back(owner);
    ++times_rearmed_;
  }
}

bool overflow_slabs::add_slab() {
  try {
    auto made = std::make_unique<slab>();
    made->memory = std::make_unique_for_overwrite<std::byte[]>(size_);
    all_.push_back(std::move(made));
    return true;
  } catch (const std::bad_alloc&) {
    max_count_ = all_.size();
    return false;
  }
}

/// Null if there is no slab at all.
overflow_slabs::slab* overflow_slabs::take_armed() {
  if (armed_.empty() && all_.size() < max_count_ && add_slab())
    return all_.back().get();
  if (all_.empty())
    return nullptr;
  if (armed_.empty())
    copy_out(**std::ranges::min_element(all_, {}, [](const auto& each) { return each->live; }));
  slab* const next = armed_.back();
  armed_.pop_back();
  return next;
}

void overflow_slabs::keep_on_heap(stored_data& into, byte_view data) {
  into.copied_out_ = std::make_unique_for_overwrite<std::byte[]>(data.size());
  copy_bytes(into.copied_out_.get(), data.data(), data.size());
  into.bytes_ = {into.copied_out_.get(), data.size()};
}

void overflow_slabs::copy_out(slab& emptiest) {
  ++times_copied_out_;
  while (!emptiest.contents.empty()) {
    stored_data& moved = emptiest.contents.front();
    keep_on_heap(moved, moved.bytes_);
    release(moved);
    bytes_stored_ += moved.bytes_.size();
  }
}

void overflow_slabs::clear() {
  current_ = nullptr;
  armed_.clear();
  all_.clear();
}

} // namespace tutti::detail
