#pragma once

// Two ways to find the memory that a schedule's tasks name. `message_stage` is written over both.

#include "collectives/engine/fragment.hpp"

#include <bit>

namespace tutti::detail {

/// For any fragment: its buffers may have layouts, and its parts may vary.
class any_memory {
public:
  explicit any_memory(const fragment& work)
      : work_(work), varies_(parts_vary(work.step->task.kind)) {}

  std::uint64_t length_of(const schedule::task& task) const {
    if (!varies_ || is_padded(task))
      return task.target.size;
    return is_short(task) ? 0 : work_.memory(task.target.gauge).size;
  }

  region locate(const piece& bytes, std::uint64_t length) const {
    return length == 0 ? region{} : work_.memory(bytes.of).slice(bytes.offset, length);
  }

  /// Where parts vary, so does the number of fragments. Both ends know when a part is used up.
  bool has_message(const schedule::task& task) const {
    return !varies_ || length_of(task) != 0 || (work_.offset == 0 && !is_short(task));
  }

  signature signature_of(const schedule::task& task) const {
    const signature agreed = work_.call->shape.agreed;
    if (!varies_)
      return agreed;
    return is_padded(task) ? with_sizes_of_parts(agreed)
                           : agreed.with_size(work_.part(task.target.gauge).size);
  }

private:
  static bool is_padded(const schedule::task& task) {
    return task.target.gauge.in == area::scratch;
  }

  /// Padding would hide that two ranks give a part different sizes.
  signature with_sizes_of_parts(signature agreed) const {
    const problem& task = work_.step->task;
    const buffer_parts& parts = input_has_parts(task.kind) ? work_.call->input : work_.call->output;
    std::uint64_t digest = 0;
    for (int part = 0; part < task.ranks; ++part)
      digest = (std::rotl(digest, 29) + parts[part].size) * 0x9e3779b97f4a7c15;
    return agreed.with_digest(digest);
  }

  /// Whether the task's part has gone with an earlier step.
  bool is_short(const schedule::task& task) const {
    return work_.part(task.target.gauge).size < work_.route->short_parts_below;
  }

  const fragment& work_;
  bool varies_;
};

/// For the first fragment of contiguous buffers with equal parts. Working out regions would take
/// longer than a small message does.
class plain_memory {
public:
  static bool suits(const fragment& work) {
    const auto is_plain = [](const buffer_parts& buffer) {
      return buffer.each == nullptr && buffer.first.contiguous();
    };
    return work.offset == 0 && !parts_vary(work.step->task.kind) && is_plain(work.call->input) &&
           is_plain(work.call->output);
  }

  void bind(const call_arguments& call, const call_route& route, const route_step& step,
            std::byte* staging) {
    const auto place_of = [&](area in) {
      const region& first = (in == area::input ? call.input : call.output).first;
      return in == area::carry ? place{staging} : place{first.base, first.size};
    };
    places_ = {place_of(step.from), place_of(step.to), place{staging + route.carry_size},
               place{staging}};
    agreed_ = call.shape.agreed;
  }

  static std::uint64_t length_of(const schedule::task& task) { return task.target.size; }

  region locate(const piece& bytes, std::uint64_t length) const {
    const place& in = places_[static_cast<std::size_t>(bytes.of.in)];
    return {in.start + bytes.of.part * in.part_size + bytes.offset, length};
  }

  static bool has_message(const schedule::task&) { return true; }
  signature signature_of(const schedule::task&) const { return agreed_; }

private:
  struct place {
    std::byte* start = nullptr;
    std::uint64_t part_size = 0;
  };

  /// By `area`.
  std::array<place, 4> places_;
  signature agreed_;
};

} // namespace tutti::detail
