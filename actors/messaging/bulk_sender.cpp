#include "actors/messaging/bulk_sender.hpp"

#include "transports/interface/direct_path.hpp"

namespace tutti::detail {

namespace {

constexpr std::uint64_t bytes_per_turn = 256 << 10;
constexpr int fragments_per_turn = 32;

} // namespace

request_to_send bulk_sender::lend(operation& op) {
  op.id = ++last_id_;
  op.at = stage::announced;
  lent_.try_insert(op.id, &op);
  direct_path* path = wire_.line()->direct();
  const bool reachable = path != nullptr && path->usable() && op.data.contiguous() &&
                         op.data.size >= least_single_copy;
  if (reachable)
    path->admit_peer();
  return {op.id, op.data.size, reachable ? reinterpret_cast<std::uintptr_t>(op.data.base) : 0};
}

// An id that is unknown here belongs to a send that we have retracted. The peer is about to hear.

bool bulk_sender::on_clear_to_send(const frame& arrived) {
  const auto asked = arrived.as<clear_to_send_body>();
  operation* op = lent_.find(arrived.header().word);
  if (!asked || op == nullptr)
    return asked.has_value();
  if (!asked->part.within(op->data.size) || op->at == stage::offered)
    return false;
  op->at = stage::moving;
  streams_.emplace_back(op->id, *asked);
  return true;
}

bool bulk_sender::on_share(const frame& arrived) {
  const auto plan = arrived.as<shared_copy>();
  operation* op = lent_.find(arrived.header().word);
  if (!plan || op == nullptr)
    return plan.has_value();
  // A larger chunk could overflow the offsets, and so reach outside the buffer.
  if (plan->size > op->data.size || plan->chunk_size > plan->size ||
      plan->cursor >= claim_board::cursor_count || !op->data.contiguous() ||
      wire_.line()->direct() == nullptr || op->at == stage::offered)
    return false;
  op->at = stage::moving;
  if (plan->size == 0)
    return true;
  wire_.line()->direct()->outbound().cursors[plan->cursor].draw_near();
  copies_.emplace_back(op->id, *plan);
  return true;
}

void bulk_sender::on_finished(std::uint64_t id) {
  if (operation* op = lent_.find(id); op != nullptr && op->at == stage::moving)
    book_.succeed(*lent_.take(id));
}

void bulk_sender::on_failed(std::uint64_t id, const fault& why) {
  if (operation* op = lent_.find(id); op != nullptr && op->at != stage::offered)
    fail(*op, why);
}

// Streams take turns, so that a small message that had to be announced passes a large one.
bool bulk_sender::pump() {
  std::uint64_t bytes = 0;
  for (int i = 0; i < fragments_per_turn && bytes < bytes_per_turn; ++i) {
    if (streams_.empty() || !wire_.open())
      return false;
    stream& next = streams_.front();
    if (operation* op = lent_.find(next.id)) {
      bytes += std::min(next.rest.part.length, std::uint64_t{wire_.line()->limits().fragment});
      send_fragment(next, *op);
    } else {
      streams_.erase(next);
    }
  }
  return !streams_.empty();
}

void bulk_sender::send_fragment(stream& next, operation& op) {
  const channel_limits& limits = wire_.line()->limits();
  auto& [offset, left] = next.rest.part;
  const bool by_put = next.rest.exposed != 0 && op.data.contiguous() && limits.max_put != 0;
  const auto piece = op.data.slice(
      offset, std::min<std::uint64_t>(left, by_put ? limits.max_put : limits.fragment));
  auto status = send_status::done;
  if (piece.size != 0)
    status = by_put
                 ? wire_.put(region_key{op.id}, offset, {piece.base, piece.size})
                 : wire_.send(header_of(frame_kind::fragment, offset, {}, {.tag = op.id}), piece);
  if (!outbox::taken(status))
    return;
  offset += piece.size;
  left -= piece.size;
  if (left != 0)
    return streams_.push_back(take_front(streams_));
  if (next.rest.last != 0)
    book_.end_when_sent(*lent_.take(op.id), status);
  streams_.erase(next);
}

void bulk_sender::copy_chunk() {
  direct_path& path = *wire_.line()->direct();
  while (!copies_.empty()) {
    copy& next = copies_.front();
    const operation* op = lent_.find(next.id);
    write_gate& gate = path.outbound().gates[next.plan.cursor];
    gate.arm();
    const auto chunks =
        op != nullptr && path.usable()
            ? path.outbound().cursors[next.plan.cursor].claim_back(next.plan.epoch, 1)
            : chunk_range{};
    if (chunks.empty()) {
      copies_.erase(next);
      continue;
    }
    const auto part = next.plan.bytes_of(chunks.first, chunks.last);
    const bool copied = path.write(gate, next.plan.address + part.offset,
                                   {op->data.base + part.offset, part.length});
    wire_.tell(header_of(frame_kind::wrote, op->id), bytes_of(write_report{part, copied}));
    if (copied)
      bytes_copied_ += part.length;
    else
      copies_.erase(next);
    return;
  }
}

void bulk_sender::interrupt(operation& op, interruption why) {
  if (why == interruption::cancel) {
    // Only the receiver knows whether it is too late.
    if (op.at == stage::announced)
      wire_.tell(header_of(frame_kind::withdraw, op.id, op.traffic_class, op.address));
    return;
  }
  count_retraction();
  wire_.tell(header_of(frame_kind::retract, op.id, op.traffic_class, op.address),
             why == interruption::revoke ? bytes_of(why) : byte_view{});
  fail(op, fault::of(why));
}

void bulk_sender::fail_unmatched(const fault& why) {
  for (operation* op : lent_.values())
    if (op->at == stage::announced)
      fail(*op, why);
}

void bulk_sender::retract_silently() {
  if (!lent_.empty())
    count_retraction();
}

void bulk_sender::fail_all(const fault& why) {
  for (operation* op : lent_.values())
    fail(*op, why);
}

void bulk_sender::count_retraction() {
  if (wire_.between_lines())
    ++waiting_retractions_;
  else if (direct_path* path = wire_.line()->direct())
    path->outbound().retractions.fetch_add(1);
}

void bulk_sender::on_new_line() {
  copies_.delete_all();
  if (direct_path* path = wire_.line()->direct(); path != nullptr && !lent_.empty())
    path->admit_peer();
  for (; waiting_retractions_ > 0; --waiting_retractions_)
    count_retraction();
}

void bulk_sender::fail(operation& op, const fault& why) {
  wire_.line()->return_borrowed();
  book_.fail(*lent_.take(op.id), why);
}

void bulk_sender::for_each(function_ref<void(operation&)> visit) {
  for (operation* op : lent_.values())
    visit(*op);
}

} // namespace tutti::detail
