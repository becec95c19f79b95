// The calls that open and close epochs, and that complete accesses.

#include "apps/mpi/requests/request.hpp"
#include "apps/mpi/windows/window.hpp"

namespace tutti::detail::mpi {

namespace {

using window_epoch = window_object::epoch;

void check_assertion(int given, int allowed) {
  if ((given & ~allowed) != 0)
    fail(MPI_ERR_ASSERT, "this call takes no assertion {:#x}", given & ~allowed);
}

/// A fence need not be followed by accesses, so an epoch of another kind may come next.
void leave_fence(window_object& win) {
  window_epoch seen = win.access.load(std::memory_order_relaxed);
  if (seen == window_epoch::fenced)
    win.access.compare_exchange_strong(seen, window_epoch::none);
  if (seen != window_epoch::fenced && seen != window_epoch::none)
    fail(MPI_ERR_RMA_SYNC, "the epoch of {} is still open",
         seen == window_epoch::started ? "MPI_Win_start" : "MPI_Win_lock_all");
}

void require_no_access(window_object& win) {
  if (win.locks != 0)
    fail(MPI_ERR_RMA_SYNC, "a rank is still locked");
  leave_fence(win);
}

bool all_are_locked(const window_object& win) {
  return win.access.load(std::memory_order_relaxed) >= window_epoch::all_unchecked;
}

[[gnu::always_inline]] inline target& locked(const window_object& win, int rank) {
  target& found = win.at(rank);
  if (!all_are_locked(win) && found.open.load(std::memory_order_relaxed) < target::epoch::unchecked)
      [[unlikely]]
    fail(MPI_ERR_RMA_SYNC, "rank {} is not locked", rank);
  return found;
}

const window_object& with_locks(MPI_Win handle) {
  const window_object& win = window_of(handle);
  if (!all_are_locked(win) && win.locks == 0 && win.null_locks <= 0)
    fail(MPI_ERR_RMA_SYNC, "no rank is locked");
  return win;
}

ticket_lock::role role_in(target::epoch held) {
  return held == target::epoch::exclusive ? ticket_lock::role::writer : ticket_lock::role::reader;
}

std::vector<request<status>>& exposure_of(window_object& win) {
  if (!win.exposure)
    fail(MPI_ERR_RMA_SYNC, "MPI_Win_post has not been called");
  return *win.exposure;
}

void release_all_below(const window_object& win, int end, first_error& attempt) {
  for (int rank = 0; rank < end; ++rank)
    attempt([&] { win.lock_at(rank, signal::epoch_lock).release(ticket_lock::role::reader); });
}

namespace calls {

void win_fence(int assertion, MPI_Win handle) {
  window_object& win = window_of(handle);
  check_assertion(assertion,
                  MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED);
  win.require_no_epoch();
  win.access = (assertion & MPI_MODE_NOSUCCEED) != 0 ? window_epoch::none : window_epoch::fenced;
  win.flush_all();
  must(win.ranks().barrier().wait());
}

void win_post(MPI_Group group, int assertion, MPI_Win handle) {
  window_object& win = window_of(handle);
  check_assertion(assertion, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
  auto origins = win.group.ranks_of_all(group, "window");
  if (win.exposure)
    fail(MPI_ERR_RMA_SYNC, "the epoch of the last MPI_Win_post is still open");
  win.exposure.emplace();
  win.exposed_to = std::move(origins);
  for (const int origin : win.exposed_to) {
    win.exposure->push_back(expect_signal(win.ranks(), origin, tag_of(signal::completed)));
    if ((assertion & MPI_MODE_NOCHECK) == 0)
      send_signal(win.ranks(), origin, tag_of(signal::posted));
  }
}

void win_start(MPI_Group group, int assertion, MPI_Win handle) {
  window_object& win = window_of(handle);
  check_assertion(assertion, MPI_MODE_NOCHECK);
  auto targets = win.group.ranks_of_all(group, "window");
  require_no_access(win);
  if ((assertion & MPI_MODE_NOCHECK) == 0)
    for (const int rank : targets) {
      auto posted = expect_signal(win.ranks(), rank, tag_of(signal::posted));
      await({posted, rank, &win.ranks()});
      must(posted.wait());
    }
  for (const int rank : targets)
    win.at(rank).open = target::epoch::started;
  win.started = std::move(targets);
  win.access = window_epoch::started;
}

void win_complete(MPI_Win handle) {
  window_object& win = window_of(handle);
  if (win.access != window_epoch::started)
    fail(MPI_ERR_RMA_SYNC, "MPI_Win_start has not been called");
  for (const int rank : win.started)
    win.at(rank).begin_flush();
  first_error attempt;
  for (const int rank : win.started) {
    attempt([&] { win.at(rank).complete_locally(); });
    win.at(rank).open = target::epoch::none;
    send_signal(win.ranks(), rank, tag_of(signal::completed));
  }
  win.access = window_epoch::none;
  attempt.report();
}

void win_wait(MPI_Win handle) {
  window_object& win = window_of(handle);
  first_error attempt;
  for (std::size_t i = 0; auto& completed : exposure_of(win)) {
    attempt([&] {
      await({completed, win.exposed_to[i++], &win.ranks()});
      must(completed.wait());
    });
  }
  win.exposure.reset();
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
  window_object& win = window_of(handle);
  if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE)
    fail(MPI_ERR_LOCKTYPE, "{} is no type of lock", type);
  check_assertion(assertion, MPI_MODE_NOCHECK);
  if (rank == MPI_PROC_NULL)
    return void(++win.null_locks);
  target& wanted = win.at(rank);
  leave_fence(win);
  const auto held = assertion != 0            ? target::epoch::unchecked
                    : type == MPI_LOCK_SHARED ? target::epoch::shared
                                              : target::epoch::exclusive;
  if (auto seen = target::epoch::none; !wanted.open.compare_exchange_strong(seen, held))
    fail(MPI_ERR_RMA_SYNC, "rank {} is locked already", rank);
  try {
    if (held != target::epoch::unchecked)
      win.lock_at(rank, signal::epoch_lock).acquire(role_in(held));
  } catch (const mpi_error&) {
    wanted.open = target::epoch::none;
    throw;
  }
  ++win.locks;
}

void win_unlock(int rank, MPI_Win handle) {
  window_object& win = window_of(handle);
  if (rank == MPI_PROC_NULL)
    return void(--win.null_locks);
  target& held = win.at(rank);
  const target::epoch how = held.open;
  if (how < target::epoch::unchecked)
    fail(MPI_ERR_RMA_SYNC, "rank {} was not locked by MPI_Win_lock", rank);
  first_error attempt;
  attempt([&] { held.flush(); });
  if (how != target::epoch::unchecked)
    attempt([&] { win.lock_at(rank, signal::epoch_lock).release(role_in(how)); });
  held.open.store(target::epoch::none, std::memory_order_release);
  --win.locks;
  attempt.report();
}

// All ranks take the locks in one order, so none waits for another that waits for it.
void win_lock_all(int assertion, MPI_Win handle) {
  window_object& win = window_of(handle);
  check_assertion(assertion, MPI_MODE_NOCHECK);
  require_no_access(win);
  int taken = 0;
  try {
    for (; assertion == 0 && taken < win.resources->count; ++taken)
      win.lock_at(taken, signal::epoch_lock).acquire(ticket_lock::role::reader);
  } catch (const mpi_error&) {
    first_error attempt;
    release_all_below(win, taken, attempt);
    throw;
  }
  win.access = assertion != 0 ? window_epoch::all_unchecked : window_epoch::all_locked;
}

void win_unlock_all(MPI_Win handle) {
  window_object& win = window_of(handle);
  if (!all_are_locked(win))
    fail(MPI_ERR_RMA_SYNC, "MPI_Win_lock_all has not been called");
  first_error attempt;
  attempt([&] { win.flush_all(); });
  if (win.access.exchange(window_epoch::none) == window_epoch::all_locked)
    release_all_below(win, win.resources->count, attempt);
  attempt.report();
}

void win_flush(int rank, MPI_Win handle) {
  const window_object& win = window_of(handle);
  if (rank != MPI_PROC_NULL)
    locked(win, rank).flush();
  run_due_operations();
}

void win_flush_local(int rank, MPI_Win handle) {
  const window_object& win = window_of(handle);
  if (rank != MPI_PROC_NULL)
    if (target& found = locked(win, rank); found.busy())
      found.complete_locally();
  run_due_operations();
}

void win_flush_all(MPI_Win handle) {
  with_locks(handle).flush_all();
  run_due_operations();
}

void win_flush_local_all(MPI_Win handle) {
  first_error attempt;
  for (target& each : with_locks(handle).resources->all())
    if (each.busy())
      attempt([&] { each.complete_locally(); });
  run_due_operations();
  attempt.report();
}

// Programs call it in loops that wait for another rank's put.
void win_sync(MPI_Win handle) {
  window_of(handle);
  // Orders the program's own loads and stores against the accesses of others.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  note_idle_poll();
}

} // namespace calls

} // namespace

void release_window_locks() {
  first_error attempt;
  registration<window_object>::for_each([&](window_object& win) {
    if (win.access == window_epoch::all_locked)
      attempt([&] { calls::win_unlock_all(handle_of(win)); });
    for (int rank = 0; win.locks != 0 && rank < win.resources->count; ++rank)
      if (win.at(rank).open >= target::epoch::unchecked)
        attempt([&] { calls::win_unlock(rank, handle_of(win)); });
  });
}

} // namespace tutti::detail::mpi

#include "epochs.entries"
