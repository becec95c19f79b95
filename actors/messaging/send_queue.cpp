#include "actors/messaging/send_queue.hpp"

namespace tutti::detail {

namespace {

constexpr int sends_per_slice = 64;

// Such a message is copied to the stack, to put its ID in front.
constexpr std::size_t longest_eager_synchronous = 63 << 10;

} // namespace

inline bool send_queue::suits_eager(const region& data) const {
  return usually(data.size <= eager_limit_) || (data.contiguous() && data.size <= limit_in_parts_);
}

inline bool send_queue::suits_eager(const operation& op) const {
  return op.kind == operation_kind::send && suits_eager(op.data);
}

inline bool send_queue::fits_eager(const region& data) const {
  return suits_eager(data) && credit_.covers_eager(data.size);
}

inline bool send_queue::fits_eager(const operation& op) const {
  return op.kind == operation_kind::send && fits_eager(op.data);
}

inline void send_queue::count_eager(std::size_t size) {
  credit_.spend_eager(size);
  ++eager_sent_;
}

inline send_status send_queue::send_eager(const envelope& to, std::uint64_t word,
                                          const region& data) {
  const auto status = writer_.send(header_of(frame_kind::eager, word, traffic_class_, to), data);
  if (frame_writer::taken(status)) [[likely]]
    count_eager(data.size);
  return status;
}

inline send_status send_queue::send_eager(operation& op) {
  const auto word = op.word | ((eager_sent_ + 1) << 32 & serial_bits_);
  const auto status = send_eager(op.address, word, op.data);
  if (frame_writer::taken(status)) [[likely]]
    op.word = word;
  return status;
}

send_status send_queue::try_at_once(const send_attempt& attempt) {
  if (!idle() || !writer_.open() || !fits_eager(attempt.data)) [[unlikely]]
    return send_status::no_resource;
  return send_eager(attempt.address, attempt.word, attempt.data);
}

bool send_queue::start(operation& op) {
  if (!idle() || !writer_.open() || !fits_eager(op)) [[unlikely]]
    return start_slow(op);
  const auto status = send_eager(op);
  // A send that is over at once never has to count towards a flush.
  if (status == send_status::done) [[likely]] {
    op.succeed();
    return true;
  }
  if (status != send_status::posted)
    return start_slow(op);
  await_sent(op);
  return true;
}

[[gnu::noinline]] void send_queue::await_sent(operation& op) {
  flushes_.enter(op);
  flushes_.end_when_sent(op, send_status::posted);
}

[[gnu::noinline]] bool send_queue::start_slow(operation& op) {
  flushes_.enter(op);
  if (idle() && try_send(op))
    return true;
  backlog_.push_back(op);
  ++backlogged_;
  return false;
}

// A send that has timed out must not be received, so one with a deadline keeps its data back.
bool send_queue::fits_eager_synchronous(const operation& op) const {
  return op.kind == operation_kind::synchronous_send && op.data.size <= longest_eager_synchronous &&
         sizeof op.id + op.data.size <= writer_.limits().fragment && fits_eager(op.data) &&
         (!op.rare || op.rare->limit.never());
}

bool send_queue::send_eager_synchronous(operation& op) {
  std::array<std::byte, sizeof op.id + longest_eager_synchronous> body;
  const std::uint64_t id = rendezvous_.next_id();
  std::memcpy(body.data(), &id, sizeof id);
  op.data.read(0, std::span{body}.subspan(sizeof id, op.data.size));
  const auto header = header_of(frame_kind::eager_synchronous, op.word, traffic_class_, op.address);
  if (!frame_writer::taken(writer_.send(header, {body.data(), sizeof id + op.data.size})))
    return false;
  count_eager(op.data.size);
  leave_backlog(op);
  rendezvous_.add(op);
  return true;
}

bool send_queue::try_send(operation& op) {
  if (!writer_.open())
    return false;
  if (fits_eager_synchronous(op))
    return send_eager_synchronous(op);
  if (fits_eager(op)) {
    const auto status = send_eager(op);
    if (!frame_writer::taken(status))
      return false;
    leave_backlog(op);
    flushes_.end_when_sent(op, status);
    return true;
  }
  if (suits_eager(op)) {
    borrow({.eager_bytes = credit::eager_cost(op.data.size)});
    if (credit_.awaits_loan())
      return false;
  }
  if (!credit_.covers_request()) {
    borrow({.requests = 1});
    return false;
  }
  credit_.spend_request();
  ++requests_sent_;
  rendezvous_sent_.add(op.data.size);
  if (suits_eager(op))
    last_demoted_ = messages_sent();
  leave_backlog(op);
  writer_.send_control(header_of(frame_kind::request_to_send, op.word, traffic_class_, op.address),
                       bytes_of(rendezvous_.add(op)));
  return true;
}

void send_queue::borrow(credit needed) {
  if (credit_.ask_for_loan())
    writer_.send_control(header_of(frame_kind::borrow, 0, traffic_class_), bytes_of(needed));
}

bool send_queue::review_loan() {
  if (const credit unused = credit_.take_unused(); unused.bytes() != 0)
    writer_.send_control(header_of(frame_kind::repay, 0, traffic_class_), bytes_of(unused));
  return credit_.has_loan() || credit_.was_refused();
}

void send_queue::leave_backlog(operation& op) {
  if (matching_)
    matching_->leave_backlog(op);
  else
    op.unlink();
}

operation* send_queue::oldest() {
  if (operation* indexed = matching_ ? matching_->oldest_indexed() : nullptr)
    return indexed;
  return backlog_.empty() ? nullptr : &backlog_.front();
}

bool send_queue::pump() {
  if (matching_ && matching_->awaits_answer())
    return false;
  for (int sent = 0; operation* next = oldest(); ++sent) {
    if (sent == sends_per_slice)
      return true;
    if (try_send(*next))
      continue;
    if (!writer_.open() || (!matching_ && credit_.awaits_loan()))
      return false;
    if (!matching_) {
      matching_ = std::make_unique<sender_matching>(backlog_, writer_, rendezvous_, flushes_);
      writer_.send_control(header_of(frame_kind::starved, ++epoch_, traffic_class_));
    }
    return match_backlog();
  }
  if (matching_) {
    matching_.reset();
    writer_.send_control(header_of(frame_kind::backlog_empty, 0, traffic_class_));
  }
  return false;
}

bool send_queue::match_backlog() {
  using enum sender_matching::wanted_page;
  if (matching_->match_some())
    return true;
  const auto page = matching_->awaits_answer() ? none : matching_->turn_page(backlogged_);
  if (page != none)
    writer_.send_control(
        header_of(frame_kind::starved, page == first ? ++epoch_ : epoch_, traffic_class_));
  return false;
}

bool send_queue::on_frame(const frame& arrived, process_id peer) {
  const frame_header& header = arrived.header();
  switch (kind_of(header)) {
  case frame_kind::credit:
  case frame_kind::loan: {
    const auto granted = arrived.as<credit>();
    if (granted)
      kind_of(header) == frame_kind::loan ? credit_.on_loan(*granted) : credit_.add(*granted);
    return granted.has_value();
  }
  case frame_kind::receive_posted:
    if (matching_ && arrived.as<std::uint64_t>() == epoch_)
      matching_->on_receive_posted(header.word, envelope_of(header, peer));
    return !matching_ || matching_->is_within_bounds();
  case frame_kind::page_end:
    if (matching_ && arrived.as<std::uint64_t>() == epoch_)
      matching_->on_page_end({header.word, header.tag});
    return true;
  case frame_kind::receive_gone:
    if (matching_)
      matching_->on_receive_gone(header.word);
    return true;
  default:
    if (matching_ && matching_->offered() != nullptr && header.word != 0)
      rendezvous_sent_.add(matching_->offered()->data.size);
    return matching_ && matching_->on_answer(header.word != 0);
  }
}

void send_queue::interrupt(operation& op, interruption why) {
  if (op.at == operation_phase::offered)
    return matching_->interrupt(op, why);
  leave_backlog(op);
  flushes_.fail(op, fault::of(why));
}

void send_queue::fail_all(const fault& why) {
  if (matching_)
    matching_->drop_offer();
  while (operation* op = oldest()) {
    leave_backlog(*op);
    flushes_.fail(*op, why);
  }
}

void send_queue::for_each(function_ref<void(operation&)> visit) {
  for (operation& op : backlog_)
    visit(op);
  if (matching_)
    matching_->for_each(visit);
}

} // namespace tutti::detail
