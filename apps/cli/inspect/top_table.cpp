#include "apps/cli/inspect/tables.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tutti::cli {

namespace {

using detail::snapshot;

bool is_named(std::string_view part, std::string_view key, std::string_view name) {
  return key == name || (part == "communicator" && key.ends_with(name) &&
                         key[key.size() - name.size() - 1] == '_');
}

/// Three digits, and a decimal prefix.
std::string in_short(double value) {
  constexpr std::array prefixes{"", "k", "M", "G", "T", "P", "E"};
  std::size_t power = 0;
  for (; value >= 999.5 && power + 1 < prefixes.size(); ++power)
    value /= 1000;
  return fmt::format("{:.{}f}{}", value, power != 0 && value < 9.95 ? 1 : 0, prefixes[power]);
}

std::string short_time(std::uint64_t ns) {
  const auto value = static_cast<double>(ns);
  return value < 1e6   ? fmt::format("{:.0f}us", value / 1e3)
         : value < 1e9 ? fmt::format("{:.0f}ms", value / 1e6)
                       : fmt::format("{:.1f}s", value / 1e9);
}

/// The growth is summed part by part, since the counters of an endpoint or a communicator go when
/// it does.
std::string rate_of(const rank_view& now, const rank_view* before, std::string_view part,
                    const std::string& name) {
  if (before == nullptr || !before->state || before->who.id != now.who.id)
    return "-";
  std::map<std::map<std::string, std::string>, std::uint64_t> earlier;
  for (const counter_set& set : before->state->counters)
    if (set.part == part && set.values.contains(name))
      earlier[set.labels] = set.values.at(name);
  std::uint64_t growth = 0;
  for (const counter_set& set : now.state->counters)
    if (set.part == part && set.values.contains(name))
      growth += set.values.at(name) - std::min(set.values.at(name), earlier[set.labels]);
  return in_short(static_cast<double>(growth) /
                  std::chrono::duration<double>{now.when - before->when}.count());
}

std::vector<std::string> cells_of(const rank_view& now, const rank_view* before) {
  const snapshot& state = *now.state;
  const auto sum = [&](std::string_view part, std::string_view name) {
    return total_of(state, part, name);
  };
  const auto shown = [](std::uint64_t value) { return in_short(static_cast<double>(value)); };
  std::uint64_t longest = 0;
  for (const counter_set& set : state.counters)
    if (const auto found = set.values.find("longest_step_ns"); found != set.values.end())
      longest = std::max(longest, found->second);
  return {std::to_string(now.pid),
          rate_of(now, before, "endpoint", "messages_sent"),
          rate_of(now, before, "endpoint", "bytes_sent"),
          rate_of(now, before, "endpoint", "messages_received"),
          rate_of(now, before, "endpoint", "bytes_received"),
          rate_of(now, before, "communicator", "completed"),
          shown(sum("pool", "posted")),
          shown(sum("endpoint", "backlog") + sum("courier", "backlog")),
          shown(sum("pool", "unexpected_bytes")),
          shown(sum("endpoint", "times_starved")),
          shown(sum("communicator", "bank_waits")),
          short_time(longest)};
}

} // namespace

std::uint64_t total_of(const snapshot& state, std::string_view part, std::string_view name) {
  std::uint64_t sum = 0;
  for (const counter_set& set : state.counters)
    if (set.part == part)
      for (const auto& [key, value] : set.values)
        sum += is_named(part, key, name) ? value : 0;
  return sum;
}

std::string top_table(const job_view& now, const job_view& before) {
  constexpr std::array headings{"PID",    "OUT/s",   "OUT-B/s", "IN/s",   "IN-B/s",   "COLL/s",
                                "POSTED", "BACKLOG", "UNEXP-B", "STALLS", "BANKWAIT", "LONGEST"};
  std::size_t host_width = 4;
  for (const auto& [rank, each] : now)
    host_width = std::max(host_width, each.who.host_name.size());
  const auto start = [&](const auto& rank, std::string_view host) {
    return fmt::format("{:>5} {:<{}}", rank, host, host_width);
  };
  const auto cell = [&](std::size_t column, std::string_view text) {
    return fmt::format(
        " {:>{}}", text,
        std::max<std::size_t>(column == 0 ? 7 : 5, std::string_view{headings[column]}.size()));
  };

  std::string text = start("RANK", "HOST");
  for (std::size_t column = 0; column < headings.size(); ++column)
    text += cell(column, headings[column]);
  for (const auto& [rank, each] : now) {
    text += '\n' + start(rank, each.who.host_name);
    if (!each.state) {
      text += ' ' + each.absence;
      continue;
    }
    const auto earlier = before.find(rank);
    const auto cells = cells_of(each, earlier != before.end() ? &earlier->second : nullptr);
    for (std::size_t column = 0; column < cells.size(); ++column)
      text += cell(column, cells[column]);
  }
  return text + '\n';
}

} // namespace tutti::cli
