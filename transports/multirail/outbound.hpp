#pragma once

#include "runtime/progress/poller.hpp"
#include "transports/multirail/rail.hpp"

namespace tutti::detail::rails {

/// The sending half of a multi-rail channel: numbers the units, chooses their rails, and keeps each
/// until the peer has confirmed it. Frames are kept as copies, and puts stay borrowed.
class outbound {
public:
  outbound(const poller& owner, const rail_list& all) : owner_(owner), rails_(all) {}

  /// With one rail, nothing is queued here while that rail's channel is full.
  bool has_room() const {
    return weight_ < window_ && (striping_ || main_->out.gone == main_->out.units.size());
  }

  bool empty() const { return units_.empty(); }

  /// The number of the next unit.
  std::uint64_t end() const { return end_; }

  // These return whether the frame has left this process. If not, `settled` later reaches
  // `send_id`.
  bool send(const frame_header& header, byte_view payload, std::uint64_t send_id);
  bool send(const frame_header& header, std::size_t size, channel::packer pack,
            std::uint64_t send_id);

  void put(region_key key, std::uint64_t offset, byte_view data, std::uint64_t send_id);
  void copy_borrowed();

  /// Stops reading borrowed buffers, which may be gone. Their puts stay numbered, but land nowhere.
  void void_borrowed();

  /// Copies the puts that have left, so that `settled` need not wait for their receipts.
  void copy_departed();

  /// The last `send_id` up to which all units have left, and none is borrowed.
  std::uint64_t settled();

  /// Sends the units that wait for that rail.
  void pump(rail& via);

  /// The peer has received `count` units on `via`. Returns false if that is impossible.
  bool confirm(rail& via, std::uint64_t count);

  /// The size of the first unit that `via` owes a receipt for, or 0.
  std::size_t oldest_size(const rail& via) const;

  /// Chooses anew the rail for small frames, and the size of the window.
  void review_rails();

  /// Gives the unconfirmed units of a lost rail to the others.
  void reassign(rail& lost);

  /// All rails are about to go. If anything is unconfirmed, nothing is sent until `restart`.
  void forget_rails();

  /// The peer has all units before `next`, and no others. Returns false if that cannot be.
  bool restart(std::uint64_t next);

  /// Frees the queues' memory, if nothing is unconfirmed.
  void shrink();
  bool has_grown() const { return units_.has_grown() || copies_.has_grown(); }

private:
  struct unit {
    /// For a put, the tag is the key and the word the offset.
    frame_header header;
    byte_view data;
    /// The channel's `posted()` after this send. Of a put, only the last piece has one.
    std::uint64_t send_id = 0;
    bool is_put = false;
    bool confirmed = false;
    /// Whether its rail's `rate_meter` counts it.
    bool metered = false;
    rail* via = nullptr;
    /// The unit has left once its rail's `on_sent` has reached this count.
    std::uint64_t leaves_at = UINT64_MAX;
    /// The data of a put whose buffer was given back.
    std::unique_ptr<std::byte[]> copy;

    bool has_left() const { return confirmed || (via != nullptr && via->out.left >= leaves_at); }
    bool is_borrowed() const { return is_put && !copy; }
    void make_copy();
  };

  unit& at(std::uint64_t number) { return units_[number - first_]; }
  unit& add(unit&& fresh);
  void assign(unit& next, std::uint64_t number);
  rail& quickest_for(std::size_t size, time_point now) const;
  static void transmit(rail& via, unit& next, std::uint64_t number);
  void release_first();

  const poller& owner_;
  const rail_list& rails_;
  /// All units from the oldest unconfirmed one on, whose number is `first_`.
  ring_queue<unit> units_;
  copy_queue copies_;
  std::uint64_t first_ = 0;
  std::uint64_t end_ = 0;
  std::size_t weight_ = 0;
  /// 0 while nothing can be sent.
  std::size_t window_ = 0;
  rail* main_ = nullptr;
  bool striping_ = false;
  bool awaits_restart_ = false;
  /// The first unit that is not settled, and the last `send_id` before it.
  std::uint64_t unsettled_ = 0;
  std::uint64_t settled_send_id_ = 0;
};

} // namespace tutti::detail::rails
