#pragma once

#include "runtime/datatype/vector_level.hpp"

#include <tutti/reducer.hpp>

#include <array>
#include <string_view>

namespace tutti::detail {

/// The names of type and reducer codes, for error messages. Any number is allowed, since it may
/// come from a peer.
std::string_view type_name(std::uint64_t code);
std::string_view reducer_name(std::uint64_t code);

/// The built-in reducers, compiled for one instruction set.
struct kernel_set {
  using row = std::array<reduce_kernel, static_cast<std::size_t>(reducer_kind::bitwise_xor) + 1>;

  std::string_view instruction_set;
  /// By type code, then by reducer code. Null for a pair that makes no sense.
  std::array<row, other_type_code> kernels;
};

const kernel_set& best_kernel_set(vector_level level = vector_level_of_this_cpu());

} // namespace tutti::detail
