#pragma once

#include "runtime/base/intrusive.hpp"

#include <boost/intrusive/set.hpp>

#include <map>
#include <memory>
#include <span>

namespace tutti::detail {

/// The memory that one poller's actors have allocated, and whose pages stay where they are. A
/// transport may register it once for many transfers. It cannot do so with a user's memory, since
/// other pages may come to lie at the same address. It needs the progress lock.
class lasting_memory {
public:
  /// Lists `memory` while it lives. Destroy it before the memory is freed or mapped anew.
  class range : public boost::intrusive::set_base_hook<
                    boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
  public:
    range(lasting_memory& list, std::span<std::byte> bytes) : memory(bytes) {
      list.ranges_.insert(*this);
    }
    range(const range&) = delete;
    range& operator=(const range&) = delete;

    const std::span<std::byte> memory;
    /// By adapter. Null where it has been tried in vain.
    std::map<const void*, std::shared_ptr<const void>> registrations;
  };

  /// Memory of which only some pages exist, and which would fill up if it were registered whole.
  /// While this lives, each part of it that a transport asks for becomes a range.
  class sparse_area : public list_member {
  public:
    sparse_area(lasting_memory& list, std::span<std::byte> bytes) : memory_(bytes) {
      list.sparse_.push_back(*this);
    }

    /// Call it when the pages of `part` are freed.
    void forget(std::span<const std::byte> part);

  private:
    friend class lasting_memory;

    std::span<std::byte> memory_;
    /// By their ends. None overlap.
    std::map<const std::byte*, range> parts_;
  };

  /// The range that holds all of `part`, or null.
  range* covering(std::span<std::byte> part);

  /// For an adapter that is about to close.
  void drop_registrations(const void* adapter) {
    for (range& each : ranges_)
      each.registrations.erase(adapter);
  }

private:
  struct start_of {
    using type = const std::byte*;
    type operator()(const range& each) const { return each.memory.data(); }
  };

  boost::intrusive::multiset<range, boost::intrusive::key_of_value<start_of>,
                             boost::intrusive::constant_time_size<false>>
      ranges_;
  linked_list<sparse_area> sparse_;
};

} // namespace tutti::detail
