#pragma once

#include "actors/core/warnings.hpp"

#include <array>
#include <chrono>
#include <optional>
#include <vector>

namespace tutti::detail {

/// Lets through a few different lines of each kind in a minute, and counts the rest.
class flood_limit {
public:
  using time_point = std::chrono::steady_clock::time_point;

  /// The line to write, which also says how many were left out before it; or nothing.
  std::optional<std::string> admit(warning_kind kind, const std::string& line, time_point now);

private:
  struct period {
    time_point end = time_point::min();
    std::vector<std::string> written;
    std::uint64_t left_out = 0;
  };

  std::array<period, static_cast<std::size_t>(warning_kind::other) + 1> by_kind_;
};

/// Writes a line to standard error, within one limit for the whole process. It raises no signal and
/// does not wait for a reader: a line for which a pipe or a terminal has no room is dropped.
void log_to_standard_error(warning_kind kind, const std::string& line);

} // namespace tutti::detail
