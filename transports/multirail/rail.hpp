#pragma once

#include "transports/interface/channel.hpp"
#include "transports/multirail/queues.hpp"
#include "transports/multirail/rate_meter.hpp"
#include "transports/multirail/wire.hpp"

#include <memory>
#include <vector>

namespace tutti::detail::rails {

/// What one put has written. It has no size if the memory was concealed.
struct landing {
  region_key key{};
  std::size_t size = 0;
};

/// One connection of a multi-rail channel, with its state for sending, receiving and failover.
struct rail final : channel_sink {
  struct listener {
    virtual ~listener() = default;
    virtual void on_frame(rail& from, frame&& arrived) = 0;
    virtual void on_landed(rail& from, landing what) = 0;
    /// Sends have left, or there is room.
    virtual void on_progress(rail& from) = 0;
    virtual void on_closed(rail& from, std::string cause) = 0;
  };

  rail(listener& user, std::uint32_t number, std::unique_ptr<channel> made)
      : id(number), chan(std::move(made)), user_(user) {
    chan->deliver_to(this);
  }

  bool open() const { return chan != nullptr; }

  /// Signals are never refused, and overtake the units that wait.
  void send_signal(const frame_header& header) {
    signals.add(frame_header{header});
    clear_signals();
  }

  void send_receipt() {
    in.receipt_due = true;
    in.unreported = 0;
    clear_signals();
  }

  /// Sends a frame, with a receipt for what has come.
  send_status send(frame_header header, byte_view payload) {
    header.receipt =
        static_cast<std::uint16_t>(std::min<std::uint64_t>(in.received - in.reported, UINT16_MAX));
    const auto status = payload.size() <= chan->limits().max_short
                            ? chan->send_short(header, payload)
                            : chan->send_packed(header, payload.size(), copy_of(payload));
    if (status <= send_status::posted && (in.reported += header.receipt) == in.received)
      in.unreported = 0;
    return status;
  }

  /// Sends the signals that wait, and returns whether a unit may follow.
  bool clear_signals() {
    if (!signals.empty() || in.receipt_due) [[unlikely]]
      send_queued_signals();
    return !blocked;
  }

  /// Returns whether the channel took the send. If not, the rail is blocked until it has room.
  bool took(send_status status) {
    blocked = status > send_status::posted;
    return !blocked;
  }

  std::uint32_t id;
  /// Null once the rail is lost. The rest stays until the peer has said what it received.
  std::unique_ptr<channel> chan;
  ring_queue<frame_header> signals;
  bool blocked = false;

  struct {
    /// The numbers of the unconfirmed units that are assigned to this rail.
    ring_queue<std::uint64_t> units;
    /// How many of those the channel has taken.
    std::size_t gone = 0;
    std::uint64_t confirmed = 0;
    /// The number that the peer will give the next unit.
    std::uint64_t next = 0;
    /// What `on_sent` said last.
    std::uint64_t left = 0;
    rate_meter meter;
  } out;

  struct {
    std::uint64_t next = 0;
    std::uint64_t received = 0;
    std::uint64_t reported = 0;
    /// The weight of what came since the last receipt.
    std::size_t unreported = 0;
    bool receipt_due = false;
  } in;

  struct {
    /// Whether anything has arrived in this tick.
    bool heard = false;
    bool probed = false;
    /// The ticks for which it has owed an answer, and those of them in which another rail gave one.
    int silent = 0;
    int strikes = 0;
    /// Whether the far end closed it in order, which a living peer does only after a farewell.
    bool hung_up = false;
    /// The progress at the last tick without a receipt, and the bytes delivered at the first such.
    byte_progress bytes;
    std::uint64_t delivered_before = 0;
  } health;

private:
  void send_queued_signals() {
    while (!blocked && !signals.empty() && took(chan->send_short(signals.front(), {})))
      signals.pop_front();
    if (!blocked && in.receipt_due &&
        took(chan->send_short(header_of(signal::receipt, in.received), {}))) {
      in.receipt_due = false;
      in.reported = in.received;
    }
  }

  void on_frame(frame&& arrived) override { user_.on_frame(*this, std::move(arrived)); }
  void on_landed(region_key key, std::size_t size) override { user_.on_landed(*this, {key, size}); }
  void on_put_dropped() override { user_.on_landed(*this, {}); }

  void on_sent(std::uint64_t count) override {
    out.left = count;
    user_.on_progress(*this);
  }

  void on_room() override {
    blocked = false;
    user_.on_progress(*this);
  }

  void on_closed(std::string cause) override { user_.on_closed(*this, std::move(cause)); }

  listener& user_;
};

using rail_list = std::vector<std::unique_ptr<rail>>;

} // namespace tutti::detail::rails
