#pragma once

#include "clock.hpp"
#include "direct_path.hpp"

#include <sys/types.h>

namespace tutti::detail::shm {

/// Single-copy transfers by `process_vm_readv` and `process_vm_writev`.
class peer_memory final : public direct_path {
public:
  /// `socket` leads to the peer, and outlives this object.
  peer_memory(int socket, bool allowed, claim_board& inbound, claim_board& outbound);

  bool usable() const override { return pid_ > 0; }
  bool read(std::uint64_t peer_address, std::span<std::byte> into) override;
  bool write(std::uint64_t peer_address, byte_view from) override;
  claim_board& inbound() override { return inbound_; }
  claim_board& outbound() override { return outbound_; }

  /// Whether this process may make those calls at all.
  static bool permitted();

private:
  bool peer_is_there();
  bool succeeded(ssize_t copied, std::size_t wanted);

  int socket_;
  pid_t pid_ = 0;
  time_point seen_alive_;
  claim_board& inbound_;
  claim_board& outbound_;
};

} // namespace tutti::detail::shm
