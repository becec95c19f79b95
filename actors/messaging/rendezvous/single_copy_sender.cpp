// The sender's side of a single copy, which `single_copy_receiver.cpp` explains.

#include "actors/messaging/rendezvous/rendezvous_sender.hpp"
#include "transports/interface/direct_path.hpp"

namespace tutti::detail {

/// Returns the address from which the receiver may read `data`, or 0 if it cannot.
std::uint64_t rendezvous_sender::expose_for_single_copy(const region& data) {
  direct_path* path = writer_.direct();
  if (path == nullptr || !path->usable() || !data.contiguous() || data.size < least_single_copy)
    return 0;
  path->admit_peer();
  return reinterpret_cast<std::uintptr_t>(data.base);
}

bool rendezvous_sender::on_single_copy(const frame& arrived) {
  const auto plan = arrived.as<shared_copy>();
  operation* op = sends_.find(arrived.header().word);
  if (!plan || op == nullptr)
    return plan.has_value();
  // A larger chunk could overflow the offsets, and so reach outside the buffer.
  if (plan->size > op->data.size || plan->chunk_size > plan->size ||
      plan->cursor >= single_copy_state::cursor_count || !op->data.contiguous() ||
      writer_.direct() == nullptr || op->at == operation_phase::offered)
    return false;
  op->at = operation_phase::moving;
  if (plan->size == 0)
    return true;
  writer_.direct()->outbound().cursors[plan->cursor].prefetch_line();
  copies_.emplace_back(op->id, *plan);
  return true;
}

void rendezvous_sender::copy_chunk() {
  direct_path& path = *writer_.direct();
  while (!copies_.empty()) {
    copy& next = copies_.front();
    const operation* op = sends_.find(next.id);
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
    writer_.send_control(header_of(frame_kind::chunk_written, op->id),
                         bytes_of(write_report{part, copied}));
    if (copied)
      bytes_copied_ += part.length;
    else
      copies_.erase(next);
    return;
  }
}

void rendezvous_sender::count_retraction() {
  if (writer_.between_channels())
    ++waiting_retractions_;
  else if (direct_path* path = writer_.direct())
    path->outbound().retractions.fetch_add(1);
}

void rendezvous_sender::on_new_channel() {
  copies_.delete_all();
  if (direct_path* path = writer_.direct(); path != nullptr && !sends_.empty())
    path->admit_peer();
  for (; waiting_retractions_ > 0; --waiting_retractions_)
    count_retraction();
}

} // namespace tutti::detail
