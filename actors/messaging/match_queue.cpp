#include "actors/messaging/match_queue.hpp"

#include "actors/core/pending_list.hpp"
#include "actors/messaging/endpoint.hpp"

namespace tutti::detail {

namespace {

// A user's message has its sender's rank in the communicator as the low half of its word.
status status_of(const envelope& address, std::uint64_t word, std::uint64_t size) {
  return {static_cast<int>(word), tag{static_cast<std::uint32_t>(address.tag)}, byte_count{size}};
}

void describe_message(operation& op, const envelope& address, std::uint64_t word,
                      std::uint64_t size) {
  op.address = address;
  op.found = status_of(address, word, size);
}

[[gnu::always_inline]] inline void deliver(operation& op, std::uint64_t word, byte_view data) {
  op.word = word;
  op.data.write(0, data.first(std::min<std::uint64_t>(data.size(), op.data.size)));
  op.end_receive();
}

} // namespace

// -- A receive comes -----------------------------------------------------------------------------

inline void match_queue::post(operation& op) {
  op.id = ++last_id_;
  receives_.add(op);
  ++posted_count_;
  forwarder_.on_posted(op);
}

inline void match_queue::unpost(operation& op) {
  forwarder_.on_unposted(op);
  receives_.remove(op);
  --posted_count_;
}

void match_queue::fail(operation& op, error why) {
  op.at == operation_phase::moving ? take_parts_back(op) : unpost(op);
  op.fail(std::move(why));
}

void match_queue::start(operation& op) {
  if (usually(messages_.empty()) && usually(!checks_receives_) &&
      usually(op.kind != operation_kind::matched_receive))
    post(op);
  else
    start_slow(op);
}

[[gnu::noinline, gnu::flatten]] void match_queue::start_slow(operation& op) {
  if (op.kind == operation_kind::matched_receive)
    return receive_claimed(op);
  if (auto* message = static_cast<unexpected_message*>(messages_.find(op.address))) {
    describe_message(op, message->address, message->word, message->data.size);
    if (op.kind == operation_kind::probe && !source_out_of_range(op, message->word))
      return op.succeed();
    messages_.remove(*message);
    return match_or_queue(*message, &op);
  }
  if (revoked_.contains(op.address.context))
    return op.fail(fault::of(interruption::revoke));
  if (!gone_.empty())
    if (const auto past = gone_.find(op.address.peer); past != gone_.end())
      return op.fail(past->second);
  post(op);
  if (on_wildcard_ && op.address.peer == envelope::any_peer)
    on_wildcard_(op.address.context);
}

peek_result match_queue::peek(const envelope& filter) {
  if (auto* message =
          messages_.empty() ? nullptr : static_cast<unexpected_message*>(messages_.find(filter)))
    return {status_of(message->address, message->word, message->data.size), true};
  const bool may_fail =
      checks_receives_ && (filter.peer == envelope::any_peer || gone_.contains(filter.peer) ||
                           revoked_.contains(filter.context));
  return {.conclusive = !may_fail && !forwarder_.has_senders()};
}

[[gnu::noinline]] void match_queue::receive_claimed(operation& op) {
  const auto claim = claimed_.extract(op.word);
  if (!claim || claim.mapped() == nullptr)
    return op.fail(errc::peer_gave_up, "the sender gave up");
  unexpected_message& message = *claim.mapped();
  describe_message(op, message.address, message.word, message.data.size);
  if (!revoked_.contains(message.address.context))
    return complete_match(message, op);
  reject(message);
  op.fail(fault::of(interruption::revoke));
}

// -- A message comes -----------------------------------------------------------------------------

bool match_queue::on_eager(process_id peer, const frame& arrived) {
  const auto address = envelope_of(arrived.header(), peer);
  auto* op = static_cast<operation*>(receives_.find(address));
  if (op == nullptr || op->kind != operation_kind::receive ||
      source_out_of_range(*op, arrived.header().word)) [[unlikely]]
    return on_unexpected_eager(peer, arrived.header(), arrived.payload());
  const auto data = arrived.payload();
  const auto word = arrived.header().word;
  if (credit_.refund(peer, credit::eager_cost(data.size()))) [[unlikely]]
    return_credit(peer);
  unpost(*op);
  describe_message(*op, address, word, data.size());
  ++matched_count_;
  deliver(*op, word, data);
  return true;
}

[[gnu::noinline, gnu::flatten]] bool match_queue::on_unexpected_eager(process_id peer,
                                                                      const frame_header& header,
                                                                      byte_view data,
                                                                      std::uint64_t id) {
  const auto address = envelope_of(header, peer);
  const credit cost{.eager_bytes = credit::eager_cost(data.size())};
  if (address.tag == envelope::any_tag || data.size() > overflow_slabs::largest_message ||
      !credit_.charge(peer, cost))
    return false;
  unexpected_message& message = store_unexpected(address, header.word, {id, data.size()}, cost);
  store_.store(message.payload, data);
  match_or_queue(message, take_receive(address, message.word, data.size()));
  return true;
}

bool match_queue::on_other(process_id peer, const frame& arrived) {
  const frame_header& header = arrived.header();
  if (header.tag == envelope::any_tag)
    return false;
  switch (kind_of(header)) {
  case frame_kind::eager_head:
    return on_eager_head(peer, arrived);
  case frame_kind::eager_part:
    return on_eager_part(peer, arrived);
  case frame_kind::eager_synchronous:
    return on_eager_synchronous(peer, arrived);
  case frame_kind::request_to_send:
    return on_request_to_send(peer, arrived);
  case frame_kind::offer:
    return on_offer(peer, arrived);
  case frame_kind::withdraw:
  case frame_kind::retract:
    if (header.word == eager_id)
      return kind_of(header) == frame_kind::withdraw && on_recall(peer, arrived);
    on_withdraw_or_retract(peer, arrived);
    return true;
  case frame_kind::borrow:
    return on_borrow(peer, arrived);
  case frame_kind::repay:
    return on_repay(peer, arrived);
  case frame_kind::starved:
    forwarder_.on_starved(peer, header.word);
    return true;
  case frame_kind::backlog_empty:
    forwarder_.remove_sender(peer);
    return true;
  default:
    return false;
  }
}

bool match_queue::on_eager_synchronous(process_id peer, const frame& arrived) {
  std::uint64_t id = eager_id;
  return byte_reader{arrived.payload()}.plain(id) && id != eager_id &&
         on_unexpected_eager(peer, arrived.header(), arrived.payload().subspan(sizeof id), id);
}

bool match_queue::on_request_to_send(process_id peer, const frame& arrived) {
  const auto data = arrived.as<request_to_send>();
  const credit cost{.requests = 1};
  if (!data || data->id == eager_id || !credit_.charge(peer, cost))
    return false;
  const auto address = envelope_of(arrived.header(), peer);
  operation* receive = take_receive(address, arrived.header().word, data->size);
  match_or_queue(store_unexpected(address, arrived.header().word, *data, cost), receive);
  return true;
}

// An offer has overtaken older messages, so it may go to the receive that asked and to no other.
bool match_queue::on_offer(process_id peer, const frame& arrived) {
  const auto offer = arrived.as<offered_message>();
  if (!offer || offer->message.id == eager_id)
    return false;
  const auto address = envelope_of(arrived.header(), peer);
  auto* op = static_cast<operation*>(receives_.find(address));
  const bool wanted = op != nullptr && op->id == offer->receive_id;
  const bool taken = wanted && (op->kind != operation_kind::probe ||
                                source_out_of_range(*op, arrived.header().word));
  endpoints_.send_control(peer, header_of(frame_kind::offer_answer, taken, traffic_class_));
  if (!wanted)
    return true;
  unpost(*op);
  describe_message(*op, address, arrived.header().word, offer->message.size);
  if (taken)
    match_or_queue(store_unexpected(address, arrived.header().word, offer->message, {}), op);
  else
    op->succeed();
  return true;
}

/// Unposts and returns the oldest receive that takes this message, if any. Older probes that fit it
/// succeed on the way.
operation* match_queue::take_receive(const envelope& address, std::uint64_t word,
                                     std::uint64_t size) {
  while (auto* op = static_cast<operation*>(receives_.find(address))) {
    unpost(*op);
    describe_message(*op, address, word, size);
    if (op->kind != operation_kind::probe || source_out_of_range(*op, word))
      return op;
    op->succeed();
  }
  return nullptr;
}

// -- Unexpected messages -------------------------------------------------------------------------

match_queue::unexpected_message& match_queue::store_unexpected(const envelope& address,
                                                               std::uint64_t word,
                                                               const request_to_send& data,
                                                               credit cost) {
  auto& message = *new unexpected_message;
  message.address = address;
  message.word = word;
  message.data = data;
  message.cost = cost;
  ++unexpected_count_;
  return message;
}

void match_queue::match_or_queue(unexpected_message& message, operation* receive) {
  if (receive == nullptr)
    return closed_.contains(message.address.context) ? reject(message) : messages_.add(message);
  if (source_out_of_range(*receive, message.word)) [[unlikely]]
    return refuse_source(message, *receive);
  if (receive->kind == operation_kind::receive)
    return complete_match(message, *receive);
  claimed_[receive->word] = &message;
  receive->succeed();
}

[[gnu::noinline]] void match_queue::refuse_source(unexpected_message& message, operation& receive) {
  const fault why = protocol_broken("a message's source is no rank of its communicator");
  if (endpoint* source = endpoints_.find(message.address.peer))
    source->post<endpoint::force_close>(why);
  release(message);
  receive.fail(why);
}

void match_queue::complete_match(unexpected_message& message, operation& op) {
  ++matched_count_;
  const process_id peer = message.address.peer;
  if (!message.sender_waits()) {
    deliver(op, message.word, message.payload.bytes());
  } else if (endpoint* const source = endpoints_.find(peer); source == nullptr) {
    op.fail(endpoints_.why_closed(peer));
  } else if (message.eager()) {
    endpoints_.send_control(peer, header_of(frame_kind::finished, message.data.id));
    deliver(op, message.word, message.payload.bytes());
  } else {
    op.word = message.word;
    op.owning_actor = source;
    source->post<endpoint::matched>(op, message.data);
  }
  release(message);
}

void match_queue::release(unexpected_message& message) {
  const std::unique_ptr<unexpected_message> owned{&message};
  --unexpected_count_;
  store_.release(message.payload);
  if (credit_.release(message.address.peer, message.cost))
    return_credit(message.address.peer);
  else if (!gone_.empty() && gone_.contains(message.address.peer)) [[unlikely]]
    lend_to_waiting();
}

// -- Credit --------------------------------------------------------------------------------------

void match_queue::send_credit(frame_kind kind, process_id peer, credit amount) {
  endpoints_.send_control(peer, header_of(kind, 0, traffic_class_),
                          std::bit_cast<std::uint64_t>(amount));
}

[[gnu::noinline]] void match_queue::return_credit(process_id peer) {
  send_credit(frame_kind::credit, peer, credit_.take_batch(peer));
}

bool match_queue::on_borrow(process_id peer, const frame& arrived) {
  constexpr credit most{overflow_slabs::largest_message + credit::entry_size, 1};
  const auto needed = arrived.as<credit>();
  if (!needed || !most.covers(*needed) || credit_.waits(peer))
    return false;
  send_credit(frame_kind::loan, peer, credit_.lend(peer, *needed));
  return true;
}

// The window has shrunk, so what is owed may by now be a large part of it.
bool match_queue::on_repay(process_id peer, const frame& arrived) {
  const auto unused = arrived.as<credit>();
  if (!unused || !credit_.take_back(peer, *unused))
    return false;
  return_credit(peer);
  lend_to_waiting();
  return true;
}

[[gnu::noinline]] void match_queue::lend_to_waiting() {
  credit_.serve_waiting(
      [this](process_id peer, credit loan) { send_credit(frame_kind::loan, peer, loan); });
}

void match_queue::list_working_set(working_set& out, process_id peer) const {
  out.add_range(this, &closed_);
  if (const auto* account = credit_.account_of(peer))
    out.add(*account);
}

void match_queue::list_pending(pending_list& out) {
  for (const posted_entry& each : receives_.all())
    out.add(static_cast<const operation&>(each), "to send it", pending_list::need::programs);
  for (const auto& [peer, partial] : partial_)
    if (partial.receive != nullptr)
      out.add(*partial.receive, "to send the rest", pending_list::need::pollers);
  for (const waiting_entry& each : messages_.all())
    out.add_unreceived(each.address, static_cast<const unexpected_message&>(each).data.size);
}

} // namespace tutti::detail
