#include "actors/messaging/rendezvous/rendezvous_sender.hpp"

namespace tutti::detail {

namespace {

constexpr std::uint64_t bytes_per_slice = 256 << 10;
constexpr int fragments_per_slice = 32;

} // namespace

request_to_send rendezvous_sender::add(operation& op) {
  op.id = ++last_id_;
  op.at = operation_phase::awaiting_match;
  sends_.try_insert(op.id, &op);
  ++to_all_peers_;
  return {op.id, op.data.size, expose_for_single_copy(op.data)};
}

// An unknown ID belongs to a send that was retracted. The peer is about to hear of that.

bool rendezvous_sender::on_clear_to_send(const frame& arrived) {
  const auto asked = arrived.as<clear_to_send_body>();
  operation* op = sends_.find(arrived.header().word);
  if (!asked || op == nullptr)
    return asked.has_value();
  if (!asked->part.within(op->data.size) || op->at == operation_phase::offered)
    return false;
  op->at = operation_phase::moving;
  streams_.emplace_back(op->id, *asked);
  return true;
}

void rendezvous_sender::on_finished(std::uint64_t id) {
  if (operation* op = sends_.find(id); op != nullptr && op->at != operation_phase::offered)
    flushes_.succeed(*take(id));
}

void rendezvous_sender::on_failed(std::uint64_t id, const fault& why) {
  if (operation* op = sends_.find(id); op != nullptr && op->at != operation_phase::offered)
    fail(*op, why);
}

// Streams are served round-robin, so that a small message passes a large one.
bool rendezvous_sender::pump() {
  std::uint64_t bytes = 0;
  for (int i = 0; i < fragments_per_slice && bytes < bytes_per_slice; ++i) {
    if (streams_.empty() || !writer_.open())
      return false;
    stream& next = streams_.front();
    if (operation* op = sends_.find(next.id)) {
      bytes += std::min(next.rest.part.length, std::uint64_t{writer_.limits().fragment});
      send_fragment(next, *op);
    } else {
      streams_.erase(next);
    }
  }
  return !streams_.empty();
}

void rendezvous_sender::send_fragment(stream& next, operation& op) {
  const channel_limits& limits = writer_.limits();
  auto& [offset, left] = next.rest.part;
  const bool by_put = next.rest.exposed != 0 && op.data.contiguous() && limits.max_put != 0;
  const auto piece = op.data.slice(
      offset, std::min<std::uint64_t>(left, by_put ? limits.max_put : limits.fragment));
  auto status = send_status::done;
  if (piece.size != 0)
    status = by_put
                 ? writer_.put(region_key{op.id}, offset, {piece.base, piece.size})
                 : writer_.send(header_of(frame_kind::fragment, offset, {}, {.tag = op.id}), piece);
  if (!frame_writer::taken(status))
    return;
  offset += piece.size;
  left -= piece.size;
  if (left != 0)
    return streams_.push_back(take_front(streams_));
  if (next.rest.last != 0)
    flushes_.end_when_sent(*take(op.id), status);
  streams_.erase(next);
}

void rendezvous_sender::interrupt(operation& op, interruption why) {
  if (why == interruption::cancel) {
    // Only the receiver knows whether it is too late.
    if (op.at == operation_phase::awaiting_match)
      writer_.send_control(header_of(frame_kind::withdraw, op.id, op.traffic_class, op.address));
    return;
  }
  count_retraction();
  writer_.send_control(header_of(frame_kind::retract, op.id, op.traffic_class, op.address),
                       why == interruption::revoke ? bytes_of(why) : byte_view{});
  fail(op, fault::of(why));
}

void rendezvous_sender::fail_unmatched(const fault& why) {
  for (operation* op : sends_.values())
    if (op->at == operation_phase::awaiting_match)
      fail(*op, why);
}

void rendezvous_sender::retract_silently() {
  if (!sends_.empty())
    count_retraction();
}

void rendezvous_sender::fail_all(const fault& why) {
  for (operation* op : sends_.values())
    fail(*op, why);
}

void rendezvous_sender::fail(operation& op, const fault& why) {
  writer_.current_channel()->return_borrowed();
  flushes_.fail(*take(op.id), why);
}

void rendezvous_sender::for_each(function_ref<void(operation&)> visit) {
  for (operation* op : sends_.values())
    visit(*op);
}

} // namespace tutti::detail
