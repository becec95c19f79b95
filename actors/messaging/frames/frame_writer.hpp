#pragma once

#include "actors/core/region.hpp"
#include "actors/messaging/frames/frame_trace.hpp"
#include "actors/messaging/frames/protocol.hpp"
#include "runtime/base/intrusive.hpp"
#include "runtime/base/pointer_map.hpp"
#include "transports/interface/channel.hpp"

#include <tutti/detail/pooled.hpp>

namespace tutti::detail {

/// Writes an endpoint's frames to its channel. Control frames are never refused: they queue here,
/// and data waits behind them, so the peer sees everything in order. A frame that a later one makes
/// needless leaves the queue, which therefore stays bounded while the peer reads nothing.
class frame_writer {
public:
  /// Sets the channel. Nothing is sent until `reopen`.
  void attach(channel& link) {
    channel_ = &link;
    stop_holding();
  }

  void detach();

  /// Never null: while there is no channel, this is a stand-in that never has room.
  channel* current_channel() const { return channel_; }
  direct_path* direct() const { return channel_->direct(); }
  const channel_limits& limits() const { return channel_->limits(); }

  /// Whether data may be sent now.
  bool open() const { return open_; }

  /// Sends or queues a control frame with a body of up to `least_max_short` bytes.
  void send_control(const frame_header& header, byte_view body = {});

  /// The same for a body of up to `least_max_packed` bytes.
  void send_long_control(const frame_header& header, std::string body);

  /// The same, but the frame leaves only with the next one, so it costs an idle peer nothing.
  void send_before_next(const frame_header& header, std::string body);

  /// Sends `header` as this channel's last frame, and keeps all that follows for the next channel.
  void seal(const frame_header& header);

  /// Whether a control frame would now wait for the next channel.
  bool between_channels() const { return sealing_ || channel_ == &no_channel_; }

  /// Sends `data` as one frame, inline if the channel can take it so. A long eager message may go
  /// in parts. Must be `open`.
  send_status send(const frame_header& header, const region& data) {
    if (usually(data.contiguous()) && usually(data.size < short_below_))
      return note(channel_->send_short(header, {data.base, data.size}));
    return send_slow(header, data);
  }

  /// Null unless the node is traced.
  frame_trace* trace() const { return trace_.get(); }

  /// Turns tracing on. Call it before `attach`.
  void trace_to(tracer& out, process_id peer) { trace_ = std::make_unique<frame_trace>(out, peer); }

  send_status put(region_key key, std::uint64_t offset, byte_view data) {
    return send_held() ? note(channel_->put(key, offset, data)) : send_status::no_resource;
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

  struct no_channel final : channel {
    no_channel() : channel({}) {}
    send_status send_short(const frame_header&, byte_view) override {
      return send_status::no_resource;
    }
    send_status send_packed(const frame_header&, std::size_t, packer) override {
      return send_status::no_resource;
    }
  };

  void stop_holding();
  /// Sends what `send_before_next` has held, and returns whether more may follow.
  bool send_held() {
    if (held_ != 0 && open_) [[unlikely]]
      reopen();
    return open_;
  }
  void enqueue(const frame_header& header, byte_view body);
  void drop(control& needless);
  void drop_stale_receives(const control& fresh);
  send_status send_slow(const frame_header& header, const region& data);
  send_status send_long(const frame_header& header, const region& data);
  send_status send_in_parts(frame_header header, byte_view data);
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

  channel* channel_ = &no_channel_;
  /// Data of a size below this is sent inline. Tracing sets it to 0, so that every frame takes the
  /// slow path, which records it, and the fast path needs no further test. So do held frames.
  std::size_t short_below_ = 0;
  bool open_ = false;
  /// How many frames are queued only because nothing has followed them yet.
  int held_ = 0;
  /// `sealing_` is set by `seal`, and `sealed_` once its frame has gone. `detach` clears both.
  bool sealing_ = false;
  bool sealed_ = false;
  owning_list<control> queued_;
  /// The queued frames that a later one can replace.
  pointer_map<std::uint64_t, control> by_subject_;
  /// The epoch of the last `receive_posted` that was queued in each traffic class.
  std::array<std::uint64_t, traffic_classes> forward_epochs_{};
  std::uint64_t frames_sent_ = 0;
  std::uint64_t stalls_ = 0;
  std::unique_ptr<frame_trace> trace_;
  no_channel no_channel_;
};

} // namespace tutti::detail
