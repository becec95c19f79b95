#pragma once

#include "actors/core/tracer.hpp"
#include "actors/messaging/frames/protocol.hpp"

namespace tutti::detail {

/// Records the frames to and from one peer as arrows in the trace. Frames keep their order, so both
/// sides number them alike by counting, and nothing extra is sent.
class frame_trace {
public:
  frame_trace(tracer& out, process_id peer) : out_(out), peer_(peer) {}

  duration now() const { return out_.now(); }

  /// Records a frame for a message of `size` bytes, if its kind gets an arrow.
  void draw(bool outgoing, const frame_header& header, std::uint64_t size, duration when);

  /// The same, now, with the size that `body` has or states.
  void draw(bool outgoing, const frame_header& header, byte_view body);

private:
  tracer& out_;
  process_id peer_;
  std::uint64_t sent_ = 0;
  std::uint64_t arrived_ = 0;
};

} // namespace tutti::detail
