#pragma once

// `[[likely]]` marks a whole statement, and so says nothing about each test in a condition. These
// let the usual path run straight through. That matters most after a long pause, when the processor
// has forgotten the branches, and guesses wrong at each one that jumps.

namespace tutti::detail {

[[gnu::always_inline]] constexpr bool usually(bool condition) {
  return __builtin_expect(condition, true);
}

[[gnu::always_inline]] constexpr bool rarely(bool condition) {
  return __builtin_expect(condition, false);
}

} // namespace tutti::detail
