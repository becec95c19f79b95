// Eager messages that come in parts, since they are longer than the channel's frames. Each part
// goes straight into the receive's buffer as soon as there is one. Until then the parts are kept
// here, and no receive or probe sees the message. Its sender sends nothing else in between, so no
// other message can overtake it.

#include "actors/messaging/match_queue.hpp"

namespace tutti::detail {

bool match_queue::on_eager_head(process_id peer, const frame& arrived) {
  const auto size = arrived.as<std::uint64_t>();
  if (!size || *size == 0 || *size > overflow_slabs::largest_message || partial_.contains(peer))
    return false;
  const credit cost{.eager_bytes = credit::eager_cost(*size)};
  if (!credit_.charge(peer, cost))
    return false;
  partial_[peer].message = &store_unexpected(envelope_of(arrived.header(), peer),
                                             arrived.header().word, {.size = *size}, cost);
  return true;
}

bool match_queue::on_eager_part(process_id peer, const frame& arrived) {
  const auto found = partial_.find(peer);
  if (found == partial_.end())
    return false;
  auto& [message, receive, filled, kept] = found->second;
  const auto data = arrived.payload();
  const auto size = message->data.size;
  if (data.size() > size - filled)
    return false;
  if (receive == nullptr)
    look_for_receive(found->second);
  if (receive != nullptr) {
    receive->data.write(filled, data);
  } else {
    kept.reserve(size);
    kept.insert(kept.end(), data.begin(), data.end());
  }
  if ((filled += data.size()) == size)
    on_last_part(partial_.extract(found).mapped());
  return true;
}

// A probe, and a receive that is going to fail, wait for the whole message.
void match_queue::look_for_receive(partial_message& partial) {
  const unexpected_message& message = *partial.message;
  auto* op = static_cast<operation*>(receives_.find(message.address));
  if (op == nullptr || op->kind != operation_kind::receive || op->data.size < message.data.size ||
      source_out_of_range(*op, message.word))
    return;
  partial.receive = take_receive(message.address, message.word, message.data.size);
  op->at = operation_phase::moving;
  op->word = message.word;
  op->data.write(0, std::exchange(partial.kept, {}));
}

void match_queue::on_last_part(const partial_message& whole) {
  unexpected_message& message = *whole.message;
  if (whole.receive == nullptr) {
    store_.store(message.payload, whole.kept);
    return match_or_queue(message, take_receive(message.address, message.word, message.data.size));
  }
  ++matched_count_;
  release(message);
  whole.receive->succeed();
}

// The send has ended, so the message must stay for another receive.
void match_queue::take_parts_back(operation& receive) {
  partial_message& partial = partial_.at(receive.address.peer);
  partial.receive = nullptr;
  partial.kept.resize(partial.filled);
  receive.data.read(0, partial.kept);
}

} // namespace tutti::detail
