#include "idle_policy.hpp"

#include <algorithm>
#include <set>
#include <thread>

namespace tutti::detail {

namespace {

constexpr int yields_when_crowded = 16;

// After this the thread still polls but yields in between, in case its peer waits for this CPU.
constexpr duration selfish_spin = std::chrono::microseconds{30};

} // namespace

idle_policy idle_policy::choose(duration spin, const std::vector<int>& mine,
                                const std::vector<std::vector<int>>& on_host,
                                std::optional<double> quota) {
  // A yield with nobody to yield to would burn the quota just as spinning does.
  if (spin == duration::zero() || (quota && *quota < static_cast<double>(on_host.size())))
    return {};
  // Ranks that are each bound to a core of their own do not crowd each other.
  std::size_t rivals = 0;
  std::set<int> shared;
  for (const auto& theirs : on_host) {
    if (std::ranges::find_first_of(theirs, mine) != theirs.end()) {
      ++rivals;
      shared.insert(theirs.begin(), theirs.end());
    }
  }
  if (rivals > shared.size())
    return {.yields = yields_when_crowded};
  return {.spin = spin};
}

bool idler::linger_longer() {
  if (policy_.spin == duration::zero()) {
    if (rounds_ > policy_.yields)
      return false;
    std::this_thread::yield();
    return true;
  }
  const auto now = std::chrono::steady_clock::now();
  if (rounds_ == rounds_per_look)
    since_ = now;
  spun_enough_ = now - since_ >= selfish_spin;
  if (now - since_ >= policy_.spin)
    return false;
  if (spun_enough_)
    std::this_thread::yield();
  return true;
}

} // namespace tutti::detail
