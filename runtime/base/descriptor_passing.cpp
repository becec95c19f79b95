#include "runtime/base/descriptor_passing.hpp"

#include <array>
#include <cstring>

namespace tutti::detail {

bool send_with_descriptor(int socket, std::string_view packet, int passed, const sockaddr* to,
                          socklen_t to_size, int second) {
  const std::array numbers{passed, second};
  const std::size_t size = (second < 0 ? 1 : 2) * sizeof(int);
  iovec part{const_cast<char*>(packet.data()), packet.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof numbers)] = {};
  msghdr message{.msg_name = const_cast<sockaddr*>(to),
                 .msg_namelen = to_size,
                 .msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = control,
                 .msg_controllen = CMSG_SPACE(size)};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_len = CMSG_LEN(size);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), numbers.data(), size);
  return ::sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

packet_with_descriptor receive_with_descriptor(int socket, std::span<char> buffer,
                                               unique_fd* second) {
  std::array numbers{-1, -1};
  iovec part{buffer.data(), buffer.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof numbers)];
  msghdr message{.msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = control,
                 .msg_controllen = CMSG_LEN(second != nullptr ? sizeof numbers : sizeof(int))};
  auto got = ::recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  // A peer that closes with unread packets causes one reset, which comes before its last packets.
  if (got < 0 && errno == ECONNRESET)
    got = ::recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (got <= 0)
    return {.ended = got == 0 || errno != EAGAIN};
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message); rights && rights->cmsg_type == SCM_RIGHTS)
    std::memcpy(numbers.data(), CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
  unique_fd passed{numbers[0]};
  if (second != nullptr)
    *second = unique_fd{numbers[1]};
  if ((message.msg_flags & MSG_TRUNC) != 0)
    return {};
  return {std::string_view(buffer.data(), got), std::move(passed), false,
          numbers[0] < 0 && (message.msg_flags & MSG_CTRUNC) != 0};
}

} // namespace tutti::detail
