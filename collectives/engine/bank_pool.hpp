#pragma once

#include "runtime/settings/config.hpp"

#include <memory>

namespace tutti::detail {

/// The private banks of one poller. A lane of a communicator borrows a set of them for as long as
/// it has fragments under way, so an idle communicator holds none.
class bank_pool {
public:
  using memory = std::unique_ptr<std::byte[]>;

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

private:
  std::size_t size_;
  std::array<memory, 4> spare_;
};

} // namespace tutti::detail
