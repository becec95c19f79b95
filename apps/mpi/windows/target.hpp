#pragma once

#include "apps/mpi/windows/regions.hpp"
#include "apps/mpi/windows/ticket_lock.hpp"

namespace tutti::detail::mpi {

/// What each rank tells the others when a window is made.
struct window_share {
  /// The memory that it has is `size` bytes from `offset` on. A dynamic window has none.
  window_key data;
  MPI_Count offset = 0;
  MPI_Count size = 0;
  MPI_Count unit = 1;
  /// Its locks are here.
  window_key control;
};

/// One rank of a window, as this process accesses it. Any thread may use it. It sends nothing, and
/// has no actor, until then.
class target {
public:
  /// Why it may be accessed, besides the epochs that concern all ranks.
  enum class epoch : std::uint8_t { none, started, unchecked, shared, exclusive };

  /// `allocated` says that its memory may be one that this process can map.
  void describe(const window_share& given, bool allocated) {
    share_ = given;
    allocated_ = allocated;
  }

  const window_share& share() const { return share_; }

  const remote_window& data();
  const remote_window& control();

  /// `data`, if that has been used and is mapped.
  const remote_window* mapped() const { return mapped_.load(std::memory_order_acquire); }

  /// Its share as this process has mapped it, if it can.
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

  /// Notes an access whose request somebody else has.
  void note_lent(const remote_window& view);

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
  known_regions regions;
  /// Makes the threads of this process take turns at the target's `update_turn`.
  std::mutex updating;

private:
  void remember(request<void>&& access, const remote_window* view);
  void note_unflushed(const remote_window& view);
  void post_flushes();
  void await_pending();

  std::atomic<const remote_window*> mapped_{nullptr};
  std::atomic<bool> busy_{false};
  bool allocated_ = false;
  window_share share_;

  std::once_flag has_data_;
  std::once_flag has_control_;
  std::optional<remote_window> data_;
  std::optional<remote_window> control_;
  std::byte* mapping_ = nullptr;

  /// Guards what follows. It is held while waiting, so that no thread's flush returns while another
  /// still waits for its accesses.
  std::mutex guard_;
  std::vector<request<void>> pending_;
  std::vector<remote_window> unflushed_;
  bool has_lent_ = false;
};

} // namespace tutti::detail::mpi
