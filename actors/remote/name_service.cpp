#include "actors/remote/name_service.hpp"

#include "actors/core/pending_list.hpp"

namespace tutti::detail {

namespace {

// Calls that time out and are repeated must not pile up letters for a peer that is paused.
constexpr std::size_t most_unanswered_withdrawals = 256;

} // namespace

// -- Asking --------------------------------------------------------------------------------------

name_service::query::query(node_context& node, name_service& service, process_id peer,
                           std::string text, caf::message asked, actor_slot into)
    : courier_call(node, peer, std::move(text)), names(service), question(std::move(asked)),
      fill(into.fill) {
  owner = std::move(into.handle);
}

void name_service::ask(query& op) {
  op.id = sender_.new_call_id();
  asked_.try_insert(op.id, &op);
  if (const auto silent = silent_.find(op.address.peer);
      silent != silent_.end() && silent->second.withdrawals >= most_unanswered_withdrawals)
    silent->second.held.insert(op.id);
  else
    send_question(op);
}

void name_service::send_question(query& op) {
  context_.later(
      [this, peer = op.address.peer, call_id = op.id, question = std::move(op.question)] {
        if (const auto why = sender_.send(peer, call_id, question))
          on_failed(call_id, *why);
      });
}

void name_service::forget(query& op) {
  asked_.take(op.id);
  silent_peer& state = silent_[op.address.peer];
  if (state.held.erase(op.id) != 0)
    return;
  ++state.withdrawals;
  context_.later([this, peer = op.address.peer, call_id = op.id] {
    sender_.send(peer, call_id, service_message(service_verb::withdraw));
  });
}

void name_service::on_heard_from(process_id peer) {
  if (const auto silent = silent_.extract(peer))
    for (const std::uint64_t call_id : silent.mapped().held)
      if (query* op = asked_.find(call_id))
        send_question(*op);
}

void name_service::on_found(std::uint64_t call_id, actor_ptr actor) {
  if (query* op = asked_.take(call_id)) {
    op->fill(*op->owner, std::move(actor));
    op->succeed();
  }
}

bool name_service::on_failed(std::uint64_t call_id, const fault& why) {
  query* op = asked_.take(call_id);
  if (op != nullptr)
    op->fail(why);
  return op != nullptr;
}

// -- Answering -----------------------------------------------------------------------------------

void name_service::on_look_up(const std::string& name, lookup call, bool waits) {
  if (before_look_up)
    before_look_up(name);
  const auto entry = registry_.find(name);
  if (!entry && waits)
    waiting_.emplace(name, std::move(call));
  else if (!entry)
    sender_.refuse(call.peer, call.call_id, {errc::not_found, "no actor has that name"});
  else if (!serves(context_.system, entry->interface, call.wanted))
    sender_.refuse(call.peer, call.call_id, wrong_interface(entry->interface, call.wanted));
  else
    sender_.send(call.peer, call.call_id, service_message(service_verb::found, entry->actor));
}

void name_service::on_published(const std::string& name, const actor_ptr& actor) {
  if (exports_.track(actor, actor_name::kind::published, name).exit_reason)
    registry_.remove(actor->id());
  for (auto left = waiting_.count(name); left > 0; --left)
    on_look_up(name, std::move(waiting_.extract(waiting_.lower_bound(name)).mapped()), true);
}

void name_service::on_spawn(process_id peer, std::uint64_t call_id, const caf::message& order) {
  const auto made = spawn_by_name(context_.system, order.get_as<std::string>(1),
                                  order.get_as<caf::message>(3), order.get_as<actor_interface>(2));
  if (!made)
    return sender_.refuse(peer, call_id, {made.error().first, made.error().second});
  // The actor may exit before its handle is serialised, and its exit reason must be known then.
  exports_.track(*made, actor_name::kind::type, order.get_as<std::string>(1));
  sender_.send(peer, call_id, service_message(service_verb::found, *made));
}

void name_service::on_withdraw(process_id peer, std::uint64_t call_id) {
  std::erase_if(waiting_, [&](const auto& each) {
    return each.second.peer == peer && each.second.call_id == call_id;
  });
}

// -- Ending --------------------------------------------------------------------------------------

void name_service::on_peer_gone(process_id peer, const fault& why) {
  std::erase_if(waiting_, [peer](const auto& each) { return each.second.peer == peer; });
  silent_.erase(peer);
  for (const query* op : asked_.values())
    if (op->address.peer == peer)
      asked_.take(op->id)->fail(why);
}

void name_service::close(const fault& why) {
  waiting_.clear();
  for (const query* op : asked_.values())
    asked_.take(op->id)->fail(why);
}

void name_service::list_pending(pending_list& out) const {
  for (const query* each : asked_.values())
    out.add({each->what, "to answer", {each->address.peer}});
}

} // namespace tutti::detail
