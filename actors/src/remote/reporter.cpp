#include "remote/reporter.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

constexpr std::size_t most_kept = 100;
constexpr std::size_t longest_line = 1000;

// Part of the text may be a peer's, and must not pass for another line of the host's log.
std::string as_one_line(std::string text) {
  text.resize(std::min(text.size(), longest_line));
  std::ranges::replace_if(text, [](unsigned char each) { return each < ' ' || each == 0x7f; }, ' ');
  return text;
}

} // namespace

void reporter::warn(std::string text) {
  text = as_one_line(std::move(text));
  if (on_warning_)
    on_warning_(text);
  else if (kept_.size() < most_kept && std::ranges::find(kept_, text) == kept_.end())
    kept_.push_back(std::move(text));
}

void reporter::log_to(warning_handler handler) {
  on_warning_ = std::move(handler);
  for (std::string& each : std::exchange(kept_, {}))
    warn(std::move(each));
}

void reporter::dead_letters(const error& why, std::uint64_t count) {
  lost_ += count;
  if (on_dead_letters)
    on_dead_letters(why, count);
  else
    warn("messages without a sender were lost: " + why.message());
}

} // namespace tutti::detail
