#include "collectives/engine/signature.hpp"

#include "collectives/algorithms/schedule.hpp"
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
  std::optional<std::string> found;
  const auto compare = [&](std::size_t index, const char* name, auto spell) {
    const auto ours = field(index);
    const auto theirs = other.field(index);
    if (!found && ours && theirs && *ours != *theirs)
      found = fmt::format("the {} ({} and {})", name, spell(*ours), spell(*theirs));
  };
  compare(0, "operation", [](auto kind) { return collective_names[kind]; });
  compare(1, "element type",
          [](auto type) { return type < known_types ? type_name(type) : "a user's type"; });
  compare(2, "reducer", reducer_name);
  if (!found && all_know_parts(static_cast<collective_kind>(word_ >> kind_shift))) {
    const bool may_be_digests = std::max(field(4), other.field(4)) >= least_hashed;
    if (field(3) != other.field(3) || (may_be_digests && field(4) != other.field(4)))
      return "the size of a part";
  }
  compare(3, "root", [](auto root) { return root; });
  compare(4, "size", [](auto size) {
    return size < least_hashed ? fmt::format("{} bytes", size) : "512 MiB or more";
  });
  return found;
}

} // namespace tutti::detail
