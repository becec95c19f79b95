#pragma once

// The messages by which the ranks of a window synchronise, on the window's own communicator.

#include "apps/mpi/communicators/communicator.hpp"

namespace tutti::detail::mpi {

/// What a message on a window's own communicator means.
enum class signal : std::uint8_t {
  posted,          ///< The sender has begun an epoch of exposure to the receiver.
  completed,       ///< The sender has ended its accesses to the receiver.
  region,          ///< Answers a question about attached memory.
  epoch_lock,      ///< The lock of `MPI_Win_lock` at the rank in the tag was given back.
  accumulate_lock, ///< The same for the lock around accumulates that are not atomic by themselves.
};

inline tag tag_of(signal what, int about = 0) {
  return tag{static_cast<std::uint32_t>(about) << 8 | static_cast<std::uint32_t>(what)};
}

/// Sends without waiting: if the receiver has gone, the signal is no longer needed.
inline void send_signal(const communicator& ranks, int to, tag tag_value) {
  (void)ranks.send(to, tag_value, std::vector<std::byte>{});
}

inline request<status> expect_signal(const communicator& ranks, source_filter from, tag tag_value) {
  return ranks.receive(from, tag_value, std::span<std::byte>{});
}

} // namespace tutti::detail::mpi
