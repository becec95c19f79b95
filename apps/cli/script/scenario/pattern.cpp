#include "apps/cli/script/scenario/pattern.hpp"

#include <fmt/format.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <stdexcept>

#include <pcre2.h>

namespace tutti::cli::script {
namespace {

PCRE2_SPTR units_of(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

std::string pcre_text(int error_code) {
  PCRE2_UCHAR text[256] = {};
  ::pcre2_get_error_message(error_code, text, sizeof text);
  return reinterpret_cast<const char*>(text);
}

} // namespace

struct pattern::program {
  std::unique_ptr<pcre2_code, decltype(&::pcre2_code_free)> code{nullptr, ::pcre2_code_free};
  std::unique_ptr<pcre2_match_data, decltype(&::pcre2_match_data_free)> scratch{
      ::pcre2_match_data_create(1, nullptr), ::pcre2_match_data_free};
};

tl::expected<pattern, std::string> pattern::compile(const std::string& source) {
  int error_code = 0;
  PCRE2_SIZE offset = 0;
  auto compiled = std::make_shared<program>();
  compiled->code.reset(::pcre2_compile(units_of(source), source.size(),
                                       PCRE2_UTF | PCRE2_MATCH_INVALID_UTF, &error_code, &offset,
                                       nullptr));
  if (!compiled->code)
    return tl::unexpected{
        fmt::format("'{}' is not a regular expression: {}", source, pcre_text(error_code))};
  pattern made;
  made.source_ = source;
  made.program_ = std::move(compiled);
  return made;
}

bool pattern::found_in(std::string_view line) const {
  const int found = ::pcre2_match(program_->code.get(), units_of(line), line.size(), 0, 0,
                                  program_->scratch.get(), nullptr);
  if (found < PCRE2_ERROR_NOMATCH)
    throw std::runtime_error{fmt::format("look for '{}' in a line of {} bytes: {}", source_,
                                         line.size(), pcre_text(found))};
  return found >= 0;
}

} // namespace tutti::cli::script
