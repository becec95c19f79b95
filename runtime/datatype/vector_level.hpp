#pragma once

// Chooses among the code that Highway compiled. Highway's own dispatch needs its shared library,
// which calibrates a timer as it is loaded: 5 ms of every process's start.

namespace tutti::detail {

/// Each level includes those before it. The baseline is what the build's flags allow.
enum class vector_level { baseline, avx2, avx512 };

vector_level vector_level_of_this_cpu();

/// The best that `level` allows. Code that was not compiled is null.
template <class Code>
Code best_at(vector_level level, Code baseline, decltype(baseline) avx2,
             decltype(baseline) avx512) {
  if (level >= vector_level::avx512 && avx512 != nullptr)
    return avx512;
  return level >= vector_level::avx2 && avx2 != nullptr ? avx2 : baseline;
}

} // namespace tutti::detail
