#include "collectives/engine/standard_grouping.hpp"

#include "collectives/algorithms/tree.hpp"

namespace tutti::detail {

namespace {

/// Reduces one stretch of all operands, which is short enough for its subtotals to lie on the
/// stack.
struct stretch_reduction {
  static constexpr std::uint64_t longest = 4 << 10;

  region operand(int rank) const { return operand_of(rank).slice(offset, length); }

  /// Returns where the total of `count` virtual ranks is: in `room`, unless it is a lone operand.
  // NOLINTNEXTLINE(misc-no-recursion): the depth is log2 of the ranks.
  region total(int first, int count, const region& room) const {
    if (count > 1) {
      alignas(64) std::array<std::byte, longest> subtotal;
      const region left = total(first, count / 2, room);
      const region right = total(first + count / 2, count / 2, {subtotal.data(), length});
      reduce_regions(how, room, left, right);
      return room;
    }
    const int rank = fold.first_in(first);
    if (!fold.is_paired(rank))
      return operand(rank);
    reduce_regions(how, room, operand(rank), operand(rank + 1));
    return room;
  }

  const reduction& how;
  function_ref<region(int)> operand_of;
  rank_folding fold;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

} // namespace

void reduce_in_standard_grouping(const reduction& how, const region& to, int ranks,
                                 function_ref<region(int)> operand_of) {
  const auto step = stretch_reduction::longest / how.element_size() * how.element_size();
  for (stretch_reduction part{how, operand_of, rank_folding{ranks}}; part.offset < to.size;
       part.offset += step) {
    part.length = std::min(step, to.size - part.offset);
    part.total(0, part.fold.virtual_ranks, to.slice(part.offset, part.length));
  }
}

} // namespace tutti::detail
