#include "shm/peer_memory.hpp"

#include <cerrno>

#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

namespace tutti::detail::shm {

namespace {

// Far less than the kernel needs to come round to the same process ID again.
constexpr duration trust_in_pid = std::chrono::milliseconds{1};

iovec remote(std::uint64_t address, std::size_t size) {
  return {reinterpret_cast<void*>(address), size};
}

} // namespace

peer_memory::peer_memory(int socket, bool allowed, claim_board& inbound, claim_board& outbound)
    : socket_(socket), inbound_(inbound), outbound_(outbound) {
  // The kernel gives the ID as our PID namespace sees it, and 0 if that does not.
  ucred peer{};
  socklen_t size = sizeof peer;
  if (allowed && ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
    pid_ = peer.pid;
}

bool peer_memory::read(std::uint64_t peer_address, std::span<std::byte> into) {
  const iovec here{into.data(), into.size()};
  const iovec there = remote(peer_address, into.size());
  return peer_is_there() &&
         succeeded(::process_vm_readv(pid_, &here, 1, &there, 1, 0), into.size());
}

bool peer_memory::write(std::uint64_t peer_address, byte_view from) {
  const iovec here{const_cast<std::byte*>(from.data()), from.size()};
  const iovec there = remote(peer_address, from.size());
  return peer_is_there() &&
         succeeded(::process_vm_writev(pid_, &here, 1, &there, 1, 0), from.size());
}

bool peer_memory::permitted() {
  char from = 1;
  char into = 0;
  const iovec here{&into, 1};
  const iovec there{&from, 1};
  return ::process_vm_readv(::getpid(), &here, 1, &there, 1, 0) == 1;
}

// A dead peer's ID may pass to a stranger, whose memory we must not touch.
bool peer_memory::peer_is_there() {
  const auto now = std::chrono::steady_clock::now();
  if (usable() && now - seen_alive_ > trust_in_pid) {
    pollfd hang_up{.fd = socket_, .events = POLLRDHUP};
    if (::poll(&hang_up, 1, 0) > 0)
      pid_ = 0;
    seen_alive_ = now;
  }
  return usable();
}

bool peer_memory::succeeded(ssize_t copied, std::size_t wanted) {
  // A bad address concerns one buffer. Anything else would only happen again.
  if (copied < 0 && errno != EFAULT)
    pid_ = 0;
  return copied == static_cast<ssize_t>(wanted);
}

} // namespace tutti::detail::shm
