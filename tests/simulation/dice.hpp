#pragma once

#include "runtime/base/clock.hpp"

#include <random>

namespace tutti::test {

/// The standard fixes the engine's numbers but not the distributions', so a seed replays anywhere
/// only with these.
class dice {
public:
  explicit dice(std::uint64_t seed) : engine_(seed) {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  detail::duration up_to(detail::duration longest) {
    return detail::duration{engine_() % longest.count()};
  }

private:
  std::mt19937_64 engine_;
};

} // namespace tutti::test
