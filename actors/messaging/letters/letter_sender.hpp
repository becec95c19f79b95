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
  bool pump() {
    for (int i = 0; i < frames_per_slice; ++i) {
      if (unsent_.empty() || !writer_.open())
        return false;
      letter& next = unsent_.front();
      const auto rest = next.body.size() - offset_;
      const auto size = std::min(rest, writer_.limits().max_packed);
      const auto header = size == rest ? next.header : header_of(frame_kind::letter_part, 0);
      if (!frame_writer::taken(writer_.send(header, {next.body.data() + offset_, size})))
        return false;
      offset_ += size;
      if (size == rest) {
        offset_ = 0;
        ++sent_;
        unsent_.erase(next);
      }
    }
    return true;
  }

  /// Drops the newest letter whose header `is_it`, unless a part of it has been sent.
  void take_back(function_ref<bool(const frame_header&)> is_it) {
    const auto found = std::find_if(unsent_.rbegin(), unsent_.rend(),
                                    [&](const letter& each) { return is_it(each.header); });
    if (found != unsent_.rend() && (offset_ == 0 || &*found != &unsent_.front()))
      unsent_.erase(*found);
  }

  void drop_all() { unsent_.delete_all(); }

  std::uint64_t sent() const { return sent_; }

private:
  static constexpr int frames_per_slice = 64;

  frame_writer& writer_;
  owning_list<letter> unsent_;
  /// How many bytes of the first letter have been sent.
  std::size_t offset_ = 0;
  std::uint64_t sent_ = 0;
};

} // namespace tutti::detail
