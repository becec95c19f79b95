#include "actors/core/context_set.hpp"

namespace tutti::detail {

void context_set::insert(context_id context) {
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

} // namespace tutti::detail
