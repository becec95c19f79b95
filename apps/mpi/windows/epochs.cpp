// The calls that open and close epochs, and that complete accesses.

#include "apps/mpi/core/request.hpp"
#include "apps/mpi/windows/window.hpp"

#include <set>

namespace tutti::detail::mpi {

namespace {

using window_epoch = window_object::epoch;

struct living_windows {
  std::mutex guard;
  std::set<window_object*> all;
};

void check_assertion(int given, int allowed) {
  if ((given & ~allowed) != 0)
    fail(MPI_ERR_ASSERT, "this call takes no assertion {:#x}", given & ~allowed);
}

/// Orders the program's own loads and stores against the accesses of others.
void order_memory() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

std::vector<int> ranks_in(const window_object& of, MPI_Group group) {
  auto places = places_in(of.group, members_of(group));
  if (std::ranges::count(places, MPI_UNDEFINED) != 0)
    fail(MPI_ERR_GROUP, "the group has processes that are not in the window");
  return places;
}

/// A fence need not be followed by accesses, so an epoch of another kind may come next.
void leave_fence(window_object& of) {
  if (auto seen = window_epoch::fenced;
      !of.access.compare_exchange_strong(seen, window_epoch::none) && seen != window_epoch::none)
    fail(MPI_ERR_RMA_SYNC, "the epoch of {} is still open",
         seen == window_epoch::started ? "MPI_Win_start" : "MPI_Win_lock_all");
}

void require_no_access(window_object& of) {
  if (of.locks != 0)
    fail(MPI_ERR_RMA_SYNC, "a rank is still locked");
  leave_fence(of);
}

bool all_are_locked(const window_object& of) {
  return of.access.load(std::memory_order_relaxed) >= window_epoch::all_unchecked;
}

[[gnu::always_inline]] inline target& locked(const window_object& of, int rank) {
  target& found = of.at(rank);
  if (!all_are_locked(of) && found.open.load(std::memory_order_relaxed) < target::epoch::unchecked)
      [[unlikely]]
    fail(MPI_ERR_RMA_SYNC, "rank {} is not locked", rank);
  return found;
}

const window_object& with_locks(MPI_Win handle) {
  const window_object& of = window_of(handle);
  if (!all_are_locked(of) && of.locks == 0 && of.null_locks <= 0)
    fail(MPI_ERR_RMA_SYNC, "no rank is locked");
  return of;
}

ticket_lock::role role_in(target::epoch held) {
  return held == target::epoch::exclusive ? ticket_lock::role::writer : ticket_lock::role::reader;
}

std::vector<request<status>>& exposure_of(window_object& of) {
  if (!of.exposure)
    fail(MPI_ERR_RMA_SYNC, "MPI_Win_post has not been called");
  return *of.exposure;
}

/// Runs steps of which each is due even if an earlier one has failed, so that a dead rank leaves no
/// epoch half open and no living rank waiting.
class regardless {
public:
  void operator()(auto step) {
    try {
      step();
    } catch (const problem& what) {
      if (!first_)
        first_ = what;
    }
  }

