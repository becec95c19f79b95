#pragma once

#include "actors/messaging/frames/protocol.hpp"
#include "runtime/base/intrusive.hpp"

#include <tutti/detail/pooled.hpp>

#include <boost/container/small_vector.hpp>

namespace tutti::detail {

/// A letter that holds several has `traffic` set, and their number as its word.
inline std::uint64_t letters_in(const frame_header& header) {
  return kind_of(header) == frame_kind::letter && header.traffic != 0 ? header.word : 1;
}

/// A message between two couriers, or between a window and a remote window. To an endpoint it is a
/// header and any number of bytes.
struct letter : pooled, list_member {
  virtual ~letter() = default;

  void append(const auto& value) { append_bytes(bytes_of(value)); }

  // Only with pointers does Boost copy more than a byte at a time in unoptimised builds.
  void append_bytes(byte_view bytes) {
    body.insert(body.end(), bytes.data(), bytes.data() + bytes.size());
  }

  byte_view bytes() const { return {body.data(), body.size()}; }

  frame_header header{.kind = static_cast<std::uint8_t>(frame_kind::letter)};
  boost::container::small_vector<std::byte, 64> body;
};

} // namespace tutti::detail
