#include "actors/windows/atomic_kernel.hpp"

#include "runtime/datatype/copy.hpp"
#include "runtime/datatype/reduction.hpp"

#include <atomic>

namespace tutti::detail {

std::optional<atomic_kernel> atomic_kernel::of(const update& how) {
  atomic_kernel made{how};
  if (how.is(update_kind::replace) || how.is(update_kind::no_op) ||
      how.is(update_kind::compare_and_swap)) {
    const bool valid = how.element_size > 0 && how.element_size <= update::widest_element;
    return valid ? std::optional{made} : std::nullopt;
  }
  static const auto& kernels = best_kernel_set().kernels;
  if (how.type_code >= kernels.size() || how.code >= kernels[0].size() ||
      kernels[how.type_code][how.code] == nullptr)
    return std::nullopt;
  made.reduce_ = {static_cast<reducer_kind>(how.code), how.type_code};
  return made.reduce_.element_size() == how.element_size ? std::optional{made} : std::nullopt;
}

void atomic_kernel::combine(std::byte* to, const std::byte* from, const std::byte* operands,
                            std::size_t size) const {
  if (how_.is(update_kind::replace)) {
    copy_bytes(to, operands, size);
  } else if (how_.is(update_kind::compare_and_swap)) {
    const std::size_t width = how_.element_size;
    for (std::size_t at = 0; at < size; at += width)
      if (std::memcmp(from + at, operands + 2 * at, width) == 0)
        std::memcpy(to + at, operands + 2 * at + width, width);
  } else if (!how_.is(update_kind::no_op)) {
    reduce_(to, from, operands, size);
  }
}

template <class Word>
void atomic_kernel::apply_atomically(std::byte* target, std::size_t size, const std::byte* operands,
                                     std::byte* before) const {
  static_assert(std::atomic_ref<Word>::is_always_lock_free);
  const auto bytes = [](Word& word) { return reinterpret_cast<std::byte*>(&word); };
  for (std::size_t at = 0; at < size; at += sizeof(Word)) {
    const std::atomic_ref element{*reinterpret_cast<Word*>(target + at)};
    Word seen = element.load();
    // An element that would stay as it is needs no write, so waiting for a lock costs its holder
    // nothing.
    for (Word next = seen;; next = seen) {
      combine(bytes(next), bytes(seen), operands + at * operands_per_byte(how_), sizeof(Word));
      if (next == seen || element.compare_exchange_weak(seen, next))
        break;
    }
    if (before != nullptr)
      std::memcpy(before + at, &seen, sizeof seen);
  }
}

void atomic_kernel::apply(std::byte* target, std::size_t size, const std::byte* operands,
                          std::byte* before, bool mapped) const {
  const std::size_t width = how_.element_size;
  if (!lock_free(width, reinterpret_cast<std::uintptr_t>(target)) || (!mapped && size > width)) {
    if (before != nullptr)
      copy_bytes(before, target, size);
    combine(target, target, operands, size);
    return;
  }
  // One instruction changes all the elements in an aligned word.
  constexpr std::size_t word = sizeof(std::uint64_t);
  const std::size_t head = std::min(size, -reinterpret_cast<std::uintptr_t>(target) % word);
  const std::size_t tail = head + (size - head) / word * word;
  const auto change = [&](std::size_t from, std::size_t to, std::size_t step) {
    if (from < to)
      apply_in_steps(step, target + from, to - from, operands + from * operands_per_byte(how_),
                     before != nullptr ? before + from : nullptr);
  };
  change(0, head, width);
  change(head, tail, word);
  change(tail, size, width);
}

void atomic_kernel::apply_in_steps(std::size_t step, std::byte* target, std::size_t size,
                                   const std::byte* operands, std::byte* before) const {
  if (step == 8)
    apply_atomically<std::uint64_t>(target, size, operands, before);
  else if (step == 4)
    apply_atomically<std::uint32_t>(target, size, operands, before);
  else if (step == 2)
    apply_atomically<std::uint16_t>(target, size, operands, before);
  else
    apply_atomically<std::uint8_t>(target, size, operands, before);
}

} // namespace tutti::detail
