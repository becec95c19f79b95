#pragma once

#include <tl/expected.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// How the names and values of settings are spelt.

namespace tutti::detail {

/// A value, or what is wrong with its text.
template <class T>
using parsed = tl::expected<T, std::string>;

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);

/// The one of `words` that `text` most likely stands for, if any is near.
std::optional<std::string_view> closest(std::string_view text,
                                        std::span<const std::string_view> words);

/// The index of `text` in `words`, which are in lower case.
parsed<std::size_t> parse_word(std::string_view text, std::span<const std::string_view> words);

parsed<bool> parse_flag(std::string_view text);

/// What a number measures, which decides its units.
enum class measure { count, bytes, nanoseconds };

/// Reads a number with its unit, such as "64KiB" or "1.5s", that lies from `least` to `most`.
parsed<std::int64_t> parse_number(std::string_view text, measure of, std::int64_t least,
                                  std::int64_t most);

/// Writes a number in the largest unit that keeps it whole.
std::string print_number(std::int64_t value, measure of);

} // namespace tutti::detail
