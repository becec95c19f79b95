#include "apps/cli/hosts/host_list.hpp"

#include "runtime/base/printable.hpp"
#include "runtime/base/split_text.hpp"
#include "runtime/settings/text_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include <arpa/inet.h>

namespace tutti::cli {
namespace {

using names = std::vector<std::string>;

/// No job has more ranks.
constexpr int most_slots = 0xffff;
constexpr std::size_t longest_name = 300;
constexpr detail::size_limit host_file_limit{16 << 20,
                                             "the file is too large to be a list of hosts"};

constexpr std::string_view blanks = " \t\f\v";
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// Shortens a view for a message, since views are pieces of the input, which may be of any length.
template <class T>
auto for_message(const T& value) {
  if constexpr (std::is_same_v<T, std::string_view>)
    return detail::excerpt(value);
  else
    return value;
}

template <class... Args>
tl::unexpected<std::string> bad_input(fmt::format_string<Args...> words, Args&&... args) {
  return tl::unexpected{fmt::format(fmt::runtime(words), for_message(args)...)};
}

void skip_blanks(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(blanks)));
}

/// Takes off the front of `text` what comes before the first of `stops` outside brackets.
std::string_view take_until(std::string_view& text, std::string_view stops) {
  std::size_t end = 0;
  for (bool inside = false; end < text.size() && (inside || stops.find(text[end]) == stops.npos);
       ++end)
    inside = text[end] == '[' || (inside && text[end] != ']');
  const auto front = text.substr(0, end);
  text.remove_prefix(end);
  return front;
}

bool take_letter(std::string_view& text, char letter) {
  const bool there = text.starts_with(letter);
  text.remove_prefix(there ? 1 : 0);
  return there;
}

bool all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == text.npos;
}

std::optional<int> as_number(std::string_view text) {
  int value = 0;
  if (!all_digits(text) ||
      std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{})
    return {};
  return value;
}

parsed<int> parse_slots(std::string_view text) {
  const int slots = as_number(text).value_or(0);
  if (slots < 1 || slots > most_slots)
    return bad_input("'{}' is not a number of slots from 1 to {}", text, most_slots);
  return slots;
}

bool is_ipv6(std::string_view text) {
  in6_addr ignored{};
  return ::inet_pton(AF_INET6, std::string{text.substr(0, text.find('%'))}.c_str(), &ignored) == 1;
}

/// What "01-03,07" stands for. A number is as wide as the first of its range.
parsed<names> expand_ranges(std::string_view text) {
  names numbers;
  do {
    auto range = take_until(text, ",");
    const auto whole = range;
    const auto low = take_until(range, "-");
    const auto first = as_number(low);
    const auto last = take_letter(range, '-') ? as_number(range) : first;
    if (!first || !last || *first > *last)
      return bad_input("'{}' is not a number, or a rising range such as 01-03", whole);
    if (*last - *first >= most_slots - std::ssize(numbers))
      return bad_input("'{}' makes more than {} hosts", whole, most_slots);
    for (std::int64_t number = *first; number <= *last; ++number)
      numbers.push_back(fmt::format("{:0{}}", number, low.size()));
  } while (take_letter(text, ','));
  return numbers;
}

/// The names that `pattern` stands for, with its last range changing fastest.
parsed<names> expand_pattern(std::string_view pattern) {
  const auto open = pattern.find('[');
  if (open == pattern.npos)
    return names{std::string{pattern}};
  const auto close = pattern.find(']', open);
  if (close == pattern.npos)
    return bad_input("'{}' lacks a ']'", pattern);
  const auto inside = pattern.substr(open + 1, close - open - 1);
  const bool address = inside.find(':') != inside.npos;
  if (address &&
      (!is_ipv6(inside) || close + 1 != pattern.size() || (open != 0 && pattern[open - 1] != '@')))
    return bad_input("'{}' is not an IPv6 address in brackets", pattern);
  const auto middles = address ? names{std::string{inside}} : expand_ranges(inside);
  if (!middles)
    return middles;
  const auto ends = expand_pattern(pattern.substr(close + 1));
  if (!ends)
    return ends;
  if (middles->size() * ends->size() > most_slots)
    return bad_input("'{}' makes more than {} hosts", pattern, most_slots);
  names all;
  for (const auto& middle : *middles)
    for (const auto& end : *ends)
      all.push_back(fmt::format("{}{}{}", pattern.substr(0, open), middle, end));
  return all;
}

/// An upper bound on the length of the names that `pattern` stands for, found without making any.
std::size_t longest_expansion(std::string_view pattern) {
  std::size_t total = 0;
  bool inside = false;
  for (std::size_t widest = 0, width = 0; const char letter : pattern) {
    if (letter == '[' || letter == ']') {
      total += std::exchange(widest, 0);
      inside = letter == '[';
      width = 0;
    } else if (!inside) {
      ++total;
    } else {
      width = letter == ',' || letter == '-' ? 0 : width + 1;
      widest = std::max(widest, width);
    }
  }
  return total;
}

/// A remote shell must not take a name for an option, or for anything else.
parsed<void> check_name(std::string_view name) {
  const auto host = name.substr(name.rfind('@') + 1);
  const auto fits = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view{"._-@:%"}.find(letter) != std::string_view::npos;
  };
  if (const auto stray = std::ranges::find_if_not(name, fits); stray != name.end())
    return bad_input("'{}' is not a host's name, because of the '{}'", name, *stray);
  if (host.empty() || name.starts_with('@') || name.starts_with('-') || host.starts_with('-') ||
      all_digits(host))
    return bad_input("'{}' is not a host's name", name);
  return {};
}

