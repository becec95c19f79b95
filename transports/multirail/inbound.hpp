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
  void forget_early();

  // These return false if the number has been here before, or too much has come early.
  bool take(std::uint64_t number, frame&& arrived, channel_sink& to);
  bool take(std::uint64_t number, landing piece, channel_sink& to);

  /// Whether it holds copies of frames, whether waiting or delivered.
  bool has_copies() const { return !order_.empty() || !delivered_copies_.empty(); }

  /// Frees the delivered copies, if the sink has no lease on any.
  void tidy();

  /// What the peer may put into.
  std::map<region_key, const exposed_region*> exposed;

private:
  struct early {
    /// Nothing for a piece of a put.
    std::optional<frame_header> header;
    std::vector<std::byte> payload;
    landing piece;
  };

  bool hold(std::uint64_t number, early&& unit);
  void release(channel_sink& to);
  void land(landing piece, channel_sink& to) const;

  std::size_t most_held_;
  reorder_buffer<std::uint64_t, early> order_;
  std::size_t held_weight_ = 0;
  std::vector<std::vector<std::byte>> delivered_copies_;
  int leases_ = 0;
};

} // namespace tutti::detail::rails