  void report() const {
    if (first_)
      throw problem{*first_};
  }

private:
  std::optional<problem> first_;
};

void release_all_below(const window_object& of, int end, regardless& attempt) {
  for (int rank = 0; rank < end; ++rank)
    attempt([&] { of.lock_at(rank, signal::epoch_turn).release(ticket_lock::role::reader); });
}

namespace calls {

void win_fence(int assertion, MPI_Win handle) {
  window_object& of = window_of(handle);
  check_assertion(assertion,
                  MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED);
  of.require_no_epoch();
  of.access = (assertion & MPI_MODE_NOSUCCEED) != 0 ? window_epoch::none : window_epoch::fenced;
  of.flush_all();
  must(of.ranks().barrier().wait());
}

void win_post(MPI_Group group, int assertion, MPI_Win handle) {
  window_object& of = window_of(handle);
  check_assertion(assertion, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
  const auto origins = ranks_in(of, group);
  if (of.exposure)
    fail(MPI_ERR_RMA_SYNC, "the epoch of the last MPI_Win_post is still open");
  of.exposure.emplace();
  of.exposed_to = origins;
  for (const int origin : origins) {
    of.exposure->push_back(expect_signal(of.ranks(), origin, tag_of(signal::completed)));
    if ((assertion & MPI_MODE_NOCHECK) == 0)
      send_signal(of.ranks(), origin, tag_of(signal::posted));
  }
}

void win_start(MPI_Group group, int assertion, MPI_Win handle) {
  window_object& of = window_of(handle);
  check_assertion(assertion, MPI_MODE_NOCHECK);
  auto targets = ranks_in(of, group);
  require_no_access(of);
  if ((assertion & MPI_MODE_NOCHECK) == 0)
    for (const int rank : targets) {
      auto posted = expect_signal(of.ranks(), rank, tag_of(signal::posted));
      await({posted, rank, &of.ranks()});
      must(posted.wait());
    }
  for (const int rank : targets)
    of.at(rank).open = target::epoch::started;
  of.started = std::move(targets);
  of.access = window_epoch::started;
}

void win_complete(MPI_Win handle) {
  window_object& of = window_of(handle);
  if (of.access != window_epoch::started)
    fail(MPI_ERR_RMA_SYNC, "MPI_Win_start has not been called");
  for (const int rank : of.started)
    of.at(rank).begin_flush();
  regardless attempt;
  for (const int rank : of.started) {
    attempt([&] { of.at(rank).complete_locally(); });
    of.at(rank).open = target::epoch::none;
    send_signal(of.ranks(), rank, tag_of(signal::completed));
  }
  of.access = window_epoch::none;
  attempt.report();
}

void win_wait(MPI_Win handle) {
  window_object& of = window_of(handle);
  regardless attempt;
  for (std::size_t i = 0; auto& completed : exposure_of(of)) {
    attempt([&] {
      await({completed, of.exposed_to[i++], &of.ranks()});
      must(completed.wait());
    });
  }
  of.exposure.reset();
  attempt.report();
}

void win_test(MPI_Win handle, int* flag) {
  pointee(flag) = test_all(exposure_of(window_of(handle)));
  if (*flag != 0)
    win_wait(handle);
  else
    note_idle_poll();
}

void win_lock(int type, int rank, int assertion, MPI_Win handle) {
  window_object& of = window_of(handle);
  if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE)
    fail(MPI_ERR_LOCKTYPE, "{} is no type of lock", type);
  check_assertion(assertion, MPI_MODE_NOCHECK);
  if (rank == MPI_PROC_NULL)
    return void(++of.null_locks);
  target& wanted = of.at(rank);
  leave_fence(of);
  const auto held = assertion != 0            ? target::epoch::unchecked
                    : type == MPI_LOCK_SHARED ? target::epoch::shared
                                              : target::epoch::exclusive;
  if (auto seen = target::epoch::none; !wanted.open.compare_exchange_strong(seen, held))
    fail(MPI_ERR_RMA_SYNC, "rank {} is locked already", rank);
  try {
    if (held != target::epoch::unchecked)
      of.lock_at(rank, signal::epoch_turn).acquire(role_in(held));
  } catch (const problem&) {
    wanted.open = target::epoch::none;
    throw;
  }
  ++of.locks;
}

void win_unlock(int rank, MPI_Win handle) {
  window_object& of = window_of(handle);
  if (rank == MPI_PROC_NULL)
    return void(--of.null_locks);
  target& held = of.at(rank);
  const target::epoch how = held.open;
  if (how < target::epoch::unchecked)
    fail(MPI_ERR_RMA_SYNC, "rank {} was not locked by MPI_Win_lock", rank);
  regardless attempt;
  attempt([&] { held.flush(); });
  if (how != target::epoch::unchecked)
    attempt([&] { of.lock_at(rank, signal::epoch_turn).release(role_in(how)); });
  held.open = target::epoch::none;
  --of.locks;
  attempt.report();
}

// All ranks take the locks in one order, so none waits for another that waits for it.
void win_lock_all(int assertion, MPI_Win handle) {
  window_object& of = window_of(handle);
  check_assertion(assertion, MPI_MODE_NOCHECK);
  require_no_access(of);
  int taken = 0;
  try {
    for (; assertion == 0 && taken < of.parts->count; ++taken)
      of.lock_at(taken, signal::epoch_turn).acquire(ticket_lock::role::reader);
  } catch (const problem&) {
    regardless attempt;
    release_all_below(of, taken, attempt);
    throw;
  }
  of.access = assertion != 0 ? window_epoch::all_unchecked : window_epoch::all_locked;
}

void win_unlock_all(MPI_Win handle) {
  window_object& of = window_of(handle);
  if (!all_are_locked(of))
    fail(MPI_ERR_RMA_SYNC, "MPI_Win_lock_all has not been called");
  regardless attempt;
  attempt([&] { of.flush_all(); });
  if (of.access.exchange(window_epoch::none) == window_epoch::all_locked)
    release_all_below(of, of.parts->count, attempt);
  attempt.report();
}

void win_flush(int rank, MPI_Win handle) {
  const window_object& of = window_of(handle);
  if (rank != MPI_PROC_NULL)
    locked(of, rank).flush();
  run_due_operations();
}

void win_flush_local(int rank, MPI_Win handle) {
  const window_object& of = window_of(handle);
  if (rank != MPI_PROC_NULL)
    if (target& found = locked(of, rank); found.busy())
      found.complete_locally();
  run_due_operations();
}

void win_flush_all(MPI_Win handle) {
  with_locks(handle).flush_all();
  run_due_operations();
}

void win_flush_local_all(MPI_Win handle) {
  regardless attempt;
  for (target& each : with_locks(handle).parts->all())
    if (each.busy())
      attempt([&] { each.complete_locally(); });
  run_due_operations();
  attempt.report();
}

// Programs call it in loops that wait for another rank's put.
void win_sync(MPI_Win handle) {
  window_of(handle);
  order_memory();
  note_idle_poll();
}

} // namespace calls

} // namespace

window_object::window_object(communicator ranks, int made_by)
    : error_owner(own_kind), parts(std::in_place, std::move(ranks)), flavor(made_by) {
  auto& [guard, all] = lasting<living_windows>();
  const std::scoped_lock lock{guard};
  all.insert(this);
}

window_object::~window_object() {
  auto& [guard, all] = lasting<living_windows>();
  const std::scoped_lock lock{guard};
  all.erase(this);
}

// No other thread may be in MPI by now.
void release_window_locks() {
  regardless attempt;
  for (window_object* of : lasting<living_windows>().all) {
    if (of->access == window_epoch::all_locked)
      attempt([&] { calls::win_unlock_all(handle_of(*of)); });
    for (int rank = 0; of->locks != 0 && rank < of->parts->count; ++rank)
      if (of->at(rank).open >= target::epoch::unchecked)
        attempt([&] { calls::win_unlock(rank, handle_of(*of)); });
  }
}

void window_object::flush_all() const {
  for (target& each : parts->all())
    if (each.busy())
      each.begin_flush();
  regardless attempt;
  for (target& each : parts->all())
    if (each.busy())
      attempt([&] { each.complete_locally(); });
  attempt.report();
}

void window_object::require_no_epoch() const {
  const epoch now = access;
  if (locks != 0 || exposure || (now != epoch::none && now != epoch::fenced))
    fail(MPI_ERR_RMA_SYNC, "an epoch of {} is still open",
         exposure ? "exposure" : "access that no fence has begun");
}

} // namespace tutti::detail::mpi

#include "epochs.entries"
