#include "endpoint/outbox.hpp"

namespace tutti::detail {

void outbox::tell(const frame_header& header, byte_view body) {
  if (!open_ || !taken(note(line_->send_short(header, body))))
    queued_.emplace_back(header, body);
}

[[gnu::noinline]] send_status outbox::send_packed(const frame_header& header, const region& data) {
  return note(line_->send_packed(header, data.size,
                                 [&data](std::span<std::byte> out) { data.read(0, out); }));
}

void outbox::reopen() {
  open_ = true;
  while (!queued_.empty()) {
    control& next = queued_.front();
    if (!taken(note(line_->send_short(next.header, {next.body.data(), next.size}))))
      return;
    queued_.erase(next);
  }
}

} // namespace tutti::detail
