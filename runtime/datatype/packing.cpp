#include "runtime/datatype/packing.hpp"

#include "runtime/base/failure.hpp"
#include "runtime/datatype/copy.hpp"
#include "runtime/datatype/layout_node.hpp"
#include "runtime/datatype/layout_runs.hpp"

#include <tutti/pack.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace tutti::detail {

namespace {

using node = layout_node;

/// An offset from the buffer's start, modulo 2^64: a part's origin may lie far outside the buffer
/// while its bytes lie within. Only the offset of a real byte becomes a pointer.
using buffer_offset = std::uint64_t;

enum class direction { pack, unpack };

/// Moves bytes between a buffer and consecutive bytes of its message.
template <direction Direction>
class cursor {
public:
  using buffer_pointer =
      std::conditional_t<Direction == direction::pack, const std::byte*, std::byte*>;
  using message_pointer =
      std::conditional_t<Direction == direction::pack, std::byte*, const std::byte*>;

  cursor(buffer_pointer buffer, message_pointer message) : buffer_(buffer), message_(message) {}

  /// Moves `size` bytes, from `position` on, of the `shape` whose origin is at `origin`.
  void move(const node& shape, buffer_offset origin, std::uint64_t position, std::uint64_t size) {
    if (shape.is<node::run>()) {
      copy(buffer_ + (origin + shape.low + position), message_, size);
      message_ += size;
    } else {
      move_parts(shape, origin, position, size);
    }
  }

private:
  static void copy(buffer_pointer buffer, message_pointer message, std::size_t size) {
    if constexpr (Direction == direction::pack)
      copy_bytes(message, buffer, size);
    else
      copy_bytes(buffer, message, size);
  }

  void move_parts(const node& shape, buffer_offset origin, std::uint64_t position,
                  std::uint64_t size) {
    if (const auto* row = std::get_if<node::strided>(&shape.form)) {
      move_elements(*row->element, position, size, [origin, stride = row->stride](std::uint64_t i) {
        return origin + i * stride;
      });
    } else if (const auto* list = std::get_if<node::indexed>(&shape.form)) {
      move_elements(
          *list->element, position, size,
          [origin, at = list->offsets.data()](std::uint64_t i) { return origin + at[i]; });
    } else {
      move_fields(std::get<node::structure>(shape.form).fields, origin, position, size);
    }
  }

  void move_fields(const std::vector<node::field>& fields, buffer_offset origin,
                   std::uint64_t position, std::uint64_t size) {
    auto field = fields.begin();
    if (position > 0)
      field = std::ranges::upper_bound(fields, position, {}, &node::field::position) - 1;
    for (auto skip = position - field->position; size > 0; ++field, skip = 0) {
      if (skip == 0)
        size -= move_whole_runs(field, origin, size);
      if (size == 0)
        return;
      const auto part = std::min(size, field->shape->size - skip);
      move(*field->shape, origin + field->offset, skip, part);
      size -= part;
    }
  }

  /// Moves the fields from `next` on while they are runs that fit into `size`. Returns their bytes.
  std::uint64_t move_whole_runs(auto& next, buffer_offset origin, std::uint64_t size) {
    const auto buffer = buffer_;
    const auto first = message_;
    auto field = next;
    std::uint64_t done = 0;
    for (; done < size && field->run_length - 1 < size - done; ++field) {
      const auto length = field->run_length;
      copy(buffer + (origin + field->run_start), first + done, length);
      done += length;
    }
    next = field;
    message_ += done;
    return done;
  }

  /// Moves the end of one element, some whole ones, and the start of another.
  void move_elements(const node& element, std::uint64_t position, std::uint64_t size,
                     auto origin_of) {
    auto index = position / element.size;
    if (const auto skip = position % element.size; skip > 0) {
      const auto part = std::min(size, element.size - skip);
      move(element, origin_of(index++), skip, part);
      size -= part;
    }
    const auto end = index + size / element.size;
    if (element.is<node::run>()) {
      move_runs(element, index, end, origin_of);
    } else {
      for (; index < end; ++index)
        move_parts(element, origin_of(index), 0, element.size);
    }
    if (const auto rest = size % element.size; rest > 0)
      move(element, origin_of(end), 0, rest);
  }

