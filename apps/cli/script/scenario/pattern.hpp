#pragma once

#include <tl/expected.hpp>

#include <memory>
#include <string>
#include <string_view>

namespace tutti::cli::script {

/// A regular expression. PCRE2 runs it, since `std::regex` overflows the stack on a long line.
class pattern {
public:
  static tl::expected<pattern, std::string> compile(const std::string& source);

  const std::string& source() const { return source_; }

  /// Whether it matches somewhere in `line`, which may hold any bytes. Throws a `runtime_error` if
  /// the search is too costly.
  bool found_in(std::string_view line) const;

private:
  struct program;

  std::string source_;
  std::shared_ptr<const program> program_;
};

} // namespace tutti::cli::script
