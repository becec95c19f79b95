#include "apps/cli/inspect/tables.hpp"

#include "apps/cli/inspect/placements.hpp"
#include "runtime/base/number_ranges.hpp"
#include "runtime/base/printable.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

namespace tutti::cli {

namespace {

// -- The table of `tutti top` ---------------------------------------------------------------------

using detail::snapshot;

bool is_named(std::string_view part, std::string_view key, std::string_view name) {
  return key == name || (part == "communicator" && key.ends_with(name) &&
                         key[key.size() - name.size() - 1] == '_');
}

/// The sum of a counter over all parts of that kind. A stage's counters count under their own name.
std::uint64_t total_of(const snapshot& state, std::string_view part, std::string_view name) {
  std::uint64_t sum = 0;
  for (const counter_set& set : state.counters)
    if (set.part == part)
      for (const auto& [key, value] : set.values)
        sum += is_named(part, key, name) ? value : 0;
  return sum;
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
          shown(total_of(state, "pool", "posted")),
          shown(total_of(state, "endpoint", "backlog") + total_of(state, "courier", "backlog")),
          shown(total_of(state, "pool", "unexpected_bytes")),
          shown(total_of(state, "endpoint", "times_starved")),
          shown(total_of(state, "communicator", "bank_waits")),
          short_time(longest)};
}

/// A table of the busiest parts of one kind, such as actors, summed over the job. Empty if there
/// are none. A part is named by its labels.
std::string busiest(const job_view& now, const job_view& before, std::string_view part,
                    std::string_view heading) {
  constexpr std::size_t most_lines = 10;
  struct traffic {
    double sent = 0;
    double received = 0;
    std::uint64_t backlog = 0;
  };
  const auto value_of = [](const counter_set* set, const std::string& key) {
    return set != nullptr && set->values.contains(key) ? set->values.at(key) : 0;
  };
  std::map<std::string, traffic> by_name;
  for (const auto& [rank, view] : now) {
    const auto earlier = before.find(rank);
    if (!view.state || earlier == before.end() || !earlier->second.state)
      continue;
    std::map<std::map<std::string, std::string>, const counter_set*> old;
    for (const counter_set& set : earlier->second.state->counters)
      if (set.part == part)
        old[set.labels] = &set;
    const std::chrono::duration<double> passed = view.when - earlier->second.when;
    for (const counter_set& set : view.state->counters) {
      if (set.part != part)
        continue;
      const auto rate = [&](const std::string& key) {
        const auto total = value_of(&set, key);
        return static_cast<double>(total - std::min(total, value_of(old[set.labels], key))) /
               passed.count();
      };
      auto labels = set.labels;
      traffic& sum = by_name[part == "actor" ? labels["name"] + " on rank " + labels["home"]
                                             : labels["types"]];
      sum = {sum.sent + rate("sent"), sum.received + rate("received"),
             sum.backlog + value_of(&set, "backlog")};
    }
  }
  std::vector<std::pair<std::string, traffic>> lines{by_name.begin(), by_name.end()};
  std::ranges::sort(lines, std::greater{}, [](const auto& each) {
    return std::pair{each.second.backlog, each.second.sent + each.second.received};
  });
  lines.resize(std::min(lines.size(), most_lines));
  std::string text = lines.empty() ? "" : fmt::format("\nSENT/s RECEIVED/s BACKLOG {}\n", heading);
  for (const auto& [name, each] : lines)
    text += fmt::format("{:>6} {:>10} {:>7} {}\n", in_short(each.sent), in_short(each.received),
                        part == "actor" ? in_short(static_cast<double>(each.backlog)) : "-",
                        detail::printable(name));
  return text;
}

// -- The pending operations of `tutti dump` -------------------------------------------------------

using detail::pending_operation;
using need = pending_operation::need;
using rank_set = std::set<int>;

/// For each rank, those that it waits for.
using wait_graph = std::map<int, rank_set>;

std::string name_ranks(const rank_set& ranks) {
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s",
                     detail::as_ranges(std::vector<int>(ranks.begin(), ranks.end())));
}

rank_set awaited_by(const pending_operation& op) {
  rank_set ranks;
  for (const detail::process_id each : op.awaited)
    ranks.insert(rank_of(each));
  return ranks;
}

