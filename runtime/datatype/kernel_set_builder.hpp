#pragma once

// Fills a `kernel_set`, with one kernel for all the types that a reducer treats alike.

#include "runtime/datatype/reduction.hpp"

namespace tutti::detail {

/// The type whose kernel serves `T`.
template <reducer_kind Kind, class T>
constexpr auto shared_type() {
  using enum reducer_kind;
  if constexpr (Kind == bitwise_and || Kind == bitwise_or || Kind == bitwise_xor ||
                std::is_same_v<T, bool>)
    return std::uint8_t{};
  else if constexpr (integer<T> && Kind != min && Kind != max)
    return std::make_unsigned_t<T>{};
  else if constexpr (complex_number<T> && Kind == sum)
    return typename T::value_type{};
  else
    return T{};
}

template <class Kernels, reducer_kind Kind, class T>
constexpr reduce_kernel kernel_from() {
  if constexpr (applies_to<T>(Kind))
    return Kernels::template of<Kind, decltype(shared_type<Kind, T>())>();
  else
    return nullptr;
}

template <class Kernels, class T, std::size_t... Kinds>
constexpr kernel_set::row row_from(std::index_sequence<Kinds...>) {
  return {kernel_from<Kernels, static_cast<reducer_kind>(Kinds), T>()...};
}

/// `Kernels::of<Kind, T>()` gives each kernel.
template <class Kernels>
constexpr kernel_set kernel_set_from(std::string_view instruction_set) {
  using kinds = std::make_index_sequence<std::tuple_size_v<kernel_set::row>>;
  return [&]<class... Known>(std::tuple<Known...>*) {
    return kernel_set{instruction_set, {row_from<Kernels, Known>(kinds{})...}};
  }(static_cast<known_types*>(nullptr));
}

} // namespace tutti::detail
