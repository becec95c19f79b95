#include "remote/reporter.hpp"

#include <cstdio>

namespace tutti::detail {

namespace {

constexpr std::size_t most_printed = 100;

} // namespace

void reporter::warn(const std::string& text) {
  if (on_warning)
    return on_warning(text);
  if (printed_.size() < most_printed && printed_.insert(text).second)
    std::fprintf(stderr, "tutti: %s%s\n", text.c_str(),
                 printed_.size() == most_printed ? " (no more warnings are printed)" : "");
}

void reporter::dead_letters(const error& why, std::uint64_t count) {
  lost_ += count;
  if (on_dead_letters)
    on_dead_letters(why, count);
  else
    warn("messages without a sender were lost: " + why.message());
}

} // namespace tutti::detail
