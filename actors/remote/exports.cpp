#include "actors/remote/exports.hpp"

namespace tutti::detail {

namespace {

exports::entry::holder& holder_in(exports::entry& known, process_id peer) {
  const auto found = std::ranges::find(known.holders, peer, &exports::entry::holder::peer);
  return found != known.holders.end() ? *found
                                      : known.holders.emplace_back(exports::entry::holder{peer, 0});
}

void remove_holder(exports::entry& known, process_id peer) {
  known.holders.erase(known.holders.begin() + (&holder_in(known, peer) - known.holders.data()));
}

} // namespace

exports::entry& exports::find_or_add(const actor_ptr& actor) {
  const auto [found, fresh] = entries_.try_emplace(actor->id());
  if (fresh) {
    found->second.address = actor.get();
    // This is put off, since whoever sent the message may hold the actor's lock.
    context_.later([this, actor] {
      actor->get()->attach_functor(
          [this, weak = context_.weak_from_this(), id = actor->id()](const caf::error& reason) {
            if (const auto context = weak.lock())
              context->later([this, id, reason] { on_exit_(id, reason); });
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

bool exports::add_reference(const actor_ptr& actor, process_id peer) {
  entry& known = track(actor);
  if (!known.kept)
    known.kept = actor;
  const auto holders = known.holders.size();
  ++holder_in(known, peer).references;
  if (known.holders.size() != holders && known.name) [[unlikely]]
    tell_name(peer, actor->id(), *known.name);
  return known.exit_reason.has_value();
}

exports::entry& exports::track(const actor_ptr& actor, actor_name::kind from,
                               std::string_view name) {
  entry& known = track(actor);
  if (known.name && known.name->from > from)
    return known;
  known.name = actor_name::make(from, name);
  for (const entry::holder& each : known.holders)
    tell_name(each.peer, actor->id(), *known.name);
  return known;
}

void exports::tell_name(process_id peer, caf::actor_id id, const actor_name& name) {
  auto told = make_control_letter(letter_kind::named, id, static_cast<std::uint64_t>(name.from));
  told->append_bytes(std::as_bytes(std::span{name.text}));
  peers_.send(peer, std::move(told));
}

name_ptr exports::name_of(caf::actor_id id) const {
  const auto found = entries_.find(id);
  return found != entries_.end() ? found->second.name : nullptr;
}

actor_ptr exports::find_receiver(caf::actor_id id) {
  entry* known = entry_of(id);
  if (known == nullptr)
    return registry_.find(id);
  ++known->received;
  return known->kept ? known->kept : known->address.lock();
}

exports::entry* exports::entry_of(caf::actor_id id) {
  const auto found = entries_.find(id);
  return found != entries_.end() ? &found->second : nullptr;
}

caf::error exports::exit_reason(caf::actor_id id) const {
  const auto found = entries_.find(id);
  if (found != entries_.end() && found->second.exit_reason)
    return *found->second.exit_reason;
  return unknown_exit("it had exited before its handle was passed on");
}

bool exports::on_acquire(process_id peer, caf::actor_id id) {
  if (const auto actor = find(id))
    return add_reference(actor, peer);
  entry* known = entry_of(id);
  if (known == nullptr || known->exit_reason)
    return true;
  // The actor is being destroyed, and its holders will be told when `on_exit_` runs.
  holder_in(*known, peer);
  return false;
}

bool exports::on_release(process_id peer, caf::actor_id id, std::uint64_t references) {
  entry* known = entry_of(id);
  if (known == nullptr)
    return false;
  auto& held = holder_in(*known, peer).references;
  held -= std::min(held, references);
  return held == 0;
}

void exports::on_forget(process_id peer, caf::actor_id id) {
  if (entry* known = entry_of(id); known != nullptr && holder_in(*known, peer).references == 0)
    remove_holder(*known, peer);
}

void exports::on_peer_gone(process_id peer) {
  std::vector<caf::actor_id> touched;
  for (auto& [id, known] : entries_) {
    const auto found = std::ranges::find(known.holders, peer, &entry::holder::peer);
    if (found == known.holders.end())
      continue;
    if (found->references != 0)
      touched.push_back(id);
    known.holders.erase(found);
  }
  for (const auto id : touched)
    release_if_unused(id);
}

// Letting go of an actor may run users' code, which may send, so that comes last.
void exports::release_if_unused(caf::actor_id id) {
  const auto found = entries_.find(id);
  if (found == entries_.end() ||
      std::ranges::any_of(found->second.holders, &entry::holder::references))
    return;
  const actor_ptr registered = registry_.find(id);
  if (registered)
    registry_.erase(registered);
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
      registry_.erase(registered);
}

std::uint64_t exports::kept() const {
  return std::ranges::count_if(entries_,
                               [](const auto& each) { return each.second.kept != nullptr; });
}

} // namespace tutti::detail
