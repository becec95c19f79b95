#include "runtime/base/split_text.hpp"
#include "runtime/settings/settings_table.hpp"

#include <climits>
#include <fmt/format.h>

#include <algorithm>

namespace tutti::detail {

namespace {

using fields = std::vector<std::string_view>;

fields trimmed_fields(std::string_view text, char between) {
  fields found = split_text(text, between);
  std::ranges::transform(found, found.begin(), trimmed);
  return found;
}

template <class Rules>
parsed<Rules> parse_rules(std::string_view text, parsed<void> (*add)(const fields&, Rules&)) {
  Rules rules{};
  if (lower_case(trimmed(text)) == "none")
    return rules;
  for (const auto rule : trimmed_fields(text, ','))
    if (const auto added = add(trimmed_fields(rule, ':'), rules); !added)
      return tl::unexpected{fmt::format("in the rule '{}': {}", rule, added.error())};
  return rules;
}

std::string joined(const std::vector<std::string>& rules) {
  return rules.empty() ? "none" : fmt::format("{}", fmt::join(rules, ","));
}

parsed<void> parse_algorithm(std::string_view text, algorithm_rule& rule) {
  if (text.starts_with(plugin_mark)) {
    if (rule.kind == collective_kind::barrier || rule.kind >= collective_kind::gatherv)
      return tl::unexpected{fmt::format("a plug-in cannot serve {}", name_of(rule.kind))};
    rule.choice = algorithm::of_plugin;
    return parse_plugin_name(text).map(
        [&](const std::string& name) { std::ranges::copy(name, rule.plugin_name.begin()); });
  }
  std::vector<algorithm> offered;
  fields names;
  for (const auto& [kind, choice] : offered_algorithms) {
    if (kind == rule.kind) {
      offered.push_back(choice);
      names.push_back(algorithm_names[static_cast<std::size_t>(choice)]);
    }
  }
  return parse_word(text, names).map([&](std::size_t index) { rule.choice = offered[index]; });
}

parsed<void> parse_ranks(std::string_view text, int& into) {
  return parse_number(text, measure::count, 1, INT_MAX).map([&](std::int64_t count) {
    into = static_cast<int>(count);
  });
}

parsed<void> add_algorithm_rule(const fields& given, std::vector<algorithm_rule>& rules) {
  if (given.size() < 2 || given.size() > 4)
    return tl::unexpected{std::string{"write collective:algorithm[:least size[:least ranks]]"}};
  algorithm_rule& rule = rules.emplace_back();
  return parse_word(given[0], collective_names)
      .and_then([&](std::size_t kind) {
        rule.kind = static_cast<collective_kind>(kind);
        return parse_algorithm(given[1], rule);
      })
      .and_then([&] {
        return parse_number(given.size() > 2 ? given[2] : "0", measure::bytes, 0, 1LL << 50);
      })
      .and_then([&](std::int64_t size) {
        rule.least_size = size;
        return parse_ranks(given.size() > 3 ? given[3] : "1", rule.least_ranks);
      });
}

parsed<void> add_provider_rule(const fields& given, provider_rules& rules) {
  const auto verb = given.size() == 2 || given.size() == 3 ? lower_case(given[1]) : "";
  if (verb != "off" && (verb != "least_ranks" || given.size() != 3))
    return tl::unexpected{
        std::string{"write provider:off, provider:off:collective or provider:least_ranks:count"}};
  return parse_word(given[0], provider_names).and_then([&](std::size_t provider) -> parsed<void> {
    provider_rule& rule = rules[provider];
    if (verb != "off")
      return parse_ranks(given[2], rule.least_ranks);
    if (given.size() == 3)
      return parse_word(given[2], collective_names).map([&](auto kind) { rule.off.set(kind); });
    rule.off.set();
    return {};
  });
}

} // namespace

parsed<std::string> parse_plugin_name(std::string_view text) {
  const auto name = trimmed(text).substr(1);
  if (name.empty() || name.size() > longest_plugin_name ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != name.npos)
    return tl::unexpected{fmt::format(
        "'{}' is no plug-in's name, which has 1 to {} small letters, digits and underscores", name,
        longest_plugin_name)};
  return std::string{name};
}

parsed<std::vector<algorithm_rule>> parse_algorithm_rules(std::string_view text) {
  return parse_rules(text, add_algorithm_rule);
}

std::string print_algorithm_rules(const std::vector<algorithm_rule>& rules) {
  std::vector<std::string> each;
  for (const algorithm_rule& rule : rules)
    each.push_back(fmt::format("{}:{}:{}:{}", name_of(rule.kind), algorithm_name_of(rule),
                               print_number(rule.least_size, measure::bytes), rule.least_ranks));
  return joined(each);
}

parsed<provider_rules> parse_provider_rules(std::string_view text) {
  return parse_rules(text, add_provider_rule);
}

std::string print_provider_rules(const provider_rules& rules) {
  std::vector<std::string> each;
  for (std::size_t provider = 0; provider < rules.size(); ++provider) {
    const auto& [off, least_ranks] = rules[provider];
    if (off.all())
      each.push_back(fmt::format("{}:off", provider_names[provider]));
    for (std::size_t kind = 0; kind < off.size() && !off.all(); ++kind)
      if (off[kind])
        each.push_back(fmt::format("{}:off:{}", provider_names[provider], collective_names[kind]));
    if (least_ranks > 1)
      each.push_back(fmt::format("{}:least_ranks:{}", provider_names[provider], least_ranks));
  }
  return joined(each);
}

} // namespace tutti::detail
