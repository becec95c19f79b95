#include "apps/cli/script/scenario/scenario.hpp"
#include "apps/cli/script/scenario/step_reader.hpp"
#include "runtime/base/printable.hpp"
#include "runtime/settings/text_file.hpp"
#include "runtime/settings/toml_file.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <functional>

namespace tutti::cli::script {
namespace {

constexpr int format_version = 1;
constexpr int most_ranks = 1024;
constexpr int most_hosts = 64;

/// Each rank's value, or null: of a table such as `{ default = 0, 1-2 = 3 }`, or the one that is
/// given for all. Each is read once, however many ranks share it.
auto by_rank(const toml_value& given, int ranks, auto read) {
  using value_type = decltype(read(given));
  using shared = std::shared_ptr<const value_type>;
  if (!given.value().is_table())
    return std::vector<shared>(ranks, std::make_shared<value_type>(read(given)));
  const auto usual = given.find("default");
  std::vector<shared> values(ranks, usual ? std::make_shared<value_type>(read(*usual)) : nullptr);
  std::map<int, std::string> keys;
  for (const toml_value& entry : given.entries()) {
    if (entry.key() == "default")
      continue;
    if (entry.key().find_first_of("0123456789") == std::string::npos)
      entry.refuse("unknown key; did you mean 'default'? The other keys are ranks, as 3 or 1-3");
    const auto named = entry.ranks_of_key(ranks).ranks;
    const auto value = std::make_shared<value_type>(read(entry));
    const auto key = detail::excerpt(entry.key());
    for (const int rank : named) {
      if (const auto [earlier, is_new] = keys.emplace(rank, key); !is_new)
        entry.refuse(fmt::format("rank {} is under '{}' already", rank, earlier->second));
      values[rank] = value;
    }
  }
  return values;
}

void read_job(const toml_value& table, scenario& into) {
  table.allow_only({"ranks", "hosts", "command", "env", "on_failure", "max_restarts"}, "[job]");
  into.ranks = table.require("ranks").number(1, most_ranks);
  if (const auto hosts = table.find("hosts")) {
    into.hosts = hosts->number(1, most_hosts);
    if (into.hosts > into.ranks)
      hosts->refuse(fmt::format("there are more hosts than ranks ({})", into.ranks));
  }
  if (const auto policy = table.find("on_failure")) {
    constexpr failure_policy policies[] = {failure_policy::abort, failure_policy::carry_on,
                                           failure_policy::restart};
    into.on_failure = policies[policy->one_of({"abort", "continue", "restart"})];
  }
  if (const auto limit = table.find("max_restarts")) {
    if (into.on_failure != failure_policy::restart)
      limit->refuse(R"(it needs on_failure = "restart")");
    into.max_restarts = limit->number(0, most_restarts);
  }
  const toml_value commands = table.require("command");
  into.commands = by_rank(commands, into.ranks, read_command);
  for (int rank = 0; rank < into.ranks; ++rank)
    if (!into.commands[rank])
      commands.refuse(fmt::format("rank {} has none; give it one, or add a 'default'", rank));
  if (const auto variables = table.find("env"))
    into.variables = read_variables(*variables, true);
}

/// Patterns for any rank, or a table of them such as `{ 0 = "done", all = ["a", "b"] }`.
std::vector<output_pattern> read_output_patterns(const std::optional<toml_value>& given,
                                                 int ranks) {
  std::vector<output_pattern> all;
  if (!given)
    return all;
  const bool by_ranks = given->value().is_table();
  for (const toml_value& entry : by_ranks ? given->entries() : std::vector{*given}) {
    const auto from = (by_ranks ? entry : toml_value{entry.value(), "any", {}}).ranks_of_key(ranks);
    for (const toml_value& item : entry.items()) {
      if (!item.value().is_string())
        item.refuse(R"(write patterns as "done", ["a", "b"] or { 0 = "done", all = ["a", "b"] })");
      all.push_back({from, item.expression(), item.line()});
    }
  }
  return all;
}

void read_expectations(const toml_value& table, scenario& into) {
  table.allow_only({"exit", "output", "no_output", "within"}, "[expect]");
  if (const auto exits = table.find("exit")) {
    const auto rules = by_rank(*exits, into.processes(), std::mem_fn(&toml_value::exit));
    for (int rank = 0; rank < into.processes(); ++rank)
      if (rules[rank])
        into.exits[rank] = *rules[rank];
  }
  into.required = read_output_patterns(table.find("output"), into.processes());
  into.forbidden = read_output_patterns(table.find("no_output"), into.processes());
  if (const auto within = table.find("within")) {
    into.ends_within = within->time();
    into.ends_within_line = within->line();
  }
}

void read_document(const toml_value& top, scenario& into) {
  // The version is checked first, since a later format may have other keys.
  if (const auto version = top.find("version"))
    if (const int number = version->number(1, INT32_MAX); number != format_version)
      version->refuse(fmt::format("this tutti reads version {}, and the file is of version {}",
                                  format_version, number));
  top.allow_only({"version", "name", "timeout", "job", "step", "expect"}, {});
  if (const auto name = top.find("name"))
    into.name = name->text();
  if (into.name.empty())
    into.name = std::filesystem::path{into.path}.stem();
  into.name = detail::printable(into.name);
  if (const auto timeout = top.find("timeout")) {
    into.timeout = timeout->time();
    if (into.timeout == duration::zero())
      timeout->refuse("nothing can run in no time");
  }
  if (!top.find("job"))
    throw scenario_error{1, "there is no [job], with its 'ranks' and 'command'"};
  read_job(top.require("job"), into);
  if (const auto steps = top.find("step")) {
    if (!steps->value().is_array())
      steps->refuse("write [[step]], in double brackets");
    for (const toml_value& each : steps->items())
      if (const auto* started =
              std::get_if<start_process>(&into.steps.emplace_back(read_step(each, into)).action))
        into.further.push_back(*started);
  }
  into.exits.assign(into.processes(), {.statuses = {0}});
  if (const auto expectations = top.find("expect"))
    read_expectations(*expectations, into);
}

/// Advice for the slips that TOML's own words explain badly.
std::string_view syntax_hint(std::string_view message, std::string_view line) {
  const auto has = [](std::string_view text, std::string_view part) {
    return text.find(part) != text.npos;
  };
  if (has(message, "escape sequence"))
    return "; put a pattern with backslashes in single quotes";
  if (has(line, "\u201c") || has(line, "\u201d") || has(line, "\u2018") || has(line, "\u2019"))
    return "; the line has curly quotes, where TOML needs straight ones";
  if (has(line, "\u00a0"))
    return "; the line has a no-break space";
  if (has(message, "cannot redefine") && !has(line.substr(0, line.find('=')), "["))
    return "; a key can be given once, and each action needs a [[step]] of its own";
  if (has(message, "inline table") && has(message, "\\n"))
    return "; a table in braces must end on its line";
  static const auto bare_word = pattern::compile(R"(=\s*(?!true\b|false\b)[\d.]*[A-Za-z%])");
  if (bare_word->found_in(line))
    return R"(; words and times need quotes, as in "5s")";
  return "";
}

/// Keeps both ends of a long message, which may quote a value of any length before it gives the
/// cause.
std::string abridged(std::string_view message) {
  constexpr std::size_t kept = 250;
  if (message.size() <= 2 * kept)
    return detail::printable(message);
  return fmt::format("{}...{}", detail::printable(message.substr(0, kept)),
                     detail::printable(message.substr(message.size() - kept)));
}

} // namespace

tl::expected<scenario, std::string> read_scenario(const std::string& path) {
  scenario made{.path = path};
  const auto wrong_at = [&](int line, std::string_view cause) {
    return tl::unexpected{fmt::format("{}: {}", made.place(line), abridged(cause))};
  };
  const auto text = detail::read_text(path);
  if (!text)
    return wrong_at(0, text.error());
  try {
    const toml::table document = detail::parse_toml(*text);
    read_document({document, {}, {}}, made);
  } catch (const toml::parse_error& wrong) {
    const auto line = wrong.source().begin.line;
    return wrong_at(static_cast<int>(line),
                    fmt::format("{}{}", wrong.description(),
                                syntax_hint(wrong.description(), detail::line_at(*text, line))));
  } catch (const scenario_error& wrong) {
    return wrong_at(wrong.line, wrong.cause);
  }
  return made;
}

} // namespace tutti::cli::script
