#pragma once

#include "apps/cli/script/network/host_addresses.hpp"
#include "apps/cli/script/scenario/scenario.hpp"
#include "runtime/base/os.hpp"

#include <functional>

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

namespace tutti::cli::script {

/// The TCP connections that one host had to some others at one moment. Each method throws a
/// `setup_error` if the kernel will not do it.
class connection_table {
public:
  /// Lists the connections to `peers` of the host that the calling thread is on.
  explicit connection_table(const numbers& peers)
      : netlink_(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)) {
    if (!netlink_)
      cannot_reset(errno);
    std::set<std::string> addresses;
    for (const int peer : peers)
      addresses.insert(address_of(peer));
    list(AF_INET, addresses);
    list(AF_INET6, addresses);
  }

  /// Aborts those that are still there, which sends each peer a reset.
  void abort_all() const {
    for (const inet_diag_req_v2& connection : connections_) {
      send_request(SOCK_DESTROY, NLM_F_ACK, connection);
      // It may have ended since, if only by the reset from its other end.
      if (const int failure = read_reply({});
          failure != 0 && failure != ENOENT && failure != ESTALE)
        cannot_reset(failure);
    }
  }

private:
  static constexpr std::uint32_t connected_states =
      1U << TCP_ESTABLISHED | 1U << TCP_CLOSE_WAIT | 1U << TCP_FIN_WAIT1 | 1U << TCP_FIN_WAIT2;

  [[noreturn]] static void cannot_reset(int number) {
    throw setup_error{
        fmt::format("reset connections: {}{}", detail::errno_text(number),
                    number == EOPNOTSUPP ? "; the kernel lacks CONFIG_INET_DIAG_DESTROY" : "")};
  }

  /// The hosts have IPv4 only, which a socket for IPv6 keeps in its last word.
  static std::string peer_of(const inet_diag_msg& connection) {
    char text[INET_ADDRSTRLEN] = {};
    ::inet_ntop(AF_INET, &connection.id.idiag_dst[connection.idiag_family == AF_INET6 ? 3 : 0],
                text, sizeof text);
    return text;
  }

  void list(std::uint8_t family, const std::set<std::string>& peers) {
    const inet_diag_req_v2 all{family, IPPROTO_TCP, 0, 0, connected_states, {}};
    send_request(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, all);
    const int failure = read_reply([&](const inet_diag_msg& connection) {
      if (peers.contains(peer_of(connection)))
        connections_.emplace_back(all).id = connection.id;
    });
    if (failure != 0)
      cannot_reset(failure);
  }

  void send_request(std::uint16_t type, std::uint16_t flags, const inet_diag_req_v2& about) const {
    const struct {
      nlmsghdr header;
      inet_diag_req_v2 body;
    } request{{sizeof request, type, static_cast<std::uint16_t>(NLM_F_REQUEST | flags), 0, 0},
              about};
    if (::send(netlink_.get(), &request, sizeof request, 0) < 0)
      cannot_reset(errno);
  }

  /// Reads the kernel's answer to its end, and returns its `errno` value or 0.
  int read_reply(const std::function<void(const inet_diag_msg&)>& found) const {
    for (;;) {
      alignas(nlmsghdr) char block[32 << 10];
      const auto got = ::recv(netlink_.get(), block, sizeof block, 0);
      if (got < 0)
        return errno;
      for (const char* next = block; next < block + got;) {
        const auto& header = *reinterpret_cast<const nlmsghdr*>(next);
        const char* body = next + sizeof header;
        if (header.nlmsg_type == NLMSG_DONE || header.nlmsg_type == NLMSG_ERROR)
          return -*reinterpret_cast<const int*>(body);
        found(*reinterpret_cast<const inet_diag_msg*>(body));
        next += NLMSG_ALIGN(header.nlmsg_len);
      }
    }
  }

  detail::unique_fd netlink_;
  std::vector<inet_diag_req_v2> connections_;
};

} // namespace tutti::cli::script
