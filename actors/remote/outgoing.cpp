#include "actors/remote/outgoing.hpp"

namespace tutti::detail {

// Finds the actors that a packet names, and writes their homes into it.
void outgoing::resolve(packet& next) {
  auto& actors = next.more->actors;
  actors.resize(next.more->actor_count);
  for (std::size_t i = 0; i < actors.size(); ++i) {
    const named_actor name = next.named(i);
    if (origin{name.origin} == context_.own_origin) {
      next.set_home(i, node_.self());
      actors[i] = i == 0                          ? next.sender
                  : i <= next.more->stages.size() ? next.more->stages[i - 1]
                                                  : exports_.find(name.id);
      if (actors[i])
        exports_.track(actors[i]);
    } else if (proxy* known = imports_.find({origin{name.origin}, name.id})) {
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
  if (!to.flow.backlog.empty() || to.window_is_full()) [[unlikely]] {
    if (next->cost == 0)
      send_backlog(to);
    else if (!next->id().is_urgent_message())
      return enter_backlog(to, std::move(next));
  }
  transmit(to.home(), std::move(next));
}

void outgoing::enter_backlog(proxy& to, std::unique_ptr<packet> next) {
  if (context_.is_local(next->sender)) {
    auto& sender = exports_.track(next->sender);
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
  if (context_.is_local(next->sender))
    if (auto& sender = exports_.track(next->sender); --sender.backlogged == 0)
      sender.waits_at.clear();
  return next;
}

void outgoing::send_backlog(proxy& to) {
  while (!to.flow.backlog.empty())
    transmit(to.home(), leave_backlog(to));
}

void outgoing::on_credit(proxy& from, std::uint64_t consumed, std::uint64_t set_aside) {
  consumed = std::min(consumed, from.flow.in_flight);
  from.flow.in_flight -= consumed;
  from.count_consumed(consumed, std::min(set_aside, from.flow.in_flight));
  while (!from.flow.backlog.empty() && !from.window_is_full())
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

std::optional<fault> outgoing::send_internal(process_id peer, letter_kind kind, std::uint64_t word,
                                             const caf::message& contents) {
  if (const auto& gone = peers_[peer].gone)
    return gone;
  auto made = std::make_unique<packet>();
  made->header.word = word;
  const bool shares = peers_.sharing_address(peer).has_value();
  // Only the arguments of a spawn are of users' types.
  std::optional<user_code> scope;
  if (contents.match_element<caf::message>(contents.size() - 1))
    scope.emplace("an inspect function");
  auto encoded = made->fill(context_, {kind}, shares, contents);
  scope.reset();
  if (!encoded) {
    discard(std::move(made));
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
    flow.credit_requested = false;
  }
  const auto* kind = log_.note_sent(next->form(), next->bytes());
  if (kind != nullptr) {
    ++proxy::of(next->to).flow.sent;
    if (next->sender && next->is_request())
      track_request(*next, peer, kind->first);
  }
  if (log_.traces()) [[unlikely]]
    draw(peer, *next, kind);
  if (next->more) [[unlikely]]
    transmit_full(peer, *next);
  else if (next->sender)
    add_reference(next->sender, peer);
  next->to = next->sender = nullptr;
  ++sent_;
  peers_.send(peer, std::move(next));
}

void outgoing::transmit_full(process_id peer, packet& next) {
  for (std::size_t i = 0; i < next.more->actor_count; ++i) {
    const actor_ptr& actor = next.more->actors[i];
    const named_actor name = next.named(i);
    if (name.home != number_of(node_.self())) {
      if (actor && name.home != number_of(peer))
        imports_.pass_on(proxy::of(actor), peer);
    } else if (actor) {
      add_reference(actor, peer);
    } else {
      announce_exit_later(name.id, peer);
    }
  }
  auto& [buffers, shares, is_closed] = next.more->attachments;
  for (buffer& each : buffers) {
    const bool shared = shares && each.is_shared();
    attachments_.send(peer, std::move(each), shared);
  }
  next.more->stages.push_back(std::move(next.sender));
  release_later(std::move(next.more));
}

void outgoing::draw(process_id peer, const packet& next, const message_kinds::kind* kind) {
  std::string sender;
  if (context_.is_local(next.sender))
    sender = describe_actor(next.sender->id(), exports_.name_of(next.sender->id()));
  else if (const auto* remote = next.sender ? dynamic_cast<proxy*>(next.sender->get()) : nullptr)
    sender = remote->describe();
  log_.draw(true, peer, next, kind, sender, next.to ? proxy::of(next.to).describe() : "");
}

void outgoing::track_request(const packet& next, process_id peer, const std::string& types) {
  if (context_.is_local(next.sender))
    return requests_.add(next.sender, next.id(), peer,
                         {next.to->id(), proxy::of(next.to).known_name(), &types});
  if (const process_id requester = proxy::of(next.sender).home(); requester != peer) {
    auto control = make_control_letter(letter_kind::delegated, next.sender->id(), next.header.word);
    control->append(peer);
    peers_.send(requester, std::move(control));
  }
}

void outgoing::add_reference(const actor_ptr& actor, process_id peer) {
  if (exports_.add_reference(actor, peer)) [[unlikely]]
    announce_exit_later(actor->id(), peer);
}

// -- Exits ---------------------------------------------------------------------------------------

bool outgoing::on_local_exit(caf::actor_id id, const caf::error& reason) {
  exports::entry* known = exports_.entry_of(id);
  if (known == nullptr)
    return false;
  // The actor's own messages must arrive before the news of its exit.
  for (const actor_ptr& receiver : std::exchange(known->waits_at, {}))
    send_backlog(proxy::of(receiver));
  known->exit_reason = reason;
  for (const auto holders = known->holders; const auto& each : holders)
    announce_exit(id, each.peer);
  return true;
}

// The news then follows the packet that is being sent, which makes the peer's proxy.
void outgoing::announce_exit_later(caf::actor_id id, process_id peer) {
  context_.later([this, id, peer] { announce_exit(id, peer); });
}

void outgoing::announce_exit(caf::actor_id id, process_id peer) {
  const auto tell = [&](caf::error reason) {
    return send_internal(peer, letter_kind::exited, id, caf::make_message(std::move(reason)));
  };
  if (const auto failure = tell(exports_.exit_reason(id));
      failure && failure->code == errc::bad_type)
    tell(unknown_exit(failure->cause));
}

void outgoing::end_flow(proxy& to, const fault& why) {
  if (to.ended())
    return;
  to.end(why);
  while (!to.flow.backlog.empty())
    drop(leave_backlog(to));
  answer_waiters(to);
}

void outgoing::terminate(proxy& actor, const fault& why, caf::error reason) {
  const actor_ptr kept{actor.ctrl()};
  end_flow(actor, why);
  actor.signal_exit(std::move(reason));
}

// -- Dropping ------------------------------------------------------------------------------------

// Dropping a handle may run users' code, so these do it in callbacks.

void outgoing::release_later(std::unique_ptr<packet::extras> more) {
  context_.later_even_if_closed([this, more = std::move(more)](bool open) {
    for (const actor_ptr& each : more->actors)
      if (open && context_.is_local(each))
        exports_.release_if_unused(each->id());
  });
}

void outgoing::discard(std::unique_ptr<packet> failed) {
  if (!failed->names_actors())
    return;
  context_.later_even_if_closed([this, failed = std::move(failed)](bool open) {
    if (open) {
      resolve(*failed);
      release_later(std::move(failed->more));
    }
  });
}

void outgoing::drop(std::unique_ptr<packet> undeliverable) {
  if (undeliverable->more)
    release_later(std::move(undeliverable->more));
  context_.later_even_if_closed([this, lost = std::move(undeliverable)](bool open) {
    if (lost->is_request())
      bounce_request(lost->sender, lost->id(), proxy::of(lost->to).error_after_end());
    if (open && context_.is_local(lost->sender))
      exports_.release_if_unused(lost->sender->id());
  });
}

} // namespace tutti::detail
