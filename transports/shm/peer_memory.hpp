#pragma once

#include "runtime/base/clock.hpp"
#include "runtime/base/memcheck.hpp"
#include "runtime/base/procfs.hpp"
#include "runtime/base/ptracer.hpp"
#include "transports/interface/direct_path.hpp"

#include <cerrno>
#include <cstddef>
#include <utility>

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tutti::detail::shm {

/// Single-copy transfers by `process_vm_readv` and `process_vm_writev`.
class peer_memory final : public direct_path {
public:
  /// `socket` leads to the peer, and outlives this object.
  peer_memory(int socket, bool allowed, single_copy_state& inbound, single_copy_state& outbound)
      : socket_(socket), own_pid_(::getpid()), inbound_(inbound), outbound_(outbound) {
    // The kernel gives the ID as our PID namespace sees it, and 0 if that does not.
    ucred peer{};
    socklen_t size = sizeof peer;
    if (allowed && ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
      pid_ = peer.pid;
    // Only /proc can tell that a frozen peer is not in the middle of a copy.
    usable_ = pid_ > 0 && procfs::usable();
  }

  bool usable() const override { return usable_; }

  void admit_peer() override {
    if (usable_ && !std::exchange(admitted_, true))
      open_memory_to(pid_);
  }

  bool read(std::uint64_t peer_address, std::span<std::byte> into) override {
    const iovec here{into.data(), into.size()};
    const iovec there = remote(peer_address, into.size());
    return peer_is_there() &&
           succeeded(::process_vm_readv(pid_, &here, 1, &there, 1, 0), into.size());
  }

  bool write(write_gate& gate, std::uint64_t peer_address, byte_view from) override {
    const iovec here{const_cast<std::byte*>(from.data()), from.size()};
    const auto* there = reinterpret_cast<const iovec*>(&gate);
    const memcheck::ignore_undefined_bytes unchecked;
    const bool copied = peer_is_there() &&
                        gate.enter(own_thread_id(own_pid_), peer_address, from.size()) &&
                        succeeded(::process_vm_writev(pid_, &here, 1, there, 1, 0), from.size());
    gate.leave();
    return copied;
  }

  // The peer writes only if each of us can see the other's PID, so its thread IDs are ours too.
  bool peer_is_writing(const write_gate& gate) const override {
    const pid_t thread = gate.writer.load();
    return thread != 0 && !procfs::is_outside_call(pid_, thread, SYS_process_vm_writev);
  }

  single_copy_state& inbound() override { return inbound_; }
  single_copy_state& outbound() override { return outbound_; }

  /// Whether the system lets two processes of one job make those calls. It tries them in a child
  /// process, so it is for `tutti info` only.
  /// Like the ranks of a job, the child is no ancestor of the process whose memory it touches.
  static bool permitted() {
    const pid_t parent = ::getpid();
    char question = 1;
    char answer = 0;
    ::prctl(PR_SET_PTRACER, static_cast<unsigned long>(parent), 0UL, 0UL, 0UL);
    const pid_t child = procfs::usable() ? ::fork() : -1;
    if (child == 0) {
      char seen = 0;
      const iovec here{&seen, 1};
      const iovec source{&question, 1};
      const iovec target{&answer, 1};
      if (::process_vm_readv(parent, &here, 1, &source, 1, 0) == 1)
        ::process_vm_writev(parent, &here, 1, &target, 1, 0);
      ::_exit(0);
    }
    while (child > 0 && ::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
    ::prctl(PR_SET_PTRACER, 0UL, 0UL, 0UL, 0UL);
    return static_cast<const volatile char&>(answer) == question;
  }

private:
  // How long a peer's PID is trusted unchecked: far less than the kernel needs to reuse one.
  static constexpr duration trust_in_pid = std::chrono::milliseconds{1};

  static iovec remote(std::uint64_t address, std::size_t size) {
    return {reinterpret_cast<void*>(address), size};
  }

  static_assert(offsetof(write_gate, address) == offsetof(iovec, iov_base) &&
                offsetof(write_gate, length) == offsetof(iovec, iov_len));

  // Asking costs a system call, so the answer is kept until the process forks.
  static pid_t own_thread_id(pid_t process) {
    thread_local pid_t asked_in = 0;
    thread_local pid_t thread = 0;
    if (std::exchange(asked_in, process) != process)
      thread = ::gettid();
    return thread;
  }

  // A dead peer's ID may pass to a stranger, whose memory we must not touch.
  bool peer_is_there() {
    const auto now = std::chrono::steady_clock::now();
    if (usable() && now - seen_alive_ > trust_in_pid) {
      pollfd hang_up{.fd = socket_, .events = POLLRDHUP};
      if (::poll(&hang_up, 1, 0) > 0)
        usable_ = false;
      seen_alive_ = now;
    }
    return usable();
  }

  bool succeeded(ssize_t copied, std::size_t wanted) {
    // A bad address concerns one buffer. Any other error would recur, so single copy is turned off.
    if (copied < 0 && errno != EFAULT)
      usable_ = false;
    return copied == static_cast<ssize_t>(wanted);
  }

  int socket_;
  pid_t own_pid_;
  pid_t pid_ = 0;
  bool usable_ = false;
  bool admitted_ = false;
  time_point seen_alive_;
  single_copy_state& inbound_;
  single_copy_state& outbound_;
};

} // namespace tutti::detail::shm
