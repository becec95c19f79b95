#include "actors/remote/exports.hpp"

#include "actors/remote/mail_room.hpp"

namespace tutti::detail {

namespace {

exports::entry::holder& holder_in(exports::entry& known, process_id peer) {
  const auto found = std::ranges::find(known.holders, peer, &exports::entry::holder::peer);
  return found != known.holders.end() ? *found
                                      : known.holders.emplace_back(exports::entry::holder{peer, 0});
}

bool is_lent(const exports::entry& known) {
  return std::ranges::any_of(known.holders, &exports::entry::holder::loans);
}

void remove_holder(exports::entry& known, process_id peer) {
  known.holders.erase(known.holders.begin() + (&holder_in(known, peer) - known.holders.data()));
}

} // namespace

exports::exports(mail_room& room) : room_(room), registry_(room.office.system) {}

exports::entry& exports::find_or_add(const actor_ptr& actor) {
  const auto [found, fresh] = entries_.try_emplace(actor->id());
  if (fresh) {
    found->second.address = actor.get();
    // Later, since whoever sent the message may hold the actor's lock.
    room_.office.later([actor](mail_room& room) {
      actor->get()->attach_functor(
          [office = room.office.weak_from_this(), id = actor->id()](const caf::error& reason) {
            if (const auto open = office.lock())
              open->later([id, reason](mail_room& at) { at.exported.on_exit(id, reason); });
          });
    });
  }
  return found->second;
}

actor_ptr exports::find(caf::actor_id id) const {
  const auto found = entries_.find(id);
  if (found == entries_.end())
    return registry_.find(id);
  return found->second.kept ? found->second.kept : found->second.address.lock();
}

bool exports::lend(const actor_ptr& actor, process_id peer) {
  entry& known = enlist(actor);
  if (!known.kept)
    known.kept = actor;
  ++holder_in(known, peer).loans;
  return known.exit_reason.has_value();
}

// -- Exits ---------------------------------------------------------------------------------------

void exports::on_exit(caf::actor_id id, const caf::error& reason) {
  const auto found = entries_.find(id);
  if (found == entries_.end())
    return;
  // Its messages come before the news of its end.
  for (const actor_ptr& receiver : std::exchange(found->second.waits_at, {}))
    room_.outbox.send_backlog(proxy::of(receiver));
  found->second.exit_reason = reason;
  for (const auto holders = found->second.holders; const auto& each : holders)
    announce_exit(id, each.peer);
  room_.requests.remove_all_of(id);
  room_.office.names.remove(id);
  room_.groups.on_exit(id);
  tidy(id);
}

void exports::announce_exit_later(caf::actor_id id, process_id peer) {
  room_.office.later([id, peer](mail_room& room) { room.exported.announce_exit(id, peer); });
}

void exports::announce_exit(caf::actor_id id, process_id peer) {
  const auto tell = [&](caf::error reason) {
    return room_.outbox.send_own(peer, letter_kind::exited, id,
                                 caf::make_message(std::move(reason)));
  };
  if (const auto failure = tell(exit_reason(id)); failure && failure->code == errc::bad_type)
    tell(unknown_exit(failure->cause));
}

caf::error exports::exit_reason(caf::actor_id id) const {
  const auto found = entries_.find(id);
  if (found != entries_.end() && found->second.exit_reason)
    return *found->second.exit_reason;
  return unknown_exit("it had exited before its handle was passed on");
}

// -- Loans ---------------------------------------------------------------------------------------

void exports::on_acquire(process_id peer, caf::actor_id id) {
  if (const auto actor = find(id)) {
    if (lend(actor, peer))
      announce_exit(id, peer);
  } else if (const auto found = entries_.find(id);
             found != entries_.end() && !found->second.exit_reason) {
    // It is being destroyed, and we are about to hear.
    holder_in(found->second, peer);
  } else {
    announce_exit(id, peer);
  }
}

void exports::on_release(process_id peer, caf::actor_id id, std::uint64_t loans) {
  const auto found = entries_.find(id);
  if (found == entries_.end())
    return;
  auto& held = holder_in(found->second, peer).loans;
  held -= std::min(held, loans);
  if (held == 0 && !room_.inbox.holds_any(peer, id))
    room_.requests.on_dropped(id, peer);
  tidy(id);
}

void exports::on_forget(process_id peer, caf::actor_id id) {
  const auto found = entries_.find(id);
  if (found != entries_.end() && holder_in(found->second, peer).loans == 0)
    remove_holder(found->second, peer);
}

void exports::on_peer_gone(process_id peer) {
  std::vector<caf::actor_id> touched;
  for (auto& [id, known] : entries_) {
    if (holder_in(known, peer).loans != 0)
      touched.push_back(id);
    remove_holder(known, peer);
  }
  for (const auto id : touched)
    tidy(id);
}

// Letting go of an actor may run users' code, which may send, so that comes last.
void exports::tidy(caf::actor_id id) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || is_lent(found->second))
    return;
  const actor_ptr registered = registry_.find(id);
  if (registered)
    registry_.strike(registered);
  const actor_ptr released = std::move(found->second.kept);
  if (found->second.exit_reason && found->second.backlogged == 0) {
    last_used_ = nullptr;
    entries_.erase(found);
  }
}

void exports::close() {
  last_used_ = nullptr;
  for (const auto& [id, known] : std::exchange(entries_, {}))
    if (const actor_ptr registered = registry_.find(id))
      registry_.strike(registered);
}

std::uint64_t exports::kept() const {
  return std::ranges::count_if(entries_,
                               [](const auto& each) { return each.second.kept != nullptr; });
}

} // namespace tutti::detail
