#pragma once

#include "runtime/base/intrusive.hpp"
#include "runtime/settings/config.hpp"

#include <functional>
#include <memory>

namespace tutti::detail {

/// The private banks of one poller. A lane of a communicator borrows a set of them for as long as
/// it has fragments under way, so an idle communicator holds none. The pool also sees to it that
/// communicators which are used once each do not pile up the pages of their shared banks.
class bank_pool {
public:
  using memory = std::unique_ptr<std::byte[]>;

  /// Shared banks that have got pages for the first time.
  struct first_use : list_member {
    /// Posts a request to give them back.
    std::function<void()> reclaim;
  };

  explicit bank_pool(const config& values) : size_(values.bank_size.value() * values.bank_count) {}

  /// Null if there is no memory.
  memory lend() {
    for (memory& each : spare_)
      if (each)
        return std::move(each);
    return memory{new (std::nothrow) std::byte[size_]};
  }

  void take_back(memory unused) {
    for (memory& each : spare_)
      if (!each)
        return each.swap(unused);
  }

  void note(first_use& latest) {
    constexpr std::size_t most_at_once = 4;
    first_uses_.push_back(latest);
    if (first_uses_.size() > most_at_once)
      take_front(first_uses_).reclaim();
  }

private:
  std::size_t size_;
  std::array<memory, 4> spare_;
  linked_list<first_use> first_uses_;
};

} // namespace tutti::detail
