#pragma once

#include "runtime/settings/setting_text.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::cli {

/// One mention of a host.
struct host_entry {
  /// The name as ssh takes it: perhaps with a user, and with no brackets.
  std::string name;
  /// How many ranks the host takes, if that was stated.
  std::optional<int> slots;
};

using host_list = std::vector<host_entry>;

using detail::parsed;

/// Reads a list such as "a,b:4,node[01-03]".
parsed<host_list> parse_hosts(std::string_view text);

/// Reads a file of such lists, one a line. An error begins with the file and the line.
parsed<host_list> read_host_file(const std::string& path);

/// The host of each of `size` ranks, or of one rank for each slot.
parsed<std::vector<std::string>> place_ranks(const host_list& hosts, std::optional<int> size);

} // namespace tutti::cli
