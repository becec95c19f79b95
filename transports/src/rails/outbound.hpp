#pragma once

#include "poller.hpp"
#include "rails/rail.hpp"

#include <array>

namespace tutti::detail::rails {

/// The sending half of a bundle: numbers the units, chooses their rails, and keeps each until the
/// peer has confirmed it. Frames are kept as copies, and puts stay borrowed.
class outbound {
public:
  outbound(const poller& owner, const rail_list& all) : owner_(owner), rails_(all) {}

  bool has_room() const { return weight_ < window_; }

  /// Returns whether the frame has left this process. If not, `settled` will come to `ticket`.
  bool send(const frame_header& header, std::size_t size, channel::packer pack,
            std::uint64_t ticket);
  void put(region_key key, std::uint64_t offset, byte_view data, std::uint64_t ticket);
  void copy_borrowed();

  /// The last ticket up to which all frames have left, and all puts are confirmed.
  std::uint64_t settled();

  /// Gives the line what waits for it.
  void pump(rail& way);

  /// The peer has `count` units from `way`. Returns false if it cannot have.
  bool confirm(rail& way, std::uint64_t count);

  /// Chooses the rail for small frames anew, and the window. Some rail must be open.
  void review();

  /// Gives the unconfirmed units of a lost rail to the others.
  void reassign(rail& lost);

private:
  struct unit {
    /// For a piece of a put, the tag is the key and the word the offset.
    frame_header header;
    byte_view data;
    /// Only the last piece of a put has one.
    std::uint64_t ticket = 0;
    bool is_piece = false;
    bool confirmed = false;
    rail* via = nullptr;
    /// It has left once its rail's `on_sent` has come this far.
    std::uint64_t leaves_at = UINT64_MAX;
    std::array<std::byte, least_max_short> small;
    std::unique_ptr<std::byte[]> large;

    bool has_left() const { return confirmed || via->out.left >= leaves_at; }
    std::span<std::byte> own_room(std::size_t size);
  };

  unit& at(std::uint64_t number) { return units_[number - first_]; }
  std::uint64_t end() const { return first_ + units_.size(); }
  void assign(std::uint64_t number);
  rail& quickest_for(std::size_t size, time_point now) const;
  bool transmit(rail& way, std::uint64_t number);

  const poller& owner_;
  const rail_list& rails_;
  /// From the oldest unconfirmed one on, whose number is `first_`.
  std::deque<unit> units_;
  std::uint64_t first_ = 0;
  std::size_t weight_ = 0;
  std::size_t window_ = 0;
  rail* main_ = nullptr;
  /// The first unit that has not left, and the last ticket before it.
  std::uint64_t unsettled_ = 0;
  std::uint64_t settled_ticket_ = 0;
};

} // namespace tutti::detail::rails
