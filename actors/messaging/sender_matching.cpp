#include "actors/messaging/sender_matching.hpp"

namespace tutti::detail {

namespace {

constexpr int entries_per_slice = 1024;

} // namespace

sender_matching::~sender_matching() {
  forget_receives();
  while (operation* op = oldest_indexed())
    leave_backlog(*op);
}

void sender_matching::on_receive_posted(std::uint64_t id, envelope filter) {
  on_receive_gone(id);
  forwarded_receive& made = *new forwarded_receive;
  new_receives_.push_back(made);
  made.address = filter;
  made.id = id;
  receives_by_id_.try_insert(id, &made);
}

void sender_matching::on_receive_gone(std::uint64_t id) {
  const std::unique_ptr<forwarded_receive> gone{receives_by_id_.take(id)};
  if (gone && gone->indexed)
    receives_.remove(*gone);
}

void sender_matching::forget_receives() {
  for (const forwarded_receive* each : receives_by_id_.values())
    on_receive_gone(each->id);
}

sender_matching::wanted_page sender_matching::turn_page(std::uint64_t sends) {
  if (!rest_)
    return wanted_page::none;
  const auto [oldest, newest] = *rest_;
  if (forgot_ && forgot_->sends != sends && (oldest == 0 || oldest > forgot_->newest_receive)) {
    forget_receives();
    forgot_.reset();
    rest_.reset();
    return wanted_page::first;
  }
  if (oldest == 0)
    return wanted_page::none;
  if (receives_by_id_.size() > receives_per_page) {
    forget_receives();
    forgot_ = forgot_.value_or(forgetting{sends, newest});
  }
  rest_.reset();
  return wanted_page::next;
}

bool sender_matching::match_some() {
  for (int i = 0; i < entries_per_slice; ++i) {
    if (awaits_answer())
      return false;
    if (!new_receives_.empty()) {
      forwarded_receive& next = new_receives_.front();
      if (waiting_entry* found = sends_.find(next.address)) {
        offer(*static_cast<indexed_send*>(found)->op, next.id);
      } else {
        new_receives_.pop_front();
        next.indexed = true;
        receives_.add(next);
      }
    } else if (!backlog_.empty() && !receives_.empty()) {
      if (const posted_entry* found = receives_.find(backlog_.front().address))
        offer(backlog_.front(), found->id);
      else
        index(take_front(backlog_));
    } else {
      return false;
    }
  }
  return true;
}

void sender_matching::offer(operation& op, std::uint64_t receive_id) {
  const offered_message message{rendezvous_.add(op), receive_id};
  op.at = operation_phase::offered;
  offered_ = &op;
  offered_to_ = receive_id;
  writer_.send_control(header_of(frame_kind::offer, op.word, op.traffic_class, op.address),
                       bytes_of(message));
}

bool sender_matching::on_answer(bool taken) {
  if (!awaits_answer())
    return false;
  on_receive_gone(*std::exchange(offered_to_, std::nullopt));
  const bool cancel = std::exchange(cancel_offered_, false);
  operation* op = offered_;
  if (op == nullptr)
    return true;
  if (taken) {
    offered_ = nullptr;
    leave_backlog(*op);
    op->at = operation_phase::awaiting_match;
    return true;
  }
  drop_offer();
  if (cancel) {
    leave_backlog(*op);
    flushes_.fail(*op, fault::of(interruption::cancel));
  }
  return true;
}

void sender_matching::drop_offer() {
  if (operation* op = std::exchange(offered_, nullptr)) {
    rendezvous_.forget(*op);
    op->at = operation_phase::queued;
  }
}

void sender_matching::interrupt(operation& op, interruption why) {
  if (why == interruption::cancel) {
    cancel_offered_ = true;
    return;
  }
  offered_ = nullptr;
  leave_backlog(op);
  rendezvous_.interrupt(op, why);
}

void sender_matching::index(operation& op) {
  auto* entry = new indexed_send;
  entry->address = op.address;
  entry->op = &op;
  op.indexed = entry;
  sends_.add(*entry);
}

void sender_matching::leave_backlog(operation& op) {
  op.unlink();
  const std::unique_ptr<indexed_send> entry{
      static_cast<indexed_send*>(std::exchange(op.indexed, nullptr))};
  if (entry)
    sends_.remove(*entry);
}

operation* sender_matching::oldest_indexed() {
  return sends_.empty() ? nullptr : static_cast<indexed_send&>(sends_.oldest()).op;
}

void sender_matching::for_each(function_ref<void(operation&)> visit) {
  for (waiting_entry& each : sends_.all())
    visit(*static_cast<indexed_send&>(each).op);
}

} // namespace tutti::detail
