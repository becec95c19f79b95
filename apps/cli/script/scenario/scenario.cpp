#include "apps/cli/script/scenario/scenario.hpp"

#include "runtime/base/number_ranges.hpp"
#include "runtime/base/printable.hpp"
#include "runtime/settings/setting_text.hpp"

#include <fmt/format.h>

#include <cstring>

namespace tutti::cli::script {

std::string selection::describe() const {
  return how == kind::any ? "any rank" : in_words("rank", ranks);
}

bool exit_rule::admits(wait_status end) const {
  if (any_failure && end.status() != 0)
    return true;
  return end.signal() != 0 ? signals.contains(end.signal()) : statuses.contains(end.status());
}

std::string exit_rule::describe() const {
  std::vector<std::string> ways;
  for (const int status : statuses)
    ways.push_back(fmt::format("status {}", status));
  for (const int number : signals)
    ways.push_back(signal_name(number));
  if (any_failure)
    ways.emplace_back("a failure");
  return fmt::to_string(fmt::join(ways, " or "));
}

int scenario::host_of(int rank) const {
  if (rank >= ranks)
    return further[rank - ranks].host;
  const int block = ranks / hosts;
  const int longer = ranks % hosts;
  return rank < longer * (block + 1) ? rank / (block + 1) : (rank - longer) / block;
}

std::string scenario::place(int line) const {
  const auto file = detail::printable(path);
  return line > 0 ? fmt::format("{}:{}", file, line) : file;
}

std::string signal_name(int number) {
  const char* name = ::sigabbrev_np(number);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", number);
}

std::string in_words(wait_status end) {
  return end.signal() != 0 ? "was killed by " + signal_name(end.signal()) : end.describe();
}

std::string in_words(duration time) {
  return detail::print_number(time.count(), detail::measure::nanoseconds);
}

std::string in_words(std::string_view noun, const numbers& which) {
  return fmt::format("{}{} {}", noun, which.size() == 1 ? "" : "s", detail::as_ranges(which));
}

} // namespace tutti::cli::script