std::string line_for(const pending_operation& op) {
  const auto what = op.count == 1 ? op.what : fmt::format("{} x {}", op.count, op.what);
  if (op.needs == need::receive)
    return fmt::format("{} from {} has no receive", what, name_ranks(awaited_by(op)));
  if (op.needs != need::any_program && op.awaited.empty())
    return what + " is under way";
  return fmt::format("{} waits for {}{}{}", what,
                     op.needs == need::any_program ? "any rank" : name_ranks(awaited_by(op)),
                     op.action.empty() ? "" : " ", op.action);
}

bool is_operation(const pending_operation& op) {
  return op.needs != need::receive;
}

std::string title_of(int rank, const rank_view& view) {
  if (view.who.host_name.empty())
    return fmt::format("rank {}", rank);
  return fmt::format("rank {} (host {}{})", rank, view.who.host_name,
                     view.pid != 0 ? fmt::format(", pid {}", view.pid) : "");
}

std::string section_for(int rank, const rank_view& view) {
  if (!view.state)
    return fmt::format("{} {}\n", title_of(rank, view), view.absence);
  const detail::snapshot& state = *view.state;
  auto text = fmt::format(
      "{}: {}{}\n", title_of(rank, view), state.thread_waits ? "a thread waits" : "no thread waits",
      std::ranges::any_of(state.pending, is_operation) ? "" : ", nothing is pending");
  for (const pending_operation& each : state.pending)
    text += fmt::format("  {}\n", detail::printable(line_for(each)));
  if (state.left_out != 0)
    text += fmt::format("  and {} more\n", state.left_out);
  return text + placement_lines(state);
}

// -- Who is to blame -----------------------------------------------------------------------------

/// A number that grows with what the program gets done, but not with heartbeats and notices.
std::uint64_t progress_of(const detail::snapshot& state) {
  constexpr std::array<std::pair<const char*, const char*>, 12> signs{
      {{"view", "mapped_bytes"},
       {"view", "copied_bytes"},
       {"view", "served_bytes"},
       {"pool", "matched"},
       {"pool", "unexpected"},
       {"pool", "active_handled"},
       {"endpoint", "active_sent"},
       {"endpoint", "backlogged"},
       {"communicator", "completed"},
       {"communicator", "fragments"},
       {"courier", "sent"},
       {"courier", "delivered"}}};
  std::uint64_t sum = 0;
  for (const auto& [part, name] : signs)
    sum += total_of(state, part, name);
  return sum;
}

rank_set find_stalled(const job_view& now, const job_view& before) {
  rank_set stalled;
  for (const auto& [rank, view] : now)
    if (const auto earlier = before.find(rank);
        view.state && earlier != before.end() && earlier->second.state &&
        earlier->second.state->pending == view.state->pending &&
        progress_of(*earlier->second.state) == progress_of(*view.state))
      stalled.insert(rank);
  return stalled;
}

/// An operation that needs only a peer's poller does not count as waiting if that peer has answered
/// us, since its poller is then running.
wait_graph graph_of(const job_view& now, const rank_set& stalled) {
  wait_graph graph;
  for (const int rank : stalled) {
    for (const pending_operation& op : now.at(rank).state->pending)
      for (const int other : awaited_by(op))
        if (op.needs == need::programs ||
            (op.needs == need::pollers && now.contains(other) && !now.at(other).state))
          graph[rank].insert(other);
  }
  return graph;
}

/// The ranks that wait in a thread, and only for each other.
rank_set find_deadlocked(const job_view& now, const rank_set& stalled) {
  rank_set stuck;
  for (const int rank : stalled)
    if (now.at(rank).state->thread_waits &&
        std::ranges::any_of(now.at(rank).state->pending, is_operation))
      stuck.insert(rank);
  const auto may_go_on = [&](int rank) {
    const bool all_stuck = std::ranges::all_of(now, [&](const auto& each) {
      return stuck.contains(each.first) ||
             (!each.second.state && each.second.who.state != detail::member_state::alive);
    });
    return std::ranges::any_of(now.at(rank).state->pending, [&](const pending_operation& op) {
      if (op.needs == need::programs)
        return op.awaited.empty() || !std::ranges::includes(stuck, awaited_by(op));
      return op.needs == need::pollers || (op.needs == need::any_program && !all_stuck);
    });
  };
  for (std::size_t before = 0; before != stuck.size();) {
    before = stuck.size();
    for (const int rank : rank_set{stuck})
      if (may_go_on(rank))
        stuck.erase(rank);
  }
  return stuck;
}

