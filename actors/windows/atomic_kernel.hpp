#pragma once

#include <tutti/detail/update.hpp>

#include <optional>

namespace tutti::detail {

/// Applies an atomic access to memory. An element that is `lock_free` changes by the processor's
/// atomic instructions, whichever process does it. All others change only on the poller of the
/// window's process, one access at a time. So no lock exists that a dying process could leave
/// taken.
class atomic_kernel {
public:
  /// Nothing if `how`, which may come from a peer, makes no sense.
  static std::optional<atomic_kernel> of(const update& how);

  /// `place` is an address, or an offset from the start of a page.
  static bool lock_free(std::size_t element_size, std::uint64_t place) {
    return element_size <= 8 && std::has_single_bit(element_size) && place % element_size == 0;
  }

  /// How many bytes of operands there are for each byte of the window.
  static std::size_t operands_per_byte(const update& how) {
    return how.is(update_kind::no_op) ? 0 : how.is(update_kind::compare_and_swap) ? 2 : 1;
  }

  /// Changes whole elements, and copies what they were to `before` unless that is null. If nobody
  /// else has the memory `mapped`, a run of them is done in vectors.
  void apply(std::byte* target, std::size_t size, const std::byte* operands, std::byte* before,
             bool mapped) const;

private:
  explicit atomic_kernel(const update& how) : how_(how) {}

  void apply_in_steps(std::size_t step, std::byte* target, std::size_t size,
                      const std::byte* operands, std::byte* before) const;

  template <class Word>
  void apply_atomically(std::byte* target, std::size_t size, const std::byte* operands,
                        std::byte* before) const;

  /// `to` may be `from`.
  void combine(std::byte* to, const std::byte* from, const std::byte* operands,
               std::size_t size) const;

  update how_;
  reduction reduce_;
};

} // namespace tutti::detail
