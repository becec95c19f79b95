#include "transports/join/message_stream.hpp"

#include "transports/join/join_messages.hpp"

#include <algorithm>

namespace tutti::detail {

void message_stream::send(std::shared_ptr<const std::string> bytes) {
  outgoing_.push_back(std::move(bytes));
  if (outgoing_.size() == 1)
    on_room();
}

void message_stream::on_room() {
  while (!outgoing_.empty()) {
    const auto whole = std::as_bytes(std::span{*outgoing_.front()});
    const auto piece = whole.subspan(sent_, std::min(whole.size() - sent_, least_max_packed));
    const frame_header header{.kind = join_protocol::frame_kind, .word = whole.size()};
    if (channel_->send_packed(header, piece.size(), copy_of(piece)) > send_status::posted)
      return;
    user_.on_progress(false);
    sent_ += piece.size();
    if (sent_ == whole.size()) {
      sent_ = 0;
      outgoing_.pop_front();
    }
  }
}

void message_stream::on_frame(frame&& arrived) {
  const auto piece = arrived.payload();
  const std::uint64_t size = arrived.header().word;
  if (arrived.header().kind != join_protocol::frame_kind || size > longest_ || piece.empty() ||
      incoming_.size() + piece.size() > size)
    return on_closed(garbled);
  user_.on_progress(true);
  incoming_.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  if (incoming_.size() == size)
    user_.on_message(std::exchange(incoming_, {}));
}

void message_stream::on_closed(std::string cause) {
  stop();
  user_.on_end(cause);
}

} // namespace tutti::detail
