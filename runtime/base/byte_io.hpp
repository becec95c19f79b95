#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

// The byte codec of every format: fields follow each other as they lie in memory. The writer and
// the reader have the same methods, so that one template can describe a format for both directions.

namespace tutti::detail {

static_assert(std::endian::native == std::endian::little, "fields go on the wire as they are");

/// Appends fields to `bytes`, a string or a vector of bytes. It truncates long lists and clamps
/// choices, so that the reader accepts whatever it writes.
template <class Bytes>
struct byte_writer {
  template <class T>
  bool plain(const T& value) {
    static_assert(std::has_unique_object_representations_v<T>, "padding must not reach a peer");
    return append(&value, sizeof value);
  }

  /// An enumerator from `first` to `last`, as one byte.
  template <class T>
  bool choice(T value, T first, T last) {
    return plain(static_cast<std::uint8_t>(std::clamp(value, first, last)));
  }

  /// A `u32` count, and the plain elements.
  template <class List>
  bool list(const List& values, std::size_t most = UINT32_MAX) {
    const auto count = static_cast<std::uint32_t>(std::min(values.size(), most));
    return plain(count) && append(values.data(), count * sizeof values[0]);
  }

  bool append(const void* data, std::size_t size) {
    const auto start = bytes.size();
    bytes.resize(start + size);
    if (size != 0)
      std::memcpy(&bytes[start], data, size);
    return true;
  }

  Bytes bytes;
};

/// Reads fields from bytes that cannot be trusted. Each method returns false if the bytes run out
/// or a limit is passed, and allocates no more than there are bytes left.
struct byte_reader {
  explicit byte_reader(std::string_view bytes) : rest(bytes) {}
  explicit byte_reader(std::span<const std::byte> bytes)
      : rest(reinterpret_cast<const char*>(bytes.data()), bytes.size()) {}

  template <class T>
  bool plain(T& value) {
    return extract(&value, sizeof value);
  }

  template <class T>
  bool choice(T& value, T first, T last) {
    std::uint8_t number = 0;
    if (!plain(number) || number < static_cast<std::uint8_t>(first) ||
        number > static_cast<std::uint8_t>(last))
      return false;
    value = static_cast<T>(number);
    return true;
  }

  template <class List>
  bool list(List& values, std::size_t most = UINT32_MAX) {
    std::uint32_t count = 0;
    if (!plain(count) || count > most || count * sizeof values[0] > rest.size())
      return false;
    values.resize(count);
    return extract(values.data(), count * sizeof values[0]);
  }

  bool extract(void* into, std::size_t size) {
    if (size > rest.size())
      return false;
    if (size != 0)
      std::memcpy(into, rest.data(), size);
    rest.remove_prefix(size);
    return true;
  }

  std::string_view rest;
};

} // namespace tutti::detail
