#pragma once

#include "actors/core/operation.hpp"
#include "actors/windows/window_link.hpp"
#include "runtime/datatype/layout_runs.hpp"

namespace tutti::detail {

/// What one put, get or atomic access is to do.
struct access_plan {
  /// `write`, `read`, `update` or `fetch`.
  window_step step = window_step::write;
  /// Where in the window it starts, unless it has a `shape`.
  std::uint64_t offset = 0;
  /// The bytes of the window that it selects, from the window's start, or null.
  const layout* shape = nullptr;
  /// How many bytes of the window it concerns.
  std::uint64_t size = 0;
  region outgoing;
  region incoming;
  update how;
  /// Whether all its elements can change by atomic instructions.
  bool lock_free = false;
  /// Whether a write ends only once it has landed.
  bool synchronous = false;
  std::optional<notice_body> notice;
  /// Set only by `remote_window::map`, which is a read of nothing: where to store the mapping.
  std::span<std::byte>* mapping = nullptr;

  static access_plan of(const operation& op);

  bool atomic() const { return step == window_step::update || step == window_step::fetch; }
  bool answered() const { return step == window_step::read || step == window_step::fetch; }

  /// Visits the places in the window of `length` of its bytes, from `position` on.
  bool for_each_run(std::uint64_t position, std::uint64_t length, run_visitor visit) const {
    return shape != nullptr ? detail::for_each_run(*shape, position, length, visit)
                            : length == 0 || visit(offset + position, length);
  }

  /// Carries out `length` of its bytes, from `position` on, on the window that lies at `base`.
  void apply(std::byte* base, std::uint64_t position, std::uint64_t length) const;
};

/// An access that is more than a put or get of consecutive bytes of the window. (Those are plain
/// operations, whose `word` is the offset.) It fails itself if its arguments do not fit.
struct window_access final : operation {
  window_access(node_context& context, process_id peer, window_step step);

  std::string describe() const override;

  /// The buffer that was taken last is the one that is handed back.
  void take_outgoing(untyped_buffer&& given) { plan.outgoing = take_into(given, outgoing_shape_); }
  void take_incoming(untyped_buffer&& given) { plan.incoming = take_into(given, incoming_shape_); }
  void copy_operands(byte_view operands);

  /// Completes the plan, once the buffers and `plan.how` are there.
  void set_place(std::uint64_t offset, const layout* shape, std::uint64_t window_size);

  access_plan plan;

private:
  region take_into(untyped_buffer& given, layout& store);
  void set_layout(std::uint64_t offset, const layout& shape, std::uint64_t window_size);
  void check_elements();

  layout outgoing_shape_;
  layout incoming_shape_;
  layout target_shape_;
  std::unique_ptr<holder> other_owner_;
  std::array<std::byte, 2 * update::widest_element> operands_;
};

fault beyond_the_window(const byte_range& wanted, std::uint64_t window_size);

} // namespace tutti::detail
