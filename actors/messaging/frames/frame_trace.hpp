#pragma once

#include "actors/messaging/protocol.hpp"
#include "runtime/base/clock.hpp"

namespace tutti::detail {

class tracer;

/// Records the frames to and from one peer as arrows in the trace. Frames keep their order, so both
/// sides number them alike by counting, and nothing extra is sent.
class frame_trace {
public:
  frame_trace(tracer& out, process_id peer) : out_(out), peer_(peer) {}

  duration now() const;

  /// Records a data frame of `size` bytes that the channel has taken.
  void on_sent(const frame_header& header, std::uint64_t size, duration when);

  /// Records a control frame, which may yet have to queue.
  void on_control(const frame_header& header, byte_view body);
  void on_arrived(const frame& incoming);

private:
  void draw(bool outgoing, const frame_header& header, std::uint64_t size, duration when);

  tracer& out_;
  process_id peer_;
  std::uint64_t sent_ = 0;
  std::uint64_t arrived_ = 0;
};

} // namespace tutti::detail
