#pragma once

#include "apps/mpi/windows/signals.hpp"

#include <tutti/window.hpp>

namespace tutti::detail::mpi {

/// A fair readers-writer lock, made of atomic accesses to a window of its owner. A rank that must
/// wait sets its bit in a bitmap and sleeps. Whoever releases the lock clears the bitmap, and sends
/// a message to each rank that was in it.
///
/// One thread of a process at a time may use each lock.
class ticket_lock {
public:
  /// The low half of a counter counts writers, and the high half readers.
  enum class role : std::uint64_t { writer = 1, reader = std::uint64_t{1} << 32 };

  /// The size of the window, which has two locks.
  static byte_count window_size(int ranks) { return byte_count{2 * size_of_one(ranks)}; }

  /// `which` is `epoch_lock` or `accumulate_lock`. The object is only a view of the lock's memory.
  ticket_lock(const communicator& ranks, int owner, const remote_window& memory, signal which)
      : ranks_(ranks), memory_(memory), wake_(tag_of(which, owner)),
        requested_(which == signal::epoch_lock ? 0 : size_of_one(ranks.size())) {}

  /// Fails if it has to wait while a rank has gone, since that may have held the lock.
  void acquire(role as) const;
  void release(role as) const;

private:
  using word = std::uint64_t;

  static std::size_t map_words(int ranks) { return (static_cast<std::size_t>(ranks) + 63) / 64; }
  static std::uint64_t size_of_one(int ranks) { return (2 + map_words(ranks)) * sizeof(word); }

  void sleep() const;

  const communicator& ranks_;
  const remote_window& memory_;
  tag wake_;
  // The offsets of the counts of tickets taken and released, and of the bitmap.
  std::uint64_t requested_;
  std::uint64_t released_ = requested_ + sizeof(word);
  std::uint64_t waiters_ = released_ + sizeof(word);
};

} // namespace tutti::detail::mpi
