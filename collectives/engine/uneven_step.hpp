#pragma once

#include "actors/core/region_reduce.hpp"
#include "collectives/engine/segment_layout.hpp"
#include "runtime/base/prefetch.hpp"

namespace tutti::detail {

/// What one rank does in shared memory with the short parts of a call whose parts vary, if all
/// ranks are on one host. Longer parts go as messages.
///
/// No rank knows the sizes of other pairs' parts, so every buffer has room for the longest. But a
/// writer packs its parts behind a table that says where they are, and fills its cell before its
/// bank. So a reader mostly finds the table and a small part in the line that brought the stamp.
class uneven_step {
public:
  /// A part that its writer gives another size than we do.
  struct misfit {
    int writer;
    std::uint64_t theirs;
    std::uint64_t ours;
  };

  static memory_role role_in(const problem& task, std::uint64_t bank_size);

  uneven_step(const call_arguments& call, const route_step& step,
              const segment_layout::rank_slot* slots, const banks::buffer& place)
      : call_(call), role_(step.role), slots_(slots), place_(place), self_(step.task.self),
        has_columns_(input_has_parts(step.task.kind)), has_rows_(output_has_parts(step.task.kind)),
        reduces_(step.task.kind == collective_kind::reduce_scatterv),
        parts_(has_columns_ ? step.task.ranks : 1) {}

  /// Fills this rank's buffer. Returns the footprint of a plain buffer that would touch as much.
  std::uint64_t write() const {
    if (!role_.has_readers)
      return 0;
    const buffer ours = buffer_of(self_);
    const auto longest = role_.longest_part;
    std::byte* const table = table_in(ours);
    std::uint64_t in_cell = table_fits_cell() ? table_size() : 0;
    std::uint64_t in_bank = table_size() - in_cell;
    for (int part = 0; part < parts_; ++part) {
      if (part == self_ && has_columns_ && !reduces_)
        continue;
      const region from = call_.input[part];
      entry written{.length = length_of(from)};
      if (from.size <= longest) {
        const bool fits = in_cell + from.size <= cell_size;
        std::uint64_t& filled = fits ? in_cell : in_bank;
        written.offset = static_cast<std::uint32_t>(filled + (fits ? 0 : cell_size));
        copy_region({(fits ? ours.cell : ours.bank) + filled, from.size}, from);
        filled += (from.size + alignment - 1) / alignment * alignment;
      }
      std::memcpy(table + part * sizeof written, &written, sizeof written);
    }
    return in_bank != 0 ? std::max(in_bank, cell_size + 1) : in_cell;
  }

  // These come once the role's sources have written. `read` follows only if nothing is wrong.

  /// It also prefetches the parts, so that those of all writers travel together.
  std::optional<misfit> check() const {
    constexpr std::uint64_t line = 64;
    for (auto [writer, end] = role_.sources; writer < end; ++writer) {
      if (writer == self_)
        continue;
      const buffer theirs = buffer_of(writer);
      const entry found = entry_for_us(theirs);
      const region to = output_for(writer);
      if (found.length != length_of(to)) [[unlikely]]
        return misfit{writer, found.length, to.size};
      if (to.size > role_.longest_part)
        continue;
      const std::byte* const data = data_of(theirs, found, to.size);
      for (std::uint64_t at = 0; at < std::min(to.size, 8 * line); at += line)
        prefetch_for_reading(data + at);
    }
    return {};
  }

  void read() const {
    for (auto [writer, end] = role_.sources; writer < end; ++writer) {
      const region to = output_for(writer);
      if (to.size > role_.longest_part)
        continue;
      if (writer == self_ && !reduces_) {
        copy_region(to, call_.input[has_columns_ ? writer : 0]);
        continue;
      }
      const buffer theirs = buffer_of(writer);
      const region from{data_of(theirs, entry_for_us(theirs), to.size), to.size};
      if (reduces_ && writer != 0)
        reduce_regions(call_.how, to, to, from);
      else
        copy_region(to, from);
    }
  }

private:
  static constexpr std::uint64_t cell_size = sizeof(segment_layout::cell::data);
  static constexpr std::uint64_t alignment = 8;

  struct entry {
    /// It counts through the cell's data, and then through the buffer in the bank.
    std::uint32_t offset = 0;
    std::uint32_t length;
  };

  struct buffer {
    std::byte* cell;
    std::byte* bank;
  };

  /// Only the messages of parts that are longer still can show that they differ.
  static std::uint32_t length_of(const region& part) {
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(part.size, UINT32_MAX));
  }

  std::uint64_t table_size() const { return parts_ * sizeof(entry); }
  bool table_fits_cell() const { return table_size() <= cell_size; }
  std::byte* table_in(const buffer& of) const { return table_fits_cell() ? of.cell : of.bank; }

  buffer buffer_of(int rank) const {
    return {slots_[rank].cell_for(place_.number).data.data(),
            slots_[rank].start_of(place_, role_.fixed_footprint)};
  }

  entry entry_for_us(const buffer& in) const {
    entry found;
    std::memcpy(&found, table_in(in) + (has_columns_ ? self_ : 0) * sizeof found, sizeof found);
    return found;
  }

  /// The offset is the writer's word, so this keeps the part within the buffer.
  std::byte* data_of(const buffer& in, entry where, std::uint64_t size) const {
    return where.offset + size <= cell_size
               ? in.cell + where.offset
               : in.bank + std::min(where.offset - cell_size, role_.fixed_footprint - size);
  }

  region output_for(int writer) const { return call_.output[has_rows_ ? writer : 0]; }

  const call_arguments& call_;
  const memory_role& role_;
  const segment_layout::rank_slot* slots_;
  const banks::buffer& place_;
  int self_;
  /// Whether the input has a part for each reader, and the output one for each writer.
  bool has_columns_;
  bool has_rows_;
  bool reduces_;
  int parts_;
};

} // namespace tutti::detail
