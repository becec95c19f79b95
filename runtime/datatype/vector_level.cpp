#include "runtime/datatype/vector_level.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tutti::detail {

vector_level vector_level_of_this_cpu() {
#if defined(__x86_64__)
  // Not every compiler's built-in knows F16C.
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  __builtin_cpu_init(); // In case a global's constructor asks.
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
        __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul") && has_f16c))
    return vector_level::baseline;
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                 __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")
             ? vector_level::avx512
             : vector_level::avx2;
#else
  return vector_level::baseline;
#endif
}

} // namespace tutti::detail
