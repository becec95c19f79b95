#pragma once

// How a call waits for a message. Tutti ends a request whose peer has died, but two cases are left:
// a peer that has finalised or freed the communicator is still in the job, and a death must
// interrupt a receive from `MPI_ANY_SOURCE`. Watching for them is costly, so a wait begins with it
// only after a timer has ticked.

#include "apps/mpi/communicators/communicator.hpp"

namespace tutti::detail::mpi {

/// A request of Tutti's that has yet to end, and the rank that must act for that.
struct wait_entry {
  request_view posted;
  /// A rank, `MPI_ANY_SOURCE`, or `MPI_PROC_NULL` if Tutti itself ends the request when a rank
  /// goes.
  int peer = MPI_PROC_NULL;
  const communicator* ranks = nullptr;
  /// Needed only if the peer is `MPI_ANY_SOURCE`.
  failure_log* failures = nullptr;
};

inline wait_entry wait_entry_on(comm_object& comm, request_view posted, int peer) {
  return {posted, peer, &comm.ranks, &comm.failures};
}

/// Why a wait is over.
enum class wait_outcome : std::uint8_t {
  ended,
  /// A receive from `MPI_ANY_SOURCE` has met an unacknowledged death. It is still posted.
  interrupted,
  /// The peers of all the requests have gone, and this request has been cancelled.
  peer_gone,
};

/// Which request a wait returns for, and why.
struct wait_result {
  std::size_t index;
  wait_outcome why;
};

/// A request that only its deadline ends.
inline request<void> timer_for(std::chrono::milliseconds time) {
  return this_process().alone->until_gone(0, within(time));
}

/// A request that only a cancel ends, which any thread may do.
inline request<status> make_signal() {
  running_node();
  return this_process().alone->probe(0, unsent_tag);
}

/// All waits share a timer, since one for each would cost more than a small message.
struct shared_timer {
  static constexpr std::chrono::milliseconds time_between_ticks{100};

  [[gnu::always_inline]] const request<void>& current() {
    if (!own.valid() || own.ended()) [[unlikely]]
      renew();
    return own;
  }

  [[gnu::noinline]] void renew() { own = timer_for(time_between_ticks); }

  std::shared_ptr<const request<void>> current_for_any_thread() {
    const std::scoped_lock lock{mutex};
    if (!next || next->ended())
      next = std::make_shared<request<void>>(timer_for(time_between_ticks));
    return next;
  }

  const bool shared = is_multithreaded();
  /// Unless `shared`. It spares a wait the mutex, and a cache miss for the pointer.
  request<void> own;
  std::mutex mutex;
  std::shared_ptr<const request<void>> next;
};

[[gnu::noinline]] inline bool wait_until_shared_tick(request_view posted) {
  const auto tick = never_destroyed<shared_timer>().current_for_any_thread();
  return request_access::base(posted)->wait_unless(*request_access::base(*tick));
}

/// Waits until the next tick at the latest. Returns whether the request has ended.
[[gnu::always_inline]] inline bool wait_until_tick(request_view posted) {
  auto& ticks = never_destroyed<shared_timer>();
  if (ticks.shared) [[unlikely]]
    return wait_until_shared_tick(posted);
  return request_access::base(posted)->wait_unless(*request_access::base(ticks.current()));
}

/// Waits until one of the requests ends or is interrupted, or all their peers have gone.
wait_result await_any(std::span<const wait_entry> all);

/// The slow path of a blocking call: returns once the request has ended, or cancels it and fails.
void await_slow(const wait_entry& one);

[[gnu::always_inline]] inline void await(const wait_entry& one) {
  if (!one.posted.ended() && !wait_until_tick(one.posted)) [[unlikely]]
    await_slow(one);
}

/// Returns once the request has ended. It is cancelled if any of those ranks has gone.
void await_all_of(request_view posted, const communicator& ranks, const members& needed);

/// The error text for a receive or a probe from `MPI_ANY_SOURCE`, if an unacknowledged death
/// interrupts it.
std::optional<std::string> interruption_of(const wait_entry& one);

[[noreturn]] void fail_peer_gone(int peer);

} // namespace tutti::detail::mpi
