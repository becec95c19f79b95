#include "actors/remote/warning_log.hpp"

#include "actors/core/default_log.hpp"
#include "runtime/progress/driver.hpp"

#include <fmt/core.h>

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

void warning_log::warn(std::string text, warning_kind kind) {
  if (pass_on)
    return pass_on(text, kind);
  text = as_one_line(std::move(text));
  if (on_warning_)
    return tell_handler(text);
  if (kind != warning_kind::peer_lost)
    log_to_standard_error(kind, fmt::format("tutti: rank {}: {}", rank_, text));
  if (kept_.size() < most_kept && std::ranges::find(kept_, text) == kept_.end())
    kept_.push_back(std::move(text));
}

void warning_log::log_to(warning_handler handler) {
  on_warning_ = std::move(handler);
  if (on_warning_)
    for (const std::string& each : std::exchange(kept_, {}))
      tell_handler(each);
}

// The scope has no name, since a warning about this handler would never end.
void warning_log::tell_handler(const std::string& line) const {
  const user_code scope{nullptr};
  on_warning_(line);
}

void warning_log::dead_letters(const error& why, std::uint64_t count) {
  lost_ += count;
  if (!on_dead_letters)
    return warn("messages without a sender were lost: " + why.message(),
                warning_kind::lost_message);
  const user_code scope{"the handler of dead letters"};
  on_dead_letters(why, count);
}

} // namespace tutti::detail
