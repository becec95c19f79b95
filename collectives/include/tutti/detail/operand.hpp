#pragma once

#include <tutti/numbers.hpp>
#include <tutti/parts.hpp>
#include <tutti/reducer.hpp>

namespace tutti::detail {

/// The buffer in what a caller passed, as `buffers.hpp` wants its type.
template <class Given, class Bare = std::remove_cvref_t<Given>>
struct unparted : std::type_identity<Given> {};

template <class Given, class Buffer>
struct unparted<Given, parted<Buffer>>
    : std::conditional<std::is_reference_v<Given>, decltype((std::declval<Given&>().data)),
                       Buffer> {};

template <class Given>
using unparted_t = typename unparted<Given>::type;

template <class Given>
inline constexpr bool is_shaped = false;

template <class Range>
inline constexpr bool is_shaped<shaped<Range>> = true;

/// An output that may be in parts.
template <class Given>
concept writable_parts = writable<unparted_t<Given>>;

template <class Given>
using value_t = std::remove_const_t<element_t<unparted_t<Given>>>;

/// `in_place`, or a buffer of the same elements as `Output`.
template <class Given, class Output>
concept parts_for =
    std::is_same_v<std::remove_cvref_t<Given>, in_place_t> || flawed<unparted_t<Given>> ||
    flawed<unparted_t<Output>> || std::is_same_v<value_t<Given>, value_t<Output>>;

template <class Given, class Output>
concept input_for = parts_for<Given, Output> && std::is_same_v<Given, unparted_t<Given>>;

template <class Given>
inline constexpr bool is_reducer = false;

template <reducer_kind Kind>
inline constexpr bool is_reducer<built_in<Kind>> = true;

template <class T>
inline constexpr bool is_reducer<reducer<T>> = true;

/// Any reducer will do for a flawed buffer, so that the flaw is what the compiler reports.
template <class Reducer, class Output>
concept reducer_into =
    reducer_for<Reducer, value_t<Output>> || (flawed<unparted_t<Output>> && is_reducer<Reducer>);

template <class Output, class Reducer>
reduction bind_for(const Reducer& how) {
  if constexpr (flawed<unparted_t<Output>>)
    return {};
  else
    return detail::bind<value_t<Output>>(how);
}

/// A collective's buffer without its type.
struct operand {
  untyped_buffer memory;
  const partition* parts = nullptr;
  std::size_t element_size = 1;
  std::uint8_t type_code = type_code_of<std::byte>();
};

template <class Given>
operand lend_operand(Given&& given) {
  using buffer = unparted_t<Given>;
  using value = value_t<Given>;
  // A layout selects bytes, whatever they belong to.
  constexpr auto type =
      type_code_of<std::conditional_t<is_shaped<std::remove_cvref_t<buffer>>, std::byte, value>>();
  if constexpr (std::is_same_v<buffer, Given>)
    return {untyped(std::forward<Given>(given)), nullptr, sizeof(value), type};
  else
    return {untyped(std::forward<buffer>(given.data)), &given.parts, sizeof(value),
            given.parts.layouts.empty() ? type : type_code_of<std::byte>()};
}

} // namespace tutti::detail
