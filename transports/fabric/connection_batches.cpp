// Sending a message costs a library more than copying many small frames does. So the frames of a
// burst share a message, the batch. It leaves when it is full, before any other message, or at the
// poller's next step.

#include "transports/fabric/connection.hpp"

namespace tutti::detail::fabric {

send_status connection::add_to_batch(const frame_header& header, byte_view payload) {
  burst_ = longest_plain_burst;
  const std::size_t added = sizeof(batch_entry) + payload.size();
  if (batch_ != nullptr && batch_->bytes.size() + added > largest_message)
    send_batch();
  if (batch_ == nullptr) {
    if (const auto room = room_for(sends_ < most_sends); room != send_status::done)
      return room;
    batch_ = &compose(task::type::send, message_kind::batch, {}, 0, copy_of({}));
    batch_->number = count_unsent();
    batched_ = 0;
    mark_busy();
  } else {
    // Sends are reported in order, so this one waits for the first.
    mark_sent(count_unsent());
  }
  const batch_entry entry{header, payload.size()};
  batch_->append(bytes_of(entry));
  batch_->append(payload);
  if (++batched_ == frames_per_batch)
    send_batch();
  else
    worker_.owner().flush_soon(*this);
  return send_status::posted;
}

void connection::send_batch() {
  if (batch_ == nullptr)
    return;
  const std::uint64_t number = batch_->number;
  if (send_composed(*std::exchange(batch_, nullptr)) == send_status::done)
    report_sent(number);
}

void connection::flush(bool more_may_follow) {
  if (!more_may_follow)
    send_batch();
}

void connection::on_batch(byte_view body) {
  byte_reader in{body};
  for (int count = 0; !in.rest.empty(); ++count) {
    batch_entry entry;
    if (count == frames_per_batch || !in.plain(entry) || entry.size > in.rest.size())
      return on_failure("the peer does not speak Tutti's protocol");
    sink().on_frame(
        frame{entry.header, body.last(in.rest.size()).first(entry.size), worker_.leases});
    in.rest.remove_prefix(entry.size);
  }
}

} // namespace tutti::detail::fabric
