#include "collectives/engine/signature.hpp"

#include "runtime/datatype/reduction.hpp"

#include <fmt/core.h>

namespace tutti::detail {

std::optional<std::uint32_t> signature::field(std::size_t index) const {
  const int from = field_bounds[index + 1];
  const auto value = static_cast<std::uint32_t>(word_ >> from & mask(from, field_bounds[index]));
  return from == type_shift && value == untyped ? std::nullopt : std::optional{value};
}

signature signature::with_field(std::size_t index, std::uint32_t value) const {
  const int from = field_bounds[index + 1];
  const auto bits = mask(from, field_bounds[index]) << from;
  return signature{(word_ & ~bits) | (std::uint64_t{value} << from & bits)};
}

std::optional<std::string> signature::difference(signature other) const {
  using values = std::pair<std::uint64_t, std::uint64_t>;
  const auto field = [&](int from, int to) {
    return values{word_ >> from & mask(from, to), other.word_ >> from & mask(from, to)};
  };
  const auto differ = [](values both) { return both.first != both.second; };
  const auto say = [](const char* name, values both, auto spell) {
    return fmt::format("the {} ({} and {})", name, spell(both.first), spell(both.second));
  };
  if (const auto kinds = field(kind_shift, 64); differ(kinds))
    return say("operation", kinds, [](auto kind) { return collective_names[kind]; });
  if (const auto types = field(type_shift, kind_shift);
      differ(types) && types.first != untyped && types.second != untyped)
    return say("element type", types,
               [](auto type) { return type < known_types ? type_name(type) : "a user's type"; });
  if (const auto reducers = field(reducer_shift, type_shift); differ(reducers))
    return say("reducer", reducers, reducer_name);
  if (const auto roots = field(root_shift, reducer_shift); differ(roots))
    return say("root", roots, [](auto root) { return root; });
  if (const auto sizes = field(0, root_shift); differ(sizes))
    return say("size", sizes, [](auto size) {
      return size < least_hashed ? fmt::format("{} bytes", size) : "512 MiB or more";
    });
  return std::nullopt;
}

} // namespace tutti::detail
