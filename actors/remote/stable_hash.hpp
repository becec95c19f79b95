#pragma once

// Every rank must get the same numbers, which `std::hash` does not promise.

#include "transports/directory/member_record.hpp"

namespace tutti::detail {

/// The finaliser of SplitMix64.
constexpr std::uint64_t mixed(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

inline std::uint64_t stable_hash(std::string_view text) {
  return mixed(static_cast<std::uint64_t>(host_id_of(text)));
}

} // namespace tutti::detail
