#pragma once

#include <tutti/reducer.hpp>

#include <array>
#include <string_view>

namespace tutti::detail {

/// The names of type and reducer codes, for error messages. Any number is allowed, since it may
/// come from a peer.
std::string_view type_name(std::uint64_t code);
std::string_view reducer_name(std::uint64_t code);

/// The size of the type with that code, which must be one that Tutti knows.
std::size_t size_of_type(std::uint8_t code);

/// The built-in reducers, compiled for one instruction set.
struct kernel_set {
  using row = std::array<reduce_kernel, static_cast<std::size_t>(reducer_kind::bitwise_xor) + 1>;

  std::string_view instruction_set;
  /// By type code, then by reducer code. Null for a pair that makes no sense.
  std::array<row, other_type_code> kernels;
};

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

/// Chooses among the code that Highway compiled. Highway's own dispatch needs its shared library,
/// which calibrates a timer as it is loaded: 5 ms of every process's start.
const kernel_set& best_kernel_set(vector_level level = vector_level_of_this_cpu());

} // namespace tutti::detail
