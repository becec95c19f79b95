#pragma once

// An operation is what one MPI call has posted to Tutti. A blocking call completes it at once, and
// the other forms keep it in a request. Each has `pending`, `cancel` and `finish`, and one that is
// a message also has `peer`: `request_object` says what they do.

#include "apps/mpi/requests/status.hpp"
#include "apps/mpi/requests/waiting.hpp"

#include <boost/container/small_vector.hpp>

namespace tutti::detail::mpi {

/// An operation that is one request of Tutti's. An empty request stands for one that was done at
/// once, such as a message to `MPI_PROC_NULL`.
template <class T>
struct single_operation {
  std::optional<request_view> pending() const {
    return posted.ended() ? std::nullopt : std::optional<request_view>{posted};
  }
  void cancel() const { posted.cancel(); }

  request<T> posted;
};

struct plain_operation : single_operation<void> {
  [[gnu::always_inline]] void finish(MPI_Status* into) {
    set_empty_status(into);
    if (posted.valid())
      if (const auto outcome = posted.wait(); !outcome) [[unlikely]]
        finish_with_error(outcome.error(), into);
  }

  /// Marks the status if the operation was cancelled, and throws any other error.
  [[gnu::cold]] static void finish_with_error(const error& why, MPI_Status* into);
};

/// `MPI_Cancel` for a send that succeeds all the same, as an eager one does at once. It recalls the
/// message from the receiver, unless that has matched it.
class send_cancellation {
public:
  bool wanted() const { return state_ != state::unwanted; }

  /// Call it before the send itself is cancelled.
  void want(request_view send);

  std::optional<request_view> pending(request_view send);

  /// Waits for the send and its recall, and marks the status if the message will never be received.
  void finish(request_view send, MPI_Status* into);

private:
  enum class state : std::uint8_t { unwanted, wanted, asked, too_late, recalled };

  request<bool> asked_;
  state state_ = state::unwanted;
};

struct send_operation : plain_operation {
  std::optional<request_view> pending() {
    return recall.wanted() ? recall.pending(posted) : plain_operation::pending();
  }

  int peer() const { return recall.wanted() ? MPI_PROC_NULL : receiver; }

  void cancel() {
    recall.want(posted);
    posted.cancel();
  }

  [[gnu::always_inline]] void finish(MPI_Status* into) {
    plain_operation::finish(into);
    if (recall.wanted()) [[unlikely]]
      recall.finish(posted, into);
  }

  int receiver = MPI_PROC_NULL;
  send_cancellation recall;
};

struct receive_operation : single_operation<status> {
  int peer() const { return sender; }

  [[gnu::always_inline]] void finish(MPI_Status* into) {
    if (!posted.valid()) [[unlikely]]
      return set_null_status(into);
    if (const auto outcome = posted.wait()) [[likely]]
      set_status(into, *outcome);
    else
      finish_with_error(outcome.error(), into);
  }

  [[gnu::cold]] void finish_with_error(const error& why, MPI_Status* into) const;

  /// The size of the buffer.
  std::size_t capacity = 0;
  int sender = MPI_PROC_NULL;
};

/// Those of a grid of three dimensions. An exchange with no more allocates no lists.
inline constexpr std::size_t usual_neighbours = 6;

/// Several sends and receives as one operation. Its status is that of the last receive.
struct exchange_operation {
  std::optional<request_view> pending() const;
  int peer() const;
  void cancel() const;
  void finish(MPI_Status* into);

  /// Memory that the sends borrow.
  std::vector<std::byte> copy;
  boost::container::small_vector<send_operation, usual_neighbours> sends;
  boost::container::small_vector<receive_operation, usual_neighbours> receives;
};

int peer_of(const auto& operation) {
  if constexpr (requires { operation.peer(); })
    return operation.peer();
  else
    return MPI_PROC_NULL;
}

/// Waits for the operation of a blocking call, and finishes it.
template <class Operation>
[[gnu::always_inline]] inline void complete(Operation&& operation, comm_object& comm,
                                            MPI_Status* into) {
  if constexpr (requires { operation.peer(); })
    while (const auto next = operation.pending())
      await(wait_entry_on(comm, *next, operation.peer()));
  operation.finish(into);
}

} // namespace tutti::detail::mpi
