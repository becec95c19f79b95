#pragma once

#include <tutti/request.hpp>

namespace tutti {

namespace detail {
class message_router;
} // namespace detail

/// A message that a matched probe took, so that no other receive can. Dropping it discards the
/// message.
class matched_message {
public:
  /// Takes over the message of another, which is left empty.
  matched_message(matched_message&&) noexcept = default;
  /// Discards the present message, and takes over that of `other`.
  matched_message& operator=(matched_message&& other) noexcept;
  ~matched_message();

  /// The message's source, tag and size.
  const tutti::status& status() const { return status_; }

  /// Receives the message into a buffer. It fails with `peer_gave_up` if the sender's deadline has
  /// passed meanwhile.
  template <detail::writable Buffer>
  request<detail::received_t<Buffer>> receive(Buffer&& into, deadline limit = {}) && {
    return request<detail::received_t<Buffer>>{
        start_receive(detail::untyped(std::forward<Buffer>(into)), limit)};
  }

private:
  friend struct detail::outcome<matched_message>;
  friend class communicator;

  explicit matched_message(std::shared_ptr<detail::message_router> router);

  detail::request_base start_receive(detail::untyped_buffer into, deadline limit);

  std::shared_ptr<detail::message_router> router_;
  std::uint64_t ticket_;
  tutti::status status_;
  /// The source of a message from this process, if there can be one.
  std::optional<rank> own_rank_;
};

template <>
struct detail::outcome<matched_message> {
  static result<matched_message> take(const request_base& request);
};

} // namespace tutti
