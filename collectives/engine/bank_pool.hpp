#pragma once

#include "collectives/engine/shared_banks.hpp"
#include "runtime/progress/lasting_memory.hpp"
#include "runtime/settings/config.hpp"

#include <memory>
#include <ranges>

namespace tutti::detail {

/// The banks of one poller. A lane of a communicator borrows a set of private ones for as long as
/// it has fragments under way, so an idle communicator holds none.
class bank_pool {
public:
  struct bank_set {
    bank_set(lasting_memory& list, std::unique_ptr<std::byte[]> allocated, std::size_t size)
        : bytes(std::move(allocated)), listed(list, {bytes.get(), size}) {}

    std::unique_ptr<std::byte[]> bytes;
    lasting_memory::range listed;
  };
  using memory = std::unique_ptr<bank_set>;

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

  /// The shared banks last as long as a communicator uses their arena.
  void add(const std::shared_ptr<shared_banks>& opened) {
    std::erase_if(shared_, [](const auto& each) { return each.expired(); });
    shared_.push_back(opened);
  }

  /// The newest that `is_wanted`, or null.
  std::shared_ptr<shared_banks> find_shared(auto is_wanted) const {
    for (const auto& each : std::views::reverse(shared_))
      if (auto held = each.lock(); held && is_wanted(*held))
        return held;
    return nullptr;
  }

private:
  lasting_memory& list_;
  std::size_t size_;
  std::array<memory, 4> spare_;
  std::vector<std::weak_ptr<shared_banks>> shared_;
};

} // namespace tutti::detail
