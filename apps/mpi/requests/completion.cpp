// `MPI_Wait`, `MPI_Test` and their relatives.

#include "apps/mpi/base/entry_point.hpp"
#include "apps/mpi/requests/request.hpp"

namespace tutti::detail::mpi {

namespace {

/// Makes progress, but does not wait.
bool is_complete(request_object& request) {
  while (const auto next = request.pending())
    if (!next->test())
      return false;
  return true;
}

/// Whether a death interrupts the request. If so, `complete_request` reports that without waiting.
bool check_interruption(request_object& request) {
  if (request.peer() != MPI_ANY_SOURCE)
    return false;
  const auto next = request.pending();
  if (!next || !interruption_of(wait_entry_of(request, *next)) || next->test())
    return false;
  request.outcome = wait_outcome::interrupted;
  return true;
}

void record_outcome(request_object& request, const wait_entry& one, wait_outcome why) {
  request.outcome = why;
  request.gone_peer = one.peer;
}

/// Waits for the request's messages, so that `finish` need not. Fails if their peer has gone.
void await_messages(request_object& request) {
  using enum wait_outcome;
  while (request.outcome == ended && request.peer() != MPI_PROC_NULL) {
    const auto next = request.pending();
    if (!next || check_interruption(request))
      break;
    if (const wait_entry one = wait_entry_of(request, *next); !wait_until_tick(*next))
      record_outcome(request, one, await_any({&one, 1}).why);
  }
  const auto outcome = std::exchange(request.outcome, ended);
  if (outcome == peer_gone)
    fail_peer_gone(request.gone_peer);
  if (outcome == interrupted)
    fail(MPIX_ERR_PROC_FAILED_PENDING,
         "a rank has died that may have been the sender, and the request is still active");
}

void set_inactive_status(MPI_Status* into) {
  set_empty_status(into);
  if (into != MPI_STATUS_IGNORE)
    into->MPI_ERROR = MPI_SUCCESS;
}

/// For a constant handle: waits and sets the status, but leaves the request as it is.
void complete_request(const MPI_Request& handle, MPI_Status* into) {
  request_object* const request = active_request(handle);
  if (request == nullptr)
    return set_inactive_status(into);
  try {
    await_messages(*request);
    request->finish(into);
  } catch (const mpi_error& what) {
    throw owned_error{what, request->owner};
  }
}

/// Frees a completed request, or makes it inactive if it is persistent.
void deactivate(MPI_Request& handle) {
  if (handle == done_request())
    handle = MPI_REQUEST_NULL;
  request_object* const request = active_request(handle);
  if (request == nullptr)
    return;
  request->active = false;
  if (request->kind == request_kind::persistent)
    return;
  handle = MPI_REQUEST_NULL;
  retire_and_delete(request);
}

[[gnu::noinline]] void complete_request_slow(MPI_Request& handle, MPI_Status* into) {
  try {
    complete_request(std::as_const(handle), into);
  } catch (const owned_error& what) {
    if (what.code != MPIX_ERR_PROC_FAILED_PENDING)
      deactivate(handle);
    throw;
  }
  deactivate(handle);
}

/// The fast path of `MPI_Wait`. Returns false, and keeps the request, unless that succeeds soon.
template <class Operation>
[[gnu::always_inline]] inline bool try_complete(request_object* base, MPI_Status* into) {
  auto* const request = static_cast<request_of<Operation>*>(base);
  if constexpr (std::is_same_v<Operation, receive_operation>)
    if (base->outcome != wait_outcome::ended) [[unlikely]]
      return false;
  if constexpr (!std::is_same_v<Operation, plain_operation>)
    if (!request->operation.posted.ended() && !wait_until_tick(request->operation.posted))
        [[unlikely]]
      return false;
  if (!request->operation.posted.wait()) [[unlikely]]
    return false;
  if constexpr (std::is_same_v<Operation, send_operation>)
    if (request->operation.recall.wanted()) [[unlikely]]
      return false;
  if constexpr (std::is_same_v<Operation, receive_operation>)
    set_status(into, request->operation.posted.message());
  else
    set_empty_status(into);
  delete request;
  return true;
}

/// Waits, sets the status, and frees the request or makes it inactive.
[[gnu::always_inline]] inline void complete_request(MPI_Request& handle, MPI_Status* into) {
  if (number_of(handle) >= predefined_objects.size()) [[likely]] {
    auto* const request = reinterpret_cast<request_object*>(handle);
    const request_kind kind = request->kind;
    if (kind == request_kind::receive ? try_complete<receive_operation>(request, into)
        : kind == request_kind::send
            ? try_complete<send_operation>(request, into)
            : kind == request_kind::plain && try_complete<plain_operation>(request, into))
        [[likely]] {
      handle = MPI_REQUEST_NULL;
      return;
    }
  } else if (handle == done_request()) {
    handle = MPI_REQUEST_NULL;
    return set_empty_status(into);
  }
  complete_request_slow(handle, into);
}

/// Raises `MPI_ERR_IN_STATUS`, after the request whose status is at `failed` has thrown `first`.
/// Before that it completes those from `next` on that are done, and puts each code into its status.
[[noreturn, gnu::cold, gnu::noinline]] void
fail_in_statuses(const owned_error& first, auto requests, auto index_of, std::size_t failed,
                 std::size_t next, std::size_t count, MPI_Status* statuses) {
  for (std::size_t i = 0; i < count; ++i) {
    int code = i == failed ? first.code : MPI_SUCCESS;
    if (i >= next && i != failed) {
      auto& handle = requests[index_of(i)];
      try {
        if (auto* request = active_request(handle);
            request != nullptr && !is_complete(*request) && !check_interruption(*request))
          code = MPI_ERR_PENDING;
        else
          complete_request(handle,
                           statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses + i);
      } catch (const mpi_error& what) {
        code = what.code;
      }
    }
    if (statuses != MPI_STATUSES_IGNORE)
      statuses[i].MPI_ERROR = code;
  }
  throw owned_error{
      {MPI_ERR_IN_STATUS, fmt::format("request {}: {}", index_of(failed), first.cause)},
      first.owner};
}

/// Completes `count` of the requests. The one at `index_of(i)` gets status i.
void complete_many(auto requests, auto index_of, std::size_t count, MPI_Status* statuses) {
  std::size_t next = 0;
  try {
    for (; next < count && statuses == MPI_STATUSES_IGNORE; ++next)
      complete_request(requests[index_of(next)], MPI_STATUS_IGNORE);
    for (; next < count; ++next)
      complete_request(requests[index_of(next)], statuses + next);
  } catch (const owned_error& first) {
    fail_in_statuses(first, requests, index_of, next, next + 1, count, statuses);
  }
}

enum class wait_mode : bool { poll, wait };

/// The index of a request that a death interrupts, if there is one.
std::optional<std::size_t> find_interrupted(std::span<const MPI_Request> requests) {
  for (std::size_t i = 0; i < requests.size(); ++i)
    if (auto* request = active_request(requests[i]);
        request != nullptr && check_interruption(*request))
      return i;
  return {};
}

/// Waits until one of the active requests has ended. If one is interrupted instead, or its peer has
/// gone, returns its index.
std::optional<std::size_t> wait_for_one(std::span<const MPI_Request> requests) {
  std::vector<wait_entry> pending;
  pending.reserve(requests.size());
  for (MPI_Request handle : requests) {
    request_object* const request = active_request(handle);
    if (request == nullptr)
      continue;
    const auto next = request->pending();
    if (!next)
      return {};
    pending.push_back(wait_entry_of(*request, *next));
  }
  const auto [index, why] = await_any(pending);
  for (std::size_t i = 0, active = 0; why != wait_outcome::ended; ++i) {
    if (auto* request = active_request(requests[i]); request != nullptr && active++ == index) {
      record_outcome(*request, pending[index], why);
      return i;
    }
  }
  return {};
}

bool is_own_rank(const request_object& request, int peer) {
  const auto& comm = static_cast<const comm_object&>(*request.owner);
  return !comm.inter && (peer == comm.rank() || comm.peers == 1);
}

/// Like `pending`, but a message with the own rank is tested first, and so has ended if it can.
[[gnu::noinline]] std::optional<request_view> pending_with_others(request_object& request) {
  const auto next = request.pending();
  if (!next || request.peer() == MPI_PROC_NULL || !is_own_rank(request, request.peer()))
    return next;
  is_complete(request);
  return request.pending();
}

/// What one pass over a list of requests finds.
struct scan {
  std::size_t complete = 0;
  /// One that has yet to end.
  std::optional<request_view> pending;
};

/// Programs pass long lists again and again, so null handles and receives take no call.
scan scan_requests(std::span<const MPI_Request> requests, std::span<int> indices) {
  scan found;
  for (std::size_t i = 0; i < requests.size() && found.complete < indices.size(); ++i) {
    if (requests[i] == MPI_REQUEST_NULL)
      continue;
    if (number_of(requests[i]) >= predefined_objects.size()) {
      const auto& request = *reinterpret_cast<const request_object*>(requests[i]);
      if (request.kind == request_kind::receive) {
        const auto& receive = static_cast<const request_of<receive_operation>&>(request).operation;
        if (!receive.posted.ended() && !is_own_rank(request, receive.sender)) {
          found.pending = receive.posted;
          continue;
        }
      }
    }
    if (request_object* const request = active_request(requests[i])) {
      if (const auto next = pending_with_others(*request))
        found.pending = next;
      else
        indices[found.complete++] = static_cast<int>(i);
    }
  }
  return found;
}

/// Steps once, and once more for each few requests of a list. A step takes only a few messages from
/// each peer, and a long list should not be scanned again for so few.
void poll_between_scans(request_view pending, std::size_t listed) {
  constexpr std::size_t listed_for_a_step = 16;
  for (auto more = listed / listed_for_a_step; !pending.test() && more != 0;)
    --more;
}

/// Stores the indices of complete requests, or else that of one which is interrupted or whose peer
/// has gone. Returns how many it stored, or `MPI_UNDEFINED` if no request is active.
int find_complete(std::span<const MPI_Request> requests, std::span<int> indices, wait_mode how) {
  for (bool polled = false;; polled = true) {
    const scan found = scan_requests(requests, indices);
    if (found.complete != 0)
      return static_cast<int>(found.complete);
    if (!found.pending)
      return MPI_UNDEFINED;
    if (!polled) {
      poll_between_scans(*found.pending, requests.size());
    } else if (const auto failed =
                   how == wait_mode::wait ? wait_for_one(requests) : find_interrupted(requests)) {
      indices[0] = static_cast<int>(*failed);
      return 1;
    } else if (how == wait_mode::poll) {
      note_idle_poll();
      return 0;
    }
  }
}

// Given constant handles, as by `MPI_Request_get_status`, those below leave the requests as they
// are.

void complete_if_done(auto& handle, int* flag, MPI_Status* into) {
  request_object* const request = active_request(handle);
  pointee(flag) = request == nullptr || is_complete(*request);
  if (*flag != 0 || check_interruption(*request))
    complete_request(handle, into);
  else
    note_idle_poll();
}

void complete_any(auto requests, int* index, int* flag, MPI_Status* into, wait_mode how) {
  pointee(index) = MPI_UNDEFINED;
  const int found = find_complete(requests, {index, 1}, how);
  pointee(flag) = found != 0;
  if (found == MPI_UNDEFINED)
    return set_inactive_status(into);
  if (found == 0)
    return;
  *flag = existing_request(requests[*index]).outcome != wait_outcome::interrupted;
  complete_request(requests[*index], into);
}

void complete_some(auto requests, int* count, int* indices, MPI_Status* statuses, wait_mode how) {
  pointee(count) = find_complete(requests, array_of(indices, std::ssize(requests)), how);
  const auto index_of = [indices](std::size_t i) { return indices[i]; };
  complete_many(requests, index_of, std::max(*count, 0), statuses);
}

namespace calls {

void wait(MPI_Request* request, MPI_Status* into) {
  complete_request(pointee(request), into);
}

void waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
  complete_many(array_of(requests, count), std::identity{}, count, statuses);
}

void waitany(int count, MPI_Request* requests, int* index, MPI_Status* into) {
  int flag = 0;
  complete_any(array_of(requests, count), index, &flag, into, wait_mode::wait);
}

void waitsome(int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses) {
  complete_some(array_of(requests, count), done, indices, statuses, wait_mode::wait);
}

void test(MPI_Request* request, int* flag, MPI_Status* into) {
  complete_if_done(pointee(request), flag, into);
}

void testall(int count, auto* handles, int* flag, MPI_Status* statuses) {
  const auto requests = array_of(handles, count);
  pointee(flag) = std::ranges::all_of(requests, [](MPI_Request handle) {
    request_object* const request = active_request(handle);
    return request == nullptr || is_complete(*request);
  });
  if (*flag != 0)
    return complete_many(requests, std::identity{}, requests.size(), statuses);
  const auto failed = find_interrupted(requests);
  if (!failed)
    return note_idle_poll();
  try {
    complete_request(requests[*failed], MPI_STATUS_IGNORE);
  } catch (const owned_error& first) {
    fail_in_statuses(first, requests, std::identity{}, *failed, 0, requests.size(), statuses);
  }
}

void testany(int count, auto* requests, int* index, int* flag, MPI_Status* into) {
  complete_any(array_of(requests, count), index, flag, into, wait_mode::poll);
}

void testsome(int count, auto* requests, int* done, int* indices, MPI_Status* statuses) {
  complete_some(array_of(requests, count), done, indices, statuses, wait_mode::poll);
}

void request_get_status(MPI_Request request, int* flag, MPI_Status* into) {
  complete_if_done(std::as_const(request), flag, into);
}

constexpr auto request_get_status_all = testall<const MPI_Request>;
constexpr auto request_get_status_any = testany<const MPI_Request>;
constexpr auto request_get_status_some = testsome<const MPI_Request>;

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

TUTTI_MPI_FLATTEN(MPI_Wait);
TUTTI_MPI_FLATTEN(MPI_Waitall);

#include "completion.entries"
