#pragma once

#include "apps/mpi/windows/signals.hpp"

#include <tutti/window.hpp>

#include <boost/container/small_vector.hpp>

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
  void acquire(role as) const {
    // It takes a ticket and reads the count behind it. A count that is out of date does no harm.
    const std::array operands{static_cast<word>(as), word{}};
    std::array<word, 2> counts{};
    must(memory_.fetch_and_accumulate(requested_, operands, counts, sum).wait());
    const auto is_our_turn = [&](word released) {
      const word ahead = counts[0] - released;
      return as == role::writer ? ahead == 0 : static_cast<std::uint32_t>(ahead) == 0;
    };
    if (is_our_turn(counts[1]))
      return;
    bool is_near = true;
    const auto read_released = [&] {
      auto reading = memory_.fetch_and_accumulate(released_, std::span{operands}.last(1),
                                                  std::span{counts}.last(1), no_op);
      is_near = reading.ended();
      must(reading.wait());
      return counts[1];
    };
    // Most locks are held for less time than it takes to sleep and be woken.
    for (int tries = 0; is_near && tries < tries_before_sleeping; ++tries)
      if (is_our_turn(read_released()))
        return;
    const auto own = static_cast<std::uint64_t>(ranks_.rank().value());
    const std::uint64_t word_offset = waiters_ + own / 64 * sizeof(word);
    const word bit = word{1} << own % 64;
    // Atomic accesses through one handle keep their order, so several share a round trip.
    for (;; sleep()) {
      (void)memory_.fetch_and_op(word_offset, bit, bitwise_or);
      if (is_our_turn(read_released()))
        break;
    }
    // If somebody else has cleared the bit, a message is on its way.
    if ((must(memory_.fetch_and_op(word_offset, ~bit, bitwise_and).wait()) & bit) == 0)
      sleep();
  }

  void release(role as) const {
    if (const auto count = 1 + map_words(ranks_.size()); count > 2)
      release_with(words(count), as);
    else
      release_with(std::array<word, 2>{}, as);
  }

private:
  using word = std::uint64_t;
  using words = boost::container::small_vector<word, 4>;

  static constexpr int tries_before_sleeping = 64;

  static std::size_t map_words(int ranks) { return (static_cast<std::size_t>(ranks) + 63) / 64; }
  static std::uint64_t size_of_one(int ranks) { return (2 + map_words(ranks)) * sizeof(word); }

  static std::span<word> all_of(auto& list) { return {list.data(), list.size()}; }

  /// One access counts the release, and then reads the bitmap behind the count. `operands` has a
  /// zero for each of those words.
  void release_with(auto operands, role as) const {
    auto seen = operands;
    operands[0] = static_cast<word>(as);
    must(memory_.fetch_and_accumulate(released_, all_of(operands), all_of(seen), sum).wait());
    if (std::ranges::any_of(all_of(seen).subspan(1), std::identity{}))
      wake_waiters();
  }

  void wake_waiters() const {
    words nobody(map_words(ranks_.size()));
    words waiters(nobody.size());
    must(memory_.fetch_and_accumulate(waiters_, all_of(nobody), all_of(waiters), replace).wait());
    for (std::size_t i = 0; i < waiters.size(); ++i)
      for (word rest = waiters[i]; rest != 0; rest &= rest - 1)
        send_signal(ranks_, static_cast<int>(64 * i) + std::countr_zero(rest), wake_);
  }

  void sleep() const {
    auto woken = expect_signal(ranks_, any_source, wake_);
    auto lost = ranks_.lost_ranks(1);
    must(wait_any(woken, lost));
    woken.cancel();
    lost.cancel();
    if (!woken.wait())
      fail(MPIX_ERR_PROC_FAILED, "rank {} has gone, and may have held the lock",
           must(lost.wait()).front().value());
  }

  const communicator& ranks_;
  const remote_window& memory_;
  tag wake_;
  // The offsets of the counts of tickets taken and released, and of the bitmap.
  std::uint64_t requested_;
  std::uint64_t released_ = requested_ + sizeof(word);
  std::uint64_t waiters_ = released_ + sizeof(word);
};

} // namespace tutti::detail::mpi
