#pragma once

// The element types that reductions know, beyond those of the language.

#include <bit>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>

namespace tutti {

namespace detail {

/// Drops the lowest `count` bits, rounding to nearest and ties to even.
constexpr std::uint32_t round_off(std::uint32_t bits, std::uint32_t count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

} // namespace detail

/// IEEE 754's binary16: 5 bits of exponent and 10 of fraction. Compute with it as a `float`.
class float16 {
public:
  float16() = default;

  /// Rounds to nearest, ties to even. From 65520 on that is infinity.
  constexpr explicit float16(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    bits_ = static_cast<std::uint16_t>((bits >> 16 & 0x8000) | narrow(bits & 0x7fff'ffff));
  }

  /// Converts without loss.
  constexpr operator float() const {
    return std::bit_cast<float>((bits_ & 0x8000U) << 16 | widen(bits_ & 0x7fffU));
  }

private:
  // The difference of the two formats' exponent biases, at the place of a float's exponent.
  static constexpr std::uint32_t rebias = (127 - 15) << 23;

  static constexpr std::uint32_t narrow(std::uint32_t magnitude) {
    const std::uint32_t exponent = magnitude >> 23;
    if (magnitude > 0x7f80'0000) // NaN, made quiet so that its fraction is never 0
      return 0x7e00 | (magnitude >> 13 & 0x3ff);
    if (exponent >= 127 + 16)
      return 0x7c00;
    if (exponent >= 127 - 14) // a carry out of the fraction rightly raises the exponent
      return detail::round_off(magnitude - rebias, 13);
    if (exponent >= 127 - 25) // subnormal, in units of 2^-24
      return detail::round_off(0x80'0000 | (magnitude & 0x7f'ffff), 126 - exponent);
    return 0;
  }

  static constexpr std::uint32_t widen(std::uint32_t magnitude) {
    if (magnitude >= 0x7c00) // infinity or NaN
      return 0x7f80'0000 | magnitude << 13;
    if (magnitude >= 0x400)
      return (magnitude << 13) + rebias;
    return std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }

  std::uint16_t bits_;
};

/// The upper half of a `float`: 8 bits of exponent and 7 of fraction. Compute with it as a `float`.
class bfloat16 {
public:
  bfloat16() = default;

  /// Rounds to nearest, ties to even.
  constexpr explicit bfloat16(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (bits & 0x7fff'ffff) > 0x7f80'0000;
    bits_ = static_cast<std::uint16_t>(is_nan ? bits >> 16 | 0x40 : detail::round_off(bits, 16));
  }

  /// Converts without loss.
  constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits_} << 16); }

private:
  std::uint16_t bits_;
};

/// An element for `min_location` and `max_location`, laid out like MPI's pairs. The index means
/// what the program likes: most often a rank.
template <class T>
struct located {
  /// What the reducer compares.
  T value;
  /// Where the value came from. Of equal values, the lower index wins.
  int index;

  friend bool operator==(const located&, const located&) = default;
};

namespace detail {

template <class T, class... Ts>
concept one_of = (std::is_same_v<T, Ts> || ...);

template <class T>
concept integer = std::is_integral_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8;

template <class T>
concept real_number = one_of<T, float16, bfloat16, float, double>;

template <class T>
concept complex_number = one_of<T, std::complex<float>, std::complex<double>>;

template <class T>
concept ordered_number = integer<T> || real_number<T>;

template <class T>
concept located_number =
    ordered_number<decltype(T::value)> && std::is_same_v<T, located<decltype(T::value)>>;

template <class... Ordered>
using types_around = std::tuple<Ordered..., located<Ordered>..., std::complex<float>,
                                std::complex<double>, bool, std::byte>;

/// A type's code is its place here.
using known_types =
    types_around<std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t,
                 std::uint32_t, std::uint64_t, float16, bfloat16, float, double>;

/// The one code of all other types, and the highest.
inline constexpr std::uint8_t other_type_code = std::tuple_size_v<known_types>;

/// The known type that stands for `T`, such as `std::int64_t` for `long long`.
template <class T>
struct stand_in : std::type_identity<T> {};

// Processors differ in whether `char` and `wchar_t` have a sign, but ranks must not.
template <integer T>
struct stand_in<T>
    : std::tuple_element<std::countr_zero(sizeof(T)) +
                             (std::is_signed_v<T> || one_of<T, char, wchar_t> ? 0 : 4),
                         known_types> {};

template <integer T>
struct stand_in<located<T>> : std::type_identity<located<typename stand_in<T>::type>> {};

/// A number below 32 that is the same on every rank.
template <class T>
  requires std::is_trivially_copyable_v<T>
constexpr std::uint8_t type_code_of() {
  using wanted = typename stand_in<std::remove_cv_t<T>>::type;
  return []<class... Known>(std::tuple<Known...>*) {
    std::uint8_t code = 0;
    static_cast<void>(((std::is_same_v<wanted, Known> || (++code, false)) || ...));
    return code;
  }(static_cast<known_types*>(nullptr));
}

} // namespace detail

} // namespace tutti
