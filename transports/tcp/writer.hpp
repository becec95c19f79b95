#pragma once

#include "runtime/base/memcheck.hpp"
#include "runtime/datatype/copy.hpp"
#include "transports/sockets/stream_record.hpp"
#include "transports/sockets/tls.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include <sys/socket.h>

namespace tutti::detail::tcp {

/// The sending half of a connection: what the socket has not taken yet, in order.
class writer {
public:
  /// It starts stalled, until it is settled whether the stream is inside TLS.
  explicit writer(int socket) : socket_(socket) {}

  void encrypt_with(tls_session& tls) { tls_ = &tls; }

  bool empty() const { return buffer_.empty() && tail_.empty(); }

  std::size_t size() const { return buffer_.filled().size() + tail_.size(); }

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
  std::span<std::byte> append(const record& prefix, std::size_t payload) {
    const auto space = buffer_.spare();
    std::memcpy(space.data(), &prefix, sizeof prefix);
    buffer_.fill(sizeof prefix + payload);
    return space.subspan(sizeof prefix, payload);
  }

  /// Makes `data` follow what was appended. It is borrowed until it is written or copied.
  void borrow(byte_view data) { tail_ = data; }

  void copy_borrowed() {
    if (tail_.size() <= buffer_.spare().size()) {
      copy_bytes(buffer_.spare().data(), tail_.data(), tail_.size());
      buffer_.fill(std::exchange(tail_, {}).size());
    } else if (tail_copy_.empty()) {
      tail_copy_.assign(tail_.begin(), tail_.end());
      tail_ = tail_copy_;
    }
  }

  /// Whether borrowed data is left that the socket might take.
  bool is_mid_way() const { return !tail_.empty() && !stalled_ && failure_ == 0; }

  /// Writes as much as the socket takes in one call, but at most `turn` bytes of that data.
  void write() {
    if (stalled_ || failure_ != 0 || empty())
      return;
    const auto head = buffer_.filled();
    const auto tail = tail_.first(std::min(tail_.size(), turn));
    std::array parts{iovec{head.data(), head.size()},
                     iovec{const_cast<std::byte*>(tail.data()), tail.size()}};
    const msghdr both{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    const memcheck::ignore_undefined_bytes unchecked;
    const auto sent = tls_ != nullptr ? tls_->send(head, tail)
                      : tail.empty()  ? ::send(socket_, head.data(), head.size(), MSG_NOSIGNAL)
                                      : ::sendmsg(socket_, &both, MSG_NOSIGNAL);
    // TLS may send a part, and fail on the next.
    failure_ = sent < 0 && errno != EAGAIN ? errno : tls_ != nullptr ? tls_->write_failure() : 0;
    if (failure_ != 0)
      return;
    const std::size_t taken = sent < 0 ? 0 : sent;
    const auto of_head = std::min(taken, head.size());
    buffer_.consume(of_head);
    tail_ = tail_.subspan(taken - of_head);
    stalled_ = taken < head.size() + tail.size();
    if (empty()) {
      buffer_.compact();
      std::vector<std::byte>{}.swap(tail_copy_);
    }
  }

private:
  /// Just under four of the largest packets. In between, the connection reads: if both sides wrote
  /// megabytes first, the kernel's buffers would outgrow its caches of pages.
  static constexpr std::size_t turn = 255 << 10;

  int socket_;
  tls_session* tls_ = nullptr;
  bool stalled_ = true;
  int failure_ = 0;
  stream_buffer buffer_;
  byte_view tail_;
  std::vector<std::byte> tail_copy_;
};

} // namespace tutti::detail::tcp
