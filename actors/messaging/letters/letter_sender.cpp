#include "actors/messaging/letters/letter_sender.hpp"

namespace tutti::detail {

namespace {

constexpr int frames_per_slice = 64;

} // namespace

void letter_sender::take_back(function_ref<bool(const frame_header&)> is_it) {
  const auto found = std::find_if(unsent_.rbegin(), unsent_.rend(),
                                  [&](const letter& each) { return is_it(each.header); });
  if (found != unsent_.rend() && (offset_ == 0 || &*found != &unsent_.front()))
    unsent_.erase(*found);
}

bool letter_sender::pump() {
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

} // namespace tutti::detail
