#include "apps/cli/script/scenario/step_reader.hpp"

#include "runtime/base/printable.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tutti::cli::script {
namespace {

using operation = act_on_ranks::operation;

selection definite_ranks(const toml_value& action, const scenario& of) {
  const toml_value given = action.require("rank");
  auto chosen = given.ranks(of.processes());
  if (chosen.how == selection::kind::any)
    given.refuse(R"("any" is only for output; name the ranks, or write "all")");
  return chosen;
}

step read_wait(const toml_value& action, const scenario& of) {
  action.allow_only({"rank", "output", "exit", "within", "fresh"},
                    R"(wait = { rank = 0, output = "ready" })");
  const auto output = action.find("output");
  const auto exit = action.find("exit");
  const auto fresh = action.find("fresh");
  if (output.has_value() == exit.has_value())
    action.refuse("give either 'output' or 'exit'");
  step made;
  if (exit) {
    if (fresh)
      fresh->refuse("it goes with 'output', not with 'exit'");
    const wait_for_exit wait{definite_ranks(action, of), exit->exit()};
    made = {wait,
            fmt::format("wait for {} to end with {}", wait.of.describe(), wait.rule.describe())};
  } else {
    const toml::value<std::string> any{"any"};
    const auto from = action.find("rank").value_or(toml_value{any, {}, {}}).ranks(of.processes());
    const wait_for_output wait{{from, output->expression()}, fresh && fresh->flag()};
    made = {wait,
            fmt::format("wait for {} to print '{}'", from.describe(), wait.wanted.text.source())};
  }
  if (const auto within = action.find("within"))
    made.within = within->time();
  return made;
}

step read_sleep(const toml_value& action, const scenario&) {
  if (action.value().is_table())
    action.refuse(R"(write it as sleep = "500ms")");
  return {sleep_for{action.time()}, "sleep for " + in_words(action.time())};
}

template <operation What>
step read_rank_action(const toml_value& action, const scenario& of) {
  action.allow_only({"rank"}, action.key() + " = { rank = 1 }");
  const auto on = definite_ranks(action, of);
  return {act_on_ranks{What, on}, fmt::format("{} {}", action.key(), on.describe())};
}

step read_signal(const toml_value& action, const scenario& of) {
  action.allow_only({"rank", "signal"}, R"(signal = { rank = 1, signal = "SIGTERM" })");
  const act_on_ranks act{operation::signal, definite_ranks(action, of),
                         action.require("signal").signal()};
  return {act, fmt::format("send {} to {}", signal_name(act.signal), act.on.describe())};
}

step read_start(const toml_value& action, const scenario& of) {
  constexpr std::size_t most_further = 1024;
  action.allow_only({"command", "host", "env"}, R"(start = { command = ["./client"] })");
  if (of.further.size() == most_further)
    action.refuse(fmt::format("the steps may start {} processes", most_further));
  start_process made{.number = of.processes(), .command = read_command(action.require("command"))};
  if (const auto host = action.find("host"))
    made.host = host->number(0, of.hosts - 1);
  if (const auto variables = action.find("env"))
    made.variables = read_variables(*variables, false);
  return {made,
          fmt::format("start {} as rank {}", detail::printable(made.command.front()), made.number)};
}

// -- Faults of the network ------------------------------------------------------------------------

/// The packets that a fault affects, and their description for the step's title.
struct scope {
  directions ways;
  std::string words;
};

void need_network(const toml_value& action, const scenario& of) {
  if (of.hosts == 1)
    action.refuse("it acts between hosts, and the job has one; set 'hosts' under [job]");
}

numbers all_but(const numbers& some, const scenario& of) {
  numbers rest;
  for (int host = 0; host < of.hosts; ++host)
    if (!std::ranges::binary_search(some, host))
      rest.push_back(host);
  return rest;
}

/// The scope that `from` and `to` give, if either is there. A missing one stands for all other
/// hosts.
std::optional<scope> one_way(const toml_value& action, const scenario& of) {
  const auto from = action.find("from");
  const auto to = action.find("to");
  if (!from && !to)
    return std::nullopt;
  if (const auto hosts = action.find("hosts"))
    hosts->refuse("it acts both ways, and 'from' and 'to' one way; give one or the other");
  direction way{from ? from->some("host", of.hosts) : numbers{},
                to ? to->some("host", of.hosts) : numbers{}};
  if (!from)
    way.from = all_but(way.to, of);
  if (!to)
    way.to = all_but(way.from, of);
  if (way.from.empty() || way.to.empty() || (way.from == way.to && way.to.size() == 1))
    action.refuse("no host is left for the other end; write it as in from = 0, to = 1");
  return scope{{way},
               fmt::format("from {} to {}", in_words("host", way.from), in_words("host", way.to))};
}

/// All that passes between the sides in `given`. A single side stands against the rest.
scope between_sides(const toml_value& given, const scenario& of, std::string_view joint) {
  const auto is_side = [](const toml_value& item) { return item.value().is_array(); };
  const auto items = given.items();
  std::vector<numbers> sides;
  std::set<int> named;
  for (const toml_value& side : std::ranges::any_of(items, is_side) ? items : std::vector{given}) {
    sides.push_back(side.some("host", of.hosts));
    for (const int host : sides.back())
      if (!named.insert(host).second)
        side.refuse(fmt::format("host {} is on two sides", host));
  }
  if (sides.size() == 1) {
    if (std::ssize(named) == of.hosts)
      given.refuse("all hosts are on one side; write the sides as in [[0], [1]]");
    sides.push_back(all_but(sides.front(), of));
    named.insert(sides.back().begin(), sides.back().end());
  }
  directions ways;
  std::vector<std::string> words;
  for (const numbers& side : sides) {
    ways.push_back({side, {}});
    std::ranges::set_difference(named, side, std::back_inserter(ways.back().to));
    words.push_back(in_words("host", side));
  }
  return {ways, fmt::to_string(fmt::join(words, joint))};
}

/// One way, or else all that `hosts` send and receive. Without any key it is all packets.
scope touching_hosts(const toml_value& action, const scenario& of) {
  if (auto way = one_way(action, of))
    return std::move(*way);
  const auto given = action.find("hosts");
  const auto hosts = given ? given->some("host", of.hosts) : all_but({}, of);
  directions ways{{hosts, all_but({}, of)}};
  if (auto rest = all_but(hosts, of); !rest.empty())
    ways.push_back({std::move(rest), hosts});
  return {ways, "of " + in_words("host", hosts)};
}

/// The cut of a partition or of a flapping link, and its description.
std::pair<partition, std::string> read_cut(const toml_value& action, const scenario& of) {
  need_network(action, of);
  auto where = one_way(action, of);
  if (!where)
    where = between_sides(action.require("hosts"), of, " from ");
  const auto reject = action.find("reject");
  if (!reject)
    return {{where->ways}, where->words};
  const bool resets = reject->one_of({"reset", "icmp"}) == 0;
  return {{where->ways, resets ? rejection::reset : rejection::icmp},
          fmt::format("{}, rejecting with {}", where->words, resets ? "resets" : "ICMP")};
}

duration positive_time(const toml_value& given) {
  if (given.time() == duration::zero())
    given.refuse("it must be longer than 0");
  return given.time();
}

step read_partition(const toml_value& action, const scenario& of) {
  action.allow_only({"hosts", "from", "to", "reject"}, "partition = { hosts = [[0], [1]] }");
  const auto [cut, words] = read_cut(action, of);
  return {cut, "partition " + words};
}

step read_flap(const toml_value& action, const scenario& of) {
  action.allow_only({"hosts", "from", "to", "reject", "down", "up"},
                    R"(flap = { hosts = [[0], [1]], down = "1s", up = "2s" })");
  const auto [cut, words] = read_cut(action, of);
  const flapping link{cut, positive_time(action.require("down")),
                      positive_time(action.require("up"))};
  return {link, fmt::format("partition {}, for {} in every {}", words, in_words(link.down),
                            in_words(link.down + link.up))};
}

step read_reset(const toml_value& action, const scenario& of) {
  action.allow_only({"hosts"}, "reset = { hosts = [[0], [1]] }");
  need_network(action, of);
  const auto given = action.find("hosts");
  const auto where = given ? between_sides(*given, of, " and ")
                           : scope{{{all_but({}, of), all_but({}, of)}}, "all hosts"};
  return {connection_reset{where.ways}, "reset the connections between " + where.words};
}

step read_drop(const toml_value& action, const scenario& of) {
  action.allow_only({"share", "hosts", "from", "to"}, R"(drop = { share = "5%" })");
  need_network(action, of);
  const double share = action.require("share").share();
  const auto where = touching_hosts(action, of);
  return {packet_loss{share, where.ways},
          fmt::format("drop {:g}% of the packets {}", share * 100, where.words)};
}

step read_delay(const toml_value& action, const scenario& of) {
  action.allow_only({"time", "jitter", "hosts", "from", "to"}, R"(delay = { time = "20ms" })");
  need_network(action, of);
  const auto jitter = action.find("jitter");
  const auto where = touching_hosts(action, of);
  const packet_delay delay{action.require("time").time(), jitter ? jitter->time() : duration{},
                           where.ways};
  return {delay, fmt::format("delay the packets {} by {}{}", where.words, in_words(delay.time),
                             jitter ? " to " + in_words(delay.time + delay.jitter) : "")};
}

step read_heal(const toml_value& action, const scenario&) {
  if (!action.value().is_boolean() || !action.flag())
    action.allow_only({}, "heal = {}");
  return {heal{}, "heal the network"};
}

constexpr std::pair<std::string_view, step (*)(const toml_value&, const scenario&)>
    action_readers[] = {
        {"wait", read_wait},
        {"sleep", read_sleep},
        {"kill", read_rank_action<operation::kill>},
        {"signal", read_signal},
        {"pause", read_rank_action<operation::pause>},
        {"resume", read_rank_action<operation::resume>},
        {"restart", read_rank_action<operation::restart>},
        {"start", read_start},
        {"partition", read_partition},
        {"heal", read_heal},
        {"drop", read_drop},
        {"delay", read_delay},
        {"flap", read_flap},
        {"reset", read_reset},
};

} // namespace

