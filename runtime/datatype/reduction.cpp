#include "runtime/datatype/reduction.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tutti::detail {

namespace {

struct type_facts {
  std::uint8_t size;
  bool floating_point;
};

template <class T>
constexpr bool is_floating_point = real_number<T> || complex_number<T>;

template <class T>
constexpr bool is_floating_point<located<T>> = real_number<T>;

constexpr auto facts = []<class... Known>(std::tuple<Known...>*) {
  return std::array{type_facts{sizeof(Known), is_floating_point<Known>}...};
}(static_cast<known_types*>(nullptr));

// In the order of `known_types`.
// clang-format off
constexpr auto type_names = std::to_array<std::string_view>({
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "bfloat16",
    "float", "double", "located<int8>", "located<int16>", "located<int32>", "located<int64>",
    "located<uint8>", "located<uint16>", "located<uint32>", "located<uint64>", "located<float16>",
    "located<bfloat16>", "located<float>", "located<double>", "complex<float>", "complex<double>",
    "bool", "byte", "a user's type"});
// clang-format on
static_assert(type_names.size() == other_type_code + 1);

// In the order of `reducer_kind`.
constexpr auto reducer_names = std::to_array<std::string_view>(
    {"no reducer", "sum", "product", "min", "max", "min_location", "max_location", "logical_and",
     "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor",
     "a user's commutative reducer", "a user's reducer in rank order"});
static_assert(reducer_names.size() ==
              static_cast<std::size_t>(reducer_kind::users_in_rank_order) + 1);

const kernel_set& chosen_set() {
  static const kernel_set& chosen = best_kernel_set();
  return chosen;
}

} // namespace

std::string_view type_name(std::uint64_t code) {
  return code < type_names.size() ? type_names[code] : "an unknown type";
}

std::string_view reducer_name(std::uint64_t code) {
  return code < reducer_names.size() ? reducer_names[code] : "an unknown reducer";
}

std::size_t size_of_type(std::uint8_t code) {
  return facts[code].size;
}

reduction::reduction(reducer_kind kind, std::uint8_t type_code)
    : kernel_(chosen_set().kernels[type_code][static_cast<std::size_t>(kind)]),
      element_size_(facts[type_code].size), kind_(kind), type_code_(type_code),
      order_matters_(facts[type_code].floating_point) {}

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
