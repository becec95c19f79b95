#pragma once

#include <tutti/node.hpp>

#include <set>

namespace tutti::detail {

/// Tells the user what no actor and no request can be told. It runs in errands.
class reporter {
public:
  void warn(const std::string& text);
  void dead_letters(const error& why, std::uint64_t count);

  warning_handler on_warning;
  dead_letter_handler on_dead_letters;

  std::uint64_t lost() const { return lost_; }

private:
  std::set<std::string> printed_;
  std::uint64_t lost_ = 0;
};

} // namespace tutti::detail
