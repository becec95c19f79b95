#pragma once

#include <tutti/types.hpp>

namespace tutti {

/// Matches a collective with the other ranks' calls that have the same key, whatever each has
/// called in between. Calls with one key match in their order.
enum class key : std::uint32_t {};

/// A collective's last argument: a deadline, a key, `{key, deadline}` or nothing.
struct call_options {
  call_options() = default;
  call_options(deadline until) : limit(until) {}
  call_options(tutti::key name, deadline until = {}) : limit(until), key(name), keyed(true) {}

  deadline limit;
  tutti::key key{};
  bool keyed = false;
};

/// Between two groups, the root passes `this_root`, the others of its group pass `other_root`, and
/// the other group passes the root's rank.
inline constexpr rank this_root{-2};
inline constexpr rank other_root{-3};

/// What ranks may have in common.
enum class locality : std::uint8_t {
  host,
  /// By the CPUs that the calling thread may use. On each host, ranks that are not bound within one
  /// NUMA node stay together.
  numa_node,
};

} // namespace tutti
