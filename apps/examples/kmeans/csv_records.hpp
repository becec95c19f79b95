#pragma once

// From the bytes of a CSV file to its records. ICU decodes the text, and libcsv splits it.

#include <tl/expected.hpp>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <csv.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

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

/// The fields of one row, without their quotes.
struct record {
  std::size_t line;
  std::vector<std::string> fields;

  std::string_view operator[](std::size_t column) const {
    return column < fields.size() ? std::string_view{fields[column]} : "";
  }
};

/// The text of a file, with every line ended by '\n'. A file with a byte-order mark is converted to
/// UTF-8. Any other keeps its bytes, since numbers are the same in UTF-8 and in Latin-1.
inline std::string decode(std::string bytes) {
  std::int32_t mark = 0;
  UErrorCode status = U_ZERO_ERROR;
  const auto size = static_cast<std::int32_t>(std::min<std::size_t>(bytes.size(), INT32_MAX));
  if (const char* encoding = ucnv_detectUnicodeSignature(bytes.data(), size, &mark, &status)) {
    const icu::UnicodeString text{&bytes[mark], size - mark, encoding};
    bytes.clear();
    text.toUTF8String(bytes);
  }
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

/// Takes records off the front of decoded text. It gives libcsv the text up to one delimiter or
/// line end at a time, so that it knows where a field with a stray quote began.
class record_parser {
public:
  explicit record_parser(char delimiter) : ends_{delimiter, '\n'} {
    csv_init(&parser_, CSV_STRICT | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
    csv_set_delim(&parser_, static_cast<unsigned char>(delimiter));
    csv_set_blk_size(&parser_, 1 << 16);
  }
  record_parser(const record_parser&) = delete;
  ~record_parser() { csv_free(&parser_); }

  /// The record on `line`, which is moved on past each line break inside quotes.
  parsed<record> take(std::string_view& text, std::size_t& line) {
    record row{line};
    for (bool more = true; more;) {
      const auto end = parse_field(text);
      if (!end)
        return reject(line, "a quote is opened and never closed");
      // A run of spaces is one delimiter.
      if (field_ || ends_[0] != ' ')
        row.fields.emplace_back(trimmed(field_.value_or("")));
      line += static_cast<std::size_t>(std::ranges::count(text.substr(0, *end), '\n'));
      more = text[*end] != '\n';
      text.remove_prefix(*end + 1);
    }
    return row;
  }

private:
  /// Sets `field_` from the front of `text`, and returns where it ends, unless a quote stays open.
  std::optional<std::size_t> parse_field(std::string_view text) {
    field_.reset();
    field_ended_ = false;
    for (std::size_t from = 0, end = 0; (end = text.find_first_of(ends_, from)) != text.npos;
         from = end + 1) {
      const auto stop =
          from + csv_parse(&parser_, &text[from], end + 1 - from, on_field, on_row, this);
      if (field_ended_)
        return end;
      if (stop > end)
        continue;
      // libcsv has stopped at a stray quote, as in `5" nail`. Such a field is taken as it stands.
      csv_fini(&parser_, on_field, nullptr, this);
      if (trimmed(text.substr(stop, end - stop)).empty())
        return end;
      field_ = text.substr(0, end);
      return field_->find('\n') == std::string::npos ? std::optional{end} : std::nullopt;
    }
    return std::nullopt;
  }

  static void on_field(void* data, std::size_t size, void* self) {
    if (data != nullptr)
      static_cast<record_parser*>(self)->field_.emplace(static_cast<const char*>(data), size);
    on_row(0, self);
  }

  static void on_row(int, void* self) { static_cast<record_parser*>(self)->field_ended_ = true; }

  std::string ends_;
  csv_parser parser_{};
  /// Nothing for a field that is empty and has no quotes.
  std::optional<std::string> field_;
  bool field_ended_ = false;
};

/// Up to `most` records of decoded text, without empty fields at their ends. Empty records and
/// comments are left out.
inline parsed<std::vector<record>> split(std::string_view text, char delimiter, std::size_t most) {
  record_parser parser{delimiter};
  std::vector<record> records;
  for (std::size_t line = 1; !text.empty() && records.size() < most; ++line) {
    // "#,x,y" is a header, and "#1,2,3" a row with a label.
    const bool comment = text.starts_with("# ") || text.starts_with("#\n");
    if (comment || (line == 1 && text.starts_with("sep="))) {
      text.remove_prefix(text.find('\n') + 1);
      continue;
    }
    auto row = parser.take(text, line);
    if (!row)
      return tl::unexpected{row.error()};
    while (!row->fields.empty() && row->fields.back().empty())
      row->fields.pop_back();
    if (!row->fields.empty())
      records.push_back(std::move(*row));
  }
  return records;
}

} // namespace kmeans::csv
