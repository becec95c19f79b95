#pragma once

#include <string>
#include <string_view>

// A process behind NAT knows only its private addresses. Joining shows others that lead to it, and
// these functions add them to its card. Each leaves the card as it is if there is nothing to add.

namespace tutti::detail {

/// The process has called from `route`. Its ports are taken to be published under their own
/// numbers.
std::string with_source_address(const std::string& card, std::string_view route);

/// The process has answered at `route`.
std::string with_dialed_address(const std::string& card, std::string_view route);

/// Whether `card` is `original`, but for such additions.
bool is_extension_of(std::string_view card, std::string_view original);

} // namespace tutti::detail
