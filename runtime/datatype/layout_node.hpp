#pragma once

#include <tutti/layout.hpp>

#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

namespace tutti::detail {

/// A layout in normal form: no node is empty, and bytes that form one ascending run are a `run`.
/// The empty layout has no node.
struct layout_node {
  using pointer = std::shared_ptr<const layout_node>;

  /// The bytes from `low` to `high`.
  struct run {};

  struct strided {
    std::uint64_t count;
    std::ptrdiff_t stride;
    pointer element;
  };

  struct indexed {
    std::vector<std::ptrdiff_t> offsets;
    pointer element;
  };

  struct field {
    std::uint64_t position; ///< Of its first byte in the structure's message.
    std::ptrdiff_t offset;
    pointer shape;
    /// If `shape` is a run: its length, and where it starts modulo 2^64. Else the length is 0. This
    /// saves a look at `shape` for each field.
    std::uint64_t run_length = 0;
    std::uint64_t run_start = 0;
  };

  struct structure {
    std::vector<field> fields;
  };

  /// Too large to count. Its `low` and `high` mean nothing, and its `size` saturates.
  struct overflow {};

  std::uint64_t size = 0;
  std::ptrdiff_t low = 0;  ///< The offset of the lowest byte.
  std::ptrdiff_t high = 0; ///< One past the offset of the highest byte.
  std::variant<run, strided, indexed, structure, overflow> form;

  template <class Form>
  bool is() const {
    return std::holds_alternative<Form>(form);
  }

  static const pointer& of(const layout& shape) { return shape.root_; }
};

} // namespace tutti::detail
