#pragma once

#include "actors/messaging/frames/frame_writer.hpp"
#include "actors/messaging/letters/letter.hpp"

namespace tutti::detail {

/// Sends the letters to one peer, in order, and cuts long ones into frames. Couriers and windows
/// have their own flow control, so letters wait only for the channel.
class letter_sender {
public:
  explicit letter_sender(frame_writer& writer) : writer_(writer) {}

  void start(std::unique_ptr<letter> next) { unsent_.push_back(*next.release()); }

  bool idle() const { return unsent_.empty(); }

  /// Sends a few, and returns whether more could follow at once.
  bool pump();

  /// Drops the newest letter whose header `is_it`, unless a part of it has been sent.
  void take_back(function_ref<bool(const frame_header&)> is_it);

  void drop_all() { unsent_.delete_all(); }

  std::uint64_t sent() const { return sent_; }

private:
  frame_writer& writer_;
  owning_list<letter> unsent_;
  /// How many bytes of the first letter have been sent.
  std::size_t offset_ = 0;
  std::uint64_t sent_ = 0;
};

} // namespace tutti::detail
