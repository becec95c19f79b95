#include "runtime/datatype/layout_runs.hpp"

#include "runtime/datatype/layout_node.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

/// The part of a layout that holds the byte at `position`, which is `skip` bytes into it.
struct part_at {
  part_at(const layout_node& whole, std::uint64_t position) {
    if (const auto* row = std::get_if<layout_node::strided>(&whole.form)) {
      shape = row->element.get();
      origin = position / shape->size * row->stride;
      skip = position % shape->size;
    } else if (const auto* list = std::get_if<layout_node::indexed>(&whole.form)) {
      shape = list->element.get();
      origin = list->offsets[position / shape->size];
      skip = position % shape->size;
    } else {
      const auto& fields = std::get<layout_node::structure>(whole.form).fields;
      const auto field =
          std::ranges::upper_bound(fields, position, {}, &layout_node::field::position) - 1;
      shape = field->shape.get();
      origin = field->offset;
      skip = position - field->position;
    }
  }

  const layout_node* shape;
  /// Modulo 2^64, as a part's origin may lie outside the buffer while its bytes lie within.
  std::uint64_t origin;
  std::uint64_t skip;
};

bool visit_runs(const layout_node& shape, std::uint64_t origin, std::uint64_t position,
                std::uint64_t size, run_visitor visit) {
  if (shape.is<layout_node::run>())
    return visit(origin + shape.low + position, size);
  for (const auto end = position + size; position < end;) {
    const part_at part{shape, position};
    const auto length = std::min(end - position, part.shape->size - part.skip);
    if (!visit_runs(*part.shape, origin + part.origin, part.skip, length, visit))
      return false;
    position += length;
  }
  return true;
}

} // namespace

bool for_each_run(const layout& shape, std::uint64_t position, std::uint64_t size,
                  run_visitor visit) {
  return size == 0 || visit_runs(*layout_node::of(shape), 0, position, size, visit);
}

} // namespace tutti::detail
