#pragma once

#include "apps/mpi/windows/regions.hpp"
#include "apps/mpi/windows/ticket_lock.hpp"

namespace tutti::detail::mpi {

/// What each rank tells the others when a window is made.
struct target_info {
  /// The rank's memory is `size` bytes of this window, from `offset` on. A dynamic window has none.
  window_key data;
  MPI_Count offset = 0;
  MPI_Count size = 0;
  MPI_Count unit = 1;
  /// The window that holds the rank's locks.
  window_key control;
};

/// One rank of a window, as this process accesses it, with the accesses that are not yet complete.
/// Any thread may use it. Until its first use it sends nothing and has no actor.
class target {
public:
  /// The epoch that is open to this rank alone. `unchecked` is a lock with `MPI_MODE_NOCHECK`.
  enum class epoch : std::uint8_t { none, started, unchecked, shared, exclusive };

  /// `allocated` says that its memory may be one that this process can map.
  void describe(const target_info& given, bool allocated) {
    info_ = given;
    allocated_ = allocated;
  }

  const target_info& info() const { return info_; }

  const remote_window& data();
  const remote_window& control() {
    return has_control_.load(std::memory_order_acquire) ? *control_ : open_control();
  }

  /// `data`, if that has been used and is mapped.
  const remote_window* mapped() const { return mapped_.load(std::memory_order_acquire); }

  /// The rank's memory as this process has mapped it, if it can.
  std::optional<byte_span> memory();

  /// Takes over an access that is complete once it has ended.
  [[gnu::always_inline]] void keep(request<void>&& access) {
    if (access.ended()) [[likely]]
      must(access.wait());
    else
      remember(std::move(access), nullptr);
  }

  /// Takes over one that is complete only after a flush of `view`.
  void keep(request<void>&& access, const remote_window& view) {
    remember(std::move(access), &view);
  }

  /// Notes an access whose request the caller keeps.
  void note_untracked(const remote_window& view);

  /// Whether there is anything to complete.
  bool busy() const { return busy_.load(std::memory_order_acquire); }

  /// After this, `complete_locally` also completes the accesses so far at the target.
  void begin_flush();
  void complete_locally();

  void flush() {
    if (busy()) {
      begin_flush();
      complete_locally();
    }
  }

  std::atomic<epoch> open{epoch::none};
  region_cache regions;
  /// Lets one thread of this process at a time use the target's accumulate lock.
  std::mutex accumulate_mutex;

private:
  const remote_window& open_control();
  void remember(request<void>&& access, const remote_window* view);
  void note_unflushed(const remote_window& view);
  void post_flushes();
  void await_pending();

  std::atomic<const remote_window*> mapped_{nullptr};
  std::atomic<bool> busy_{false};
  bool allocated_ = false;
  target_info info_;

  std::once_flag has_data_;
  /// Every lock and unlock asks, and `std::call_once` takes a hundred instructions.
  std::atomic<bool> has_control_{false};
  std::mutex opening_;
  std::optional<remote_window> data_;
  std::optional<remote_window> control_;
  std::byte* mapping_ = nullptr;

  /// Guards what follows. It is held while waiting, so that no thread's flush returns while another
  /// still waits for its accesses.
  std::mutex mutex_;
  std::vector<request<void>> pending_;
  std::vector<remote_window> unflushed_;
  bool has_untracked_ = false;
};

} // namespace tutti::detail::mpi
