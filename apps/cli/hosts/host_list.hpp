#pragma once

#include <tl/expected.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::cli {

/// One mention of a host.
struct host_entry {
  /// As ssh takes it: perhaps with a user, and with no brackets.
  std::string name;
  /// If they were stated.
  std::optional<int> slots;
};

using host_list = std::vector<host_entry>;

/// A value, or what is wrong with the text that should give it.
template <class T>
using or_mistake = tl::expected<T, std::string>;

/// Reads a list such as "a,b:4,node[01-03]".
or_mistake<host_list> parse_hosts(std::string_view text);

/// Reads a file of such lists, a line each. A mistake begins with the file and the line.
or_mistake<host_list> read_host_file(const std::string& path);

/// The host of each of `size` ranks, or of one rank for each slot.
or_mistake<std::vector<std::string>> place_ranks(const host_list& hosts, std::optional<int> size);

} // namespace tutti::cli
