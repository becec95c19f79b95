#pragma once

#include "actors/node/poller_assembly.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/base/function_ref.hpp"
#include "runtime/topology/poller_placement.hpp"

#include <fmt/core.h>

namespace tutti::detail {

using transport_list = std::vector<std::unique_ptr<transport>>;

/// Prepares a node's pollers beyond the first. They listen before the process joins its job, since
/// their addresses are in its address record, but nobody steps them until the node is made.
class extra_pollers {
public:
  /// Places all pollers, and writes into `values` how many there are, and the first one's NIC.
  static result<extra_pollers> plan(config& values, const clock& time) {
    // This is checked on every machine, so that settings do not work on one and fail on the next.
    if (values.pollers != 1 && !values.background_progress)
      return failure(errc::invalid_setting, "start a node",
                     "the setting pollers must be 1 while background_progress is off, since each "
                     "poller needs a thread for the time that you wait on another");
    auto places = place_pollers(values);
    if (!places)
      return tl::unexpected{places.error()};
    extra_pollers made{places->front()};
    values.pollers = static_cast<int>(places->size());
    values.near_interface = made.first_place.interface;
    for (poller_place& place : std::span{*places}.subspan(1)) {
      auto progress = progress_engine::make(time, {});
      if (!progress)
        return tl::unexpected{progress.error()};
      made.each.push_back({std::move(*progress), {}, std::move(place)});
    }
    return made;
  }

  /// Opens each poller's transports, in place of any that it had. Returns their part of the address
  /// record, which follows that of the `first`.
  result<std::string> listen(const transport_list& first, config values,
                             function_ref<result<transport_list>(poller&, const config&)> open) {
    for (auto& one : each)
      one.transports.clear();
    std::string rest;
    for (std::size_t i = 0; i < each.size(); ++i) {
      values.near_interface = each[i].place.interface;
      auto transports = open(*each[i].progress->loop, values);
      if (!transports)
        return failure(transports.error().code(), fmt::format("start poller {}", i + 1),
                       transports.error().message());
      each[i].transports = std::move(*transports);
      rest += directory::further_address_record(each[i].transports);
    }
    if (const auto size = directory::address_record(first).size() + rest.size();
        size > record::longest_address_record)
      return failure(errc::invalid_setting, "start a node",
                     fmt::format("the addresses of {} pollers take {} bytes, and the limit is {}; "
                                 "set fewer pollers or transports, or an interface",
                                 values.pollers, size, record::longest_address_record));
    return rest;
  }

  poller_place first_place;
  std::vector<poller_assembly::extra_parts> each;
};

} // namespace tutti::detail
