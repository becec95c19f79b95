#pragma once

#include "actors/core/warnings.hpp"

#include <tutti/node.hpp>

#include <vector>

namespace tutti::detail {

/// Passes warnings and dead letters to the user's handlers, or else to standard error. It runs in
/// callbacks.
class warning_log {
public:
  using relay = std::function<void(const std::string& text, warning_kind kind)>;

  explicit warning_log(int own_rank) : rank_(own_rank) {}

  void warn(std::string text, warning_kind kind = warning_kind::other);

  /// For users' code that has outlasted `stall_limit`.
  void warn_of_stall(std::string text) {
    ++stalls_;
    warn(std::move(text), warning_kind::slow_callback);
  }

  void dead_letters(const error& why, std::uint64_t count);

  /// `handler` may be null. If not, it first gets the lines that were logged without a handler.
  void log_to(warning_handler handler);

  dead_letter_handler on_dead_letters;

  /// If set, it gets every warning, and this log keeps none.
  relay pass_on;

  std::uint64_t lost() const { return lost_; }
  std::uint64_t stalls() const { return stalls_; }

private:
  void tell_handler(const std::string& line) const;

  int rank_;
  warning_handler on_warning_;
  std::vector<std::string> kept_;
  std::uint64_t lost_ = 0;
  std::uint64_t stalls_ = 0;
};

} // namespace tutti::detail
