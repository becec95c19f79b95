#include "runtime/datatype/layout_node.hpp"

#include <tutti/layout.hpp>

#include <algorithm>
#include <limits>

namespace tutti {

namespace {

using node = detail::layout_node;

/// Holds a count times a stride plus an offset, so that overflow is checked once, at the end.
__extension__ using wide = __int128;

constexpr wide max_size = std::numeric_limits<std::uint64_t>::max();
constexpr wide min_offset = std::numeric_limits<std::ptrdiff_t>::min();
constexpr wide max_offset = std::numeric_limits<std::ptrdiff_t>::max();

/// The size and the lowest and highest offsets of a layout that is being put together.
class extent {
public:
  /// Appends `count` times `part`, of which the first is at `offset`.
  void add(const node& part, std::ptrdiff_t offset, std::uint64_t count = 1,
           std::ptrdiff_t stride = 0) {
    const wide last = offset + wide{count - 1} * stride;
    one_run_ = one_run_ && part.is<node::run>() && (count == 1 || stride == wide{part.size}) &&
               (size_ == 0 || wide{offset} + part.low == high_);
    std::uint64_t bytes = 0;
    size_ += __builtin_mul_overflow(count, part.size, &bytes) ? max_size + 1 : bytes;
    low_ = std::min(low_, std::min<wide>(offset, last) + part.low);
    high_ = std::max(high_, std::max<wide>(offset, last) + part.high);
    overflowed_ = overflowed_ || part.is<node::overflow>();
  }

  /// The node for what was added. It has `form` only if nothing simpler describes it.
  node::pointer finish(decltype(node::form) form) const {
    if (size_ == 0)
      return nullptr;
    const auto size = static_cast<std::uint64_t>(std::min(size_, max_size));
    if (overflowed_ || size_ > max_size || low_ < min_offset || high_ > max_offset)
      return std::make_shared<node>(node{size, 0, 0, node::overflow{}});
    auto made = std::make_shared<node>(
        node{size, static_cast<std::ptrdiff_t>(low_), static_cast<std::ptrdiff_t>(high_)});
    if (!one_run_)
      made->form = std::move(form);
    return made;
  }

private:
  wide size_ = 0;
  wide low_ = max_offset;
  wide high_ = min_offset;
  bool one_run_ = true;
  bool overflowed_ = false;
};

/// Merges `next` into `last`, if both are runs and `next` starts where `last` ends.
bool absorb(node::field& last, const layout::field& next) {
  const auto& shape = *node::of(next.shape);
  if (!last.shape->is<node::run>() || !shape.is<node::run>())
    return false;
  extent both;
  both.add(*last.shape, last.offset);
  both.add(shape, next.offset);
  auto joined = both.finish(node::structure{});
  if (!joined->is<node::run>())
    return false;
  last = {last.position, 0, std::move(joined)};
  return true;
}

} // namespace

layout layout::contiguous(byte_count size) {
  extent whole;
  if (size.value() > 0)
    whole.add(node{1, 0, 1}, 0, size.value(), 1);
  layout made;
  made.root_ = whole.finish(node::run{});
  return made;
}

layout layout::strided(std::size_t count, std::ptrdiff_t stride, const layout& element) {
  if (count == 0 || !element.root_)
    return {};
  if (count == 1)
    return element;
  extent whole;
  whole.add(*element.root_, 0, count, stride);
  node::strided form{count, stride, element.root_};
  // Rows that carry on each other's stride are one long row, which packs in one loop.
  const auto* row = std::get_if<node::strided>(&element.root_->form);
  if (row && wide{row->count} * row->stride == stride)
    form = {count * row->count, row->stride, row->element};
  layout made;
  made.root_ = whole.finish(std::move(form));
  return made;
}

layout layout::indexed(const std::vector<std::ptrdiff_t>& offsets, const layout& element) {
  if (!element.root_)
    return {};
  extent whole;
  for (const auto offset : offsets)
    whole.add(*element.root_, offset);
  layout made;
  made.root_ = whole.finish(node::indexed{offsets, element.root_});
  return made;
}

layout layout::structure(const std::vector<field>& fields) {
  extent whole;
  node::structure form;
  std::uint64_t position = 0;
  for (const auto& next : fields) {
    const auto& shape = next.shape.root_;
    if (!shape)
      continue;
    whole.add(*shape, next.offset);
    if (form.fields.empty() || !absorb(form.fields.back(), next))
      form.fields.push_back({position, next.offset, shape});
    position += shape->size;
  }
  for (node::field& each : form.fields) {
    each.run_length = each.shape->is<node::run>() ? each.shape->size : 0;
    each.run_start = static_cast<std::uint64_t>(each.offset) + each.shape->low;
  }
  layout made;
  made.root_ = whole.finish(std::move(form));
  return made;
}

byte_count layout::size() const {
  return byte_count{root_ ? root_->size : 0};
}

} // namespace tutti
