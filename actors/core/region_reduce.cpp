#include "actors/core/region_reduce.hpp"

#include <algorithm>
#include <vector>

namespace tutti::detail {

namespace {

constexpr std::size_t packed_at_once = 8 << 10;

} // namespace

[[gnu::noinline]] void copy_packing(const region& to, const region& from) {
  if (to.base == from.base && to.shape == from.shape && to.start == from.start)
    return;
  if (to.contiguous())
    return from.read(0, {to.base, to.size});
  if (from.contiguous())
    return to.write(0, {from.base, to.size});
  std::array<std::byte, packed_at_once> packed;
  for (std::uint64_t done = 0; done < to.size; done += packed.size()) {
    const auto piece = std::span{packed}.first(std::min(packed.size(), to.size - done));
    from.read(done, piece);
    to.write(done, piece);
  }
}

[[gnu::noinline]] void reduce_packing(const reduction& how, const region& to, const region& left,
                                      const region& right) {
  const auto step =
      std::max<std::size_t>(packed_at_once / how.element_size(), 1) * how.element_size();
  alignas(std::max_align_t) std::array<std::byte, 2 * packed_at_once> usual;
  std::vector<std::byte> huge(step > packed_at_once ? 2 * step : 0);
  std::byte* const ours = huge.empty() ? usual.data() : huge.data();
  std::byte* const theirs = ours + step;
  for (std::uint64_t done = 0; done < to.size; done += step) {
    const auto size = std::min(step, to.size - done);
    left.read(done, {ours, size});
    right.read(done, {theirs, size});
    how(ours, ours, theirs, size);
    to.write(done, {ours, size});
  }
}

} // namespace tutti::detail
