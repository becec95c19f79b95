#include "transports/sockets/tcp_socket.hpp"

#include "runtime/base/failure.hpp"
#include "transports/sockets/listener.hpp"

#include <linux/tcp.h>
#include <netdb.h>

namespace tutti::detail::tcp {

result<unique_fd> connect_to(const std::string& route) {
  const auto colon = route.rfind(':');
  const auto host = route.starts_with('[') ? route.substr(1, colon - 2) : route.substr(0, colon);
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), &route[colon + 1], &hints, &found); code != 0)
    return failure(errc::invalid_argument, "connect", ::gai_strerror(code));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> peer{found, ::freeaddrinfo};
  auto socket = stream_socket(peer->ai_family);
  if (socket &&
      (::connect(socket.get(), peer->ai_addr, peer->ai_addrlen) == 0 || errno == EINPROGRESS))
    return socket;
  // For IPv6 the same error also means that this host has no such address, which is no shortage.
  if (errno == EADDRNOTAVAIL && peer->ai_family == AF_INET)
    return failure(errc::out_of_resources, "connect", "the ephemeral ports are all in use");
  return os_failure("connect");
}

void reset_connection(int socket) {
  // Unlike closing, this works even if a forked child has the socket too.
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  std::ignore = ::connect(socket, &nowhere, sizeof nowhere);
}

byte_progress progress_of(int socket) {
  tcp_info facts{};
  socklen_t size = sizeof facts;
  ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &facts, &size);
  return {.delivered = facts.tcpi_bytes_acked,
          .arrived = facts.tcpi_bytes_received,
          .outstanding = facts.tcpi_unacked != 0 || facts.tcpi_notsent_bytes != 0};
}

close_reason reason_for(const std::string& read_failure, int write_failure) {
  if (write_failure == ECONNREFUSED || read_failure == errno_text(ECONNREFUSED))
    return close_reason::refused;
  // A write fails with EPIPE only behind the peer's orderly close.
  const bool orderly = write_failure == 0 || write_failure == EPIPE;
  return orderly && read_failure == "connection closed" ? close_reason::hung_up
                                                        : close_reason::reset;
}

void tune(int socket) {
  set_nagle(socket, false);
}

// If these options are refused, that only costs speed.

void set_nagle(int socket, bool on) {
  const int no_delay = on ? 0 : 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &no_delay, sizeof no_delay);
}

void acknowledge_only_now(int socket) {
  for (const int quickly : {1, 0})
    ::setsockopt(socket, IPPROTO_TCP, TCP_QUICKACK, &quickly, sizeof quickly);
}

} // namespace tutti::detail::tcp
