#pragma once

#include "runtime/base/intrusive.hpp"
#include "runtime/datatype/copy.hpp"
#include "transports/interface/frame.hpp"

#include <algorithm>
#include <memory>
#include <vector>

namespace tutti::detail {

/// Stores the data of unexpected eager messages, packed into a few large slabs.
///
/// One slab is filled at a time. It retires when the largest eager message no longer fits, and is
/// armed, or free to be filled, again when its last message has gone. If old messages keep every
/// slab in use, those of the emptiest are copied to the heap. Credit bounds what is stored, so this
/// never has to refuse. Where there is no memory for another slab, it makes do with those that it
/// has.
class overflow_slabs {
  struct slab;

public:
  /// One message's data. It must be released before it is destroyed.
  class stored_data : public list_member {
  public:
    byte_view bytes() const { return bytes_; }

  private:
    friend class overflow_slabs;
    byte_view bytes_;
    slab* slab_ = nullptr;
    std::unique_ptr<std::byte[]> copied_out_;
  };

  static constexpr std::size_t largest_message = 64 << 10;

  overflow_slabs(std::size_t count, std::size_t size) : max_count_(count), size_(size) {}

  void store(stored_data& into, byte_view data) {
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

  void release(stored_data& stored) {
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
    if (owner != current_)
      rearm(*owner);
  }

  /// Gives the memory back. Nothing may be stored.
  void clear() {
    current_ = nullptr;
    armed_.clear();
    all_.clear();
  }

  std::uint64_t bytes_stored() const { return bytes_stored_; }
  std::uint64_t in_use() const { return all_.size() - armed_.size(); }
  std::uint64_t times_retired() const { return times_retired_; }
  std::uint64_t times_rearmed() const { return times_rearmed_; }
  std::uint64_t times_copied_out() const { return times_copied_out_; }

private:
  /// Further slabs give their memory back when they are empty.
  static constexpr std::size_t most_armed = 8;

  struct slab {
    std::unique_ptr<std::byte[]> memory;
    std::size_t filled = 0;
    std::size_t live = 0;
    linked_list<stored_data> contents;
  };

  /// Null if there is no slab at all.
  [[gnu::noinline]] slab* take_armed() {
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

  [[gnu::noinline]] void rearm(slab& empty) {
    ++times_rearmed_;
    if (armed_.size() < most_armed)
      armed_.push_back(&empty);
    else
      std::erase_if(all_, [&](const auto& each) { return each.get() == &empty; });
  }

  bool add_slab() {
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

  [[gnu::noinline]] static void keep_on_heap(stored_data& into, byte_view data) {
    into.copied_out_ = std::make_unique_for_overwrite<std::byte[]>(data.size());
    copy_bytes(into.copied_out_.get(), data.data(), data.size());
    into.bytes_ = {into.copied_out_.get(), data.size()};
  }

  void copy_out(slab& emptiest) {
    ++times_copied_out_;
    while (!emptiest.contents.empty()) {
      stored_data& moved = emptiest.contents.front();
      keep_on_heap(moved, moved.bytes_);
      release(moved);
      bytes_stored_ += moved.bytes_.size();
    }
  }

  std::size_t max_count_;
  std::size_t size_;
  std::vector<std::unique_ptr<slab>> all_;
  std::vector<slab*> armed_;
  slab* current_ = nullptr;
  std::uint64_t bytes_stored_ = 0;
  std::uint64_t times_retired_ = 0;
  std::uint64_t times_rearmed_ = 0;
  std::uint64_t times_copied_out_ = 0;
};

} // namespace tutti::detail
