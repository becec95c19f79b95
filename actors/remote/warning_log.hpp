#pragma once

#include "actors/core/default_log.hpp"
#include "actors/core/warnings.hpp"
#include "runtime/progress/driver.hpp"

#include <tutti/node.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace tutti::detail {

/// Passes warnings and dead letters to the user's handlers, or else to standard error. It runs in
/// callbacks.
class warning_log {
public:
  using relay = std::function<void(const std::string& text, warning_kind kind)>;

  explicit warning_log(int own_rank) : rank_(own_rank) {}

  void warn(std::string text, warning_kind kind = warning_kind::other) {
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

  /// For users' code that has outlasted `stall_limit`.
  void warn_of_stall(std::string text) {
    ++stalls_;
    warn(std::move(text), warning_kind::slow_callback);
  }

  void dead_letters(const error& why, std::uint64_t count) {
    lost_ += count;
    if (!on_dead_letters)
      return warn("messages without a sender were lost: " + why.message(),
                  warning_kind::lost_message);
    const user_code scope{"the handler of dead letters"};
    on_dead_letters(why, count);
  }

  /// `handler` may be null. If not, it first gets the lines that were logged without a handler.
  void log_to(warning_handler handler) {
    on_warning_ = std::move(handler);
    if (on_warning_)
      for (const std::string& each : std::exchange(kept_, {}))
        tell_handler(each);
  }

  dead_letter_handler on_dead_letters;

  /// If set, it gets every warning, and this log keeps none.
  relay pass_on;

  std::uint64_t lost() const { return lost_; }
  std::uint64_t stalls() const { return stalls_; }

private:
  static constexpr std::size_t most_kept = 100;
  static constexpr std::size_t longest_line = 1000;

  // Part of the text may be a peer's, and must not pass for another line of the host's log.
  static std::string as_one_line(std::string text) {
    text.resize(std::min(text.size(), longest_line));
    std::ranges::replace_if(
        text, [](unsigned char each) { return each < ' ' || each == 0x7f; }, ' ');
    return text;
  }

  // The scope has no name, since a warning about this handler would never end.
  void tell_handler(const std::string& line) const {
    const user_code scope{nullptr};
    on_warning_(line);
  }

  int rank_;
  warning_handler on_warning_;
  std::vector<std::string> kept_;
  std::uint64_t lost_ = 0;
  std::uint64_t stalls_ = 0;
};

} // namespace tutti::detail
