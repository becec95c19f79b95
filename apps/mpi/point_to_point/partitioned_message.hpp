#pragma once

// Partitioned messages. A receive exposes its buffer as a window, and invites its sender each time
// that it is started. The sender puts each partition once it has both been invited and been told
// that the partition is ready. Neither side needs a call from the program to go on.

#include "apps/mpi/base/info.hpp"
#include "apps/mpi/datatypes/buffer.hpp"
#include "apps/mpi/point_to_point/envelope.hpp"
#include "apps/mpi/requests/request.hpp"

#include <tutti/window.hpp>

namespace tutti::detail::mpi {

inline constexpr handler_id invitation_handler{internal_bit + 1};

/// What a send and its receive have in common. Those with one tag match in the order of making.
struct pairing {
  communicator_id comm;
  std::uint64_t tag_and_ordinal;
  /// The receiver's rank in the job.
  std::int64_t receiver;

  auto operator<=>(const pairing&) const = default;
};

struct invitation {
  pairing of;
  window_key where;
  std::uint64_t size;
};

/// The arguments of a partitioned send or receive.
struct partitioned_message {
  partitioned_message(envelope with, bool sends, const void* at, int count, MPI_Count elements,
                      MPI_Datatype type, MPI_Info info)
      : other(with), partitions(count) {
    check_info(info);
    if (count < 0 || elements < 0)
      fail(MPI_ERR_COUNT, "there are {} partitions of {} elements", count, elements);
    data = buffer_of(at, with.is_null() ? 0 : times(count, elements), type);
    if (with.is_null())
      return;
    const communicator& ranks = with.comm->ranks;
    peer_in_job = ranks.job_ranks()[with.peer + (with.comm->inter ? ranks.size() : 0)];
    const std::scoped_lock lock{global_mutex};
    const auto ordinal = with.comm->partitioned_counts[{with.peer, with.tag_value, sends}]++;
    name = {ranks.id(), std::uint64_t{with.exact_tag().value()} << 32 | ordinal,
            (sends ? peer_in_job : running_node().rank()).value()};
  }

  std::size_t partition_size() const { return partitions == 0 ? 0 : data.size() / partitions; }

  void check_partition(int index) const {
    if (index < 0 || index >= partitions)
      fail(MPI_ERR_ARG, "there is no partition {} among {}", index, partitions);
  }

  /// A request to cancel when the work is done. It fails if the peer dies first, or the
  /// communicator is revoked.
  request<status> make_signal() const {
    return other.skips() ? request<status>{} : other.comm->ranks.probe(other.peer, unsent_tag);
  }

  envelope other;
  int partitions;
  buffer data;
  rank peer_in_job;
  pairing name{};
};

/// Throws why a signal has ended, unless that was a cancel.
inline void check_signal(request<status>& signal) {
  if (const auto outcome = signal.wait(); !outcome && outcome.error().code() != errc::cancelled)
    fail(outcome.error());
}

[[noreturn]] inline void fail_sizes(std::uint64_t sent, std::uint64_t expected) {
  fail(MPI_ERR_TRUNCATE, "the partitioned send has {} bytes, and its receive {}", sent, expected);
}

class partitioned_request : public request_object {
public:
  explicit partitioned_request(partitioned_message given)
      : request_object(request_kind::persistent, given.other.comm), message_(std::move(given)) {
    active = false;
  }

  int peer() const override { return message_.other.peer; }
  void cancel() override { fail(MPI_ERR_REQUEST, "a partitioned request cannot be cancelled"); }

protected:
  const partitioned_message message_;
};

/// Runs `use` on a request of that class, whose communicator gets any error.
template <class Request>
void with_request(MPI_Request handle, auto use) {
  request_object& any = existing_request(handle);
  try {
    auto* request = dynamic_cast<Request*>(&any);
    if (request == nullptr)
      fail(MPI_ERR_REQUEST, "the request is not a partitioned {}", Request::noun);
    use(*request);
  } catch (const mpi_error& what) {
    throw owned_error{what, any.owner};
  }
}

} // namespace tutti::detail::mpi
