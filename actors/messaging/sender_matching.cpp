#include "actors/messaging/sender_matching.hpp"

namespace tutti::detail {

namespace {

constexpr int entries_per_turn = 1024;

} // namespace

sender_matching::~sender_matching() {
  for (const want* each : wants_by_id_.values())
    on_unwant(each->id);
  while (operation* op = oldest_indexed())
    unindex(*op);
}

void sender_matching::on_want(std::uint64_t id, envelope filter) {
  on_unwant(id);
  want& made = *new want;
  new_wants_.push_back(made);
  made.address = filter;
  made.id = id;
  wants_by_id_.try_insert(id, &made);
}

void sender_matching::on_unwant(std::uint64_t id) {
  const std::unique_ptr<want> gone{wants_by_id_.take(id)};
  if (gone && gone->indexed)
    wants_.remove(*gone);
}

bool sender_matching::match_some() {
  for (int i = 0; i < entries_per_turn; ++i) {
    if (awaits_answer())
      return false;
    if (!new_wants_.empty()) {
      want& next = new_wants_.front();
      if (waiting_entry* found = sends_.find(next.address)) {
        offer(*static_cast<indexed_send*>(found)->op, next.id);
      } else {
        new_wants_.pop_front();
        next.indexed = true;
        wants_.add(next);
      }
    } else if (!backlog_.empty() && !wants_.empty()) {
      if (const posted_entry* found = wants_.find(backlog_.front().address))
        offer(backlog_.front(), found->id);
      else
        index(take_front(backlog_));
    } else {
      return false;
    }
  }
  return true;
}

void sender_matching::offer(operation& op, std::uint64_t want_id) {
  const offered_message message{bulk_.lend(op), want_id};
  op.at = stage::offered;
  offered_ = &op;
  awaited_want_ = want_id;
  wire_.tell(header_of(frame_kind::offer, op.word, op.traffic_class, op.address),
             bytes_of(message));
}

bool sender_matching::on_answer(bool taken) {
  if (!awaits_answer())
    return false;
  on_unwant(*std::exchange(awaited_want_, std::nullopt));
  const bool cancel = std::exchange(cancel_offered_, false);
  operation* op = offered_;
  if (op == nullptr)
    return true;
  if (taken) {
    offered_ = nullptr;
    leave_backlog(*op);
    op->at = stage::announced;
    return true;
  }
  drop_offer();
  if (cancel) {
    leave_backlog(*op);
    book_.fail(*op, fault::of(interruption::cancel));
  }
  return true;
}

void sender_matching::drop_offer() {
  if (operation* op = std::exchange(offered_, nullptr)) {
    bulk_.forget(*op);
    op->at = stage::queued;
  }
}

void sender_matching::interrupt(operation& op, interruption why) {
  if (why == interruption::cancel) {
    cancel_offered_ = true;
    return;
  }
  offered_ = nullptr;
  leave_backlog(op);
  bulk_.interrupt(op, why);
}

void sender_matching::index(operation& op) {
  auto* entry = new indexed_send;
  entry->address = op.address;
  entry->op = &op;
  op.indexed = entry;
  sends_.add(*entry);
}

void sender_matching::unindex(operation& op) {
  const std::unique_ptr<indexed_send> entry{
      static_cast<indexed_send*>(std::exchange(op.indexed, nullptr))};
  if (entry)
    sends_.remove(*entry);
}

void sender_matching::leave_backlog(operation& op) {
  op.unlink();
  unindex(op);
}

operation* sender_matching::oldest_indexed() {
  return sends_.empty() ? nullptr : static_cast<indexed_send&>(sends_.oldest()).op;
}

void sender_matching::for_each(function_ref<void(operation&)> visit) {
  for (waiting_entry& each : sends_.all())
    visit(*static_cast<indexed_send&>(each).op);
}

} // namespace tutti::detail
