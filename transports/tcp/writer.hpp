#pragma once

#include "transports/interface/channel.hpp"
#include "transports/sockets/stream_record.hpp"
#include "transports/sockets/tls.hpp"

#include <vector>

namespace tutti::detail::tcp {

/// The sending half of a connection: what the socket has not taken yet, in order.
class writer {
public:
  /// It starts stalled, until it is settled whether the stream is inside TLS.
  explicit writer(int socket) : socket_(socket) {}

  void encrypt_with(tls_session& tls) { tls_ = &tls; }

  bool empty() const { return buffer_.empty() && tail_.empty(); }

  /// Whether the socket has refused bytes, and has not been writable since.
  bool stalled() const { return stalled_; }
  void unstall() { stalled_ = false; }

  /// The `errno` of a failed write, or 0.
  int failure() const { return failure_; }

  bool has_room(std::size_t payload) const {
    return tail_.empty() && buffer_.spare().size() >= sizeof(record) + payload;
  }

  /// Enlarges the buffer, the first time that a record does not fit. Returns `has_room`.
  bool grow_for(std::size_t payload) {
    if (buffer_.is_small())
      buffer_.grow();
    return has_room(payload);
  }

  /// Copies a record in, and returns the space for `payload` bytes after it.
  std::span<std::byte> append(const record& prefix, std::size_t payload);

  /// Makes `data` follow what was appended. It is borrowed until it is written or copied.
  void borrow(byte_view data) { tail_ = data; }
  void copy_borrowed();

  /// Writes as much as the socket takes, in one call.
  void write();

private:
  int socket_;
  tls_session* tls_ = nullptr;
  bool stalled_ = true;
  int failure_ = 0;
  stream_buffer buffer_;
  byte_view tail_;
  std::vector<std::byte> tail_copy_;
};

} // namespace tutti::detail::tcp
