#include "transports/tcp/writer.hpp"

#include "runtime/base/memcheck.hpp"
#include "runtime/datatype/copy.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include <sys/socket.h>

namespace tutti::detail::tcp {

std::span<std::byte> writer::append(const record& prefix, std::size_t payload) {
  const auto space = buffer_.spare();
  std::memcpy(space.data(), &prefix, sizeof prefix);
  buffer_.fill(sizeof prefix + payload);
  return space.subspan(sizeof prefix, payload);
}

void writer::copy_borrowed() {
  if (tail_.size() <= buffer_.spare().size()) {
    copy_bytes(buffer_.spare().data(), tail_.data(), tail_.size());
    buffer_.fill(std::exchange(tail_, {}).size());
  } else if (tail_copy_.empty()) {
    tail_copy_.assign(tail_.begin(), tail_.end());
    tail_ = tail_copy_;
  }
}

void writer::write() {
  if (stalled_ || failure_ != 0 || empty())
    return;
  const auto head = buffer_.filled();
  std::array parts{iovec{head.data(), head.size()},
                   iovec{const_cast<std::byte*>(tail_.data()), tail_.size()}};
  const msghdr both{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const memcheck::ignore_undefined_bytes unchecked;
  const auto sent = tls_ != nullptr ? tls_->send(head, tail_)
                    : tail_.empty() ? ::send(socket_, head.data(), head.size(), MSG_NOSIGNAL)
                                    : ::sendmsg(socket_, &both, MSG_NOSIGNAL);
  // TLS may send a part, and fail on the next.
  failure_ = sent < 0 && errno != EAGAIN ? errno : tls_ != nullptr ? tls_->write_failure() : 0;
  if (failure_ != 0)
    return;
  const std::size_t taken = sent < 0 ? 0 : sent;
  const auto of_head = std::min(taken, head.size());
  buffer_.consume(of_head);
  tail_ = tail_.subspan(taken - of_head);
  stalled_ = !empty();
  if (!stalled_) {
    buffer_.compact();
    std::vector<std::byte>{}.swap(tail_copy_);
  }
}

} // namespace tutti::detail::tcp
