#pragma once

#include "actors/core/warnings.hpp"

#include <tutti/node.hpp>

#include <vector>

namespace tutti::detail {

/// Tells the user what no actor and no request can be told. It runs in errands.
class reporter {
public:
  using relay = std::function<void(const std::string& text, warning_kind kind)>;

  explicit reporter(int own_rank) : rank_(own_rank) {}

  void warn(std::string text, warning_kind kind = warning_kind::other);
  void dead_letters(const error& why, std::uint64_t count);

  /// `handler` may be null. If not, it first gets the lines that had nowhere to go.
  void log_to(warning_handler handler);

  dead_letter_handler on_dead_letters;

  /// If set, it gets every warning, and this reporter keeps no log.
  relay pass_on;

  std::uint64_t lost() const { return lost_; }

private:
  void tell_handler(const std::string& line) const;

  int rank_;
  warning_handler on_warning_;
  std::vector<std::string> kept_;
  std::uint64_t lost_ = 0;
};

} // namespace tutti::detail
