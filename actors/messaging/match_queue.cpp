#include "actors/messaging/match_queue.hpp"

#include "actors/messaging/endpoint.hpp"

namespace tutti::detail {

namespace {

// A user's message has its sender's rank in the communicator as the low half of its word.
void describe_message(operation& op, const envelope& address, std::uint64_t word,
                      std::uint64_t size) {
  op.address = address;
  op.found = {static_cast<int>(word), tag{static_cast<std::uint32_t>(address.tag)},
              byte_count{size}};
}

// The user may well index by the source. Other operations have 0 sources, and so no limit.
bool source_is_false(const operation& op, std::uint64_t word) {
  return static_cast<std::uint32_t>(word) > op.sources - 1;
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
  senders_.on_posted(op);
}

inline void match_queue::unpost(operation& op) {
  receives_.remove(op);
  --posted_count_;
  senders_.on_unposted(op);
}

void match_queue::start(operation& op) {
  if (messages_.empty() && !wary_ && op.kind != operation_kind::matched_receive) [[likely]]
    post(op);
  else
    start_slowly(op);
}

[[gnu::noinline]] void match_queue::start_slowly(operation& op) {
  if (op.kind == operation_kind::matched_receive)
    return receive_claimed(op);
  if (auto* message = static_cast<held*>(messages_.find(op.address))) {
    describe_message(op, message->address, message->word, message->data.size);
    if (op.kind == operation_kind::probe && !source_is_false(op, message->word))
      return op.succeed();
    messages_.remove(*message);
    return place(*message, &op);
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

void match_queue::receive_claimed(operation& op) {
  const auto claim = claimed_.extract(op.word);
  if (!claim || claim.mapped() == nullptr)
    return op.fail(errc::peer_gave_up, "the sender gave up");
  held& message = *claim.mapped();
  describe_message(op, message.address, message.word, message.data.size);
  if (!revoked_.contains(message.address.context))
    return give(message, op);
  turn_away(message);
  op.fail(fault::of(interruption::revoke));
}

// -- A message comes -----------------------------------------------------------------------------

bool match_queue::on_eager(process_id peer, const frame& arrived) {
  const auto address = envelope_of(arrived.header(), peer);
  auto* op = static_cast<operation*>(receives_.find(address));
  if (op == nullptr || op->kind != operation_kind::receive ||
      source_is_false(*op, arrived.header().word)) [[unlikely]]
    return keep_eager(peer, arrived);
  const auto data = arrived.payload();
  const auto word = arrived.header().word;
  senders_.refund(peer, credit::eager_cost(data.size()));
  unpost(*op);
  describe_message(*op, address, word, data.size());
  ++matched_count_;
  deliver(*op, word, data);
  return true;
}

[[gnu::noinline]] bool match_queue::keep_eager(process_id peer, const frame& arrived) {
  const auto data = arrived.payload();
  const auto address = envelope_of(arrived.header(), peer);
  const credit cost{.eager_bytes = credit::eager_cost(data.size())};
  if (address.tag == envelope::any_tag || data.size() > slabs::largest_parcel ||
      !senders_.hold(peer, cost))
    return false;
  held& message = hold(address, arrived.header().word, {.size = data.size()}, cost);
  store_.store(message.parcel, data);
  place(message, take_receiver(address, message.word, data.size()));
  return true;
}

bool match_queue::on_other(process_id peer, const frame& arrived) {
  const frame_header& header = arrived.header();
  if (header.tag == envelope::any_tag)
    return false;
  switch (kind_of(header)) {
  case frame_kind::announce:
    return on_announce(peer, arrived);
  case frame_kind::offer:
    return on_offer(peer, arrived);
  case frame_kind::withdraw:
  case frame_kind::retract:
    if (header.word == eager_id)
      return kind_of(header) == frame_kind::withdraw && on_recall(peer, arrived);
    on_called_back(peer, arrived);
    return true;
  case frame_kind::starved:
    senders_.on_starved(peer, header.word, receives_.all());
    return true;
  case frame_kind::fed:
    senders_.on_fed(peer);
    return true;
  default:
    return false;
  }
}

bool match_queue::on_announce(process_id peer, const frame& arrived) {
  const auto data = arrived.as<request_to_send>();
  const credit cost{.request_to_sends = 1};
  if (!data || data->id == eager_id || !senders_.hold(peer, cost))
    return false;
  const auto address = envelope_of(arrived.header(), peer);
  operation* taker = take_receiver(address, arrived.header().word, data->size);
  place(hold(address, arrived.header().word, *data, cost), taker);
  return true;
}

// An offer has overtaken older messages, so it may go to the receive that asked and to no other.
bool match_queue::on_offer(process_id peer, const frame& arrived) {
  const auto offer = arrived.as<offered_message>();
  if (!offer || offer->message.id == eager_id)
    return false;
  const auto address = envelope_of(arrived.header(), peer);
  auto* op = static_cast<operation*>(receives_.find(address));
  const bool wanted = op != nullptr && op->id == offer->want;
  const bool taken =
      wanted && (op->kind != operation_kind::probe || source_is_false(*op, arrived.header().word));
  tell_peer(endpoints_, peer, header_of(frame_kind::offer_answer, taken, lane_));
  if (!wanted)
    return true;
  unpost(*op);
  describe_message(*op, address, arrived.header().word, offer->message.size);
  if (taken)
    place(hold(address, arrived.header().word, offer->message, {}), op);
  else
    op->succeed();
  return true;
}

bool match_queue::drop_unmatched(const envelope& address, function_ref<bool(const held&)> is_it) {
  waiting_entry* const found = messages_.find_if(
      address, [&](const waiting_entry& each) { return is_it(static_cast<const held&>(each)); });
  if (found != nullptr) {
    messages_.remove(*found);
    release(static_cast<held&>(*found));
  }
  return found != nullptr;
}

bool match_queue::on_recall(process_id peer, const frame& arrived) {
  const auto word = arrived.as<std::uint64_t>();
  if (!word)
    return false;
  const bool dropped = drop_unmatched(envelope_of(arrived.header(), peer), [&](const held& each) {
    return each.eager() && each.word == *word;
  });
  tell_peer(endpoints_, peer,
            header_of(frame_kind::withdrawn, eager_id, {}, {.tag = dropped ? 1U : 0U}));
  return true;
}

void match_queue::on_called_back(process_id peer, const frame& arrived) {
  const frame_header& header = arrived.header();
  const auto is_it = [&](const held& each) {
    return each.address.peer == peer && each.data.id == header.word;
  };
  const bool dropped = drop_unmatched(envelope_of(header, peer), is_it);
  if (kind_of(header) == frame_kind::withdraw) {
    if (dropped)
      tell_peer(endpoints_, peer, header_of(frame_kind::withdrawn, header.word));
    return;
  }
  for (auto& [ticket, message] : claimed_)
    if (message != nullptr && is_it(*message))
      release(*std::exchange(message, nullptr));
  if (endpoint* target = endpoints_.find(peer))
    target->post<endpoint::retracted>(header.word, !arrived.payload().empty());
}

/// The oldest receive that takes this message, if any. Older probes see it on the way.
operation* match_queue::take_receiver(const envelope& address, std::uint64_t word,
                                      std::uint64_t size) {
  while (auto* op = static_cast<operation*>(receives_.find(address))) {
    unpost(*op);
    describe_message(*op, address, word, size);
    if (op->kind != operation_kind::probe || source_is_false(*op, word))
      return op;
    op->succeed();
  }
  return nullptr;
}

// -- Held messages -------------------------------------------------------------------------------

match_queue::held& match_queue::hold(const envelope& address, std::uint64_t word,
                                     const request_to_send& data, credit cost) {
  auto& message = *new held;
  message.address = address;
  message.word = word;
  message.data = data;
  message.cost = cost;
  ++held_count_;
  return message;
}

void match_queue::place(held& message, operation* taker) {
  if (taker == nullptr)
    return closed_.contains(message.address.context) ? turn_away(message) : messages_.add(message);
  if (source_is_false(*taker, message.word)) [[unlikely]]
    return refuse_source(message, *taker);
  if (taker->kind == operation_kind::receive)
    return give(message, *taker);
  claimed_[taker->word] = &message;
  taker->succeed();
}

[[gnu::noinline]] void match_queue::refuse_source(held& message, operation& taker) {
  const fault why = protocol_broken("a message's source is no rank of its communicator");
  if (endpoint* source = endpoints_.find(message.address.peer))
    source->post<endpoint::given_up>(why);
  release(message);
  taker.fail(why);
}

void match_queue::give(held& message, operation& op) {
  ++matched_count_;
  const process_id peer = message.address.peer;
  if (message.eager()) {
    deliver(op, message.word, message.parcel.bytes());
  } else if (endpoint* source = endpoints_.find(peer)) {
    op.word = message.word;
    op.owning_actor = source;
    source->post<endpoint::matched>(op, message.data);
  } else {
    op.fail(endpoints_.why_closed(peer));
  }
  release(message);
}

void match_queue::release(held& message) {
  const std::unique_ptr<held> owned{&message};
  --held_count_;
  store_.release(message.parcel);
  senders_.release(message.address.peer, message.cost);
}

void match_queue::discard_messages() {
  const auto discard = [this](held& message) {
    message.cost = {};
    release(message);
  };
  while (!messages_.empty()) {
    auto& message = static_cast<held&>(messages_.oldest());
    messages_.remove(message);
    discard(message);
  }
  for (const auto& [ticket, message] : std::exchange(claimed_, {}))
    if (message != nullptr)
      discard(*message);
}

// -- Contexts that have ended --------------------------------------------------------------------

[[gnu::noinline]] void match_queue::turn_away(held& message) {
  const bool revoked = revoked_.contains(message.address.context);
  if (!message.eager())
    tell_peer(endpoints_, message.address.peer,
              header_of(frame_kind::give_up, message.data.id, {}, {.tag = revoked ? 1U : 0U}));
  release(message);
}

void match_queue::turn_away_all(context_id context) {
  closed_.insert(context);
  for (auto next = messages_.all().begin(); next != messages_.all().end();) {
    if (auto& message = static_cast<held&>(*next++); message.address.context == context) {
      messages_.remove(message);
      turn_away(message);
    }
  }
}

void match_queue::close(context_id context) {
  turn_away_all(context);
  revoked_.erase(context);
  wary_ = !revoked_.empty() || !gone_.empty() || on_wildcard_;
}

void match_queue::revoke(context_id context) {
  revoked_.insert(context);
  wary_ = true;
  turn_away_all(context);
  for (auto next = receives_.all().begin(); next != receives_.all().end();)
    if (auto& op = static_cast<operation&>(*next++); op.address.context == context)
      fail(op, fault::of(interruption::revoke));
}

// -- Posted receives -----------------------------------------------------------------------------

void match_queue::fail(operation& op, const fault& why) {
  unpost(op);
  op.fail(why);
}

void match_queue::fail_all(const fault& why) {
  while (!receives_.empty())
    fail(static_cast<operation&>(receives_.all().front()), why);
}

std::set<context_id> match_queue::contexts_with_wildcards() {
  std::set<context_id> found;
  for (const posted_entry& each : receives_.all())
    if (each.address.peer == envelope::any_peer)
      found.insert(each.address.context);
  return found;
}

void match_queue::fail_wildcards(context_id context, std::uint64_t up_to_id, const fault& why) {
  for (auto next = receives_.all().begin(); next != receives_.all().end() && next->id <= up_to_id;)
    if (auto& op = static_cast<operation&>(*next++);
        op.address.context == context && op.address.peer == envelope::any_peer)
      fail(op, why);
}

void match_queue::report_wildcards(std::function<void(context_id)> listener) {
  on_wildcard_ = std::move(listener);
  wary_ = true;
}

void match_queue::on_peer_gone(process_id peer, const fault& why) {
  wary_ = true;
  senders_.on_gone(peer);
  for (auto next = receives_.all().begin(); next != receives_.all().end();)
    if (auto& op = static_cast<operation&>(*next++); op.address.peer == peer)
      fail(op, why);
}

} // namespace tutti::detail
