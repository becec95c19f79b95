#pragma once

#include "channel.hpp"
#include "intrusive.hpp"
#include "protocol.hpp"
#include "region.hpp"

#include <tutti/detail/pooled.hpp>

namespace tutti::detail {

/// An endpoint's way onto its channel. Control frames are never refused: they queue here, and data
/// waits behind them, so the peer sees everything in the order it was said.
class outbox {
public:
  void attach(channel& line) { line_ = &line; }

  /// Null until the endpoint is connected.
  channel* line() const { return line_; }

  /// Whether data may be sent now.
  bool open() const { return open_; }

  void tell(const frame_header& header, byte_view body = {});

  /// Sends `data` as one frame, inline if the channel can take it so. Must be `open`.
  send_status send(const frame_header& header, const region& data) {
    if (data.contiguous() && data.size <= line_->limits().max_short) [[likely]]
      return note(line_->send_short(header, {data.base, data.size}));
    return send_packed(header, data);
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
  };

  send_status send_packed(const frame_header& header, const region& data);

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

  channel* line_ = nullptr;
  bool open_ = false;
  owning_list<control> queued_;
  std::uint64_t frames_sent_ = 0;
  std::uint64_t stalls_ = 0;
};

} // namespace tutti::detail
