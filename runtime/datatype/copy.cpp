#include "runtime/datatype/copy.hpp"

#include <atomic>
#include <cstdint>

// Highway compiles this file once for each instruction set, by including it again.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/datatype/copy.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tutti::detail::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

void kernel(std::byte* to, const std::byte* from, std::size_t size) {
  std::memcpy(to, from, size);
}

void streaming_kernel(std::byte* to, const std::byte* from, std::size_t size) {
  std::memcpy(to, from, size);
}

#else

namespace hn = hwy::HWY_NAMESPACE;

/// Copies one vector or more.
template <class Tag>
HWY_INLINE void copy_with(Tag tag, std::uint8_t* to, const std::uint8_t* from, std::size_t size) {
  const std::size_t width = hn::Lanes(tag);
  const auto last = hn::LoadU(tag, from + size - width);
  hn::StoreU(hn::LoadU(tag, from), tag, to);
  if (size > 2 * width) {
    // The first and the last vector overlap the others, so that no store between them splits a
    // cache line.
    std::size_t at = width - reinterpret_cast<std::uintptr_t>(to) % width;
    for (; at + 4 * width <= size; at += 4 * width) {
      const auto a = hn::LoadU(tag, from + at);
      const auto b = hn::LoadU(tag, from + at + width);
      const auto c = hn::LoadU(tag, from + at + 2 * width);
      const auto d = hn::LoadU(tag, from + at + 3 * width);
      hn::Store(a, tag, to + at);
      hn::Store(b, tag, to + at + width);
      hn::Store(c, tag, to + at + 2 * width);
      hn::Store(d, tag, to + at + 3 * width);
    }
    for (; at + width < size; at += width)
      hn::Store(hn::LoadU(tag, from + at), tag, to + at);
  }
  hn::StoreU(last, tag, to + size - width);
}

void kernel(std::byte* to, const std::byte* from, std::size_t size) {
  auto* target = reinterpret_cast<std::uint8_t*>(to);
  const auto* source = reinterpret_cast<const std::uint8_t*>(from);
  if (HWY_MAX_BYTES > 32 && size < 64)
    copy_with(hn::CappedTag<std::uint8_t, 32>{}, target, source, size);
  else
    copy_with(hn::CappedTag<std::uint8_t, 64>{}, target, source, size);
}

// Only whole cache lines are streamed.
void streaming_kernel(std::byte* to, const std::byte* from, std::size_t size) {
  constexpr std::size_t line = 64;
  const hn::CappedTag<std::uint64_t, line / 8> tag;
  const std::size_t start = -reinterpret_cast<std::uintptr_t>(to) % line;
  const std::size_t end = start + (size - start) / line * line;
  if (start != 0)
    std::memcpy(to, from, start);
  if (end != size)
    std::memcpy(to + end, from + end, size - end);
  const hn::Repartition<std::uint8_t, decltype(tag)> bytes;
  for (std::size_t at = start; at < end; at += hn::Lanes(bytes)) {
    const auto loaded = hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from + at));
    hn::Stream(hn::BitCast(tag, loaded), tag, reinterpret_cast<std::uint64_t*>(to + at));
  }
  hwy::FlushStream();
}

#endif

} // namespace
} // namespace tutti::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tutti::detail {

namespace {

void choose_and_copy(std::byte* to, const std::byte* from, std::size_t size);

constinit std::atomic<copy_kernel> chosen = choose_and_copy;

void choose_and_copy(std::byte* to, const std::byte* from, std::size_t size) {
  const auto best = best_copy_kernel();
  chosen.store(best, std::memory_order_relaxed);
  best(to, from, size);
}

} // namespace

copy_kernel best_copy_kernel(vector_level level) {
  return best_at(level, &HWY_STATIC_DISPATCH(kernel), HWY_CHOOSE_AVX2(kernel),
                 HWY_CHOOSE_AVX3(kernel));
}

copy_kernel best_streaming_kernel(vector_level level) {
  return best_at(level, &HWY_STATIC_DISPATCH(streaming_kernel), HWY_CHOOSE_AVX2(streaming_kernel),
                 HWY_CHOOSE_AVX3(streaming_kernel));
}

#if defined(__x86_64__) && !defined(TUTTI_SANITIZED)
// A hypervisor traps `cpuid`, so it is asked once.
static bool is_zen_5_or_later() {
  static const bool answer = [] {
    unsigned version = 0;
    unsigned other = 0;
    __get_cpuid(1, &version, &other, &other, &other);
    const unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
    return __builtin_cpu_is("amd") && family >= 0x1a;
  }();
  return answer;
}
#endif

void copy_large(std::byte* to, const std::byte* from, std::size_t size) {
  constexpr std::size_t least_string_copy = 8 << 10;
#if defined(__x86_64__) && !defined(TUTTI_SANITIZED)
  // From Zen 5 on, this beats vectors once a core's own cache overflows. glibc does not use it
  // there.
  constexpr std::size_t least_on_zen = 256 << 10;
  if (size >= least_on_zen && is_zen_5_or_later()) {
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    return;
  }
#endif
  if (size >= least_string_copy && string_copies_are_quick())
    std::memcpy(to, from, size);
  else
    chosen.load(std::memory_order_relaxed)(to, from, size);
}

} // namespace tutti::detail
#endif