/// What follows a name: `4`, `slots=4`, and Open MPI's other words for it.
parsed<void> parse_attributes(std::string_view text, std::optional<int>& slots) {
  std::optional<int> most;
  for (skip_blanks(text); !text.empty(); skip_blanks(text)) {
    const auto word = take_until(text, " \t\f\v=");
    const auto key = detail::lower_case(word);
    const bool limit = key == "max_slots" || key == "max-slots";
    auto count = word;
    if (skip_blanks(text); take_letter(text, '=')) {
      if (!limit && key != "slots" && key != "cpu" && key != "count")
        return bad_input("unknown word '{}'; expected slots=N", word);
      skip_blanks(text);
      count = take_until(text, blanks);
    } else if (!all_digits(word)) {
      return bad_input("unexpected '{}'; expected slots=N, or a comma before another host", word);
    }
    const auto number = parse_slots(count);
    if (!number)
      return tl::unexpected{number.error()};
    if (std::exchange(limit ? most : slots, *number))
      return bad_input("the slots are given twice");
  }
  if (most && slots > most)
    return bad_input("slots={} is more than max_slots={}", *slots, *most);
  slots = slots ? slots : most;
  return {};
}

parsed<void> parse_entry(std::string_view text, host_list& hosts) {
  skip_blanks(text);
  if (auto rest = text; is_ipv6(take_until(rest, blanks)))
    return bad_input("put the IPv6 address '{}' in brackets", take_until(text, blanks));
  const auto pattern = take_until(text, " \t\f\v:");
  if (pattern.empty())
    return bad_input("a host's name is missing");
  if (longest_expansion(pattern) > longest_name)
    return bad_input("a host's name has more than {} characters", longest_name);
  if (std::ranges::count(pattern, '[') > 8)
    return bad_input("a host's name has too many ranges");
  const auto expanded = expand_pattern(pattern);
  if (!expanded)
    return tl::unexpected{expanded.error()};
  std::optional<int> slots;
  if (skip_blanks(text); take_letter(text, ':')) {
    skip_blanks(text);
    const auto number = parse_slots(take_until(text, blanks));
    if (!number)
      return tl::unexpected{number.error()};
    slots = *number;
  }
  for (const auto& name : *expanded)
    if (auto fine = check_name(name); !fine)
      return fine;
  if (auto fine = parse_attributes(text, slots); !fine)
    return fine;
  for (const auto& name : *expanded)
    hosts.push_back({name, slots});
  if (hosts.size() > most_slots)
    return bad_input("there are more than {} hosts", most_slots);
  return {};
}

parsed<void> parse_list(std::string_view text, host_list& hosts) {
  // Such bytes would not show in a message that quotes them.
  const auto unseen = [](char each) {
    return (each < ' ' || each > '~') && blanks.find(each) == blanks.npos;
  };
  if (const auto stray = std::ranges::find_if(text, unseen); stray != text.end())
    return bad_input("column {} has the byte 0x{:02x}, which is not plain ASCII; type it again",
                     stray - text.begin() + 1, static_cast<unsigned char>(*stray));
  do {
    if (auto fine = parse_entry(take_until(text, ","), hosts); !fine)
      return fine;
    take_letter(text, ',');
    skip_blanks(text);
  } while (!text.empty());
  return {};
}

} // namespace

parsed<host_list> parse_hosts(std::string_view text) {
  host_list hosts;
  return parse_list(text, hosts).map([&] { return std::move(hosts); });
}

parsed<host_list> read_host_file(const std::string& path) {
  const auto contents = detail::read_text(path, host_file_limit);
  if (!contents)
    return bad_input("{}: {}", path, contents.error());
  host_list hosts;
  for (int number = 0; auto line : detail::split_text(*contents, '\n')) {
    ++number;
    // Files that were joined with `cat` have a byte-order mark on later lines too.
    if (line.starts_with(byte_order_mark))
      line.remove_prefix(byte_order_mark.size());
    line = line.substr(0, line.find('#'));
    if (line.find_first_not_of(blanks) == line.npos)
      continue;
    if (const auto fine = parse_list(line, hosts); !fine)
      return bad_input("{}:{}: {}", path, number, fine.error());
  }
  if (hosts.empty())
    return bad_input("{}: the file names no host", path);
  return hosts;
}

parsed<std::vector<std::string>> place_ranks(const host_list& hosts, std::optional<int> size) {
  std::int64_t slots = 0;
  for (const auto& each : hosts)
    slots += each.slots.value_or(1);
  const std::int64_t ranks = size ? *size : slots;
  if (ranks > most_slots)
    return bad_input("a job has {} ranks at most, not {}", most_slots, ranks);
  const bool stated = std::ranges::any_of(hosts, [](const auto& each) { return bool{each.slots}; });
  if (ranks > slots && stated)
    return bad_input("-n asks for {} ranks, but the hosts have {} slots", ranks, slots);

  names placed;
  for (std::int64_t index = 0; index < std::ssize(hosts); ++index) {
    const std::int64_t share = ranks > slots ? ranks / slots + (index < ranks % slots ? 1 : 0)
                                             : hosts[index].slots.value_or(1);
    placed.insert(placed.end(), std::min(share, ranks - std::ssize(placed)), hosts[index].name);
  }
  return placed;
}

} // namespace tutti::cli
