#pragma once

#include "actors/core/envelope.hpp"
#include "runtime/settings/config.hpp"

#include <algorithm>
#include <array>

namespace tutti::detail {

/// Room in the receiver's pool for unexpected messages. An eager message costs bytes, and a request
/// to send costs one of the `requests`.
struct credit {
  /// What the pool needs to keep one message, besides its data.
  static constexpr std::uint32_t entry_size = 192;

  std::uint32_t eager_bytes = 0;
  std::uint32_t requests = 0;

  static std::uint32_t eager_cost(std::uint64_t size) {
    return static_cast<std::uint32_t>(size) + entry_size;
  }

  /// The room in the pool that this stands for.
  std::uint64_t bytes() const { return eager_bytes + std::uint64_t{requests} * entry_size; }

  credit& operator+=(credit more) {
    eager_bytes += more.eager_bytes;
    requests += more.requests;
    return *this;
  }
  credit& operator-=(credit less) {
    eager_bytes -= less.eager_bytes;
    requests -= less.requests;
    return *this;
  }
  friend credit operator+(credit one, credit other) { return one += other; }
  friend credit operator-(credit one, credit other) { return one -= other; }

  bool covers(credit cost) const {
    return cost.eager_bytes <= eager_bytes && cost.requests <= requests;
  }
  credit at_most(credit limit) const {
    return {std::min(eager_bytes, limit.eager_bytes), std::min(requests, limit.requests)};
  }

  /// What each sender starts with: an equal share of a quarter of the pool, but at least 4 KiB.
  /// Three quarters of that are for eager messages, and one for requests to send.
  static credit per_sender(const config& values, std::size_t ranks, traffic traffic_class) {
    const auto each = static_cast<std::uint32_t>(
        std::clamp<std::uint64_t>(budget(values, traffic_class) / 4 / ranks, 4 << 10, most));
    return {each / 4 * 3, each / 4 / entry_size};
  }

  /// The rest of the pool, which is lent to the senders that need it.
  static std::uint32_t lendable(const config& values, traffic traffic_class) {
    return static_cast<std::uint32_t>(std::min(budget(values, traffic_class) / 4 * 3, most));
  }

private:
  /// So that a share and a loan together fit into the fields.
  static constexpr std::uint64_t most = 1 << 30;

  static std::uint64_t budget(const config& values, traffic traffic_class) {
    constexpr std::array<std::uint64_t, traffic_classes> parts_of_pool{1, 4, 64};
    return values.slab_size.value() * values.slab_count /
           parts_of_pool[static_cast<std::size_t>(traffic_class)];
  }
};

} // namespace tutti::detail
