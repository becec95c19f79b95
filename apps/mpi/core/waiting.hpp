#pragma once

// How a call waits for a message. Tutti ends a request whose peer has died. But a rank that has
// finalised, or has freed the communicator, is still in the job; and a death has to interrupt a
// receive from `MPI_ANY_SOURCE`. A wait looks out for both, but only once it has lasted a while.

#include "apps/mpi/core/comm.hpp"

namespace tutti::detail::mpi {

/// A request of Tutti's that has yet to end, and the rank that must act for that.
struct awaited {
  request_view posted;
  /// A rank, `MPI_ANY_SOURCE`, or `MPI_PROC_NULL` where Tutti knows by itself who is needed.
  int partner = MPI_PROC_NULL;
  const communicator* ranks = nullptr;
  /// Needed for `MPI_ANY_SOURCE`.
  failure_log* failures = nullptr;
};

inline awaited awaited_on(comm_object& comm, request_view posted, int partner) {
  return {posted, partner, &comm.ranks, &comm.failures};
}

/// Why a wait is over.
struct awakening {
  enum class cause : std::uint8_t {
    ended,
    /// It is from `MPI_ANY_SOURCE`, a death is not acknowledged, and it is still posted.
    interrupted,
    /// None of them could have ended any more, and this one has been cancelled.
    deserted,
  };

  std::size_t index;
  cause why;
};

/// Waits for up to a tenth of a second. Returns whether the request has ended.
bool ends_soon(request_view posted);

awakening await_any(std::span<const awaited> all);

/// For a blocking call: returns once the request has ended, or cancels it and fails.
void await_at_length(const awaited& one);

[[gnu::always_inline]] inline void await(const awaited& one) {
  if (!one.posted.ended() && !ends_soon(one.posted)) [[unlikely]]
    await_at_length(one);
}

/// Returns once the request has ended. It is cancelled if any of those ranks has gone.
void await_all_of(request_view posted, const communicator& ranks, const members& needed);

/// What to say of a receive or a probe from `MPI_ANY_SOURCE` that has found no message, if a death
/// interrupts it.
std::optional<std::string> interruption_of(const awaited& one);

[[noreturn]] void fail_deserted(int partner);

} // namespace tutti::detail::mpi
