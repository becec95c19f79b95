#include "actors/remote/outgoing.hpp"

#include "actors/core/node_context.hpp"
#include "actors/remote/mail_room.hpp"

namespace tutti::detail {

namespace {

// The proxy outlives the packet, and so does its office.
void arrive(void* subject) {
  std::unique_ptr<packet> next{static_cast<packet*>(subject)};
  post_office& office = proxy::of(next->to).office();
  if (mail_room* room = office.room()) [[likely]] {
    room->actor.post<courier::outbound>(std::move(next));
    return room->loop.run_if_next(room->actor);
  }
  office.later_even_if_closed([next = std::move(next)](mail_room*) {
    if (next->is_request())
      bounce_request(next->sender, next->id(), proxy::of(next->to).answer_after_end());
  });
}

} // namespace

void outgoing::submit(post_office& office, std::unique_ptr<packet> next) {
  office.threads().submit({arrive, next.release()});
}

void outgoing::discard(post_office& office, std::unique_ptr<packet> spoilt) {
  if (spoilt->names_actors()) {
    office.later([spoilt = std::move(spoilt)](mail_room& room) {
      room.outbox.resolve(*spoilt);
      room.outbox.let_go(std::move(spoilt->more));
    });
  }
}

void outgoing::resolve(packet& next) {
  auto& actors = next.more->actors;
  actors.resize(next.more->actor_count);
  for (std::size_t i = 0; i < actors.size(); ++i) {
    const named_actor name = next.named(i);
    if (origin{name.origin} == room_.office.self) {
      next.set_home(i, room_.self);
      actors[i] = i == 0                          ? next.sender
                  : i <= next.more->stages.size() ? next.more->stages[i - 1]
                                                  : room_.exported.find(name.id);
      if (actors[i])
        room_.exported.enlist(actors[i]);
    } else if (proxy* known = room_.imported.find({origin{name.origin}, name.id})) {
      next.set_home(i, known->home());
      actors[i] = known->ctrl();
    }
  }
}

// -- Flow control --------------------------------------------------------------------------------

void outgoing::accept(std::unique_ptr<packet> next) {
  proxy& to = proxy::of(next->to);
  if (next->more) [[unlikely]]
    resolve(*next);
  if (to.ended()) [[unlikely]]
    return drop(std::move(next));
  if (!to.flow.backlog.empty() || to.flow.in_flight >= room_.office.limits.window) [[unlikely]] {
    if (next->cost == 0)
      send_backlog(to);
    else if (!next->id().is_urgent_message())
      return enter_backlog(to, std::move(next));
  }
  transmit(to.home(), std::move(next));
}

void outgoing::enter_backlog(proxy& to, std::unique_ptr<packet> next) {
  if (room_.office.is_local(next->sender)) {
    auto& sender = room_.exported.enlist(next->sender);
    ++sender.backlogged;
    if (!sender.waits_at.contains(next->to))
      sender.waits_at.insert(next->to);
  }
  ++backlogged_;
  ++waiting_;
  to.flow.backlog.push_back(*next.release());
}

std::unique_ptr<packet> outgoing::leave_backlog(proxy& to) {
  std::unique_ptr<packet> next{&take_front(to.flow.backlog)};
  --waiting_;
  if (room_.office.is_local(next->sender))
    if (auto& sender = room_.exported.enlist(next->sender); --sender.backlogged == 0)
      sender.waits_at.clear();
  return next;
}

void outgoing::send_backlog(proxy& to) {
  while (!to.flow.backlog.empty())
    transmit(to.home(), leave_backlog(to));
}

void outgoing::on_credit(proxy& from, std::uint64_t consumed) {
  consumed = std::min(consumed, from.flow.in_flight);
  from.flow.in_flight -= consumed;
  from.count_consumed(consumed);
  while (!from.flow.backlog.empty() && from.flow.in_flight < room_.office.limits.window)
    transmit(from.home(), leave_backlog(from));
  answer_waiters(from);
}

void outgoing::await_room(operation& op, proxy& to) {
  to.flow.awaiting_room.push_back(op);
  answer_waiters(to);
}

void outgoing::answer_waiters(proxy& at) {
  for (auto& waiters = at.flow.awaiting_room; !waiters.empty();) {
    if (at.ended())
      take_front(waiters).fail(at.cause_of_end());
    else if (at.overflowed())
      take_front(waiters).fail(at.overflow());
    else if (at.has_room())
      take_front(waiters).succeed();
    else
      return;
  }
}

// -- Transmitting --------------------------------------------------------------------------------

std::optional<fault> outgoing::send_own(process_id peer, letter_kind kind, std::uint64_t word,
                                        const caf::message& contents) {
  if (const auto& gone = room_.peers[peer].gone)
    return gone;
  auto made = std::make_unique<packet>();
  made->header.word = word;
  // Only the arguments of a spawn are of users' types.
  std::optional<user_code> scope;
  if (contents.match_element<caf::message>(contents.size() - 1))
    scope.emplace("an inspect function");
  auto encoded = made->fill(room_.office, {kind}, contents);
  scope.reset();
  if (!encoded) {
    discard(room_.office, std::move(made));
    return fault{errc::bad_type, std::move(encoded.error())};
  }
  if (made->more)
    resolve(*made);
  transmit(peer, std::move(made));
  return std::nullopt;
}

// None of the handles that this drops is the last: `imports` and `exports` hold one each.
void outgoing::transmit(process_id peer, std::unique_ptr<packet> next) {
  if (next->cost != 0) {
    auto& flow = proxy::of(next->to).flow;
    flow.in_flight += next->cost;
    flow.settling = false;
  }
  if (next->sender && next->is_request())
    track_request(*next, peer);
  if (next->more) [[unlikely]]
    transmit_full(peer, *next);
  else if (next->sender)
    lend(next->sender, peer);
  next->to = next->sender = nullptr;
  ++sent_;
  room_.peers.send(peer, std::move(next));
}

void outgoing::transmit_full(process_id peer, packet& next) {
  for (std::size_t i = 0; i < next.more->actor_count; ++i) {
    const actor_ptr& actor = next.more->actors[i];
    const named_actor name = next.named(i);
    if (name.home != number_of(room_.self)) {
      if (actor && name.home != number_of(peer))
        room_.imported.pass_on(proxy::of(actor), peer);
    } else if (actor) {
      lend(actor, peer);
    } else {
      room_.exported.announce_exit_later(name.id, peer);
    }
  }
  for (buffer& each : next.more->attachments)
    send_attachment(peer, std::move(each));
  next.more->stages.push_back(std::move(next.sender));
  let_go(std::move(next.more));
}

void outgoing::track_request(const packet& next, process_id peer) {
  if (room_.office.is_local(next.sender))
    return room_.requests.add(next.sender, next.id(), peer);
  if (const process_id asker = proxy::of(next.sender).home(); asker != peer) {
    auto note = make_note(letter_kind::delegated, next.sender->id(), next.header.word);
    note->append(peer);
    room_.peers.send(asker, std::move(note));
  }
}

void outgoing::lend(const actor_ptr& actor, process_id peer) {
  if (room_.exported.lend(actor, peer)) [[unlikely]]
    room_.exported.announce_exit_later(actor->id(), peer);
}

// Synchronous, so that it moves by rendezvous and takes no room in the receiver's pool.
void outgoing::send_attachment(process_id peer, buffer data) {
  auto* op = new operation{room_.node,
                           operation_kind::synchronous_send,
                           traffic::control,
                           {attachment_context, peer, ++room_.peers[peer].attachments_sent}};
  op->take(loan_of(std::move(data)));
  op->watcher = &unheeded();
  room_.messages.route(*op);
}

// -- Dropping ------------------------------------------------------------------------------------

void outgoing::let_go(std::unique_ptr<packet::extras> more) {
  room_.office.later_even_if_closed([more = std::move(more)](mail_room* room) {
    for (const actor_ptr& each : more->actors)
      if (room != nullptr && room->office.is_local(each))
        room->exported.tidy(each->id());
  });
}

void outgoing::drop(std::unique_ptr<packet> undeliverable) {
  if (undeliverable->more)
    let_go(std::move(undeliverable->more));
  room_.office.later_even_if_closed([lost = std::move(undeliverable)](mail_room* room) {
    if (lost->is_request())
      bounce_request(lost->sender, lost->id(), proxy::of(lost->to).answer_after_end());
    if (room != nullptr && room->office.is_local(lost->sender))
      room->exported.tidy(lost->sender->id());
  });
}

void outgoing::fail_waiting(proxy& at) {
  while (!at.flow.backlog.empty())
    drop(leave_backlog(at));
  answer_waiters(at);
}

} // namespace tutti::detail
