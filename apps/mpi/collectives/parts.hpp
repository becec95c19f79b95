#pragma once

// The ways in which a collective describes a buffer that has a part for each rank.

#include "apps/mpi/datatypes/buffer.hpp"

#include <tutti/parts.hpp>

#include <boost/container/small_vector.hpp>

namespace tutti::detail::mpi {

struct part {
  static part from_element(MPI_Datatype type, MPI_Count count, MPI_Count first) {
    const type_object& element = committed_type(type, count);
    return {&element, count, times(first, element.extent())};
  }

  const type_object* type;
  MPI_Count count;
  /// In bytes.
  MPI_Count offset;
};

// These two return a function from i to part i of `size`.

/// `counts[i]` elements from element `displacements[i]` on.
auto part_by_displacement(int size, const auto* counts, const auto* displacements,
                          MPI_Datatype type) {
  return [starts = array_of(displacements, size), lengths = array_of(counts, size), type](int i) {
    return part::from_element(type, lengths[i], starts[i]);
  };
}

/// `counts[i]` elements of `types[i]` from byte `displacements[i]` on.
auto part_by_type(int size, const auto* counts, const auto* displacements,
                  const MPI_Datatype* types) {
  return [=, lengths = array_of(counts, size)](int i) {
    const MPI_Count count = lengths[i];
    return part{&committed_type(count == 0 ? MPI_BYTE : array_of(types, size)[i], count), count,
                array_of(displacements, size)[i]};
  };
}

struct part_list {
  part_list(const void* at, int size, auto part_at) : base(at) {
    parts.reserve(size);
    for (int i = 0; i < size; ++i)
      parts.push_back(part_at(i));
  }

  /// All parts as one buffer.
  parted<byte_span> whole() const {
    std::optional<bounds> all;
    bool runs = true;
    for (const auto& [type, count, offset] : parts) {
      if (times(count, type->size) == 0)
        continue;
      const bounds footprint = type->footprint(count).moved(offset);
      all = all ? all->joined(footprint) : footprint;
      runs = runs && type->is_run(count);
    }
    const MPI_Count low = all.value_or(bounds{}).low;
    const byte_span bytes = buffer_of(displaced(base, base == MPI_IN_PLACE ? 0 : low),
                                      all.value_or(bounds{}).width(), MPI_BYTE)
                                .bytes;
    if (!runs) {
      std::vector<layout> layouts;
      for (const auto& [type, count, offset] : parts)
        layouts.push_back(type->laid_at(count, plus(offset, -low)));
      return in_laid_out_parts(byte_span{bytes}, std::move(layouts));
    }
    std::vector<std::size_t> sizes;
    std::vector<std::size_t> starts;
    sizes.reserve(parts.size());
    starts.reserve(parts.size());
    for (const auto& [type, count, offset] : parts) {
      sizes.push_back(count * type->size);
      starts.push_back(sizes.back() == 0 ? 0 : offset + type->data.low - low);
    }
    return in_parts(byte_span{bytes}, std::move(sizes), std::move(starts));
  }

  const void* base;
  boost::container::small_vector<part, 16> parts;
};

[[gnu::noinline]] void describe_parts_slow(parted<byte_span>& into, const void* base, int size,
                                           const auto* counts, const auto* displacements,
                                           MPI_Datatype type) {
  into = part_list{base, size, part_by_displacement(size, counts, displacements, type)}.whole();
}

[[gnu::noinline]] inline void resize_parts(parted<byte_span>& of, int size) {
  of.parts = {std::vector<std::size_t>(size), std::vector<std::size_t>(size)};
}

/// The fast path, which needs no look at the type for each part. Part i starts at the element
/// `displacement(i)`. Returns false unless `find_plain` accepts the buffer and all numbers are
/// sound.
bool describe_plain_parts(parted<byte_span>& into, const void* base, int size, const auto* counts,
                          auto displacement, MPI_Datatype type) {
  byte_span one;
  if (!find_plain(base, 1, type, one) || counts == nullptr)
    return false;
  if (std::cmp_not_equal(into.parts.counts.size(), size)) [[unlikely]]
    resize_parts(into, size);
  std::size_t* const sizes = into.parts.counts.data();
  std::size_t* const starts = into.parts.offsets.data();
  std::uint64_t all_bits = 0;
  std::size_t end = 0;
  for (int i = 0; i < size; ++i) {
    const std::uint64_t first = displacement(i);
    all_bits |= static_cast<std::uint64_t>(counts[i]) | first;
    const std::size_t length = sizes[i] = counts[i] * one.size();
    const std::size_t start = starts[i] = length == 0 ? 0 : first * one.size();
    end = std::max(end, start + length);
  }
  into.data = {one.data(), end};
  // No number is negative, and no product has overflowed.
  return all_bits >> 54 == 0;
}

/// The same for parts that follow each other.
bool describe_adjacent_parts(parted<byte_span>& into, const void* base, int size,
                             const auto* counts, MPI_Datatype type) {
  const auto next = [counts, sum = std::uint64_t{0}](int i) mutable {
    return std::exchange(sum, sum + counts[i]);
  };
  return describe_plain_parts(into, base, size, counts, next, type);
}

/// Sets `into` to `counts[i]` elements from element `displacements[i]` on.
void describe_parts(parted<byte_span>& into, const void* base, int size, const auto* counts,
                    const auto* displacements, MPI_Datatype type) {
  const auto given = [displacements](int i) { return displacements[i]; };
  if (displacements == nullptr || !describe_plain_parts(into, base, size, counts, given, type))
      [[unlikely]]
    describe_parts_slow(into, base, size, counts, displacements, type);
}

} // namespace tutti::detail::mpi
