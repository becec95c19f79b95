#include "reduce.hpp"

#include <array>
#include <cstring>

namespace tutti::detail {

namespace {

template <reduction How, class T>
T combine(T a, T b) {
  // Unsigned arithmetic wraps round, where signed would be undefined.
  using wide = std::conditional_t<std::is_floating_point_v<T>, T, std::uint64_t>;
  if constexpr (How == reduction::sum)
    return static_cast<T>(static_cast<wide>(a) + static_cast<wide>(b));
  else if constexpr (How == reduction::product)
    return static_cast<T>(static_cast<wide>(a) * static_cast<wide>(b));
  else if constexpr (How == reduction::min)
    return b < a ? b : a;
  else
    return a < b ? b : a;
}

template <reduction How, class T>
void reduce(std::byte* to, const std::byte* left, const std::byte* right, std::size_t size) {
  for (std::size_t at = 0; at < size; at += sizeof(T)) {
    T a;
    T b;
    std::memcpy(&a, left + at, sizeof a);
    std::memcpy(&b, right + at, sizeof b);
    a = combine<How>(a, b);
    std::memcpy(to + at, &a, sizeof a);
  }
}

template <class... Ts>
constexpr auto kernels_of = std::array{
    std::array<reduce_kernel, 4>{reduce<reduction::sum, Ts>, reduce<reduction::product, Ts>,
                                 reduce<reduction::min, Ts>, reduce<reduction::max, Ts>}...};

// In the order of `number_type`.
constexpr auto kernels =
    kernels_of<std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t,
               std::uint32_t, std::uint64_t, float, double>;

} // namespace

reduce_kernel kernel_for(number_type type, reduction how) {
  return kernels[static_cast<std::size_t>(type)][static_cast<std::size_t>(how)];
}

} // namespace tutti::detail
