#include "actors/messaging/slabs.hpp"

#include "runtime/datatype/copy.hpp"

#include <algorithm>

namespace tutti::detail {

void slabs::store(parcel& into, byte_view data) {
  if (data.empty())
    return;
  if (current_ == nullptr)
    current_ = take_armed();
  if (current_ == nullptr) [[unlikely]] {
    bytes_stored_ += data.size();
    return keep_on_heap(into, data);
  }
  slab& home = *current_;
  std::byte* place = home.memory.get() + home.filled;
  copy_bytes(place, data.data(), data.size());
  into.bytes_ = {place, data.size()};
  into.home_ = &home;
  home.parcels.push_back(into);
  home.filled += data.size();
  home.live += data.size();
  bytes_stored_ += data.size();
  if (size_ - home.filled < largest_parcel) {
    current_ = nullptr;
    ++times_retired_;
  }
}

void slabs::release(parcel& stored) {
  bytes_stored_ -= stored.bytes_.size();
  slab* home = std::exchange(stored.home_, nullptr);
  if (home == nullptr)
    return;
  stored.unlink();
  home->live -= stored.bytes_.size();
  if (home->live != 0)
    return;
  // Starting over also keeps light traffic within a few warm cache lines.
  home->filled = 0;
  if (home != current_) {
    armed_.push_back(home);
    ++times_rearmed_;
  }
}

bool slabs::add_slab() {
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
slabs::slab* slabs::take_armed() {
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

void slabs::keep_on_heap(parcel& into, byte_view data) {
  into.copied_out_ = std::make_unique_for_overwrite<std::byte[]>(data.size());
  copy_bytes(into.copied_out_.get(), data.data(), data.size());
  into.bytes_ = {into.copied_out_.get(), data.size()};
}

void slabs::copy_out(slab& pinned) {
  ++times_copied_out_;
  while (!pinned.parcels.empty()) {
    parcel& moved = pinned.parcels.front();
    keep_on_heap(moved, moved.bytes_);
    release(moved);
    bytes_stored_ += moved.bytes_.size();
  }
}

void slabs::clear() {
  current_ = nullptr;
  armed_.clear();
  all_.clear();
}

} // namespace tutti::detail
