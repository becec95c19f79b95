#include "actors/messaging/rendezvous/rendezvous_receiver.hpp"

#include "runtime/base/memcheck.hpp"
#include "transports/interface/native_access.hpp"

namespace tutti::detail {

rendezvous_receiver::transfer::transfer(operation& receive, const request_to_send& message)
    : op(receive), id(message.id), source(message.address),
      missing(std::min(message.size, receive.data.size)),
      target{region_key{id}, {receive.data.base, missing}} {}

rendezvous_receiver::rendezvous_receiver(frame_writer& writer) : writer_(writer) {
  for (std::uint32_t i = 0; i < single_copy_state::cursor_count; ++i)
    free_cursors_.push_back(i);
}

bool rendezvous_receiver::start(operation& op, const request_to_send& message,
                                sender_state sender) {
  if (transfers_.find(message.id) != nullptr)
    return false;
  op.id = message.id;
  transfer& entry = held_.emplace_back(op, message);
  entry.sender = sender;
  transfers_.try_insert(entry.id, &entry);
  if (!holding_)
    begin(entry);
  return true;
}

void rendezvous_receiver::release() {
  holding_ = false;
  while (!held_.empty())
    begin(held_.front());
}

bool rendezvous_receiver::drained() const {
  return awaiting_cursor_.empty() && copying_.empty() && awaiting_sender_.empty() &&
         unconfirmed_.empty() && awaiting_kernel_.empty();
}

void rendezvous_receiver::begin(transfer& entry) {
  if (begin_single_copy(entry))
    return;
  entry.source = 0;
  move_to(awaiting_sender_, entry);
  ask_for(entry, {0, entry.missing});
  finish_if_done(entry);
}

// -- Through the channel -------------------------------------------------------------------------

void rendezvous_receiver::ask_for(transfer& entry, byte_range part) {
  const bool exposed = entry.op.data.contiguous() && writer_.limits().max_put != 0;
  if (exposed)
    writer_.current_channel()->expose(entry.target);
  writer_.send_control(
      header_of(frame_kind::clear_to_send, entry.id),
      bytes_of(clear_to_send_body{.part = part, .exposed = exposed, .last = entry.source == 0}));
}

// An unknown ID belongs to a receive that was aborted. The peer is about to hear of that.

bool rendezvous_receiver::on_fragment(const frame& arrived) {
  transfer* entry = transfers_.find(arrived.header().tag);
  if (entry == nullptr)
    return true;
  const byte_range part{arrived.header().word, arrived.payload().size()};
  if (!part.within(entry->target.memory.size()))
    return false;
  entry->op.data.write(part.offset, arrived.payload());
  return advance(*entry, part.length);
}

bool rendezvous_receiver::on_landed(std::uint64_t id, std::uint64_t size) {
  transfer* entry = transfers_.find(id);
  if (entry != nullptr && size == entry->missing)
    memcheck::written_from_outside(entry->target.memory);
  return entry == nullptr || advance(*entry, size);
}

void rendezvous_receiver::on_retracted(std::uint64_t id, const fault& cause) {
  ++retractions_seen_;
  if (transfer* entry = transfers_.find(id)) {
    const auto why = entry->abort_reason.value_or(cause);
    if (still_landing(*entry))
      entry->abort_reason = why;
    else
      remove(*entry).fail(why);
  }
  while (!unconfirmed_.empty() && all_retractions_seen())
    finish_if_done(unconfirmed_.front());
  open_cursors();
}

// -- Ending --------------------------------------------------------------------------------------

bool rendezvous_receiver::advance(transfer& entry, std::uint64_t bytes) {
  if (bytes > entry.missing)
    return false;
  entry.missing -= bytes;
  finish_if_done(entry);
  return true;
}

void rendezvous_receiver::finish_if_done(transfer& entry) {
  if (entry.sender_may_write != 0 || (entry.missing != 0 && !entry.abort_reason))
    return;
  if (entry.abort_reason && still_landing(entry))
    return;
  if (entry.abort_reason) {
    const bool revoked = entry.abort_reason->code == errc::revoked;
    writer_.send_control(
        header_of(frame_kind::receive_aborted, entry.id, {}, {.tag = revoked ? 1U : 0U}));
    const fault why = std::move(*entry.abort_reason);
    remove(entry).fail(why);
  } else if (entry.source == 0) {
    remove(entry).end_receive();
  } else if (all_retractions_seen()) {
    writer_.send_control(header_of(frame_kind::finished, entry.id));
    remove(entry).end_receive();
  } else {
    // The sender may have reused the buffer that was read. Its `retract` will say which one.
    move_to(unconfirmed_, entry);
  }
  open_cursors();
}

void rendezvous_receiver::abort(operation& op, const fault& why) {
  transfer& entry = *transfers_.find(op.id);
  entry.abort_reason = why;
  stop_sender_writes(entry);
  if (entry.sender_may_write != 0)
    move_to(awaiting_kernel_, entry);
  finish_if_done(entry);
}

/// Refuses further puts into the buffer, and returns whether any is still in progress.
bool rendezvous_receiver::still_landing(const transfer& entry) {
  writer_.current_channel()->conceal(entry.target.key);
  return writer_.current_channel()->is_landing(entry.target.key);
}

void rendezvous_receiver::stop_landing(const transfer& entry) {
  if (still_landing(entry))
    writer_.current_channel()->native()->abandon();
}

void rendezvous_receiver::abort_all(const fault& why) {
  for (transfer* entry : transfers_.values()) {
    stop_landing(*entry);
    abort(entry->op, why);
  }
}

void rendezvous_receiver::fail_all(const fault& why) {
  for (transfer* entry : transfers_.values()) {
    stop_sender_writes(*entry);
    remove(*entry).fail(why);
  }
}

operation& rendezvous_receiver::remove(transfer& entry) {
  const std::unique_ptr<transfer> owned{transfers_.take(entry.id)};
  stop_landing(entry);
  if (entry.plan) {
    free_cursors_.push_back(entry.plan->cursor);
    if (direct_path* path = writer_.direct())
      path->inbound().cursors[entry.plan->cursor].prefetch_line();
  }
  return entry.op;
}

void rendezvous_receiver::for_each(function_ref<void(operation&)> visit) {
  for (transfer* entry : transfers_.values())
    visit(entry->op);
}

} // namespace tutti::detail
