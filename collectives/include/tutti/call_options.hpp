#pragma once

#include <tutti/types.hpp>

namespace tutti {

/// Matches a collective with the other ranks' calls that have the same key, whatever each has
/// called in between. Calls with one key match in their order.
enum class key : std::uint32_t {};

/// A collective's last argument: a deadline, a key, `{key, deadline}` or nothing.
struct call_options {
  /// No deadline, and no key.
  call_options() = default;
  /// The call fails with `timed_out` if it has not ended by `until`.
  call_options(deadline until) : limit(until) {}
  /// The call matches the other ranks' calls by the key `name`, and not by their order.
  call_options(tutti::key name, deadline until = {}) : limit(until), key(name), keyed(true) {}

  /// When the call times out. By default it never does.
  deadline limit;
  /// The key, if `keyed`.
  tutti::key key{};
  /// Whether the call has a key.
  bool keyed = false;
};

/// Between two groups, the root passes `this_root`, the others of its group pass `other_root`, and
/// the other group passes the root's rank.
inline constexpr rank this_root{-2};
/// What the other ranks of the root's group pass as the root. See `this_root`.
inline constexpr rank other_root{-3};

/// What the ranks that `communicator::split` keeps together have in common.
enum class locality : std::uint8_t {
  /// They run on the same host.
  host,
  /// They run on the same NUMA node, judged by the CPUs that the calling thread may use. On each
  /// host, ranks that are not bound within one NUMA node stay together.
  numa_node,
};

} // namespace tutti