std::vector<std::string> read_command(const toml_value& given) {
  if (!given.value().is_array() || given.items().empty())
    given.refuse(R"(write the program and its arguments as in ["./server", "--fast"], )"
                 R"(or ["sh", "-c", "a line for the shell"])");
  std::vector<std::string> words;
  for (const toml_value& word : given.items())
    words.push_back(word.value().is_integer() ? word.spelling() : word.text());
  return words;
}

std::map<std::string, std::string> read_variables(const toml_value& table, bool for_ranks) {
  std::map<std::string, std::string> all;
  for (const toml_value& entry : table.entries()) {
    const auto& name = entry.key();
    if (name.empty() || name.find_first_of({"=\0", 2}) != name.npos)
      entry.refuse("this cannot be the name of a variable");
    if (for_ranks && (name == "TUTTI_RANK" || name == "TUTTI_SIZE" || name == "TUTTI_LAUNCHER_FD"))
      entry.refuse("each rank gets this variable from the run");
    // 1.10 would arrive as 1.1.
    all[name] = entry.value().is_floating_point() ? entry.text() : entry.spelling();
  }
  return all;
}

step read_step(const toml_value& table, const scenario& of) {
  std::vector<std::string_view> names;
  for (const auto& [name, reader] : action_readers)
    names.push_back(name);
  table.allow_only(names, "[[step]], with one action below it");
  const auto actions = table.entries();
  if (actions.empty())
    table.refuse(fmt::format("it needs an action: one of {}", fmt::join(names, ", ")));
  if (actions.size() > 1)
    actions[1].refuse(fmt::format("this step has '{}' already; put [[step]] before each action",
                                  actions[0].key()));
  const auto index = std::ranges::find(names, actions[0].key()) - names.begin();
  step made = action_readers[index].second(actions[0], of);
  made.line = actions[0].line();
  return made;
}

} // namespace tutti::cli::script
