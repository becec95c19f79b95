#include "actors/messaging/send_flow.hpp"

namespace tutti::detail {

namespace {

constexpr int sends_per_turn = 64;

} // namespace

inline bool send_flow::may_go_eagerly(const operation& op) const {
  return op.kind == operation_kind::send && op.data.size <= eager_limit_ &&
         credit::eager_cost(op.data.size) <= credit_.eager_bytes;
}

inline send_status send_flow::send_eagerly(operation& op) {
  const auto word = op.word | ((eager_sent_ + 1) << 32 & serial_bits_);
  const auto status = wire_.send(header_of(frame_kind::eager, word, lane_, op.address), op.data);
  if (outbox::taken(status)) [[likely]] {
    op.word = word;
    credit_.eager_bytes -= credit::eager_cost(op.data.size);
    ++eager_sent_;
  }
  return status;
}

bool send_flow::start(operation& op) {
  if (!idle() || !wire_.open() || !may_go_eagerly(op)) [[unlikely]]
    return start_slowly(op);
  const auto status = send_eagerly(op);
  // A send that is over at once never has to count towards a flush.
  if (status == send_status::done) [[likely]] {
    op.succeed();
    return true;
  }
  if (status != send_status::posted)
    return start_slowly(op);
  await_departure(op);
  return true;
}

[[gnu::noinline]] void send_flow::await_departure(operation& op) {
  book_.enter(op);
  book_.end_when_sent(op, send_status::posted);
}

[[gnu::noinline]] bool send_flow::start_slowly(operation& op) {
  book_.enter(op);
  if (idle() && try_send(op))
    return true;
  backlog_.push_back(op);
  ++backlogged_;
  return false;
}

bool send_flow::try_send(operation& op) {
  if (!wire_.open())
    return false;
  if (may_go_eagerly(op)) {
    const auto status = send_eagerly(op);
    if (!outbox::taken(status))
      return false;
    leave_backlog(op);
    book_.end_when_sent(op, status);
    return true;
  }
  if (credit_.request_to_sends == 0)
    return false;
  --credit_.request_to_sends;
  ++announced_;
  rendezvous_.add(op.data.size);
  leave_backlog(op);
  wire_.tell(header_of(frame_kind::announce, op.word, lane_, op.address), bytes_of(bulk_.lend(op)));
  return true;
}

void send_flow::leave_backlog(operation& op) {
  op.unlink();
  if (desk_)
    desk_->unindex(op);
}

operation* send_flow::oldest() {
  if (operation* indexed = desk_ ? desk_->oldest_indexed() : nullptr)
    return indexed;
  return backlog_.empty() ? nullptr : &backlog_.front();
}

bool send_flow::pump() {
  if (desk_ && desk_->awaits_answer())
    return false;
  for (int sent = 0; operation* next = oldest(); ++sent) {
    if (sent == sends_per_turn)
      return true;
    if (try_send(*next))
      continue;
    if (!wire_.open())
      return false;
    if (!desk_) {
      desk_ = std::make_unique<sender_matching>(backlog_, wire_, bulk_, book_);
      wire_.tell(header_of(frame_kind::starved, ++epoch_, lane_));
    }
    return desk_->match_some();
  }
  if (desk_) {
    desk_.reset();
    wire_.tell(header_of(frame_kind::fed, 0, lane_));
  }
  return false;
}

bool send_flow::on_frame(const frame& arrived, process_id peer) {
  const frame_header& header = arrived.header();
  switch (kind_of(header)) {
  case frame_kind::credit: {
    const auto granted = arrived.as<credit>();
    if (granted) {
      credit_.eager_bytes += granted->eager_bytes;
      granted_ += granted->eager_bytes;
      credit_.request_to_sends += granted->request_to_sends;
    }
    return granted.has_value();
  }
  case frame_kind::want:
    if (desk_ && arrived.as<std::uint64_t>() == epoch_)
      desk_->on_want(header.word, envelope_of(header, peer));
    return true;
  case frame_kind::unwant:
    if (desk_)
      desk_->on_unwant(header.word);
    return true;
  default:
    if (desk_ && desk_->offered() != nullptr && header.word != 0)
      rendezvous_.add(desk_->offered()->data.size);
    return desk_ && desk_->on_answer(header.word != 0);
  }
}

void send_flow::interrupt(operation& op, interruption why) {
  if (op.at == stage::offered)
    return desk_->interrupt(op, why);
  leave_backlog(op);
  book_.fail(op, fault::of(why));
}

void send_flow::fail_all(const fault& why) {
  if (desk_)
    desk_->drop_offer();
  while (operation* op = oldest()) {
    leave_backlog(*op);
    book_.fail(*op, why);
  }
}

void send_flow::for_each(function_ref<void(operation&)> visit) {
  for (operation& op : backlog_)
    visit(op);
  if (desk_)
    desk_->for_each(visit);
}

} // namespace tutti::detail
