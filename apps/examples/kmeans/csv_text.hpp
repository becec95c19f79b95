#pragma once

// From the bytes of a file to records, and from a field to a number.

#include <tl/expected.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kmeans::csv {

struct problem {
  std::size_t line; ///< From 1, or 0 for the file as a whole.
  std::string cause;
};

template <class T>
using parsed = tl::expected<T, problem>;

inline auto reject(std::size_t line, std::string cause) {
  return tl::unexpected{problem{line, std::move(cause)}};
}

/// The fields of one row, as views of the text, without their quotes.
struct record {
  std::size_t line;
  std::vector<std::string_view> fields;

  std::string_view operator[](std::size_t column) const {
    return column < fields.size() ? fields[column] : "";
  }
};

inline std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::string text;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const unsigned unit = static_cast<unsigned char>(bytes[big_endian ? i : i + 1]) * 256U +
                          static_cast<unsigned char>(bytes[big_endian ? i + 1 : i]);
    const auto put = [&](auto... parts) { ((text += static_cast<char>(parts)), ...); };
    if (unit < 0x80)
      put(unit);
    else if (unit < 0x800)
      put(0xc0 | unit >> 6, 0x80 | (unit & 0x3f));
    else if (unit < 0xd800 || unit > 0xdfff)
      put(0xe0 | unit >> 12, 0x80 | (unit >> 6 & 0x3f), 0x80 | (unit & 0x3f));
    else
      put('?'); // half of a rare character, which is no part of a number
  }
  return text;
}

/// The text without a byte-order mark, with every line ended by '\n'.
inline parsed<std::string> decode(std::string bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    bytes = from_utf16(std::string_view{bytes}.substr(2), bytes[0] == '\xfe');
  else if (bytes.starts_with("\xef\xbb\xbf"))
    bytes.erase(0, 3);
  if (bytes.find('\0') != std::string::npos)
    return reject(0, "this is not UTF-8 or UTF-16 text; save it as CSV");
  bytes += '\n';
  std::size_t kept = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    if (bytes[i] != '\r' || bytes[i + 1] != '\n')
      bytes[kept++] = bytes[i] == '\r' ? '\n' : bytes[i];
  bytes.resize(kept);
  return bytes;
}

inline std::string_view trimmed(std::string_view text) {
  for (const std::string_view space : {" ", "\t", "\xc2\xa0", " "}) {
    while (text.starts_with(space))
      text.remove_prefix(space.size());
    while (text.ends_with(space))
      text.remove_suffix(space.size());
  }
  return text;
}

/// Takes one field off the front of `text`, up to the delimiter or the line's end.
inline parsed<std::string_view> take_field(std::string_view& text, char delimiter,
                                           std::size_t& line) {
  text.remove_prefix(text.find_first_not_of(' '));
  std::size_t close = 0;
  if (text.front() == '"') {
    // Inside quotes, a doubled quote stands for one.
    while ((close = text.find('"', close + 1)) != text.npos && text[close + 1] == '"')
      ++close;
    if (close == text.npos)
      return reject(line, "a quote is opened and never closed");
  }
  const char ends[] = {delimiter, '\n'};
  const auto whole = text.substr(0, text.find_first_of(ends, close, 2));
  const auto field = trimmed(whole);
  const auto breaks = static_cast<std::size_t>(std::ranges::count(field, '\n'));
  const bool quoted = close != 0 && close + 1 == field.size();
  if (breaks != 0 && !quoted)
    return reject(line, "a quote is opened and never closed");
  line += breaks;
  text.remove_prefix(whole.size());
  return quoted ? trimmed(field.substr(1, close - 1)) : field;
}

/// Up to `most` records of decoded text, without empty fields at their ends. Empty records and
/// comments are left out.
inline parsed<std::vector<record>> split(std::string_view text, char delimiter, std::size_t most) {
  std::vector<record> records;
  for (std::size_t line = 1; !text.empty() && records.size() < most; ++line) {
    // "#,x,y" is a header, and "#1,2,3" a row with a label.
    const bool comment = text.starts_with("# ") || text.starts_with("#\n");
    if (comment || (line == 1 && text.starts_with("sep="))) {
      text.remove_prefix(text.find('\n') + 1);
      continue;
    }
    record row{line};
    for (bool more = true; more; text.remove_prefix(1)) {
      const auto field = take_field(text, delimiter, line);
      if (!field)
        return tl::unexpected{field.error()};
      row.fields.push_back(*field);
      more = text.front() != '\n';
    }
    while (!row.fields.empty() && row.fields.back().empty())
      row.fields.pop_back();
    if (!row.fields.empty())
      records.push_back(std::move(row));
  }
  return records;
}

/// The value of `text` if its decimal mark is `mark`. The other mark, a space or an apostrophe
/// may set off thousands.
inline std::optional<double> to_number(std::string_view text, char mark) {
  const auto take = [&text](std::string_view prefix) {
    const bool found = text.starts_with(prefix);
    text.remove_prefix(found ? prefix.size() : 0);
    return found;
  };
  const auto digits = [&text] {
    return std::min(text.find_first_not_of("0123456789"), text.size());
  };
  const auto take_separator = [&] {
    return take(mark == '.' ? "," : ".") || take(" ") || take("'") || take("\u2019") ||
           take("\u00a0") || take("\u202f");
  };

  std::string plain = take("-") || take("\u2212") ? "-" : "";
  if (plain.empty())
    take("+");
  const bool may_group = digits() >= 1 && digits() <= 3 && text.front() != '0';
  for (;;) {
    plain += text.substr(0, digits());
    text.remove_prefix(digits());
    if (!take_separator())
      break;
    if (!may_group || digits() != 3)
      return std::nullopt;
  }
  if (take({&mark, 1}))
    plain += '.';
  plain += text;

  double value = 0;
  const auto [stop, failure] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  if (failure != std::errc{} || stop != plain.data() + plain.size() || !std::isfinite(value))
    return std::nullopt;
  return value;
}

inline bool is_number(std::string_view text) {
  return to_number(text, '.') || to_number(text, ',');
}

} // namespace kmeans::csv
