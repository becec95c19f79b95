#pragma once

#include <tutti/node.hpp>

#include <vector>

namespace tutti::detail {

/// Tells the user what no actor and no request can be told. It runs in errands.
class reporter {
public:
  void warn(std::string text);
  void dead_letters(const error& why, std::uint64_t count);

  /// `handler` may be null. If not, it first gets the lines that had nowhere to go.
  void log_to(warning_handler handler);

  dead_letter_handler on_dead_letters;

  std::uint64_t lost() const { return lost_; }

private:
  warning_handler on_warning_;
  std::vector<std::string> kept_;
  std::uint64_t lost_ = 0;
};

} // namespace tutti::detail
