#pragma once

#include <tutti/buffers.hpp>
#include <tutti/reducer.hpp>

namespace tutti::detail {

/// What an atomic access can do besides the built-in reducers, whose codes are lower.
enum class update_kind : std::uint8_t { replace = 32, no_op, compare_and_swap };

template <update_kind Kind>
struct built_in_update {
  static constexpr update_kind kind = Kind;
};

/// What an atomic access does to each element. It fills a word, since a copy of three bytes takes
/// two stores, and a load of all three then stalls.
struct alignas(4) update {
  static constexpr std::size_t widest_element = 32;

  /// A `reducer_kind` or an `update_kind`.
  std::uint8_t code = 0;
  std::uint8_t type_code = 0;
  std::uint8_t element_size = 1;

  bool is(update_kind kind) const { return code == static_cast<std::uint8_t>(kind); }
};

template <class T>
concept atomic_element = std::is_trivially_copyable_v<T> && sizeof(T) <= update::widest_element;

template <class How, class T>
inline constexpr bool updates = false;

template <reducer_kind Kind, class T>
inline constexpr bool updates<built_in<Kind>, T> = applies_to<T>(Kind);

template <update_kind Kind, class T>
inline constexpr bool updates<built_in_update<Kind>, T> = true;

template <class How, class T>
concept update_for = atomic_element<T> && updates<How, std::remove_cv_t<T>>;

/// Any update will do for a flawed buffer, so that the flaw is what the compiler reports.
template <class How, class Buffer>
concept update_with =
    update_for<How, element_t<Buffer>> || (flawed<Buffer> && requires { How::kind; });

template <class Operands, class Buffer>
concept operands_for = flawed<Operands> || flawed<Buffer> ||
                       std::same_as<const element_t<Operands>, const element_t<Buffer>>;

template <class T, class Kind>
constexpr update update_of(Kind kind) {
  return {static_cast<std::uint8_t>(kind), type_code_of<T>(), sizeof(T)};
}

} // namespace tutti::detail
