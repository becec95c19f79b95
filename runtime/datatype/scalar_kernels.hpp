#pragma once

// What each built-in reducer means, an element at a time. This code serves processors without
// vectors, the ends of runs, and `located` elements.

#include <tutti/reducer.hpp>

#include <cmath>
#include <limits>

namespace tutti::detail::scalar {

using enum reducer_kind;

/// Replaces any NaN with one fixed NaN, since the one that an instruction yields depends on the
/// processor and on the order of its operands.
template <class T>
T canonical_nan(T value) {
  return std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : value;
}

template <reducer_kind Kind, integer T>
T combine(T a, T b) {
  // Narrow types would be promoted to `int`, whose overflow is undefined.
  using wide = std::common_type_t<std::make_unsigned_t<T>, unsigned>;
  if constexpr (Kind == sum)
    return static_cast<T>(wide{a} + wide{b});
  else if constexpr (Kind == product)
    return static_cast<T>(wide{a} * wide{b});
  else if constexpr (Kind == min)
    return b < a ? b : a;
  else if constexpr (Kind == max)
    return a < b ? b : a;
  else if constexpr (Kind == logical_and)
    return (a != 0) & (b != 0);
  else if constexpr (Kind == logical_or)
    return (a | b) != 0;
  else if constexpr (Kind == logical_xor)
    return (a != 0) != (b != 0);
  else if constexpr (Kind == bitwise_and)
    return a & b;
  else if constexpr (Kind == bitwise_or)
    return a | b;
  else
    return a ^ b;
}

template <reducer_kind Kind, real_number T>
T combine(T a, T b) {
  if constexpr (!std::is_floating_point_v<T>) {
    return T{combine<Kind, float>(a, b)};
  } else if constexpr (Kind == sum) {
    return canonical_nan(a + b);
  } else if constexpr (Kind == product) {
    return canonical_nan(a * b);
  } else {
    if (std::isunordered(a, b))
      return std::numeric_limits<T>::quiet_NaN();
    if (a == b) // they may be zeros of either sign
      return std::signbit(a) == (Kind == min) ? a : b;
    return Kind == min ? (a < b ? a : b) : (a < b ? b : a);
  }
}

template <reducer_kind Kind, complex_number T>
  requires(Kind == product)
T combine(T a, T b) {
  return {canonical_nan(a.real() * b.real() - a.imag() * b.imag()),
          canonical_nan(a.real() * b.imag() + a.imag() * b.real())};
}

template <reducer_kind Kind, class T>
bool beats(located<T> a, located<T> b) {
  if constexpr (real_number<T>) {
    const bool a_is_nan = a.value != a.value;
    const bool b_is_nan = b.value != b.value;
    if (a_is_nan || b_is_nan)
      return a_is_nan && (!b_is_nan || a.index < b.index);
  }
  if (a.value == b.value)
    return a.index < b.index;
  return Kind == min_location ? a.value < b.value : b.value < a.value;
}

/// Never inlined, so that all instruction sets share one copy.
template <reducer_kind Kind, class T>
[[gnu::noinline]] void kernel(std::byte* to, const std::byte* left, const std::byte* right,
                              std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
    T a;
    T b;
    std::memcpy(&a, left + at, sizeof(T));
    std::memcpy(&b, right + at, sizeof(T));
    if constexpr (located_number<T>) {
      // The winner is copied with its padding, so that even those bytes agree between ranks.
      std::memmove(to + at, (beats<Kind>(b, a) ? right : left) + at, sizeof(T));
    } else {
      const T result = combine<Kind>(a, b);
      std::memcpy(to + at, &result, sizeof(T));
    }
  }
}

} // namespace tutti::detail::scalar
