#pragma once

#include "runtime/datatype/copy.hpp"
#include "runtime/datatype/reduction.hpp"

#include <tutti/detail/update.hpp>

#include <atomic>
#include <optional>

namespace tutti::detail {

/// Applies an atomic access to memory. An element that is `lock_free` changes by the processor's
/// atomic instructions, whichever process does it. All others change only on the poller of the
/// window's process, one access at a time. So no lock exists that a dying process could leave
/// taken.
class atomic_kernel {
public:
  /// Nothing if `how`, which may come from a peer, makes no sense.
  static std::optional<atomic_kernel> of(const update& how) {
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
    made.reduce_ = kernels[how.type_code][how.code];
    return size_of_type(how.type_code) == how.element_size ? std::optional{made} : std::nullopt;
  }

  /// `place` is an address, or an offset from the start of a page.
  static bool lock_free(std::size_t element_size, std::uint64_t place) {
    return element_size - 1 < 8 && ((element_size | place) & (element_size - 1)) == 0;
  }

  /// How many bytes of operands there are for each byte of the window.
  static std::size_t operands_per_byte(const update& how) {
    return how.is(update_kind::no_op) ? 0 : how.is(update_kind::compare_and_swap) ? 2 : 1;
  }

  /// Changes whole elements, and copies what they were to `before` unless that is null. If nobody
  /// else has the memory `mapped`, a run of them is done in vectors. Otherwise they change from the
  /// first to the last, which MPI's locks rely on.
  void apply(std::byte* target, std::size_t size, const std::byte* operands, std::byte* before,
             bool mapped) const {
    const std::size_t width = how_.element_size;
    if (!lock_free(width, reinterpret_cast<std::uintptr_t>(target)) || (!mapped && size > width)) {
      if (before != nullptr)
        copy_bytes(before, target, size);
      combine(target, target, operands, size);
      return;
    }
    // One instruction changes all the elements in an aligned word.
    constexpr std::size_t word = sizeof(std::uint64_t);
    if ((reinterpret_cast<std::uintptr_t>(target) | size) % word == 0) [[likely]]
      return apply_atomically<std::uint64_t>(target, size, operands, before);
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

private:
  explicit atomic_kernel(const update& how) : how_(how) {}

  void apply_in_steps(std::size_t step, std::byte* target, std::size_t size,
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

  template <class Word>
  void apply_atomically(std::byte* target, std::size_t size, const std::byte* operands,
                        std::byte* before) const {
    static_assert(std::atomic_ref<Word>::is_always_lock_free);
    if (adds_integers<Word>())
      return add_atomically<Word>(target, size, operands, before);
    if (how_.is(update_kind::compare_and_swap) && size == how_.element_size)
      return swap_atomically<Word>(target, operands, before);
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

  template <class Word>
  bool adds_integers() const {
    return how_.code == static_cast<std::uint8_t>(reducer_kind::sum) &&
           (how_.type_code == type_code_of<Word>() ||
            how_.type_code == type_code_of<std::make_signed_t<Word>>());
  }

  /// Unlike a loop of swaps, an addition never has to try again.
  template <class Word>
  static void add_atomically(std::byte* target, std::size_t size, const std::byte* operands,
                             std::byte* before) {
    for (std::size_t at = 0; at < size; at += sizeof(Word)) {
      const std::atomic_ref element{*reinterpret_cast<Word*>(target + at)};
      Word operand{};
      std::memcpy(&operand, operands + at, sizeof operand);
      const Word seen = operand == 0 ? element.load() : element.fetch_add(operand);
      if (before != nullptr)
        std::memcpy(before + at, &seen, sizeof seen);
    }
  }

  template <class Word>
  static void swap_atomically(std::byte* target, const std::byte* operands, std::byte* before) {
    const std::atomic_ref element{*reinterpret_cast<Word*>(target)};
    Word seen = element.load();
    if (seen == load_element<Word>(operands))
      element.compare_exchange_strong(seen, load_element<Word>(operands + sizeof seen));
    if (before != nullptr)
      std::memcpy(before, &seen, sizeof seen);
  }

  /// `to` may be `from`.
  void combine(std::byte* to, const std::byte* from, const std::byte* operands,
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

  update how_;
  reduce_kernel reduce_ = nullptr;
};

} // namespace tutti::detail
