// The built-in reducers, a vector at a time. Each gives exactly the bits of `scalar_kernels.hpp`.

#include "runtime/datatype/kernel_set_builder.hpp"
#include "runtime/datatype/scalar_kernels.hpp"

// Highway compiles this file once for each instruction set, by including it again. Each costs
// seconds, so only the common ones are allowed.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/datatype/vector_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tutti::detail::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

struct kernels {
  template <reducer_kind Kind, class T>
  static constexpr reduce_kernel of() {
    return scalar::kernel<Kind, T>;
  }
};

constexpr kernel_set all_kernels = kernel_set_from<kernels>("baseline");

#else

namespace hn = hwy::HWY_NAMESPACE;
using enum reducer_kind;

// Memory is read and written as bytes, which need no alignment.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load(Tag tag, const std::byte* from) {
  const hn::Repartition<std::uint8_t, Tag> bytes;
  return hn::BitCast(tag, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from)));
}

template <class Tag>
HWY_INLINE void store(Tag, hn::Vec<Tag> value, std::byte* to) {
  const hn::Repartition<std::uint8_t, Tag> bytes;
  hn::StoreU(hn::BitCast(bytes, value), bytes, reinterpret_cast<std::uint8_t*>(to));
}

template <class Tag, class V>
HWY_INLINE V nan_where(Tag tag, hn::Mask<Tag> where, V value) {
  return hn::IfThenElse(where, hn::Set(tag, std::numeric_limits<hn::TFromD<Tag>>::quiet_NaN()),
                        value);
}

template <class Tag, class V>
HWY_INLINE V canonical_nan(Tag tag, V value) {
  return nan_where(tag, hn::IsNaN(value), value);
}

/// x86 multiplies no bytes, but a product's low byte depends only on its factors' low bytes.
template <class Tag, class V>
HWY_INLINE V multiply_bytes(Tag tag, V a, V b) {
  const hn::Repartition<std::uint16_t, Tag> pairs;
  const auto x = hn::BitCast(pairs, a);
  const auto y = hn::BitCast(pairs, b);
  const auto low = hn::Set(pairs, 0xff);
  return hn::BitCast(tag, hn::Or(hn::And(low, x * y), hn::ShiftRight<8>(x) * hn::AndNot(low, y)));
}

template <reducer_kind Kind, class Tag, class V>
  requires integer<hn::TFromD<Tag>>
HWY_INLINE V combine(Tag tag, V a, V b) {
  const auto zero = hn::Zero(tag);
  const auto one = hn::Set(tag, 1);
  if constexpr (Kind == sum)
    return a + b;
  else if constexpr (Kind == product && sizeof(hn::TFromD<Tag>) == 1)
    return multiply_bytes(tag, a, b);
  else if constexpr (Kind == product)
    return a * b;
  else if constexpr (Kind == min)
    return hn::Min(a, b);
  else if constexpr (Kind == max)
    return hn::Max(a, b);
  else if constexpr (Kind == logical_and)
    return hn::IfThenZeroElse(hn::Or(a == zero, b == zero), one);
  else if constexpr (Kind == logical_or)
    return hn::IfThenZeroElse(hn::Or(a, b) == zero, one);
  else if constexpr (Kind == logical_xor)
    return hn::IfThenElseZero(hn::Xor(a == zero, b == zero), one);
  else if constexpr (Kind == bitwise_and)
    return hn::And(a, b);
  else if constexpr (Kind == bitwise_or)
    return hn::Or(a, b);
  else
    return hn::Xor(a, b);
}

template <reducer_kind Kind, class Tag, class V>
  requires real_number<hn::TFromD<Tag>>
HWY_INLINE V combine(Tag tag, V a, V b) {
  if constexpr (Kind == sum) {
    return canonical_nan(tag, a + b);
  } else if constexpr (Kind == product) {
    return canonical_nan(tag, a * b);
  } else {
    // Of two zeros x86 picks the second. Both orders together settle the sign.
    const auto best =
        Kind == min ? hn::Or(hn::Min(a, b), hn::Min(b, a)) : hn::And(hn::Max(a, b), hn::Max(b, a));
    return nan_where(tag, hn::Or(hn::IsNaN(a), hn::IsNaN(b)), best);
  }
}

