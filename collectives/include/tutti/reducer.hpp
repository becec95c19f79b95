#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace tutti {

namespace detail {

enum class reduction : std::uint8_t { sum, product, min, max };

enum class number_type : std::uint8_t { i8, i16, i32, i64, u8, u16, u32, u64, f32, f64 };

template <class T>
concept number = std::is_arithmetic_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8;

template <number T>
constexpr number_type number_type_of() {
  if constexpr (std::is_floating_point_v<T>)
    return sizeof(T) == 4 ? number_type::f32 : number_type::f64;
  else
    return static_cast<number_type>(std::countr_zero(sizeof(T)) + (std::is_signed_v<T> ? 0 : 4));
}

} // namespace detail

/// How an allreduce combines the ranks' elements. Integers wrap round.
class reducer {
public:
  constexpr explicit reducer(detail::reduction kind) : kind_(kind) {}

private:
  friend class communicator;
  detail::reduction kind_;
};

inline constexpr reducer sum{detail::reduction::sum};
inline constexpr reducer product{detail::reduction::product};
inline constexpr reducer min{detail::reduction::min};
inline constexpr reducer max{detail::reduction::max};

} // namespace tutti
