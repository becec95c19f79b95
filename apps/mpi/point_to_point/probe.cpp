// Probes, matched probes, and the receives of matched messages.

#include "apps/mpi/datatypes/buffer.hpp"
#include "apps/mpi/point_to_point/envelope.hpp"
#include "apps/mpi/requests/request.hpp"

namespace tutti::detail::mpi {

namespace {

template <class T>
T await_probe(envelope from, request<T> posted) {
  await(wait_entry_on(*from.comm, posted, from.peer));
  return must(posted.wait());
}

/// Polls once with `probe(deadline)`, and returns what that finds.
auto poll_probe(envelope from, auto probe)
    -> std::optional<std::decay_t<decltype(*probe({}).wait())>> {
  // When the receive pool is full, a message waits at its sender and takes a round trip to find. So
  // a thread whose probes find nothing lets one of them linger now and then.
  using clock = std::chrono::steady_clock;
  thread_local clock::time_point linger_at = clock::time_point::max();
  const bool linger = linger_at != clock::time_point::max() && clock::now() >= linger_at;
  auto posted = probe(linger ? within(std::chrono::milliseconds{1}) : deadline{});
  if (!linger && !posted.test())
    posted.cancel();
  auto outcome = posted.wait();
  if (outcome) {
    if (linger)
      linger_at = clock::now();
    return std::move(*outcome);
  }
  if (outcome.error().code() != errc::cancelled && outcome.error().code() != errc::timed_out)
    fail(outcome.error());
  if (linger || linger_at == clock::time_point::max())
    linger_at = clock::now() + std::chrono::milliseconds{200};
  if (const auto text = interruption_of(wait_entry_on(*from.comm, posted, from.peer)))
    throw mpi_error{MPIX_ERR_PROC_FAILED, *text};
  note_idle_poll();
  return {};
}

/// Whether the peek has shown that a probe would have to wait, and would not be interrupted.
bool finds_nothing(envelope from, const peek_result& seen) {
  if (seen.message || !seen.conclusive ||
      (from.peer == MPI_ANY_SOURCE && from.comm->failures.check_wildcard().unacknowledged))
    return false;
  note_idle_poll();
  return true;
}

struct message_object final : object {
  static constexpr object_kind own_kind = object_kind::message;
  using handle_type = MPI_Message;

  message_object(comm_object* its_owner, matched_message&& taken)
      : object(own_kind), comm(its_owner), message(std::move(taken)) {}

  ref<comm_object> comm;
  matched_message message;
};

void return_message(envelope from, matched_message&& taken, MPI_Message* into, MPI_Status* status) {
  set_status(status, taken.status());
  return_handle(into, make<message_object>(from.comm, std::move(taken)));
}

/// The receive of a message that a probe took, as a request on the message's communicator.
std::unique_ptr<request_object> receive_matched(void* into, MPI_Count count, MPI_Datatype type,
                                                MPI_Message* handle) {
  if (pointee(handle) == MPI_MESSAGE_NO_PROC) {
    *handle = MPI_MESSAGE_NULL;
    return std::make_unique<request_of<receive_operation>>(nullptr, receive_operation{});
  }
  const buffer data = buffer_of(into, count, type);
  const auto taken = take_handle<message_object>(handle, MPI_MESSAGE_NULL);
  auto posted =
      data.visit([&](const auto& bytes) { return std::move(taken->message).receive(bytes); });
  return std::make_unique<request_of<receive_operation>>(
      taken->comm.get(), receive_operation{{std::move(posted)}, data.size()});
}

namespace calls {

void probe(int peer, int tag_value, MPI_Comm comm, MPI_Status* status) {
  const envelope from = receive_envelope(comm, peer, tag_value);
  if (from.is_null())
    return set_null_status(status);
  set_status(status, await_probe(from, from.comm->ranks.probe(from.sources(), from.tags())));
}

void iprobe(int peer, int tag_value, MPI_Comm comm, int* flag, MPI_Status* status) {
  const envelope from = receive_envelope(comm, peer, tag_value);
  pointee(flag) = from.is_null();
  if (from.is_null())
    return set_null_status(status);
  const peek_result seen = from.comm->ranks.peek(from.sources(), from.tags());
  auto found = seen.message;
  if (!found && !finds_nothing(from, seen))
    found = poll_probe(from, [&](deadline limit) {
      return from.comm->ranks.probe(from.sources(), from.tags(), limit);
    });
  *flag = found.has_value();
  if (found)
    set_status(status, *found);
}

void mprobe(int peer, int tag_value, MPI_Comm comm, MPI_Message* into, MPI_Status* status) {
  const envelope from = receive_envelope(comm, peer, tag_value);
  pointee(into) = from.is_null() ? MPI_MESSAGE_NO_PROC : MPI_MESSAGE_NULL;
  if (from.is_null())
    return set_null_status(status);
  return_message(from,
                 await_probe(from, from.comm->ranks.matched_probe(from.sources(), from.tags())),
                 into, status);
}

void improbe(int peer, int tag_value, MPI_Comm comm, int* flag, MPI_Message* into,
             MPI_Status* status) {
  const envelope from = receive_envelope(comm, peer, tag_value);
  pointee(flag) = from.is_null();
  pointee(into) = from.is_null() ? MPI_MESSAGE_NO_PROC : MPI_MESSAGE_NULL;
  if (from.is_null())
    return set_null_status(status);
  if (finds_nothing(from, from.comm->ranks.peek(from.sources(), from.tags())))
    return;
  auto found = poll_probe(from, [&](deadline limit) {
    return from.comm->ranks.matched_probe(from.sources(), from.tags(), limit);
  });
  *flag = found.has_value();
  if (found)
    return_message(from, std::move(*found), into, status);
}

void mrecv(void* into, MPI_Count count, MPI_Datatype type, MPI_Message* message,
           MPI_Status* status) {
  const auto posted = receive_matched(into, count, type, message);
  try {
    posted->finish(status);
  } catch (const mpi_error& what) {
    throw owned_error{what, posted->owner};
  }
}

void imrecv(void* into, MPI_Count count, MPI_Datatype type, MPI_Message* message,
            MPI_Request* started) {
  auto& handle = pointee(started);
  handle = receive_matched(into, count, type, message).release()->handle();
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "probe.entries"
