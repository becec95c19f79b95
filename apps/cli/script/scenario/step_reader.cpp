#include "apps/cli/script/scenario/step_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tutti::cli::script {
namespace {

using operation = act_on_ranks::operation;

selection definite_ranks(const toml_value& action, const scenario& of) {
  const toml_value given = action.require("rank");
  auto chosen = given.ranks(of.ranks);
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
    const auto from = action.find("rank").value_or(toml_value{any, {}, {}}).ranks(of.ranks);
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
        {"partition", read_partition},
        {"heal", read_heal},
        {"drop", read_drop},
        {"delay", read_delay},
        {"flap", read_flap},
        {"reset", read_reset},
};

} // namespace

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
