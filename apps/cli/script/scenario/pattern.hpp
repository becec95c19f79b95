#pragma once

#include <fmt/format.h>
#include <tl/expected.hpp>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include <pcre2.h>

namespace tutti::cli::script {

/// A regular expression. PCRE2 runs it, since `std::regex` overflows the stack on a long line.
class pattern {
public:
  static tl::expected<pattern, std::string> compile(const std::string& source) {
    int error_code = 0;
    PCRE2_SIZE offset = 0;
    pattern made;
    made.source_ = source;
    made.code_.reset(::pcre2_compile(units_of(source), source.size(),
                                     PCRE2_UTF | PCRE2_MATCH_INVALID_UTF, &error_code, &offset,
                                     nullptr),
                     ::pcre2_code_free);
    if (!made.code_)
      return tl::unexpected{
          fmt::format("'{}' is not a regular expression: {}", source, pcre_text(error_code))};
    made.scratch_.reset(::pcre2_match_data_create(1, nullptr), ::pcre2_match_data_free);
    return made;
  }

  const std::string& source() const { return source_; }

  /// Whether it matches somewhere in `line`, which may hold any bytes. Throws a `runtime_error` if
  /// the search is too costly.
  bool found_in(std::string_view line) const {
    const int found =
        ::pcre2_match(code_.get(), units_of(line), line.size(), 0, 0, scratch_.get(), nullptr);
    if (found < PCRE2_ERROR_NOMATCH)
      throw std::runtime_error{fmt::format("look for '{}' in a line of {} bytes: {}", source_,
                                           line.size(), pcre_text(found))};
    return found >= 0;
  }

private:
  static PCRE2_SPTR units_of(std::string_view text) {
    return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
  }

  static std::string pcre_text(int error_code) {
    PCRE2_UCHAR text[256] = {};
    ::pcre2_get_error_message(error_code, text, sizeof text);
    return reinterpret_cast<const char*>(text);
  }

  std::string source_;
  std::shared_ptr<pcre2_code> code_;
  std::shared_ptr<pcre2_match_data> scratch_;
};

} // namespace tutti::cli::script
