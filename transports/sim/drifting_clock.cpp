#include "transports/sim/sim.hpp"

namespace tutti::detail::sim {

namespace {

constexpr std::int64_t million = 1'000'000;

} // namespace

time_point drifting_clock::reading_at(time_point true_time) const {
  // In two parts, as the product would overflow.
  const duration since = true_time.time_since_epoch();
  return true_time + since / million * drift_ + since % million * drift_ / million;
}

time_point drifting_clock::true_time_of(time_point reading) const {
  if (drift_ == 0)
    return reading;
  const duration shown = reading.time_since_epoch();
  const std::int64_t rate = million + drift_;
  if (shown / rate >= duration::max() / million / 2)
    return time_point::max();
  // Rounding may leave this off by a little, to either side.
  time_point found{shown / rate * million + shown % rate * million / rate};
  while (reading_at(found) < reading)
    found += duration{1};
  while (reading_at(found - duration{1}) >= reading)
    found -= duration{1};
  return found;
}

} // namespace tutti::detail::sim
