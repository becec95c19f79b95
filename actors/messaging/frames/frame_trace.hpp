#pragma once

#include "actors/core/tracer.hpp"
#include "actors/messaging/frames/protocol.hpp"
#include "runtime/base/byte_io.hpp"

#include <fmt/core.h>

namespace tutti::detail {

/// Records the frames to and from one peer as arrows in the trace. Frames keep their order, so both
/// sides number them alike by counting, and nothing extra is sent.
class frame_trace {
public:
  frame_trace(tracer& out, process_id peer) : out_(out), peer_(peer) {}

  duration now() const { return out_.now(); }

  /// Records a frame for a message of `size` bytes, if its kind gets an arrow.
  void draw(bool outgoing, const frame_header& header, std::uint64_t size, duration when) {
    if (const char* name = arrow_name(kind_of(header)))
      out_.arrow({outgoing, peer_, outgoing ? ++sent_ : ++arrived_, when},
                 fmt::format("{} {}", name, outgoing ? "out" : "in"), arrow_details(header, size));
  }

  /// The same, now, with the size that `body` has or states.
  void draw(bool outgoing, const frame_header& header, byte_view body) {
    request_to_send message{.size = eager_size(header, body).value_or(body.size())};
    if (kind_of(header) == frame_kind::request_to_send || kind_of(header) == frame_kind::offer)
      byte_reader{body}.plain(message);
    draw(outgoing, header, message.size, now());
  }

private:
  /// Null for the frames that get no arrow. The courier draws its letters itself.
  static const char* arrow_name(frame_kind kind) {
    switch (kind) {
    case frame_kind::eager:
    case frame_kind::eager_head:
    case frame_kind::eager_synchronous:
      return "message";
    case frame_kind::request_to_send:
      return "announce";
    case frame_kind::offer:
      return "offer";
    case frame_kind::active:
      return "active message";
    case frame_kind::window:
      return "window frame";
    case frame_kind::clear_to_send:
      return "clear to send";
    case frame_kind::single_copy:
      return "single copy";
    case frame_kind::finished:
      return "finished";
    default:
      return nullptr;
    }
  }

  static std::string arrow_details(const frame_header& header, std::uint64_t size) {
    switch (kind_of(header)) {
    case frame_kind::eager:
    case frame_kind::eager_head:
    case frame_kind::eager_synchronous:
    case frame_kind::request_to_send:
    case frame_kind::offer:
      if (static_cast<traffic>(header.traffic) == traffic::user)
        return fmt::format(R"("bytes":{},"communicator":{},"tag":{})", size, header.context,
                           header.tag);
      return fmt::format(R"("bytes":{},"traffic":"{}")", size,
                         static_cast<traffic>(header.traffic) == traffic::control ? "control"
                                                                                  : "collective");
    case frame_kind::active:
      return fmt::format(R"("bytes":{},"handler":{})", size, header.tag);
    case frame_kind::window:
      return fmt::format(R"("bytes":{})", size);
    default:
      return fmt::format(R"("transfer":{})", header.word);
    }
  }

  tracer& out_;
  process_id peer_;
  std::uint64_t sent_ = 0;
  std::uint64_t arrived_ = 0;
};

} // namespace tutti::detail
