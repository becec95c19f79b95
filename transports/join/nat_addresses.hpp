#pragma once

#include <string>
#include <string_view>

// A process behind NAT knows only its private addresses. Joining reveals outer ones, which these
// functions add to its address record. If there is nothing to add, the record stays as it is.

namespace tutti::detail {

/// The process has called from `route`. Its ports are taken to be published under their own
/// numbers.
std::string with_source_address(const std::string& address_record, std::string_view route);

/// The process has answered at `route`.
std::string with_dialed_address(const std::string& address_record, std::string_view route);

/// Whether the first address record is `original`, but for such additions.
bool is_extension_of(std::string_view address_record, std::string_view original);

} // namespace tutti::detail
