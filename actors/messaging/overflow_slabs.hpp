#pragma once

#include "runtime/base/intrusive.hpp"
#include "transports/interface/frame.hpp"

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

  void store(stored_data& into, byte_view data);
  void release(stored_data& stored);

  /// Gives the memory back. Nothing may be stored.
  void clear();

  std::uint64_t bytes_stored() const { return bytes_stored_; }
  std::uint64_t in_use() const { return all_.size() - armed_.size(); }
  std::uint64_t times_retired() const { return times_retired_; }
  std::uint64_t times_rearmed() const { return times_rearmed_; }
  std::uint64_t times_copied_out() const { return times_copied_out_; }

private:
  struct slab {
    std::unique_ptr<std::byte[]> memory;
    std::size_t filled = 0;
    std::size_t live = 0;
    linked_list<stored_data> contents;
  };

  slab* take_armed();
  bool add_slab();
  static void keep_on_heap(stored_data& into, byte_view data);
  void copy_out(slab& emptiest);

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
