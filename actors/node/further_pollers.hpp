#pragma once

#include "actors/node/poller_assembly.hpp"
#include "runtime/base/function_ref.hpp"

namespace tutti::detail {

using transport_list = std::vector<std::unique_ptr<transport>>;

/// Readies a node's pollers beyond the first. They listen before the process enters its job, as
/// their addresses are on its card, but nobody steps them until the node is made.
class further_pollers {
public:
  /// Places all pollers, and writes into `values` how many there are, and the first one's NIC.
  static result<further_pollers> plan(config& values, const clock& time);

  /// Opens the transports of each, in place of any that it had. Returns what follows the addresses
  /// of the `first` on the card.
  result<std::string> listen(const transport_list& first, config values,
                             function_ref<result<transport_list>(poller&, const config&)> open);

  poller_place first_place;
  std::vector<poller_assembly::further_parts> each;
};

} // namespace tutti::detail
