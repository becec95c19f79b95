#include "csv.hpp"

#include "csv_records.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <optional>

#include <strings.h>

namespace kmeans {
namespace {

using namespace csv;
using rows = std::span<const record>;

/// The records that decide the delimiter and the header.
constexpr std::size_t sample_size = 200;

/// Beyond this, sums of squares could overflow.
constexpr double largest_value = 1e100;

/// The value of `text` if its decimal mark is `mark`. The other mark, a space or an apostrophe
/// may set off thousands.
std::optional<double> to_number(std::string_view text, char mark) {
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

bool is_number(std::string_view text) {
  return to_number(text, '.') || to_number(text, ',');
}

std::string quote(std::string_view text) {
  constexpr std::size_t most = 40;
  return '"' + std::string{text.substr(0, most)} + (text.size() > most ? "...\"" : "\"");
}

parsed<std::string> read_bytes(const std::string& path) {
  std::ifstream file{path, std::ios::binary};
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (const auto count = file.read(block.data(), block.size()).gcount())
    bytes.append(block.data(), count);
  if (!file.eof())
    return reject(0, std::strerror(errno));
  return bytes;
}

/// The delimiter that yields the most numbers. Commas lose a tie, since they may be decimal marks,
/// and spaces count only where nothing else divides most rows.
char choose_delimiter(std::string_view text) {
  if (text.starts_with("sep=") && text[4] != '\n')
    return text[4];
  char best = 0;
  std::ptrdiff_t most_numbers = -1;
  for (const char candidate : {'\t', ';', '|', ',', ' '}) {
    const auto records = split(text, candidate, sample_size);
    if (!records || (candidate == ' ' && best != 0))
      continue;
    std::ptrdiff_t numbers = 0;
    std::size_t divided = 0;
    for (const auto& row : *records) {
      numbers += std::ranges::count_if(row.fields, is_number);
      divided += row.fields.size() > 1 ? 1 : 0;
    }
    if (divided > 0 && 2 * divided >= records->size() && numbers > most_numbers) {
      best = candidate;
      most_numbers = numbers;
    }
  }
  return best != 0 ? best : ',';
}

/// Works out which rows and columns of a file are data, and reads them.
class reader {
public:
  reader(rows records, char delimiter) : data_(records), delimiter_(delimiter) {}

  parsed<table> read() && {
    find_numeric_columns();
    if (numeric_.empty())
      return reject(0, data_.empty() ? "the file has no rows" : "no column holds numbers");
    take_header();
    drop_total();
    name_columns();
    return find_decimal_mark().and_then([this] { return read_points(); }).map([this] {
      return std::move(result_);
    });
  }

private:
  /// A column is numeric if at least half of what it holds is, in rows that have any number.
  void find_numeric_columns() {
    std::vector<std::ptrdiff_t> lead;
    std::vector<std::size_t> rows_of_width;
    for (const auto& row : data_) {
      if (std::ranges::none_of(row.fields, is_number))
        continue;
      lead.resize(std::max(lead.size(), row.fields.size()));
      rows_of_width.resize(lead.size() + 1);
      ++rows_of_width[row.fields.size()];
      for (std::size_t column = 0; column < row.fields.size(); ++column)
        if (!row[column].empty())
          lead[column] += is_number(row[column]) ? 1 : -1;
    }
    width_ = std::ranges::max_element(rows_of_width) - rows_of_width.begin();
    for (std::size_t column = 0; column < lead.size(); ++column)
      if (lead[column] >= 0 &&
          std::ranges::any_of(data_, [column](const auto& row) { return is_number(row[column]); }))
        numeric_.push_back(column);
  }

  /// The header is the first row with a name for every usual numeric column, if no data is above
  /// it. A first column may lack its name.
  void take_header() {
    const auto usual = std::span{numeric_.begin(), std::ranges::lower_bound(numeric_, width_)};
    for (std::size_t i = 0; i < std::min(data_.size(), sample_size); ++i) {
      const auto& row = data_[i];
      if (std::ranges::all_of(usual, [&](auto column) { return is_number(row[column]); }))
        return;
      if (std::ranges::all_of(usual, [&](auto column) {
            return row[column].empty() ? column == 0 : !is_number(row[column]);
          })) {
        if (i > 0)
          notice("skipping what is above the header on line " + std::to_string(row.line));
        header_ = &row;
        data_ = data_.subspan(i + 1);
        return;
      }
    }
  }

  /// A spreadsheet's row of totals would pass for one far-off point.
  void drop_total() {
    const auto is_total = [](const record& row) {
      const std::string label{row[0].substr(0, row[0].find(':'))};
      return std::ranges::any_of(std::array{"total", "totals", "grand total", "sum"},
                                 [&](auto word) { return strcasecmp(label.c_str(), word) == 0; });
    };
    if (data_.size() > 1 && std::ranges::count_if(data_, is_total) == 1 && is_total(data_.back())) {
      notice("skipping line " + std::to_string(data_.back().line) + ", which holds totals");
      data_ = data_.first(data_.size() - 1);
    }
  }

  void name_columns() {
    if (header_ != nullptr)
      width_ = header_->fields.size();
    const bool numbered =
        header_ != nullptr && (*header_)[0].empty() && numeric_.size() > 1 && numeric_[0] == 0;
    if (numbered) {
      notice("skipping column 1, which has no name, as row numbers");
      numeric_.erase(numeric_.begin());
    }
    for (std::size_t column = numbered ? 1 : 0; column < width_; ++column) {
      const auto name = header_ != nullptr ? (*header_)[column] : "";
      if (std::ranges::binary_search(numeric_, column))
        result_.columns.push_back(name.empty() ? "column_" + std::to_string(column + 1)
                                               : std::string{name});
      else
        notice("skipping " + describe(column) + ", which does not hold numbers");
    }
  }

  /// The first number that can be read in one way only decides. Failing that, the delimiter may.
  parsed<void> find_decimal_mark() {
    std::optional<problem> doubt;
    for (const auto& row : data_) {
      for (const auto column : numeric_) {
        const auto with_point = to_number(row[column], '.');
        const auto with_comma = to_number(row[column], ',');
        if (with_point.has_value() != with_comma.has_value()) {
          mark_ = with_point ? '.' : ',';
          return {};
        }
        if (with_point != with_comma && !doubt &&
            (delimiter_ == ';' || row[column].find(',') != std::string_view::npos))
          doubt = {row.line, quote(row[column]) + " may have decimals or thousands; save the "
                                                  "file without thousands separators, with commas "
                                                  "between fields and decimal points"};
      }
    }
    if (doubt)
      return tl::unexpected{*doubt};
    return {};
  }

  parsed<void> read_points() {
    result_.points.dimensions = numeric_.size();
    for (const auto& row : data_) {
      if (header_ != nullptr && row.fields == header_->fields) {
        notice("skipping line " + std::to_string(row.line) + ", which repeats the header");
        continue;
      }
      if (row.fields.size() > width_ && (header_ != nullptr || numeric_.back() >= width_))
        return reject(row.line, "there are " + std::to_string(row.fields.size()) + " fields, but " +
                                    (header_ != nullptr ? "the header has " : "most rows have ") +
                                    std::to_string(width_));
      if (row.fields.size() < width_ && std::ranges::none_of(row.fields, is_number))
        return reject(row.line, quote(row[0]) +
                                    " begins neither a row of numbers nor a header of " +
                                    std::to_string(width_) + " columns");
      for (const auto column : numeric_) {
        if (column >= width_)
          break; // the row that has this column is rejected when its turn comes
        const auto value = to_number(row[column], mark_);
        if (!value || std::abs(*value) > largest_value)
          return reject(row.line, describe(column) + ": " + fault_of(row[column]));
        result_.points.values.push_back(*value);
      }
    }
    if (result_.columns.size() != numeric_.size() || result_.points.values.empty())
      return reject(0, "no row of numbers fits the header");
    return {};
  }

  std::string fault_of(std::string_view field) const {
    if (field.empty())
      return "the value is missing";
    if (to_number(field, mark_))
      return quote(field) + " is too large";
    if (is_number(field))
      return quote(field) + " does not have the decimal " + (mark_ == '.' ? "point" : "comma") +
             " of the numbers before it";
    return quote(field) + " is not a number";
  }

  std::string describe(std::size_t column) const {
    const auto name = header_ != nullptr ? (*header_)[column] : "";
    return "column " + std::to_string(column + 1) + (name.empty() ? "" : " (" + quote(name) + ")");
  }

  void notice(std::string text) { result_.notices.push_back(std::move(text)); }

  rows data_;
  char delimiter_;
  char mark_ = '.';
  const record* header_ = nullptr;
  std::size_t width_ = 0;
  std::vector<std::size_t> numeric_;
  table result_;
};

parsed<table> parse(const std::string& text) {
  const char delimiter = choose_delimiter(text);
  auto found = split(text, delimiter, text.size()).and_then([delimiter](const auto& records) {
    return reader{records, delimiter}.read();
  });
  // A line and a column would mean nothing to someone who gave a spreadsheet or an archive.
  if (!found && std::ranges::any_of(text, [](unsigned char each) { return each < '\a'; }))
    return reject(0, "this is not UTF-8 or UTF-16 text; save it as CSV");
  return found;
}

} // namespace

tl::expected<table, std::string> read_csv(const std::string& path) {
  auto found = read_bytes(path).map(decode).and_then(parse);
  if (!found) {
    const auto& [line, cause] = found.error();
    return tl::unexpected{path + (line == 0 ? "" : ", line " + std::to_string(line)) + ": " +
                          cause};
  }
  for (auto& notice : found->notices)
    notice.insert(0, path + ": ");
  return std::move(*found);
}

} // namespace kmeans
