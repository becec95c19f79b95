#include "actors/remote/incoming.hpp"

#include "actors/core/node_context.hpp"
#include "actors/remote/mail_room.hpp"

#include <fmt/core.h>

namespace tutti::detail {

/// The receiving end of a flow. The totals count from its start.
class incoming::intake final : public meter {
public:
  intake(post_office& office, process_id from, caf::actor_id to, std::uint64_t window)
      : peer(from), id(to), batch(std::max<std::uint64_t>(window / 4, 1)),
        office_(office.shared_from_this()) {}

  const process_id peer;
  const caf::actor_id id;
  const std::uint64_t batch;
  std::uint64_t arrived = 0;
  std::uint64_t credited = 0;
  std::uint64_t settle_at = 0;
  bool open = true;
  /// The first of them waits for its attachments.
  owning_list<arrival> held;

private:
  void ring() override {
    office_->later([self = intake_ref{this}](mail_room& room) { room.inbox.return_credit(*self); });
  }

  std::shared_ptr<post_office> office_;
};

/// Waits for the receive of one attachment.
class incoming::attachment final : public observer, public pooled {
public:
  attachment(post_office& office, intake& flow, arrival& of)
      : office_(office.shared_from_this()), flow_(&flow), arrival_(of) {}

  // One that has failed stays missing: the peer is gone, and the flow ends before the gap.
  void on_ended(operation& op) override {
    const operation_ref ended{&op, false};
    const std::unique_ptr<attachment> self{this};
    if (ended->failure() != nullptr && ended->failure()->code() != errc::truncated)
      return;
    // The rest of its buffer would be whatever lay in our memory.
    const bool too_short = ended->found.size.value() < ended->data.size;
    office_->later([flow = flow_, whole = &arrival_, too_short](mail_room& room) {
      if (too_short)
        room.peers.disown(flow->peer);
      else if (flow->open && --whole->more->missing == 0)
        room.inbox.deliver_ready(*flow);
    });
  }

private:
  std::shared_ptr<post_office> office_;
  intake_ref flow_;
  /// Lives while the flow is open and it is not complete.
  arrival& arrival_;
};

incoming::incoming(mail_room& room) : room_(room), opener_(room), mailboxes_(room.loop) {}

incoming::~incoming() = default;

incoming::intake& incoming::intake_for(process_id peer, caf::actor_id id) {
  if (last_used_ != nullptr && last_used_->peer == peer && last_used_->id == id) [[likely]]
    return *last_used_;
  auto& known = intakes_[{peer, id}];
  if (!known) {
    known = new intake{room_.office, peer, id, room_.peers[peer].limits.window};
    known->set_alarm(known->batch);
  }
  return *(last_used_ = known.get());
}

// -- Arriving ------------------------------------------------------------------------------------

void incoming::on_packet(process_id peer, std::unique_ptr<letter> raw) {
  auto next = std::make_unique<arrival>();
  next->raw = std::move(raw);
  if (!resolve(peer, *next))
    return room_.peers.disown(peer);
  intake& flow = intake_for(peer, next->raw->header.tag);
  flow.arrived += next->cost;
  if (flow.held.empty() && next->parts.footer.attachments == 0) [[likely]]
    return deliver(flow, *next);
  if (proxy* sender = remote_sender(*next))
    ++sender->held_messages;
  flow.held.push_back(*next.release());
  await_attachments(flow, flow.held.back());
}

bool incoming::resolve(process_id peer, arrival& next) {
  const auto parts = packet_view::of(next.form(), next.raw->bytes());
  if (!parts || (next.form().kind == letter_kind::message && !is_valid(next.id())))
    return false;
  next.parts = *parts;
  if (next.raw->header.tag != 0)
    next.to = room_.exported.find(next.raw->header.tag);
  auto bytes = next.raw->body.size();
  if (next.form().full) [[unlikely]] {
    next.more = std::make_unique<arrival::extras>();
    for (std::size_t i = 0; i < parts->footer.actors; ++i) {
      const named_actor name = parts->named(i);
      actor_ptr& found = next.more->actors.emplace_back();
      if (name.home == number_of(room_.self))
        found = room_.exported.find(name.id);
      else if (room_.peers.plausible(name.home))
        found =
            room_.imported.take(process_id(name.home), {origin{name.origin}, name.id}, peer).ctrl();
    }
    next.sender = next.more->actors.front();
    for (std::size_t i = 0; i < parts->footer.attachments; ++i)
      bytes += parts->attachment_size(i);
  } else if (parts->sender != 0) {
    next.sender = room_.imported.take(peer, {room_.peers[peer].system, parts->sender}, peer).ctrl();
  }
  next.cost = room_.peers[peer].limits.cost_of(next.form(), bytes);
  return true;
}

proxy* incoming::remote_sender(const arrival& next) const {
  const bool local = next.more && next.parts.named(0).home == number_of(room_.self);
  return next.sender && !local ? &proxy::of(next.sender) : nullptr;
}

void incoming::await_attachments(intake& flow, arrival& next) {
  for (std::size_t i = 0; i < next.parts.footer.attachments; ++i) {
    const byte_count size{next.parts.attachment_size(i)};
    buffer& memory = next.more->attachments.emplace_back();
    try {
      memory = buffer::for_overwrite(size);
    } catch (const std::bad_alloc&) {
      next.more->spoilt = {errc::out_of_resources,
                           fmt::format("the receiver has no memory for {} bytes", size.value())};
    }
    const auto number = ++room_.peers[flow.peer].attachments_received;
    auto* op = new operation{room_.node,
                             operation_kind::receive,
                             traffic::control,
                             {attachment_context, flow.peer, number}};
    op->take(loan_of(memory));
    op->watcher = new attachment{room_.office, flow, next};
    ++next.more->missing;
    room_.messages.route(*op);
  }
}

// -- Delivering ----------------------------------------------------------------------------------

void incoming::deliver_ready(intake& flow) {
  while (!flow.held.empty() && flow.held.front().complete()) {
    const std::unique_ptr<arrival> next{&take_front(flow.held)};
    proxy* sender = remote_sender(*next);
    const actor_ptr kept = next->sender;
    deliver(flow, *next);
    if (sender != nullptr && --sender->held_messages == 0)
      bury_if_due(*sender);
  }
}

void incoming::deliver(intake& flow, arrival& next) {
  switch (const auto kind = next.form().kind) {
  case letter_kind::message:
    return deliver_message(flow.peer, next, next.cost != 0 ? receipt{flow, next.cost} : receipt{});
  case letter_kind::service:
    return room_.services.on_message(flow.peer, next.raw->header.word,
                                     opener_.open(flow.peer, next));
  case letter_kind::exited:
    return deliver_exit(flow.peer, next);
  default:
    if (proxy* sender = remote_sender(next); sender != nullptr && next.to)
      sender->mirror_link(next.to, kind == letter_kind::link);
  }
}

void incoming::deliver_message(process_id peer, arrival& next, receipt proof) {
  const auto id = next.id();
  if (id.is_response())
    room_.requests.remove(next.raw->header.tag, id);
  else if (id.is_request() && next.sender && remote_sender(next) == nullptr)
    room_.requests.remove(next.sender->id(), id);
  if (!next.to)
    return bounce_request(next.sender, id, receiver_down());
  auto contents = opener_.open(peer, next);
  if (!contents) [[unlikely]]
    return reject(peer, next, contents.error());
  if (!suits_its_queue(id, *contents)) [[unlikely]]
    return room_.peers.disown(peer);
  std::vector<actor_ptr> stages;
  if (next.parts.footer.stages != 0) [[unlikely]]
    stages.assign(&next.more->actors[1], &next.more->actors[1] + next.parts.footer.stages);
  ++delivered_;
  mailboxes_.deliver(next.to, std::move(next.sender), id, std::move(stages), std::move(*contents),
                     std::move(proof));
}

void incoming::reject(process_id peer, arrival& next, const fault& cause) {
  const error why{cause.code,
                  fmt::format("message from {} to actor {} on rank {}", room_.describe(peer),
                              next.to->id(), index_of(room_.self)),
                  cause.cause, rank_of(peer)};
  if (next.id().is_response())
    enqueue(next.to, next.sender, next.id(), caf::make_message(to_caf(why)));
  else if (next.sender)
    enqueue(next.sender, nullptr, next.id().response_id(), caf::make_message(to_caf(why)));
  else
    room_.reports.dead_letters(why, 1);
}

void incoming::deliver_exit(process_id peer, arrival& next) {
  proxy* actor = room_.imported.find(peer, next.raw->header.word);
  if (actor == nullptr)
    return;
  const actor_ptr kept{actor->ctrl()};
  const auto reason = opener_.open(peer, next);
  if (reason && !holds_just<caf::error>(*reason))
    return room_.peers.disown(peer);
  actor->last_words = reason ? reason->get_as<caf::error>(0) : unknown_exit(reason.error().cause);
  if (actor->held_messages == 0)
    bury_if_due(*actor);
}

void incoming::bury_if_due(proxy& actor) {
  if (auto reason = std::exchange(actor.last_words, std::nullopt))
    room_.imported.bury(actor, {errc::actor_exited, "the actor has exited"}, std::move(*reason));
}

bool incoming::holds_any(process_id peer, caf::actor_id id) const {
  const auto found = intakes_.find({peer, id});
  return found != intakes_.end() && !found->second->held.empty();
}

// -- Credit --------------------------------------------------------------------------------------

void incoming::return_credit(intake& flow) {
  if (!flow.open)
    return;
  const auto consumed = flow.consumed();
  if (consumed != flow.credited)
    room_.peers.note(flow.peer, letter_kind::credit, flow.id,
                     consumed - std::exchange(flow.credited, consumed));
  const auto next_batch = consumed + flow.batch;
  flow.set_alarm(flow.settle_at > consumed ? std::min(flow.settle_at, next_batch) : next_batch);
}

void incoming::settle(process_id peer, caf::actor_id id) {
  if (const auto found = intakes_.find({peer, id}); found != intakes_.end()) {
    found->second->settle_at = found->second->arrived;
    return_credit(*found->second);
  }
}

// -- Ending --------------------------------------------------------------------------------------

// What needs no credit may still wait for attachments. Then the intake stays, for the next proxy.
void incoming::on_forget(process_id peer, caf::actor_id id) {
  const auto found = intakes_.find({peer, id});
  if (found == intakes_.end() || !found->second->held.empty())
    return;
  abandon(*found->second);
  intakes_.erase(found);
}

void incoming::on_peer_gone(process_id peer) {
  for (auto next = intakes_.lower_bound({peer, 0});
       next != intakes_.end() && next->first.first == peer; next = intakes_.erase(next))
    abandon(*next->second);
}

void incoming::close() {
  for (const auto& [key, flow] : std::exchange(intakes_, {}))
    abandon(*flow);
  mailboxes_.clear();
}

void incoming::abandon(intake& flow) {
  last_used_ = nullptr;
  flow.open = false;
  while (!flow.held.empty()) {
    const std::unique_ptr<arrival> lost{&take_front(flow.held)};
    if (proxy* sender = remote_sender(*lost); sender != nullptr && --sender->held_messages == 0)
      bury_if_due(*sender);
  }
}

} // namespace tutti::detail
