#include "actors/remote/group_desk.hpp"

#include "actors/core/node_context.hpp"
#include "actors/remote/mail_room.hpp"

namespace tutti::detail {

namespace {

// An opening stops waiting for the silent ranks once nobody has answered for a second. That is
// counted in looks, so that a pause of this process is not taken for the silence of the others.
constexpr duration time_between_looks = std::chrono::milliseconds{250};
constexpr int most_quiet_looks = 4;

} // namespace

group_opening::group_opening(courier& mail, std::shared_ptr<group_view> opened, std::size_t members)
    : courier_call(mail, envelope::any_peer, "open the group '" + opened->name + "'"),
      view(std::move(opened)), at_least(members) {}

void group_opening::begin(mail_room& room) {
  room.groups.open(*this);
}

bool group_opening::make_do(mail_room& room) {
  // The first look may have come at once.
  if (quiet_looks < 2 || view->size() < at_least)
    return false;
  room.groups.forget(*this);
  succeed();
  return true;
}

void group_opening::withdraw(mail_room& room) {
  room.groups.forget(*this);
}

group_desk::group_desk(mail_room& room)
    : room_(room), next_look_([this] {
        room_.office.later([](mail_room& open) { open.groups.look_at_openings(); });
      }) {}

// -- Our members ---------------------------------------------------------------------------------

void group_desk::join(const std::string& name, offered_actor newcomer) {
  const auto id = newcomer.actor->id();
  if (seats_.contains({id, name}) || has_exited(*newcomer.actor->get()))
    return;
  room_.exported.enlist(newcomer.actor);
  local_group& group = groups_[name];
  const auto number = group.vacant.empty() ? static_cast<std::uint32_t>(group.members.size())
                                           : group.vacant.extract(group.vacant.begin()).value();
  seats_[{id, name}] = number;
  const offered_actor& member = group.members[number] = std::move(newcomer);
  for (const auto& [who, wanted] : group.subscribers)
    introduce(who, wanted, number, member);
}

void group_desk::leave(const std::string& name, caf::actor_id id) {
  const auto taken = seats_.extract({id, name});
  if (!taken)
    return;
  const auto found = groups_.find(name);
  local_group& group = found->second;
  const auto leaver = group.members.extract(taken.mapped());
  group.vacant.insert(taken.mapped());
  for (const auto& [who, wanted] : group.subscribers)
    room_.services.send(who.first, who.second, service_message(service_verb::left, taken.mapped()));
  if (group.unused())
    groups_.erase(found);
}

void group_desk::on_exit(caf::actor_id id) {
  for (auto next = seats_.lower_bound({id, ""}); next != seats_.end() && next->first.first == id;)
    leave(std::string{(next++)->first.second}, id);
}

void group_desk::on_subscribe(const std::string& name, subscriber who,
                              const actor_interface& wanted) {
  local_group& group = groups_[name];
  group.subscribers[who] = wanted;
  for (const auto& [number, member] : group.members)
    introduce(who, wanted, number, member);
  room_.services.send(who.first, who.second, service_message(service_verb::listed));
}

void group_desk::introduce(subscriber who, const actor_interface& wanted, std::uint32_t number,
                           const offered_actor& member) {
  if (serves(room_.office.system, member.interface, wanted))
    room_.services.send(who.first, who.second,
                        service_message(service_verb::joined, number, member.actor));
  else
    room_.services.refuse(who.first, who.second, wrong_interface(member.interface, wanted));
}

void group_desk::on_unsubscribe(subscriber who) {
  unsubscribe_if([who](subscriber each) { return each == who; });
}

void group_desk::unsubscribe_if(function_ref<bool(subscriber)> gone) {
  for (auto& [name, group] : groups_)
    std::erase_if(group.subscribers, [&](const auto& each) { return gone(each.first); });
  std::erase_if(groups_, [](const auto& each) { return each.second.unused(); });
}

// -- Our views -----------------------------------------------------------------------------------

void group_desk::open(group_opening& op) {
  op.view->ticket = op.id = room_.services.new_ticket();
  subscriptions_[op.id] = {op.view, &op};
  const auto living = room_.node.peers().living();
  op.awaited.insert(living.begin(), living.end());
  if (!next_look_.is_linked())
    room_.loop.start(next_look_, time_between_looks);
  room_.office.later([ticket = op.id, view = op.view, living](mail_room& room) {
    room.groups.send_to(living, ticket,
                        service_message(service_verb::subscribe, view->name, view->wanted));
  });
}

void group_desk::forget(group_opening& op) {
  subscriptions_.at(op.id).opening = nullptr;
}

void group_desk::close_view(std::uint64_t ticket) {
  subscriptions_.erase(ticket);
  send_to(room_.node.peers().living(), ticket, service_message(service_verb::withdraw));
}

// A rank that is gone has no members.
void group_desk::send_to(const std::vector<process_id>& homes, std::uint64_t ticket,
                         const caf::message& contents) {
  for (const process_id home : homes)
    if (room_.services.send(home, ticket, contents))
      on_listed(ticket, home);
}

void group_desk::on_joined(process_id newcomer) {
  for (const auto& [ticket, ours] : subscriptions_)
    if (const auto view = ours.view.lock())
      room_.services.send(newcomer, ticket,
                          service_message(service_verb::subscribe, view->name, view->wanted));
}

void group_desk::on_seat(std::uint64_t ticket, seat place, actor_ptr actor) {
  const auto found = subscriptions_.find(ticket);
  if (const auto view = found != subscriptions_.end() ? found->second.view.lock() : nullptr) {
    view->set(place, std::move(actor));
    finish_if_due(found->second);
  }
}

void group_desk::on_listed(std::uint64_t ticket, process_id peer) {
  const auto found = subscriptions_.find(ticket);
  if (found != subscriptions_.end() && found->second.opening != nullptr) {
    group_opening& op = *found->second.opening;
    if (op.awaited.erase(peer) != 0 && op.quiet_looks <= most_quiet_looks)
      op.quiet_looks = 0;
    finish_if_due(found->second);
  }
}

void group_desk::finish_if_due(subscription& ours) {
  const group_opening* op = ours.opening;
  if (op != nullptr && (op->awaited.empty() || op->quiet_looks > most_quiet_looks) &&
      op->view->size() >= op->at_least)
    std::exchange(ours.opening, nullptr)->succeed();
}

void group_desk::look_at_openings() {
  for (auto& [ticket, ours] : subscriptions_) {
    group_opening* const op = ours.opening;
    if (op == nullptr || op->awaited.empty() || op->quiet_looks > most_quiet_looks)
      continue;
    ++op->quiet_looks;
    if (!next_look_.is_linked())
      room_.loop.start(next_look_, time_between_looks);
    finish_if_due(ours);
  }
}

void group_desk::on_refused(std::uint64_t ticket, process_id peer, const fault& why) {
  const auto found = subscriptions_.find(ticket);
  if (found == subscriptions_.end())
    return;
  const fault placed{why.code, "on " + room_.describe(peer) + ", " + why.cause};
  if (group_opening* op = std::exchange(found->second.opening, nullptr))
    op->fail(placed, rank_of(peer));
  else if (const auto view = found->second.view.lock())
    room_.reports.warn("the group '" + view->name + "' leaves out a member: " + placed.cause);
}

// -- Ending --------------------------------------------------------------------------------------

void group_desk::on_peer_gone(process_id peer) {
  unsubscribe_if([peer](subscriber each) { return each.first == peer; });
  for (const auto& [ticket, ours] : subscriptions_) {
    if (const auto view = ours.view.lock())
      view->remove_if([peer](process_id home) { return home == peer; });
    on_listed(ticket, peer);
  }
}

void group_desk::close(const fault& why) {
  next_look_.stop();
  seats_.clear();
  std::exchange(groups_, {}).clear();
  for (const auto& [ticket, ours] : std::exchange(subscriptions_, {})) {
    if (const auto view = ours.view.lock())
      view->remove_if([](process_id) { return true; });
    if (ours.opening != nullptr)
      ours.opening->fail(why);
  }
}

} // namespace tutti::detail
