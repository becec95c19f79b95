#pragma once

#include "runtime/base/clock.hpp"
#include "transports/interface/direct_path.hpp"

#include <sys/types.h>

namespace tutti::detail::shm {

/// Single-copy transfers by `process_vm_readv` and `process_vm_writev`.
class peer_memory final : public direct_path {
public:
  /// `socket` leads to the peer, and outlives this object.
  peer_memory(int socket, bool allowed, single_copy_state& inbound, single_copy_state& outbound);

  bool usable() const override { return usable_; }
  void admit_peer() override;
  bool read(std::uint64_t peer_address, std::span<std::byte> into) override;
  bool write(write_gate& gate, std::uint64_t peer_address, byte_view from) override;
  bool peer_is_writing(const write_gate& gate) const override;
  single_copy_state& inbound() override { return inbound_; }
  single_copy_state& outbound() override { return outbound_; }

  /// Whether the system lets two processes of one job make those calls. It tries them in a child
  /// process, so it is for `tutti info` only.
  static bool permitted();

private:
  bool peer_is_there();
  bool succeeded(ssize_t copied, std::size_t wanted);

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