  void move_runs(const node& run, std::uint64_t first, std::uint64_t end, auto origin_of) {
    // Everything is copied to locals, since a store of bytes may alias any member.
    const auto loop = [&](auto width) {
      const auto buffer = buffer_;
      const auto low = run.low;
      auto message = message_;
      for (auto index = first; index < end; ++index, message += width)
        copy(buffer + (origin_of(index) + low), message, width);
      message_ = message;
    };
    switch (run.size) {
    case 1:
      return loop(fixed<1>{});
    case 2:
      return loop(fixed<2>{});
    case 4:
      return loop(fixed<4>{});
    case 8:
      return loop(fixed<8>{});
    case 16:
      return loop(fixed<16>{});
    default:
      return loop(run.size);
    }
  }

  /// A width that the compiler knows, so that a copy is one load and one store.
  template <std::size_t Width>
  using fixed = std::integral_constant<std::size_t, Width>;

  template <std::size_t Width>
  static void copy(buffer_pointer buffer, message_pointer message, fixed<Width>) {
    if constexpr (Direction == direction::pack)
      std::memcpy(message, buffer, Width);
    else
      std::memcpy(buffer, message, Width);
  }

  buffer_pointer buffer_;
  message_pointer message_;
};

template <direction Direction>
void move_range(const layout& shape, cursor<Direction> mover, std::uint64_t position,
                std::size_t size) {
  if (size == 0)
    return;
  const auto& root = node::of(shape);
  TUTTI_ASSERT(root && !root->is<node::overflow>());
  TUTTI_ASSERT(position <= root->size && size <= root->size - position);
  mover.move(*root, 0, position, size);
}

} // namespace

std::optional<std::string> misfit(const layout& shape, std::size_t buffer_size) {
  const auto& root = node::of(shape);
  if (!root)
    return {};
  if (root->is<node::overflow>())
    return "the layout's size or reach overflows 64 bits";
  if (root->low < 0)
    return fmt::format("the layout reaches offset {}, before the start of the buffer", root->low);
  if (static_cast<std::size_t>(root->high) > buffer_size)
    return fmt::format("the layout needs a buffer of {} bytes, but this one has {}", root->high,
                       buffer_size);
  return {};
}

std::optional<std::ptrdiff_t> contiguous_start(const layout& shape) {
  const auto& root = node::of(shape);
  if (!root)
    return 0;
  if (root->is<node::run>())
    return root->low;
  return {};
}

void pack(const layout& shape, const std::byte* base, std::uint64_t position,
          std::span<std::byte> out) {
  move_range<direction::pack>(shape, {base, out.data()}, position, out.size());
}

void unpack(const layout& shape, std::byte* base, std::uint64_t position,
            std::span<const std::byte> in) {
  move_range<direction::unpack>(shape, {base, in.data()}, position, in.size());
}

} // namespace tutti::detail

// The public calls of <tutti/pack.hpp>, which check their arguments first.
namespace tutti {

namespace {

result<void> check_packing(const char* verb, const layout& shape, std::size_t buffer_size,
                           std::size_t packed_size, byte_count skipped = {}) {
  if (auto why = detail::misfit(shape, buffer_size))
    return detail::failure(errc::invalid_argument, verb, std::move(*why));
  if (skipped > shape.size() || packed_size > shape.size().value() - skipped.value())
    return detail::failure(errc::invalid_argument, verb,
                           fmt::format("the layout selects {} bytes, not {}", shape.size().value(),
                                       skipped.value() + packed_size));
  return {};
}

} // namespace

result<void> pack(const layout& shape, std::span<const std::byte> buffer,
                  std::span<std::byte> packed, byte_count skipped) {
  return check_packing("pack", shape, buffer.size(), packed.size(), skipped).map([&] {
    detail::pack(shape, buffer.data(), skipped.value(), packed);
  });
}

result<void> unpack(const layout& shape, std::span<std::byte> buffer,
                    std::span<const std::byte> packed, byte_count skipped) {
  return check_packing("unpack", shape, buffer.size(), packed.size(), skipped).map([&] {
    detail::unpack(shape, buffer.data(), skipped.value(), packed);
  });
}

bool is_one_run(const layout& shape) {
  return detail::contiguous_start(shape).has_value();
}

result<std::vector<byte_run>> runs_of(const layout& shape, std::size_t buffer_size) {
  std::vector<byte_run> runs;
  const auto add = [&runs](std::uint64_t offset, std::uint64_t length) {
    if (!runs.empty() && runs.back().offset + runs.back().length == offset)
      runs.back().length += length;
    else
      runs.push_back({offset, length});
    return true;
  };
  return check_packing("list a layout's runs", shape, buffer_size, 0).map([&] {
    detail::for_each_run(shape, 0, shape.size().value(), add);
    return std::move(runs);
  });
}

} // namespace tutti
