#pragma once

#include "apps/mpi/core/comm.hpp"

namespace tutti::detail::mpi {

/// What a message on a window's own communicator means.
enum class signal : std::uint8_t {
  posted,      ///< The sender has begun an epoch of exposure to the receiver.
  completed,   ///< The sender has ended its accesses to the receiver.
  region,      ///< Answers a question about attached memory.
  epoch_turn,  ///< The lock of `MPI_Win_lock` at the rank in the tag was given back.
  update_turn, ///< The same for the lock around accumulates that are not atomic by themselves.
};

inline tag tag_of(signal what, int about = 0) {
  return tag{static_cast<std::uint32_t>(about) << 8 | static_cast<std::uint32_t>(what)};
}

/// Nobody waits for it: if the receiver has gone, so has the need for it.
inline void send_signal(const communicator& ranks, int to, tag label) {
  (void)ranks.send(to, label, std::vector<std::byte>{});
}

inline request<status> expect_signal(const communicator& ranks, source_filter from, tag label) {
  return ranks.receive(from, label, std::span<std::byte>{});
}

} // namespace tutti::detail::mpi
