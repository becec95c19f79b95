#include "apps/mpi/windows/ticket_lock.hpp"

#include <boost/container/small_vector.hpp>

namespace tutti::detail::mpi {

// Atomic accesses through one handle keep their order, so several share a round trip.

void ticket_lock::acquire(role as) const {
  auto taking = memory_.fetch_and_op(requested_, static_cast<word>(as), sum);
  auto reading = memory_.fetch_and_op(released_, word{}, no_op);
  const word ticket = must(taking.wait());
  const auto is_our_turn = [&](request<word>&& done) {
    const word ahead = ticket - must(done.wait());
    return as == role::writer ? ahead == 0 : static_cast<std::uint32_t>(ahead) == 0;
  };
  if (is_our_turn(std::move(reading)))
    return;
  const auto own = static_cast<std::uint64_t>(ranks_.rank().value());
  const std::uint64_t word_offset = waiters_ + own / 64 * sizeof(word);
  const word bit = word{1} << own % 64;
  for (;; sleep()) {
    (void)memory_.fetch_and_op(word_offset, bit, bitwise_or);
    if (is_our_turn(memory_.fetch_and_op(released_, word{}, no_op)))
      break;
  }
  // If somebody else has cleared the bit, a message is on its way.
  if ((must(memory_.fetch_and_op(word_offset, ~bit, bitwise_and).wait()) & bit) == 0)
    sleep();
}

void ticket_lock::sleep() const {
  auto woken = expect_signal(ranks_, any_source, wake_);
  auto lost = ranks_.lost_ranks(1);
  must(wait_any(woken, lost));
  woken.cancel();
  lost.cancel();
  if (!woken.wait())
    fail(MPIX_ERR_PROC_FAILED, "rank {} has gone, and may have held the lock",
         must(lost.wait()).front().value());
}

void ticket_lock::release(role as) const {
  using map = boost::container::small_vector<word, 4>;
  const map nobody(map_words(ranks_.size()));
  map waiters(nobody.size());
  (void)memory_.fetch_and_op(released_, static_cast<word>(as), sum);
  must(memory_
           .fetch_and_accumulate(waiters_, std::span{nobody.data(), nobody.size()},
                                 std::span{waiters.data(), waiters.size()}, replace)
           .wait());
  for (std::size_t i = 0; i < waiters.size(); ++i)
    for (word rest = waiters[i]; rest != 0; rest &= rest - 1)
      send_signal(ranks_, static_cast<int>(64 * i) + std::countr_zero(rest), wake_);
}

} // namespace tutti::detail::mpi
