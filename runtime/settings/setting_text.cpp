#include "runtime/settings/setting_text.hpp"

#include "runtime/base/printable.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

namespace tutti::detail {

namespace {

struct unit {
  std::string_view name;
  std::int64_t factor;
  std::string_view mistakes; ///< What people write for it, each between spaces.
};

constexpr std::int64_t second = 1'000'000'000;

constexpr unit byte_units[] = {
    {"B", 1, " byte bytes "},
    {"KiB", 1 << 10, " k kb ki "},
    {"MiB", 1 << 20, " m mb mi "},
    {"GiB", 1 << 30, " g gb gi "},
};

constexpr unit time_units[] = {
    {"ns", 1, " nsec nanoseconds "},
    {"us", 1'000, " u usec \u00b5s \u03bcs microseconds "},
    {"ms", 1'000'000, " msec millis milliseconds "},
    {"s", second, " sec secs second seconds "},
    {"min", 60 * second, " m mins minute minutes "},
    {"h", 3'600 * second, " hr hour hours "},
    {"d", 86'400 * second, " day days "},
};

std::span<const unit> units_of(measure of) {
  if (of == measure::count)
    return {};
  return of == measure::bytes ? std::span<const unit>{byte_units} : time_units;
}

/// An error that quotes an excerpt of `text`, the input, which may be of any length.
template <class... Args>
tl::unexpected<std::string> problem(fmt::format_string<std::string, Args...> format,
                                    std::string_view text, Args&&... args) {
  return tl::unexpected{fmt::format(format, excerpt(text), std::forward<Args>(args)...)};
}

/// The insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

constexpr std::string_view digits = "0123456789";

/// Whether `text` is digits, with perhaps a minus before them and a point among them.
bool is_decimal(std::string_view text) {
  text.remove_prefix(text.starts_with('-') ? 1 : 0);
  return text.find_first_of(digits) != text.npos && text.find('-') == text.npos &&
         std::ranges::count(text, '.') <= 1;
}

/// `decimal` times `factor` if that is whole, without the rounding of floating point. It saturates.
std::optional<std::int64_t> scale(std::string_view decimal, std::int64_t factor) {
  const int sign = decimal.starts_with('-') ? -1 : 1;
  decimal.remove_prefix(sign < 0 ? 1 : 0);
  const auto point = std::min(decimal.find('.'), decimal.size());
  std::int64_t fraction = 0;
  for (auto at = decimal.size() - 1; at > point; --at) {
    fraction += (decimal[at] - '0') * factor;
    if (fraction % 10 != 0)
      return {};
    fraction /= 10;
  }
  std::int64_t value = 0;
  for (const char digit : decimal.substr(0, point))
    if (__builtin_mul_overflow(value, 10, &value) ||
        __builtin_add_overflow(value, (digit - '0') * factor, &value))
      return sign * INT64_MAX;
  return sign * (std::min(value, INT64_MAX - fraction) + fraction);
}

/// The factor of the unit that `text` has after its `number`.
parsed<std::int64_t> parse_unit(std::string_view text, std::string_view number, measure of) {
  const auto name = lower_case(trimmed(text.substr(number.size())));
  if (is_decimal(number)) {
    if (name.empty() && (of != measure::nanoseconds || scale(number, 1) == 0))
      return 1;
    if (name.empty())
      return problem("'{0}' needs a unit, as in '{0}s', '{0}ms' or '{0}us'", text);
    for (const auto& known : units_of(of)) {
      if (name == lower_case(known.name))
        return known.factor;
      if (known.mistakes.find(' ' + name + ' ') != std::string_view::npos)
        return problem("'{}' has an unknown unit; did you mean '{}{}'?", text, excerpt(number),
                       known.name);
    }
  }
  if (of == measure::count)
    return problem("'{}' is not a whole number", text);
  if (of == measure::bytes)
    return problem("'{}' is not a size, such as 4096, 64KiB, 1MiB or 1GiB", text);
  return problem("'{}' is not a duration: a number and one of ns, us, ms, s, min, h, d", text);
}

} // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string lower_case(std::string_view text) {
  // Not `tolower`, which follows the host program's locale.
  std::string lower{text};
  for (char& letter : lower)
    if (letter >= 'A' && letter <= 'Z')
      letter = static_cast<char>(letter - 'A' + 'a');
  return lower;
}

std::optional<std::string_view> closest(std::string_view text,
                                        std::span<const std::string_view> words) {
  // No word is nearly this long, and comparing takes time for each letter.
  if (text.size() > 80)
    return std::nullopt;
  const auto given = lower_case(text);
  std::optional<std::string_view> best;
  auto least = SIZE_MAX;
  for (const auto word : words) {
    const auto distance = edit_distance(given, word);
    const bool near = distance <= std::max(given.size(), word.size()) / 3 ||
                      (given.size() > 2 && word.find(given) != word.npos) ||
                      given.find(word) != given.npos;
    if (near && distance < least) {
      best = word;
      least = distance;
    }
  }
  return best;
}

parsed<std::size_t> parse_word(std::string_view text, std::span<const std::string_view> words) {
  text = trimmed(text);
  if (const auto found = std::ranges::find(words, lower_case(text)); found != words.end())
    return found - words.begin();
  const auto meant = closest(text, words);
  return problem("'{}' is not one of {}{}", text, fmt::join(words, ", "),
                 meant ? fmt::format("; did you mean '{}'?", *meant) : "");
}

parsed<bool> parse_flag(std::string_view text) {
  const auto word = lower_case(trimmed(text));
  if (word == "1" || word == "on" || word == "yes")
    return true;
  if (word == "0" || word == "off" || word == "no")
    return false;
  constexpr std::array<std::string_view, 2> words{"true", "false"};
  return parse_word(text, words).map([](std::size_t index) { return index == 0; });
}

parsed<std::int64_t> parse_number(std::string_view text, measure of, std::int64_t least,
                                  std::int64_t most) {
  text = trimmed(text);
  const auto number = text.substr(0, text.find_first_not_of("-.0123456789"));
  const auto factor = parse_unit(text, number, of);
  if (!factor)
    return factor;
  const auto value = scale(number, *factor);
  if (!value) {
    constexpr const char* of_what[] = {"", " of bytes", " of nanoseconds"};
    return problem("'{}' is not a whole number{}", text, of_what[static_cast<int>(of)]);
  }
  if (*value < least || *value > most)
    return problem("'{}' is out of range; use {} to {}", text, print_number(least, of),
                   print_number(most, of));
  return *value;
}

std::string print_number(std::int64_t value, measure of) {
  unit best{"", 1};
  for (const auto& known : units_of(of))
    if (value != 0 && value % known.factor == 0)
      best = known;
  return fmt::format("{}{}", value / best.factor, best.name);
}

} // namespace tutti::detail
