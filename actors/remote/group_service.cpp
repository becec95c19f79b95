#include "actors/remote/group_service.hpp"

#include "actors/core/pending_list.hpp"

namespace tutti::detail {

namespace {

// An opening stops waiting for the silent ranks once nobody has answered for a second. That is
// counted in ticks, so that a pause of this process is not taken for the silence of the others.
constexpr duration tick_interval = std::chrono::milliseconds{250};
constexpr int most_quiet_ticks = 4;

} // namespace

group_service::group_opening::group_opening(group_service& service,
                                            std::shared_ptr<group_view> opened, std::size_t members)
    : courier_call(service.node_, envelope::any_peer, "open the group '" + opened->name + "'"),
      groups(service), view(std::move(opened)), at_least(members) {}

bool group_service::group_opening::succeed_at_deadline() {
  // The first tick may have come at once, so only the second shows that a rank is silent.
  if (quiet_ticks < 2 || view->size() < at_least)
    return false;
  withdraw();
  succeed();
  return true;
}

// -- Our members ---------------------------------------------------------------------------------

void group_service::join(const std::string& name, offered_actor added) {
  const auto id = added.actor->id();
  if (slots_.contains({id, name}) || has_exited(*added.actor->get()))
    return;
  exports_.track(added.actor, actor_name::kind::group, name);
  local_group& group = groups_[name];
  const auto number = group.free_slots.empty()
                          ? static_cast<std::uint32_t>(group.members.size())
                          : group.free_slots.extract(group.free_slots.begin()).value();
  slots_[{id, name}] = number;
  const offered_actor& member = group.members[number] = std::move(added);
  for (const auto& [who, wanted] : group.subscribers)
    announce_member(who, wanted, number, member);
}

void group_service::leave(const std::string& name, caf::actor_id id) {
  const auto taken = slots_.extract({id, name});
  if (!taken)
    return;
  const auto found = groups_.find(name);
  local_group& group = found->second;
  const auto removed = group.members.extract(taken.mapped());
  group.free_slots.insert(taken.mapped());
  for (const auto& [who, wanted] : group.subscribers)
    sender_.send(who.first, who.second, service_message(service_verb::left, taken.mapped()));
  if (group.unused())
    groups_.erase(found);
}

void group_service::on_exit(caf::actor_id id) {
  for (auto next = slots_.lower_bound({id, ""}); next != slots_.end() && next->first.first == id;)
    leave(std::string{(next++)->first.second}, id);
}

void group_service::on_subscribe(const std::string& name, subscriber who,
                                 const actor_interface& wanted) {
  local_group& group = groups_[name];
  group.subscribers[who] = wanted;
  for (const auto& [number, member] : group.members)
    announce_member(who, wanted, number, member);
  sender_.send(who.first, who.second, service_message(service_verb::listed));
}

void group_service::announce_member(subscriber who, const actor_interface& wanted,
                                    std::uint32_t number, const offered_actor& member) {
  if (serves(context_.system, member.interface, wanted))
    sender_.send(who.first, who.second,
                 service_message(service_verb::joined, number, member.actor));
  else
    sender_.refuse(who.first, who.second, wrong_interface(member.interface, wanted));
}

void group_service::on_unsubscribe(subscriber who) {
  unsubscribe_if([who](subscriber each) { return each == who; });
}

void group_service::unsubscribe_if(function_ref<bool(subscriber)> gone) {
  for (auto& [name, group] : groups_)
    std::erase_if(group.subscribers, [&](const auto& each) { return gone(each.first); });
  std::erase_if(groups_, [](const auto& each) { return each.second.unused(); });
}

// -- Our views -----------------------------------------------------------------------------------

std::shared_ptr<group_view> group_service::make_view(std::string name, actor_interface wanted) {
  return std::make_shared<group_view>(
      std::move(name), std::move(wanted),
      [this, context = context_.shared_from_this()](std::uint64_t call_id) {
        context->later([this, call_id] { close_view(call_id); });
      });
}

void group_service::open(group_opening& op) {
  op.view->call_id = op.id = sender_.new_call_id();
  subscriptions_[op.id] = {op.view, &op};
  const auto living = node_.peers().living();
  op.awaited.insert(living.begin(), living.end());
  if (!tick_.is_linked())
    node_.loop().start(tick_, tick_interval);
  context_.later([this, call_id = op.id, view = op.view, living] {
    send_to(living, call_id, service_message(service_verb::subscribe, view->name, view->wanted));
  });
}

void group_service::close_view(std::uint64_t call_id) {
  subscriptions_.erase(call_id);
  send_to(node_.peers().living(), call_id, service_message(service_verb::withdraw));
}

// A rank that is gone has no members.
void group_service::send_to(const std::vector<process_id>& homes, std::uint64_t call_id,
                            const caf::message& contents) {
  for (const process_id home : homes)
    if (sender_.send(home, call_id, contents))
      on_listed(call_id, home);
}

void group_service::on_joined(process_id peer) {
  for (const auto& [call_id, ours] : subscriptions_)
    if (const auto view = ours.view.lock())
      sender_.send(peer, call_id,
                   service_message(service_verb::subscribe, view->name, view->wanted));
}

void group_service::on_slot(std::uint64_t call_id, group_slot slot, actor_ptr actor) {
  const auto found = subscriptions_.find(call_id);
  if (const auto view = found != subscriptions_.end() ? found->second.view.lock() : nullptr) {
    view->set(slot, std::move(actor));
    finish_if_due(found->second);
  }
}

void group_service::on_listed(std::uint64_t call_id, process_id peer) {
  const auto found = subscriptions_.find(call_id);
  if (found != subscriptions_.end() && found->second.opening != nullptr) {
    group_opening& op = *found->second.opening;
    if (op.awaited.erase(peer) != 0 && op.quiet_ticks <= most_quiet_ticks)
      op.quiet_ticks = 0;
    finish_if_due(found->second);
  }
}

void group_service::finish_if_due(subscription& ours) {
  const group_opening* op = ours.opening;
  if (op != nullptr && (op->awaited.empty() || op->quiet_ticks > most_quiet_ticks) &&
      op->view->size() >= op->at_least)
    std::exchange(ours.opening, nullptr)->succeed();
}

void group_service::on_tick() {
  for (auto& [call_id, ours] : subscriptions_) {
    group_opening* const op = ours.opening;
    if (op == nullptr || op->awaited.empty() || op->quiet_ticks > most_quiet_ticks)
      continue;
    ++op->quiet_ticks;
    if (!tick_.is_linked())
      node_.loop().start(tick_, tick_interval);
    finish_if_due(ours);
  }
}

void group_service::on_refused(std::uint64_t call_id, process_id peer, const fault& why) {
  const auto found = subscriptions_.find(call_id);
  if (found == subscriptions_.end())
    return;
  const fault placed{why.code, "on " + node_.peers().describe(peer) + ", " + why.cause};
  if (group_opening* op = std::exchange(found->second.opening, nullptr))
    op->fail(placed, rank_of(peer));
  else if (const auto view = found->second.view.lock())
    log_.warn("the group '" + view->name + "' leaves out a member: " + placed.cause);
}

// -- Ending --------------------------------------------------------------------------------------

void group_service::on_peer_gone(process_id peer) {
  unsubscribe_if([peer](subscriber each) { return each.first == peer; });
  for (const auto& [call_id, ours] : subscriptions_) {
    if (const auto view = ours.view.lock())
      view->remove_if([peer](process_id home) { return home == peer; });
    on_listed(call_id, peer);
  }
}

void group_service::close(const fault& why) {
  tick_.stop();
  slots_.clear();
  std::exchange(groups_, {}).clear();
  for (const auto& [call_id, ours] : std::exchange(subscriptions_, {})) {
    if (const auto view = ours.view.lock())
      view->remove_if([](process_id) { return true; });
    if (ours.opening != nullptr)
      ours.opening->fail(why);
  }
}

void group_service::list_pending(pending_list& out) const {
  for (const auto& [call_id, each] : subscriptions_) {
    if (each.opening == nullptr)
      continue;
    const auto& silent = each.opening->awaited;
    if (silent.empty())
      out.add({each.opening->what, "to add members", {}, pending_list::need::any_program});
    else
      out.add({each.opening->what, "to list its members",
               std::vector<process_id>(silent.begin(), silent.end()), pending_list::need::pollers});
  }
}

} // namespace tutti::detail
