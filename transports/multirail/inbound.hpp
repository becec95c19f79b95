#pragma once

#include "transports/interface/reorder_buffer.hpp"
#include "transports/multirail/rail.hpp"

#include <map>

namespace tutti::detail::rails {

/// The receiving half of a multi-rail channel: delivers units in the order of their numbers. A
/// frame that comes in its turn is not copied, and neither is any put.
class inbound {
public:
  /// `most_held` limits the weight of early units. A sender that keeps to its window stays below.
  explicit inbound(std::size_t most_held) : most_held_(most_held) {}

  /// How many units have been delivered.
  std::uint64_t next() const { return order_.next(); }

  /// Drops the units that came early, so that the peer can send all again from `next` on.
  void forget_early() {
    order_.clear();
    held_weight_ = 0;
  }

  /// Both overloads return false if the number has been here before, or too much has come early.
  bool take(std::uint64_t number, frame&& arrived, channel_sink& to) {
    if (!order_.pass(number)) [[unlikely]]
      return hold(number, {arrived.header(), {arrived.payload().begin(), arrived.payload().end()}});
    to.on_frame(std::move(arrived));
    if (!order_.empty()) [[unlikely]]
      release(to);
    return true;
  }

  bool take(std::uint64_t number, landing piece, channel_sink& to) {
    if (!order_.pass(number))
      return hold(number, {.piece = piece});
    land(piece, to);
    release(to);
    return true;
  }

  /// Whether it holds copies of frames, whether waiting or delivered.
  bool has_copies() const { return !order_.empty() || !delivered_copies_.empty(); }

  /// Frees the delivered copies, if the sink has no lease on any.
  void tidy() {
    if (leases_ == 0)
      delivered_copies_.clear();
  }

  /// What the peer may put into.
  std::map<region_key, const exposed_region*> exposed;

private:
  struct early {
    /// Nothing for a piece of a put.
    std::optional<frame_header> header;
    std::vector<std::byte> payload;
    landing piece;
  };

  bool hold(std::uint64_t number, early&& unit) {
    held_weight_ += weight_of(unit.payload.size());
    return number >= order_.next() && held_weight_ <= most_held_ &&
           order_.hold(number, std::move(unit));
  }

  // Delivers all that is due, even if a mailbox then spills: the sender's window relies on that.
  void release(channel_sink& to) {
    while (auto unit = order_.take_due()) {
      held_weight_ -= weight_of(unit->payload.size());
      if (unit->header)
        to.on_frame(frame{*unit->header, delivered_copies_.emplace_back(std::move(unit->payload)),
                          leases_});
      else
        land(unit->piece, to);
    }
  }

  void land(landing piece, channel_sink& to) const {
    if (piece.size != 0 && exposed.contains(piece.key))
      to.on_landed(piece.key, piece.size);
  }

  std::size_t most_held_;
  reorder_buffer<std::uint64_t, early> order_;
  std::size_t held_weight_ = 0;
  std::vector<std::vector<std::byte>> delivered_copies_;
  int leases_ = 0;
};

} // namespace tutti::detail::rails
