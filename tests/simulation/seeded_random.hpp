#pragma once

#include "runtime/base/clock.hpp"

#include <random>

namespace tutti::test {

/// Random choices that replay from a seed anywhere. The standard fixes the engine's numbers, but
/// not those of its distributions.
class seeded_random {
public:
  explicit seeded_random(std::uint64_t seed) : engine_(seed) {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  detail::duration up_to(detail::duration longest) {
    return detail::duration{engine_() % longest.count()};
  }

private:
  std::mt19937_64 engine_;
};

} // namespace tutti::test