/// Real parts are in the even lanes.
template <class Tag, class V>
HWY_INLINE V multiply_complex(Tag tag, V a, V b) {
  const auto by_real = hn::DupEven(a) * b;
  const auto by_imaginary = hn::DupOdd(a) * hn::Reverse2(tag, b);
  return canonical_nan(tag, hn::OddEven(by_real + by_imaginary, by_real - by_imaginary));
}

/// Combines the upper halves of 32-bit lanes as `bfloat16`. Highway's own conversion truncates.
template <reducer_kind Kind, class Tag, class V>
HWY_INLINE V combine_upper_halves(Tag tag, V a, V b) {
  const hn::Rebind<float, Tag> floats;
  const auto upper = hn::Set(tag, 0xffff'0000);
  const auto bits = hn::BitCast(tag, combine<Kind>(floats, hn::BitCast(floats, hn::And(a, upper)),
                                                   hn::BitCast(floats, hn::And(b, upper))));
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(tag, 1));
  return hn::And(bits + hn::Set(tag, 0x7fff) + odd, upper);
}

template <reducer_kind Kind, class Tag>
HWY_INLINE void step_float16(Tag floats, std::byte* to, const std::byte* left,
                             const std::byte* right) {
  const hn::Rebind<hwy::float16_t, Tag> tag;
  const auto a = hn::PromoteTo(floats, load(tag, left));
  const auto b = hn::PromoteTo(floats, load(tag, right));
  store(tag, hn::DemoteTo(tag, combine<Kind>(floats, a, b)), to);
}

/// The bytes of one step. `float16` fills a vector once it is widened.
template <class T>
constexpr std::size_t step_size =
    hn::MaxLanes(hn::ScalableTag<std::uint8_t>{}) / (std::is_same_v<T, float16> ? 2 : 1);

template <reducer_kind Kind, class T>
HWY_INLINE void step(std::byte* to, const std::byte* left, const std::byte* right) {
  if constexpr (std::is_same_v<T, float16>) {
    step_float16<Kind>(hn::ScalableTag<float>{}, to, left, right);
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    const hn::ScalableTag<std::uint32_t> tag;
    const auto a = load(tag, left);
    const auto b = load(tag, right);
    const auto lower = combine_upper_halves<Kind>(tag, hn::ShiftLeft<16>(a), hn::ShiftLeft<16>(b));
    store(tag, hn::Or(combine_upper_halves<Kind>(tag, a, b), hn::ShiftRight<16>(lower)), to);
  } else if constexpr (complex_number<T>) {
    const hn::ScalableTag<typename T::value_type> tag;
    store(tag, multiply_complex(tag, load(tag, left), load(tag, right)), to);
  } else {
    const hn::ScalableTag<T> tag;
    store(tag, combine<Kind>(tag, load(tag, left), load(tag, right)), to);
  }
}

template <reducer_kind Kind, class T>
void kernel(std::byte* to, const std::byte* left, const std::byte* right, std::size_t bytes) {
  const std::size_t whole = bytes - bytes % step_size<T>;
  for (std::size_t at = 0; at < whole; at += step_size<T>)
    step<Kind, T>(to + at, left + at, right + at);
  // A last vector that overlaps the one before would combine twice what is done in place.
  if constexpr (std::is_same_v<T, float16>) {
    // Even for one element, the processor converts faster than scalar code.
    for (std::size_t at = whole; at < bytes; at += sizeof(T))
      step_float16<Kind>(hn::CappedTag<float, 1>{}, to + at, left + at, right + at);
  } else if (whole < bytes) {
    scalar::kernel<Kind, T>(to + whole, left + whole, right + whole, bytes - whole);
  }
}

struct kernels {
  template <reducer_kind Kind, class T>
  static constexpr reduce_kernel of() {
    if constexpr (located_number<T>)
      return scalar::kernel<Kind, T>;
    else
      return kernel<Kind, T>;
  }
};

constexpr kernel_set all_kernels = kernel_set_from<kernels>(HWY_TARGET == HWY_AVX3   ? "AVX-512"
                                                            : HWY_TARGET == HWY_AVX2 ? "AVX2"
                                                                                     : "NEON");

#endif

const kernel_set* kernel_set_address() {
  return &all_kernels;
}

} // namespace
} // namespace tutti::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::detail {

const kernel_set& best_kernel_set(vector_level level) {
  return *best_at(level, &HWY_STATIC_DISPATCH(kernel_set_address),
                  HWY_CHOOSE_AVX2(kernel_set_address), HWY_CHOOSE_AVX3(kernel_set_address))();
}

} // namespace tutti::detail
#endif