/// Some ranks of which each waits for the next, and the last for the first. May be empty.
std::vector<int> find_cycle(wait_graph graph) {
  // What is left once all dead ends are gone has a cycle on every path.
  for (std::size_t before = 0; before != graph.size();) {
    before = graph.size();
    for (auto& [rank, others] : graph)
      std::erase_if(others, [&](int other) { return !graph.contains(other); });
    std::erase_if(graph, [](const auto& each) { return each.second.empty(); });
  }
  std::vector<int> path;
  if (graph.empty())
    return path;
  int next = graph.begin()->first;
  for (rank_set seen; seen.insert(next).second; next = *graph.at(next).begin())
    path.push_back(next);
  path.erase(path.begin(), std::ranges::find(path, next));
  return path;
}

std::string describe_cycle(const std::vector<int>& cycle) {
  auto text = fmt::format("rank {}", cycle.front());
  for (std::size_t i = 1; i <= cycle.size(); ++i)
    text += fmt::format("{} waits for rank {}", i == 1 ? "" : ", which", cycle[i % cycle.size()]);
  return text;
}

/// Those that wait for `culprit`, also by way of others.
rank_set held_up_by(const wait_graph& waiters, int culprit) {
  rank_set found;
  for (std::vector<int> open{culprit}; !open.empty();) {
    const auto next = waiters.find(open.back());
    open.pop_back();
    if (next != waiters.end())
      for (const int each : next->second)
        if (found.insert(each).second)
          open.push_back(each);
  }
  return found;
}

std::string describe_culprits(const job_view& now, const wait_graph& graph, const rank_set& stalled,
                              const rank_set& stuck) {
  wait_graph waiters;
  for (const auto& [rank, others] : graph)
    for (const int other : others)
      waiters[other].insert(rank);
  std::string text;
  for (const auto& [rank, view] : now) {
    if (!waiters.contains(rank) || graph.contains(rank) || stuck.contains(rank))
      continue;
    const auto held = held_up_by(waiters, rank);
    text += fmt::format("Held up by rank {}, which {}: {}.\n", rank,
                        !view.state               ? view.absence.substr(0, view.absence.find(':'))
                        : !stalled.contains(rank) ? "is busy"
                                                  : "waits for no particular rank",
                        name_ranks(held));
  }
  return text;
}

std::string diagnose(const job_view& now, const job_view& before) {
  const auto stalled = find_stalled(now, before);
  const auto graph = graph_of(now, stalled);
  const auto stuck = find_deadlocked(now, stalled);
  std::string text;
  if (!stuck.empty()) {
    auto among = graph;
    std::erase_if(among, [&](const auto& each) { return !stuck.contains(each.first); });
    const auto cycle = find_cycle(among);
    text =
        fmt::format("Deadlock of {}: {}.\n", name_ranks(stuck),
                    cycle.empty() ? "all wait, and nobody is left to send" : describe_cycle(cycle));
  } else if (const auto cycle = find_cycle(graph); !cycle.empty()) {
    text = fmt::format("Possible deadlock: {}.\n", describe_cycle(cycle));
  }
  text += describe_culprits(now, graph, stalled, stuck);
  rank_set silent;
  for (const auto& [rank, view] : now)
    if (view.silent())
      silent.insert(rank);
  if (!silent.empty())
    text += fmt::format("No answer from {}.\n", name_ranks(silent));
  return text.empty() ? "No rank is held up by another.\n" : text;
}

} // namespace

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
  return text + '\n' + busiest(now, before, "actor", "ACTOR") +
         busiest(now, before, "message", "MESSAGE") + placement_table(now);
}

std::string dump_text(const job_view& now, const job_view& before) {
  std::string text;
  for (const auto& [rank, view] : now)
    text += section_for(rank, view);
  return text + '\n' + diagnose(now, before);
}

} // namespace tutti::cli
