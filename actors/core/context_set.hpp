#pragma once

#include "actors/core/envelope.hpp"

#include <algorithm>
#include <vector>

namespace tutti::detail {

/// A set of contexts. It is kept as runs, so that its size follows the contexts that are not in it.
class context_set {
public:
  bool contains(context_id context) const {
    const auto next = first_ending_from(static_cast<std::uint32_t>(context));
    return next != runs_.end() && next->first <= static_cast<std::uint32_t>(context);
  }

  void insert(context_id context) {
    if (contains(context))
      return;
    const auto number = static_cast<std::uint32_t>(context);
    auto added = runs_.insert(first_ending_from(number), {number, number});
    if (const auto next = added + 1; next != runs_.end() && next->first == number + 1) {
      added->last = next->last;
      runs_.erase(next);
    }
    if (added != runs_.begin() && added[-1].last + 1 == number) {
      added[-1].last = added->last;
      runs_.erase(added);
    }
  }

private:
  struct run {
    std::uint32_t first;
    std::uint32_t last;
  };

  std::vector<run>::const_iterator first_ending_from(std::uint32_t number) const {
    return std::ranges::lower_bound(runs_, number, {}, &run::last);
  }

  std::vector<run> runs_;
};

} // namespace tutti::detail
