#pragma once

#include <tutti/detail/pooled.hpp>
#include <tutti/layout.hpp>

#include <initializer_list>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>

// Every operation takes its memory in one of these forms:
//
//   a span, or a container by reference   borrowed until the request ends
//   a container moved in                  owned by the request, and handed back as its result
//   laid_out(either of those, layout)     only the bytes that the layout selects

namespace tutti {

/// A buffer with the layout that selects its bytes. Made by `laid_out`.
template <class Range>
struct shaped {
  /// The buffer, as a span if it is borrowed.
  Range data;
  /// Which of its bytes take part.
  layout shape;
};

namespace detail {

/// Why something is no buffer. Calls take it all the same, so that the compiler prints the reason
/// from `check_buffer`, and not a list of candidates.
enum class flaw { none, not_contiguous, not_bytes, temporary };

template <class Range>
inline constexpr bool is_initializer_list = false;

template <class T>
inline constexpr bool is_initializer_list<std::initializer_list<T>> = true;

template <class Range>
consteval flaw flaw_of_range() {
  if constexpr (!std::ranges::contiguous_range<Range> || !std::ranges::sized_range<Range>)
    return flaw::not_contiguous;
  else if constexpr (!std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>)
    return flaw::not_bytes;
  else if constexpr (!std::ranges::borrowed_range<Range> &&
                     (std::is_const_v<Range> || std::is_array_v<Range> ||
                      is_initializer_list<Range> || !std::is_move_constructible_v<Range>))
    return flaw::temporary;
  else
    return flaw::none;
}

template <class Range>
concept plain_range = flaw_of_range<Range>() == flaw::none;

template <class Buffer, class Bare = std::remove_cvref_t<Buffer>>
struct buffer_traits {
  using element = std::byte;
  static constexpr bool owned = false;
  static constexpr flaw defect = flaw_of_range<Buffer>();
};

template <class Buffer, class Bare>
  requires plain_range<Buffer>
struct buffer_traits<Buffer, Bare> {
  using element = std::remove_reference_t<std::ranges::range_reference_t<Buffer>>;
  static constexpr bool owned = !std::ranges::borrowed_range<Buffer>;
  static constexpr flaw defect = flaw::none;
};

template <class Buffer, class Range>
struct buffer_traits<Buffer, shaped<Range>> {
  using element = typename buffer_traits<decltype((std::declval<Buffer&>().data))>::element;
  static constexpr bool owned = buffer_traits<Range>::owned && !std::is_reference_v<Buffer>;
  static constexpr flaw defect =
      owned && std::is_const_v<Buffer> ? flaw::temporary : buffer_traits<Range>::defect;
};

template <class Buffer>
using element_t = typename buffer_traits<Buffer>::element;

template <class Buffer>
concept flawed = buffer_traits<Buffer>::defect != flaw::none;

template <class Buffer>
constexpr void check_buffer() {
  constexpr flaw found = buffer_traits<Buffer>::defect;
  static_assert(found != flaw::not_contiguous,
                "tutti: a buffer is a contiguous range, such as a vector or a span; for one "
                "object, pass std::span{&object, 1}");
  static_assert(
      found != flaw::not_bytes,
      "tutti: the buffer's elements cannot be copied as bytes; they must be trivially copyable");
  static_assert(found != flaw::temporary,
                "tutti: this temporary cannot be moved into the request, and would be gone while "
                "it is borrowed; pass a variable, or move in a container that is not const");
}

template <class Buffer>
concept readable = requires { typename element_t<Buffer>; };

template <class Buffer>
concept writable = readable<Buffer> && !std::is_const_v<element_t<Buffer>>;

template <class Buffer>
concept owned = buffer_traits<Buffer>::owned;

/// What a request that was given `Buffer` yields.
template <class Buffer>
using handed_back_t = std::conditional_t<owned<Buffer>, std::remove_cv_t<Buffer>, void>;

/// Keeps a value that was moved into a request.
struct holder : pooled {
  virtual ~holder() = default;
};

template <class T>
struct holder_of final : holder {
  explicit holder_of(T&& moved) : value(std::move(moved)) {}
  T value;
};

/// A buffer without its type. Whether it may be written depends on the operation.
struct untyped_buffer {
  std::span<std::byte> bytes;
  const layout* shape = nullptr;
  std::unique_ptr<holder> owner;
};

template <std::ranges::contiguous_range Range>
untyped_buffer borrow(Range& range) {
  const auto bytes = std::as_bytes(std::span{std::ranges::data(range), std::ranges::size(range)});
  return {{const_cast<std::byte*>(bytes.data()), bytes.size()}, nullptr, nullptr};
}

template <class Range>
untyped_buffer borrow(const shaped<Range>& buffer) {
  return {borrow(buffer.data).bytes, &buffer.shape, nullptr};
}

template <readable Buffer>
untyped_buffer untyped(Buffer&& buffer) {
  if constexpr (flawed<Buffer>) {
    check_buffer<Buffer>();
    return {};
  } else if constexpr (owned<Buffer>) {
    auto owner = std::make_unique<holder_of<handed_back_t<Buffer>>>(std::forward<Buffer>(buffer));
    auto made = borrow(owner->value);
    made.owner = std::move(owner);
    return made;
  } else {
    return borrow(buffer);
  }
}

} // namespace detail

/// The bytes of `data` that `shape` selects. `data` is borrowed or owned as it would be alone.
template <class Range>
auto laid_out(Range&& data, layout shape) {
  if constexpr (detail::flawed<Range>) {
    detail::check_buffer<Range>();
    return shaped<std::span<std::byte>>{};
  } else if constexpr (detail::owned<Range>) {
    return shaped<Range>{std::forward<Range>(data), std::move(shape)};
  } else {
    return shaped<std::span<detail::element_t<Range>>>{data, std::move(shape)};
  }
}

} // namespace tutti
