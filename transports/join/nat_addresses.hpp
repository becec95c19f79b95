#pragma once

#include "transports/directory/directory.hpp"
#include "transports/sockets/address.hpp"

#include <string>
#include <string_view>

// A process behind NAT knows only its private addresses. Joining reveals outer ones, which these
// functions add to its address record. If there is nothing to add, the record stays as it is.

namespace tutti::detail {

/// `port` is for the first poller's TCP transport, which is the one that is called for joining.
inline std::string with_route(const std::string& address_record, std::string_view route,
                              tcp::outer_port port) {
  auto longer = directory::rewrite_addresses(
      address_record, [&](std::string_view name, std::string_view address) {
        if (name == "tcp")
          return tcp::with_outer_address(address, route,
                                         std::exchange(port, tcp::outer_port::as_inside));
        // A fabric's address is that of its control socket.
        if (name != "shm" && name != "sim")
          return tcp::with_outer_address(address, route, tcp::outer_port::as_inside);
        return std::string{address};
      });
  return longer.size() <= record::longest_address_record ? longer : address_record;
}

/// The process has called from `route`. Its ports are taken to be published under their own
/// numbers.
inline std::string with_source_address(const std::string& address_record, std::string_view route) {
  return with_route(address_record, route, tcp::outer_port::as_inside);
}

/// The process has answered at `route`.
inline std::string with_dialed_address(const std::string& address_record, std::string_view route) {
  return with_route(address_record, route, tcp::outer_port::as_given);
}

/// Whether the first address record is `original`, but for such additions.
inline bool is_extension_of(std::string_view address_record, std::string_view original) {
  std::vector<std::size_t> sizes;
  const auto whole =
      directory::rewrite_addresses(original, [&](std::string_view, std::string_view address) {
        sizes.push_back(address.size());
        return std::string{address};
      });
  auto next = sizes.begin();
  return whole == directory::rewrite_addresses(
                      address_record, [&](std::string_view, std::string_view address) {
                        return std::string{address.substr(0, next != sizes.end() ? *next++ : 0)};
                      });
}

} // namespace tutti::detail
