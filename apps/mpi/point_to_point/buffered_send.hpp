#pragma once

// Buffered sends. Each owns a copy of its data, so the attached buffer only limits the total size
// of the copies, and cannot fragment. Any thread may make them.

#include "apps/mpi/datatypes/buffer.hpp"
#include "apps/mpi/requests/operation.hpp"

namespace tutti::detail::mpi {

struct buffered_message;

/// A buffered send is complete from the start. Once cancelled, it waits to hear whether that
/// worked.
struct buffered_send_operation {
  std::optional<request_view> pending();
  void cancel();
  void finish(MPI_Status* into);

  /// Null for a send to `MPI_PROC_NULL`.
  std::shared_ptr<const buffered_message> message;
  send_cancellation recall;
};

buffered_send_operation send_buffered(comm_object& comm, int to, tag tag_value, const buffer& data);

/// Waits for the messages in the buffer of a communicator or a session, or of the process if
/// `owner` is null, and detaches the buffer if there is one. A lost message is reported on standard
/// error.
void close_send_buffer(const object* owner);

} // namespace tutti::detail::mpi
