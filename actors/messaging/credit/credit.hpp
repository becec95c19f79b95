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

  /// What each sender starts with: an equal share of the pool, but at least 4 KiB. Three quarters
  /// are for eager messages, and one for requests to send.
  static credit per_sender(const config& values, std::size_t ranks, traffic traffic_class) {
    constexpr std::array<std::uint64_t, traffic_classes> parts_of_budget{1, 4, 64};
    const auto budget = values.slab_size.value() * values.slab_count /
                        parts_of_budget[static_cast<std::size_t>(traffic_class)];
    const auto each =
        static_cast<std::uint32_t>(std::clamp<std::uint64_t>(budget / ranks, 4 << 10, 1 << 30));
    return {each / 4 * 3, each / 4 / entry_size};
  }
};

} // namespace tutti::detail
