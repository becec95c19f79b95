#include "runtime/datatype/reduce.hpp"

namespace tutti::detail {

namespace {

// In the order of `known_types`.
constexpr auto type_names = std::to_array<std::string_view>({"int8",
                                                             "int16",
                                                             "int32",
                                                             "int64",
                                                             "uint8",
                                                             "uint16",
                                                             "uint32",
                                                             "uint64",
                                                             "float16",
                                                             "bfloat16",
                                                             "float",
                                                             "double",
                                                             "located<int8>",
                                                             "located<int16>",
                                                             "located<int32>",
                                                             "located<int64>",
                                                             "located<uint8>",
                                                             "located<uint16>",
                                                             "located<uint32>",
                                                             "located<uint64>",
                                                             "located<float16>",
                                                             "located<bfloat16>",
                                                             "located<float>",
                                                             "located<double>",
                                                             "complex<float>",
                                                             "complex<double>",
                                                             "bool",
                                                             "byte",
                                                             "a user's type"});
static_assert(type_names.size() == other_type_code + 1);

// In the order of `reducer_kind`.
constexpr auto reducer_names = std::to_array<std::string_view>(
    {"no reducer", "sum", "product", "min", "max", "min_location", "max_location", "logical_and",
     "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor",
     "a user's commutative reducer", "a user's reducer in rank order"});
static_assert(reducer_names.size() ==
              static_cast<std::size_t>(reducer_kind::users_in_rank_order) + 1);

} // namespace

std::string_view type_name(std::uint64_t code) {
  return code < type_names.size() ? type_names[code] : "an unknown type";
}

std::string_view reducer_name(std::uint64_t code) {
  return code < reducer_names.size() ? reducer_names[code] : "an unknown reducer";
}

} // namespace tutti::detail
