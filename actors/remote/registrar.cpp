#include "actors/remote/registrar.hpp"

#include "actors/remote/mail_room.hpp"

#include <fmt/format.h>

namespace tutti::detail {

namespace {

// Calls that time out and are repeated must not pile up letters for a peer that is paused.
constexpr std::size_t most_unanswered_withdrawals = 256;

template <class... Ts>
bool has_form(const caf::message& contents) {
  return contents.match_elements<std::uint8_t, Ts...>();
}

} // namespace

fault wrong_interface(const actor_interface& offered, const actor_interface& wanted) {
  const auto words = [](const actor_interface& of) {
    return of.empty() ? "dynamically typed" : fmt::format("typed as {}", fmt::join(of, "; "));
  };
  return {errc::wrong_interface,
          fmt::format("the actor is {}, but the handle is {}", words(offered), words(wanted))};
}

// -- Asking --------------------------------------------------------------------------------------

actor_query::actor_query(courier& mail, process_id peer, std::string text, caf::message asked,
                         actor_slot into)
    : courier_call(mail, peer, std::move(text)), question(std::move(asked)), fill(into.fill) {
  owner = std::move(into.handle);
}

void actor_query::begin(mail_room& room) {
  room.services.ask(*this);
}

void actor_query::withdraw(mail_room& room) {
  room.services.forget(*this);
}

void registrar::ask(actor_query& op) {
  op.id = new_ticket();
  asked_.try_insert(op.id, &op);
  if (const auto silent = silent_.find(op.address.peer);
      silent != silent_.end() && silent->second.withdrawals >= most_unanswered_withdrawals)
    silent->second.held.insert(op.id);
  else
    send_question(op);
}

void registrar::send_question(actor_query& op) {
  room_.office.later(
      [peer = op.address.peer, ticket = op.id, question = std::move(op.question)](mail_room& room) {
        if (const auto why = room.services.send(peer, ticket, question))
          room.services.on_failed(ticket, peer, *why);
      });
}

void registrar::forget(actor_query& op) {
  asked_.take(op.id);
  silent_peer& state = silent_[op.address.peer];
  if (state.held.erase(op.id) != 0)
    return;
  ++state.withdrawals;
  room_.office.later([peer = op.address.peer, ticket = op.id](mail_room& room) {
    room.services.send(peer, ticket, service_message(service_verb::withdraw));
  });
}

void registrar::on_heard_from(process_id peer) {
  if (const auto silent = silent_.extract(peer))
    for (const std::uint64_t ticket : silent.mapped().held)
      if (actor_query* op = asked_.find(ticket))
        send_question(*op);
}

void registrar::on_failed(std::uint64_t ticket, process_id peer, const fault& why) {
  if (actor_query* op = asked_.take(ticket))
    op->fail(why);
  else
    room_.groups.on_refused(ticket, peer, why);
}

// -- Messages ------------------------------------------------------------------------------------

std::optional<fault> registrar::send(process_id peer, std::uint64_t ticket,
                                     const caf::message& contents) {
  if (peer != room_.self)
    return room_.outbox.send_own(peer, letter_kind::service, ticket, contents);
  room_.office.later(
      [ticket, contents](mail_room& room) { room.services.dispatch(room.self, ticket, contents); });
  return std::nullopt;
}

void registrar::refuse(process_id peer, std::uint64_t ticket, const fault& why) {
  send(peer, ticket,
       service_message(service_verb::failed, static_cast<std::uint8_t>(why.code), why.cause));
}

// Only a spawn has users' types in it, so what cannot be read is a question.
void registrar::on_message(process_id peer, std::uint64_t ticket,
                           const tl::expected<caf::message, fault>& contents) {
  if (!contents)
    refuse(peer, ticket, contents.error());
  else if (!dispatch(peer, ticket, *contents))
    room_.peers.disown(peer);
}

bool registrar::dispatch(process_id peer, std::uint64_t ticket, const caf::message& contents) {
  using enum service_verb;
  using std::string;
  if (contents.empty() || !contents.match_element<std::uint8_t>(0))
    return false;
  on_heard_from(peer);
  const service_verb verb{contents.get_as<std::uint8_t>(0)};
  if (verb == look_up && has_form<string, actor_interface, bool>(contents)) {
    on_look_up(contents.get_as<string>(1), {peer, ticket, contents.get_as<actor_interface>(2)},
               contents.get_as<bool>(3));
  } else if (verb == spawn && has_form<string, actor_interface, caf::message>(contents)) {
    on_spawn(peer, ticket, contents);
  } else if (verb == subscribe && has_form<string, actor_interface>(contents)) {
    room_.groups.on_subscribe(contents.get_as<string>(1), {peer, ticket},
                              contents.get_as<actor_interface>(2));
  } else if (verb == withdraw) {
    on_withdraw(peer, ticket);
  } else if (verb == found && has_form<actor_ptr>(contents)) {
    if (actor_query* op = asked_.take(ticket)) {
      op->fill(*op->owner, actor_ptr{contents.get_as<actor_ptr>(1)});
      op->succeed();
    }
  } else if (verb == failed && has_form<std::uint8_t, string>(contents)) {
    on_failed(ticket, peer, {errc{contents.get_as<std::uint8_t>(1)}, contents.get_as<string>(2)});
  } else if (verb == joined && has_form<std::uint32_t, actor_ptr>(contents)) {
    room_.groups.on_seat(ticket, {peer, contents.get_as<std::uint32_t>(1)},
                         contents.get_as<actor_ptr>(2));
  } else if (verb == left && has_form<std::uint32_t>(contents)) {
    room_.groups.on_seat(ticket, {peer, contents.get_as<std::uint32_t>(1)}, nullptr);
  } else if (verb == listed) {
    room_.groups.on_listed(ticket, peer);
  } else {
    return verb == withdrawn;
  }
  return true;
}

// -- Answering -----------------------------------------------------------------------------------

void registrar::on_look_up(const std::string& name, waiting_lookup asker, bool waits) {
  const auto entry = room_.office.names.find(name);
  if (!entry && waits)
    waiting_.emplace(name, std::move(asker));
  else if (!entry)
    refuse(asker.peer, asker.ticket, {errc::not_found, "no actor has that name"});
  else if (!serves(room_.office.system, entry->interface, asker.wanted))
    refuse(asker.peer, asker.ticket, wrong_interface(entry->interface, asker.wanted));
  else
    send(asker.peer, asker.ticket, service_message(service_verb::found, entry->actor));
}

void registrar::on_published(const std::string& name) {
  for (auto left = waiting_.count(name); left > 0; --left)
    on_look_up(name, std::move(waiting_.extract(waiting_.lower_bound(name)).mapped()), true);
}

void registrar::on_spawn(process_id peer, std::uint64_t ticket, const caf::message& order) {
  const auto made = spawn_by_name(room_.office.system, order.get_as<std::string>(1),
                                  order.get_as<caf::message>(3), order.get_as<actor_interface>(2));
  if (!made)
    return refuse(peer, ticket, {made.error().first, made.error().second});
  // It may exit before its handle is serialised.
  room_.exported.enlist(*made);
  send(peer, ticket, service_message(service_verb::found, *made));
}

void registrar::on_withdraw(process_id peer, std::uint64_t ticket) {
  std::erase_if(waiting_, [&](const auto& each) {
    return each.second.peer == peer && each.second.ticket == ticket;
  });
  room_.groups.on_unsubscribe({peer, ticket});
  send(peer, ticket, service_message(service_verb::withdrawn));
}

// -- Ending --------------------------------------------------------------------------------------

void registrar::on_peer_gone(process_id peer, const fault& why) {
  std::erase_if(waiting_, [peer](const auto& each) { return each.second.peer == peer; });
  silent_.erase(peer);
  for (const actor_query* op : asked_.values())
    if (op->address.peer == peer)
      asked_.take(op->id)->fail(why);
}

void registrar::close(const fault& why) {
  waiting_.clear();
  for (const actor_query* op : asked_.values())
    asked_.take(op->id)->fail(why);
}

} // namespace tutti::detail
