#pragma once

#include "channel.hpp"
#include "rails/pace.hpp"
#include "rails/wire.hpp"

#include <deque>
#include <memory>
#include <vector>

namespace tutti::detail::rails {

/// What one put has written. It has no size if the memory was concealed.
struct landing {
  region_key key{};
  std::size_t size = 0;
};

/// One channel of a bundle, and what each part of the bundle knows of it.
struct rail final : channel_sink {
  struct listener {
    virtual ~listener() = default;
    virtual void on_frame(rail& from, frame&& arrived) = 0;
    virtual void on_landed(rail& from, landing what) = 0;
    /// Sends have left, or there is room.
    virtual void on_progress(rail& from) = 0;
    virtual void on_closed(rail& from, std::string cause) = 0;
  };

  rail(listener& user, std::uint32_t number, std::unique_ptr<channel> made);

  bool open() const { return line != nullptr; }

  /// Signals are never refused, and pass the units that wait.
  void say(const frame_header& header);
  void send_receipt();

  /// Sends the signals that wait, and returns whether a unit may follow.
  bool clear_signals();

  /// Returns whether the line took the send. If not, nothing is tried until it has room.
  bool took(send_status status) {
    blocked = status > send_status::posted;
    return !blocked;
  }

  std::uint32_t id;
  /// Null once it is lost. The rest stays until the peer has said what it got.
  std::unique_ptr<channel> line;
  std::deque<frame_header> signals;
  bool blocked = false;

  struct {
    /// The numbers of the units that it was given and that are not confirmed.
    std::deque<std::uint64_t> units;
    /// How many of those the line has.
    std::size_t gone = 0;
    /// Whether the line has the next one's put, but not yet its signal.
    bool half_gone = false;
    std::uint64_t confirmed = 0;
    /// The number that the peer will give the next frame.
    std::uint64_t next = 0;
    /// What `on_sent` said last.
    std::uint64_t left = 0;
    pace meter;
  } out;

  struct {
    std::uint64_t next = 0;
    std::uint64_t received = 0;
    /// The weight of what came since the last receipt.
    std::size_t unreported = 0;
    bool receipt_due = false;
    landing landed;
  } in;

  struct {
    /// In this tick.
    bool heard = false;
    bool probed = false;
    /// The ticks for which it has owed an answer, and those of them in which another rail gave one.
    int silent = 0;
    int strikes = 0;
    /// Why the far end closed it, if it did.
    std::string hang_up;
  } health;

private:
  void on_frame(frame&& arrived) override { user_.on_frame(*this, std::move(arrived)); }
  void on_landed(region_key key, std::size_t size) override { user_.on_landed(*this, {key, size}); }
  void on_sent(std::uint64_t count) override;
  void on_room() override;
  void on_closed(std::string cause) override { user_.on_closed(*this, std::move(cause)); }

  listener& user_;
};

using rail_list = std::vector<std::unique_ptr<rail>>;

} // namespace tutti::detail::rails
