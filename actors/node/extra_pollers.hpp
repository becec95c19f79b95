#pragma once

#include "actors/node/poller_assembly.hpp"
#include "runtime/base/function_ref.hpp"

namespace tutti::detail {

using transport_list = std::vector<std::unique_ptr<transport>>;

/// Prepares a node's pollers beyond the first. They listen before the process joins its job, since
/// their addresses are in its address record, but nobody steps them until the node is made.
class extra_pollers {
public:
  /// Places all pollers, and writes into `values` how many there are, and the first one's NIC.
  static result<extra_pollers> plan(config& values, const clock& time);

  /// Opens each poller's transports, in place of any that it had. Returns their part of the address
  /// record, which follows that of the `first`.
  result<std::string> listen(const transport_list& first, config values,
                             function_ref<result<transport_list>(poller&, const config&)> open);

  poller_place first_place;
  std::vector<poller_assembly::extra_parts> each;
};

} // namespace tutti::detail
