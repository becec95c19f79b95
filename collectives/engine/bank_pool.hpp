#pragma once

#include "runtime/base/intrusive.hpp"
#include "runtime/progress/lasting_memory.hpp"
#include "runtime/settings/config.hpp"

#include <functional>
#include <memory>

namespace tutti::detail {

/// The private banks of one poller. A lane of a communicator borrows a set of them for as long as
/// it has fragments under way, so an idle communicator holds none. The pool also sees to it that
/// communicators which are used once each do not pile up the pages of their shared banks.
class bank_pool {
public:
  struct bank_set {
    bank_set(lasting_memory& list, std::unique_ptr<std::byte[]> allocated, std::size_t size)
        : bytes(std::move(allocated)), listed(list, {bytes.get(), size}) {}

    std::unique_ptr<std::byte[]> bytes;
    lasting_memory::range listed;
  };
  using memory = std::unique_ptr<bank_set>;

  /// Shared banks that have got pages for the first time.
  struct first_use : list_member {
    /// Posts a request to give them back.
    std::function<void()> reclaim;
  };

  bank_pool(const config& values, lasting_memory& list)
      : list_(list), size_(values.bank_size.value() * values.bank_count) {}

  /// Null if there is no memory.
  memory lend() {
    for (memory& each : spare_)
      if (each)
        return std::move(each);
    std::unique_ptr<std::byte[]> bytes{new (std::nothrow) std::byte[size_]};
    return bytes ? std::make_unique<bank_set>(list_, std::move(bytes), size_) : nullptr;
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
  lasting_memory& list_;
  std::size_t size_;
  std::array<memory, 4> spare_;
  linked_list<first_use> first_uses_;
};

} // namespace tutti::detail
