#pragma once

#include <tutti/detail/pooled.hpp>
#include <tutti/layout.hpp>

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
  Range data;
  layout shape;
};

namespace detail {

template <class Range>
concept plain_range = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                      std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>;

template <class Buffer, class Bare = std::remove_cvref_t<Buffer>>
struct buffer_traits {};

template <class Buffer, class Bare>
  requires plain_range<Buffer>
struct buffer_traits<Buffer, Bare> {
  using element = std::remove_reference_t<std::ranges::range_reference_t<Buffer>>;
  static constexpr bool owned = !std::ranges::borrowed_range<Buffer>;
};

template <class Buffer, class Range>
struct buffer_traits<Buffer, shaped<Range>> {
  using element = typename buffer_traits<decltype((std::declval<Buffer&>().data))>::element;
  static constexpr bool owned = buffer_traits<Range>::owned && !std::is_reference_v<Buffer>;
};

template <class Buffer>
using element_t = typename buffer_traits<Buffer>::element;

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
struct loan {
  std::span<std::byte> bytes;
  const layout* shape = nullptr;
  std::unique_ptr<holder> owner;
};

template <plain_range Range>
loan borrow(Range& range) {
  const auto bytes = std::as_bytes(std::span{std::ranges::data(range), std::ranges::size(range)});
  return {{const_cast<std::byte*>(bytes.data()), bytes.size()}};
}

template <class Range>
loan borrow(const shaped<Range>& buffer) {
  return {borrow(buffer.data).bytes, &buffer.shape};
}

template <readable Buffer>
loan lend(Buffer&& buffer) {
  if constexpr (owned<Buffer>) {
    auto owner = std::make_unique<holder_of<handed_back_t<Buffer>>>(std::forward<Buffer>(buffer));
    auto lent = borrow(owner->value);
    lent.owner = std::move(owner);
    return lent;
  } else {
    return borrow(buffer);
  }
}

} // namespace detail

/// The bytes of `data` that `shape` selects. `data` is borrowed or owned as it would be alone.
template <detail::plain_range Range>
auto laid_out(Range&& data, layout shape) {
  if constexpr (detail::owned<Range>)
    return shaped<Range>{std::forward<Range>(data), std::move(shape)};
  else
    return shaped<std::span<detail::element_t<Range>>>{data, std::move(shape)};
}

} // namespace tutti
