#pragma once

#include "runtime/settings/collective_rules.hpp"

#include <optional>
#include <string>

namespace tutti::detail {

/// What all ranks must agree on in one call, in a word that goes with each of its messages.
class signature {
public:
  /// The type of plain bytes and layouts, which agrees with any other.
  static constexpr std::uint8_t untyped = 0xff;

  signature() = default;
  explicit signature(std::uint64_t word) : word_(word) {}
  signature(collective_kind kind, std::uint8_t type, std::uint8_t reducer, int root,
            std::uint64_t size)
      : word_(std::uint64_t{index_of(kind)} << kind_shift | std::uint64_t{type} << type_shift |
              std::uint64_t{reducer} << reducer_shift |
              (root & mask(root_shift, reducer_shift)) << root_shift | folded(size)) {}

  /// The code of a type that Tutti does not know.
  static std::uint8_t type_of_size(std::size_t size) {
    return static_cast<std::uint8_t>(known_types + size % (untyped - known_types));
  }

  std::uint64_t word() const { return word_; }

  /// Where parts vary, the call's signature has no size, and each message has that of its part.
  signature with_size(std::uint64_t size) const { return signature{word_ | folded(size)}; }

  /// For a message that has several such parts. It never equals one with a size under 512 MiB.
  signature with_digest(std::uint64_t of_sizes) const { return with_size(of_sizes | 1ULL << 63); }

  /// For a call without a root, whose algorithm is chosen by that size. It takes the root's field.
  signature with_longest_part(std::uint64_t size) const {
    return signature{word_ | size % mask(root_shift, reducer_shift) << root_shift};
  }

  bool agrees_with(signature other) const { return word_ == other.word_ || !difference(other); }

  /// The first field that differs, such as "the reducer (max and sum)".
  std::optional<std::string> difference(signature other) const;

  /// The fields are the operation, the type, the reducer, the root and the size.
  static constexpr std::size_t field_count = 5;

  /// Nothing for a field that agrees with any other.
  std::optional<std::uint32_t> field(std::size_t index) const;
  signature with_field(std::size_t index, std::uint32_t value) const;

  friend bool operator==(signature, signature) = default;

private:
  static constexpr int kind_shift = 60;
  static constexpr int type_shift = 52;
  static constexpr int reducer_shift = 48;
  static constexpr int root_shift = 30;
  static constexpr std::array field_bounds{64,         kind_shift, type_shift, reducer_shift,
                                           root_shift, 0};
  static constexpr std::uint64_t least_hashed = 1 << (root_shift - 1);
  static constexpr std::uint8_t known_types = 32;

  static constexpr std::uint64_t mask(int from, int to) { return (1ULL << (to - from)) - 1; }

  static std::uint64_t folded(std::uint64_t size) {
    return size < least_hashed ? size
                               : least_hashed | size * 0x9e3779b97f4a7c15 >> (65 - root_shift);
  }

  std::uint64_t word_ = 0;
};

} // namespace tutti::detail
