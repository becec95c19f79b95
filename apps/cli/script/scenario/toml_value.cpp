#include "apps/cli/script/scenario/toml_value.hpp"

#include "runtime/base/printable.hpp"
#include "runtime/base/split_text.hpp"
#include "runtime/settings/setting_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <csignal>

namespace tutti::cli::script {
namespace {

using detail::lower_case;
using detail::measure;
using detail::trimmed;

constexpr duration longest_time = std::chrono::days{7};

/// Where each key belongs, for the advice about one that is written under the wrong header.
constexpr std::pair<std::string_view, std::string_view> usual_places[] = {
    {" version name timeout ", "at the top, before any [header]"},
    {" ranks hosts command env on_failure max_restarts ", "under [job]"},
    {" wait sleep kill signal pause resume restart partition heal drop delay flap reset ",
     "under a [[step]]"},
    {" exit output no_output ", "under [expect]"},
};

std::string advice_for(const std::string& key, const std::vector<std::string_view>& keys) {
  const auto meant = detail::closest(key, keys);
  if (meant && (key == fmt::format("{}s", *meant) || key + 's' == *meant))
    return fmt::format("did you mean '{}'?", *meant);
  if (key == "timeout" && std::ranges::count(keys, "within") != 0)
    return "did you mean 'within'?";
  const auto known = keys.empty() ? "there are no keys here"
                                  : fmt::format("the keys here are {}", fmt::join(keys, ", "));
  for (const auto& [words, place] : usual_places)
    if (words.find(' ' + key + ' ') != words.npos)
      return fmt::format("it belongs {}; {}", place, known);
  return meant ? fmt::format("did you mean '{}'?", *meant) : known;
}

template <class Number>
std::optional<Number> number_in(std::string_view text) {
  text = trimmed(text);
  Number value{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (failure != std::errc{} || end != text.data() + text.size())
    return std::nullopt;
  return value;
}

std::string_view without_sig(std::string_view name) {
  return name.substr(name.starts_with("sig") ? 3 : 0);
}

/// "hup", "int" and so on, from signal 1.
std::vector<std::string> short_signal_names() {
  std::vector<std::string> names;
  for (int number = 1; number <= SIGSYS; ++number)
    names.emplace_back(without_sig(lower_case(signal_name(number))));
  return names;
}

std::optional<int> signal_named(std::string_view name) {
  const auto names = short_signal_names();
  const auto found = std::ranges::find(names, without_sig(name));
  if (found == names.end())
    return std::nullopt;
  return static_cast<int>(found - names.begin()) + 1;
}

numbers marked_in(const std::vector<bool>& marks) {
  numbers some;
  for (int each = 0; each < std::ssize(marks); ++each)
    if (marks[each])
      some.push_back(each);
  return some;
}

} // namespace

void toml_value::refuse(const std::string& cause) const {
  throw scenario_error{line(), path_.empty() ? cause : fmt::format("{}: {}", path_, cause)};
}

template <class T>
T toml_value::checked(tl::expected<T, std::string> parsed) const {
  if (!parsed)
    refuse(parsed.error());
  return std::move(*parsed);
}

toml_value toml_value::child(const toml::node& value, std::string_view key) const {
  return {value, std::string{key},
          fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", detail::excerpt(key))};
}

std::vector<toml_value> toml_value::entries() const {
  if (!value_->is_table())
    refuse("expected a table, such as { key = \"value\" }");
  std::vector<toml_value> all;
  for (const auto& [key, value] : *value_->as_table())
    all.push_back(child(value, key.str()));
  std::ranges::sort(all, [](const toml_value& a, const toml_value& b) {
    return a.value().source().begin < b.value().source().begin;
  });
  return all;
}

void toml_value::allow_only(const std::vector<std::string_view>& keys,
                            std::string_view example) const {
  if (!value_->is_table())
    refuse(fmt::format("write it as {}", example));
  for (const toml_value& each : entries())
    if (std::ranges::count(keys, each.key()) == 0)
      toml_value{each.value(), key_, path_}.refuse(fmt::format(
          "unknown key '{}'; {}", detail::excerpt(each.key()), advice_for(each.key(), keys)));
}

std::optional<toml_value> toml_value::find(std::string_view key) const {
  const toml::node* found = value_->is_table() ? value_->as_table()->get(key) : nullptr;
  return found != nullptr ? std::optional{child(*found, key)} : std::nullopt;
}

toml_value toml_value::require(std::string_view key) const {
  auto found = find(key);
  if (!found)
    refuse(fmt::format("'{}' is missing", key));
  return std::move(*found);
}

std::vector<toml_value> toml_value::items() const {
  if (!value_->is_array())
    return {*this};
  std::vector<toml_value> all;
  for (const toml::node& each : *value_->as_array())
    all.emplace_back(each, std::string{}, path_);
  return all;
}

std::string toml_value::text() const {
  if (!value_->is_string())
    refuse("expected a string, in quotes");
  const std::string& words = value_->as_string()->get();
  if (words.find('\0') != words.npos)
    refuse("a string cannot hold a NUL");
  return words;
}

std::string toml_value::spelling() const {
  if (const auto* whole = value_->as_integer())
    return fmt::to_string(whole->get());
  if (const auto* real = value_->as_floating_point())
    return fmt::to_string(real->get());
  if (const auto* truth = value_->as_boolean())
    return fmt::to_string(truth->get());
  if (!value_->is_string())
    refuse("expected a single number or string");
  return text();
}

bool toml_value::flag() const {
  return checked(detail::parse_flag(spelling()));
}

int toml_value::number(int least, int most) const {
  return static_cast<int>(checked(detail::parse_number(spelling(), measure::count, least, most)));
}

duration toml_value::time() const {
  return duration{
      checked(detail::parse_number(spelling(), measure::nanoseconds, 0, longest_time.count()))};
}

std::size_t toml_value::one_of(const std::vector<std::string_view>& words) const {
  return checked(detail::parse_word(spelling(), words));
}

pattern toml_value::expression() const {
  const auto source = text();
  if (source.find('\n') != source.npos)
    refuse("output is matched a line at a time, so a pattern cannot hold a line break");
  // Such a pattern would compile, and never match.
  if (source.find('\b') != source.npos)
    refuse(R"(in double quotes \b is a backspace; put the pattern in single quotes)");
  return checked(pattern::compile(source));
}

int toml_value::signal() const {
  const auto given = lower_case(trimmed(spelling()));
  if (number_in<int>(given))
    return number(1, NSIG - 1);
  if (const auto known = signal_named(given))
    return *known;
  const auto names = short_signal_names();
  const std::vector<std::string_view> views{names.begin(), names.end()};
  if (const auto meant = detail::closest(without_sig(given), views))
    refuse(fmt::format("'{}' is not a signal; did you mean '{}'?", spelling(),
                       signal_name(*signal_named(*meant))));
  refuse(fmt::format("'{}' is not a signal, such as 'SIGTERM'", spelling()));
}

exit_rule toml_value::exit() const {
  exit_rule rule{.line = line()};
  if (items().empty())
    refuse("the list is empty");
  for (const toml_value& way : items()) {
    const auto word = lower_case(trimmed(way.spelling()));
    rule.any_failure |= word == "failure" || word == "any";
    if (word == "any")
      rule.statuses.insert(0);
    else if (number_in<double>(word))
      rule.statuses.insert(way.number(0, 255));
    else if (word.starts_with("sig") || signal_named(word))
      rule.signals.insert(way.signal());
    else if (word != "failure")
      way.refuse(
          fmt::format(R"('{}' is not a status, a signal such as "SIGKILL", "failure" or "any")",
                      way.spelling()));
  }
  return rule;
}

double toml_value::share() const {
  const auto words = spelling();
  const auto bare = trimmed(words);
  const bool percent = bare.ends_with('%');
  const auto value = number_in<double>(bare.substr(0, bare.size() - (percent ? 1 : 0)));
  if (!value || !(*value >= 0 && *value <= (percent ? 100 : 1)))
    refuse(fmt::format("'{}' is not a share from 0 to 1, such as 0.05 or \"5%\"", words));
  return percent ? *value / 100 : *value;
}

void toml_value::mark(std::string_view words, std::string_view noun,
                      std::vector<bool>& marks) const {
  const auto count = std::ssize(marks);
  const auto all = fmt::format("0-{}", count - 1);
  for (const auto written : detail::split_text(words, ',')) {
    auto part = trimmed(written);
    if (lower_case(part) == "all")
      part = all;
    const auto dash = part.find('-', 1);
    const auto first = number_in<int>(part.substr(0, dash));
    const auto last = dash == part.npos ? first : number_in<int>(part.substr(dash + 1));
    if (!first || !last || *first > *last)
      refuse(fmt::format(R"('{0}' names no {1}; write 0, "0-1" or "all")", detail::excerpt(words),
                         noun));
    if (*first < 0 || *last >= count)
      refuse(fmt::format("there is no {0} {1}; the {0}s are 0 to {2}", noun,
                         *first < 0 ? *first : *last, count - 1));
    std::fill(marks.begin() + *first, marks.begin() + *last + 1, true);
  }
}

numbers toml_value::some(std::string_view noun, int count) const {
  std::vector<bool> marks(count);
  for (const toml_value& item : items())
    item.mark(item.spelling(), noun, marks);
  auto found = marked_in(marks);
  if (found.empty())
    refuse("the list is empty");
  return found;
}

selection toml_value::ranks_in(std::string_view words, int count) const {
  using kind = selection::kind;
  const auto word = lower_case(trimmed(words));
  std::vector<bool> marks(count);
  mark(word == "any" ? "all" : words, "rank", marks);
  return {marked_in(marks), word == "any" ? kind::any : word == "all" ? kind::all : kind::listed};
}

selection toml_value::ranks(int count) const {
  return value_->is_array() ? selection{some("rank", count)} : ranks_in(spelling(), count);
}

} // namespace tutti::cli::script
