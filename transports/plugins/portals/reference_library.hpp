#pragma once

#include "interface.hpp"

#include <atomic>
#include <csignal>
#include <filesystem>
#include <memory>

#include <netinet/in.h>
#include <sys/socket.h>

// Without an adapter, the plug-in runs on the reference library's UDP transport. That has faults,
// and these are the ways round them.

namespace tutti::plugin::portals::reference_library {

// Data of between about 900 and 1,650 bytes is never sent, although the operation succeeds.
inline constexpr std::size_t longest_inline = 512;
inline constexpr std::size_t shortest_attached = 2048;

// An operation of more than one datagram is put together wrongly, and a get that is not inline
// ignores its remote offset. So registered memory has an entry for each stripe, and a get reads a
// stripe from its start.
inline constexpr std::size_t stripe = 32 << 10;

// A datagram that finds the receiver's socket full is lost for good.
inline constexpr int operations_for_a_peer = 8;

/// The first operation for a process blocks until that answers, which it never does if it has left.
/// So a thread of its own makes that operation: an empty put, which `portal` drops.
class first_contact {
public:
  first_contact(const network_interface& on, ptl_process_t process, ptl_pt_index_t portal) {
    std::thread{[&on, process, portal, made = made_] {
      sigset_t all;
      ::sigfillset(&all);
      ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
      PtlPut(on.no_memory, 0, 0, PTL_NO_ACK_REQ, process, portal, 0, 0, nullptr, 0);
      *made = true;
    }}.detach();
  }

  bool is_made() const { return *made_; }

private:
  std::shared_ptr<std::atomic<bool>> made_ = std::make_shared<std::atomic<bool>>(false);
};

inline int prepare_first_contacts(network_interface& on) {
  const ptl_md_t nothing{.eq_handle = PTL_EQ_NONE, .ct_handle = PTL_CT_NONE};
  return PtlMDBind(on.handle, &nothing, &on.no_memory);
}

inline void enlarge_socket(const network_interface& of) {
  std::error_code unreadable;
  for (const auto& each : std::filesystem::directory_iterator{"/proc/self/fd", unreadable}) {
    const int fd = std::stoi(each.path().filename());
    sockaddr_in own{};
    int type = 0;
    socklen_t size = sizeof own;
    socklen_t type_size = sizeof type;
    if (::getsockname(fd, reinterpret_cast<sockaddr*>(&own), &size) == 0 &&
        own.sin_family == AF_INET && ntohs(own.sin_port) == of.id.phys.pid &&
        ::getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_size) == 0 && type == SOCK_DGRAM) {
      constexpr int wanted = 4 << 20;
      ::setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &wanted, sizeof wanted);
    }
  }
}

} // namespace tutti::plugin::portals::reference_library
