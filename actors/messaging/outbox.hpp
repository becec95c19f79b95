#pragma once

#include "actors/core/region.hpp"
#include "actors/messaging/channel_trace.hpp"
#include "actors/messaging/protocol.hpp"
#include "runtime/base/flat_map.hpp"
#include "runtime/base/intrusive.hpp"
#include "transports/interface/channel.hpp"

#include <tutti/detail/pooled.hpp>

namespace tutti::detail {

/// An endpoint's way onto its channel. Control frames are never refused: they queue here, and data
/// waits behind them, so the peer sees everything in the order it was said. A frame that a later
/// one makes needless leaves the queue, which therefore stays bounded while the peer reads nothing.
class outbox {
public:
  outbox() = default;
  outbox(const outbox&) = delete;
  outbox& operator=(const outbox&) = delete;

  /// Nothing is sent until `reopen`.
  void attach(channel& line) {
    line_ = &line;
    short_below_ = trace_ ? 0 : line.limits().max_short + 1;
  }

  void detach();

  /// While there is none, one that never has room.
  channel* line() const { return line_; }

  /// Whether data may be sent now.
  bool open() const { return open_; }

  void tell(const frame_header& header, byte_view body = {});

  /// The same for a body of up to `least_max_packed` bytes.
  void tell_long(const frame_header& header, std::string body);

  /// Tells `header`, and keeps all that follows for the next line.
  void seal(const frame_header& header);

  /// Whether what is told now will go on a later line.
  bool between_lines() const { return sealing_ || line_ == &no_line_; }

  /// Sends `data` as one frame, inline if the channel can take it so. Must be `open`.
  send_status send(const frame_header& header, const region& data) {
    if (data.contiguous() && data.size < short_below_) [[likely]]
      return note(line_->send_short(header, {data.base, data.size}));
    return send_otherwise(header, data);
  }

  /// Null unless the node is traced.
  channel_trace* trace() const { return trace_.get(); }

  /// Before any `attach`.
  void trace_to(tracer& out, process_id peer) {
    trace_ = std::make_unique<channel_trace>(out, peer);
  }

  send_status put(region_key key, std::uint64_t offset, byte_view data) {
    return note(line_->put(key, offset, data));
  }

  /// Tries again after the channel has found room.
  void reopen();

  std::uint64_t frames_sent() const { return frames_sent_; }
  std::uint64_t stalls() const { return stalls_; }

  static bool taken(send_status status) { return status <= send_status::posted; }

private:
  struct control : pooled, list_member {
    control(const frame_header& head, byte_view bytes) : header(head), size(bytes.size()) {
      copy_bytes(body.data(), bytes.data(), size);
    }

    frame_header header;
    std::size_t size;
    std::array<std::byte, least_max_short> body;
    std::string long_body;
    bool seals = false;
  };

  struct no_line final : channel {
    no_line() : channel({}) {}
    send_status send_short(const frame_header&, byte_view) override {
      return send_status::no_resource;
    }
    send_status send_packed(const frame_header&, std::size_t, packer) override {
      return send_status::no_resource;
    }
  };

  void enqueue(const frame_header& header, byte_view body);
  void drop(control& needless);
  void drop_stale_wants(const control& fresh);
  send_status send_otherwise(const frame_header& header, const region& data);
  send_status send_packed(const frame_header& header, const region& data);
  send_status send_traced(const frame_header& header, const region& data);

  // A failed channel stays shut here until it reports that it has closed.
  send_status note(send_status status) {
    if (taken(status)) [[likely]] {
      ++frames_sent_;
    } else {
      open_ = false;
      ++stalls_;
    }
    return status;
  }

  channel* line_ = &no_line_;
  /// 0 in a traced node, so that short frames need no other test for that.
  std::size_t short_below_ = 0;
  bool open_ = false;
  /// From `seal` until there is another line, and from when its frame has gone.
  bool sealing_ = false;
  bool sealed_ = false;
  owning_list<control> queued_;
  /// Those of the queued frames that a later one can replace.
  flat_map<std::uint64_t, control> by_subject_;
  /// Of the last `want` that was queued in each traffic class.
  std::array<std::uint64_t, traffic_classes> want_epochs_{};
  std::uint64_t frames_sent_ = 0;
  std::uint64_t stalls_ = 0;
  std::unique_ptr<channel_trace> trace_;
  no_line no_line_;
};

} // namespace tutti::detail
