#pragma once

#include "actors/messaging/protocol.hpp"
#include "runtime/base/clock.hpp"

namespace tutti::detail {

class tracer;

/// Draws the messages to and from one peer as arrows. Frames keep their order, so both sides number
/// them alike by counting, and nothing is added to the wire.
class channel_trace {
public:
  channel_trace(tracer& out, process_id peer) : out_(out), peer_(peer) {}

  duration now() const;

  /// For a frame that the channel has taken, of `size` bytes.
  void on_sent(const frame_header& header, std::uint64_t size, duration when);

  /// For a control frame, which may yet have to queue.
  void on_told(const frame_header& header, byte_view body);
  void on_arrived(const frame& lease);

private:
  void draw(bool outgoing, const frame_header& header, std::uint64_t size, duration when);

  tracer& out_;
  process_id peer_;
  std::uint64_t sent_ = 0;
  std::uint64_t arrived_ = 0;
};

} // namespace tutti::detail
