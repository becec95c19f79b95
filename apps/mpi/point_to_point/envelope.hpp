#pragma once

#include "apps/mpi/communicators/communicator.hpp"

namespace tutti::detail::mpi {

/// The communicator, peer and tag of a send, a receive or a probe, once they are checked.
struct envelope {
  bool is_null() const { return peer == MPI_PROC_NULL; }

  /// The same, for an operation that is about to be posted. Even such a one fails once revoked.
  bool skips() const {
    if (is_null() && comm->ranks.revoked())
      fail(MPIX_ERR_REVOKED, "the communicator was revoked");
    return is_null();
  }

  tag exact_tag() const { return tag{static_cast<std::uint32_t>(tag_value)}; }
  source_filter sources() const {
    return peer == MPI_ANY_SOURCE ? any_source : source_filter{peer};
  }
  tag_filter tags() const { return tag_value == MPI_ANY_TAG ? any_tag : tag_filter{exact_tag()}; }

  comm_object* comm;
  int peer;
  int tag_value;
};

/// Fails for a rank or a tag that is out of range, unless it is `MPI_PROC_NULL` or an allowed
/// wildcard.
[[gnu::noinline]] inline void check_envelope_slow(int peers, int peer, int tag_value,
                                                  bool wildcards) {
  if ((peer < 0 || peer >= peers) && peer != MPI_PROC_NULL &&
      !(wildcards && peer == MPI_ANY_SOURCE))
    fail(MPI_ERR_RANK, "the rank is {}, but the ranks are 0 to {}", peer, peers - 1);
  if (tag_value < 0 && !(wildcards && tag_value == MPI_ANY_TAG))
    fail(MPI_ERR_TAG, "the tag is {}", tag_value);
}

[[gnu::always_inline]] inline envelope checked_envelope(MPI_Comm handle, int peer, int tag_value,
                                                        bool wildcards) {
  comm_object& comm = comm_of(handle);
  const bool peer_fits = static_cast<unsigned>(peer) < static_cast<unsigned>(comm.peers) ||
                         (wildcards && peer == MPI_ANY_SOURCE);
  if (!peer_fits || (tag_value < 0 && !(wildcards && tag_value == MPI_ANY_TAG))) [[unlikely]]
    check_envelope_slow(comm.peers, peer, tag_value, wildcards);
  return {&comm, peer, tag_value};
}

[[gnu::always_inline]] inline envelope send_envelope(MPI_Comm comm, int peer, int tag_value) {
  return checked_envelope(comm, peer, tag_value, false);
}

[[gnu::always_inline]] inline envelope receive_envelope(MPI_Comm comm, int peer, int tag_value) {
  return checked_envelope(comm, peer, tag_value, true);
}

} // namespace tutti::detail::mpi
