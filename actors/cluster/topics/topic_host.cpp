#include "actors/cluster/topics/topic_host.hpp"

#include "actors/core/pending_list.hpp"

namespace tutti::detail {

actor_ptr topic_host::add(const std::string& name, const definition& agreed) {
  if (const auto known = state_->names.find(name); known != state_->names.end())
    return known->second.port;
  const std::string hub_name = "tutti.topic/" + name;
  const auto port = forwarding_actor::make<member_topic>(
      context_->system, context_, name,
      member_topic::hooks{std::bind_front(&topic_host::announce_demand, this, name),
                          [this, name] { link_.report({note::verb::publishing, name}); },
                          [this, name, hub_name](process_id member) {
                            context_->look_up(
                                agent_, member, hub_name,
                                std::bind_front(&member_topic::set_hub, &port_of(name), member));
                          }});
  std::unique_lock lock{state_->mutex};
  if (state_->closed)
    return nullptr;
  state_->names[name] = {port, agreed};
  lock.unlock();
  static_cast<void>(publish(context_->mail, hub_name, member_topic::of(port).hub().ctrl(), {}));
  return port;
}

void topic_host::announce_demand(const std::string& name, const promise& end) {
  const note news{
      .what = note::verb::subscribe, .name = name, .wants = port_of(name).hub().wanted()};
  if (!end.is_awaited())
    return link_.report(news);
  // A new coordinator is asked again, with a demand that may be out of date by then.
  link_.ask({news, end, [this, name, end](const note&) {
               announce_demand(name, {});
               end.succeed();
             }});
}

void topic_host::declare_all() {
  for (const auto& [name, each] : state_->names) {
    link_.report({.what = note::verb::declare, .name = name, .defined = each.defined});
    announce_demand(name, {});
    if (port_of(name).publishes())
      link_.report({note::verb::publishing, name});
  }
}

void topic_host::obey(const note& order) {
  if (!state_->names.contains(order.name))
    return;
  port_of(order.name).set_demands(order.demands, order.what == note::verb::all_demands);
  link_.report({.what = note::verb::seen, .name = order.name, .version = order.version});
}

// -- Other threads -------------------------------------------------------------------------------

void local_topics::close() {
  std::unique_lock lock{mutex};
  closed = true;
  const auto all = names;
  lock.unlock();
  for (const auto& [name, each] : all)
    member_topic::of(each.port).close();
}

bool local_topics::any_message_waits() {
  const std::lock_guard lock{mutex};
  return std::ranges::any_of(
      names, [](const auto& each) { return member_topic::of(each.second.port).waiting() != 0; });
}

void local_topics::count(statistics_query& out) {
  const std::lock_guard lock{mutex};
  for (const auto& [name, each] : names) {
    const member_topic& port = member_topic::of(each.port);
    out.add({"topic",
             {{"name", name}},
             {{"published", port.published()},
              {"waiting", port.waiting()},
              {"subscribers", port.hub().subscribers()},
              {"dropped", port.hub().dropped()}}});
  }
}

void local_topics::list_pending(pending_list& out) {
  const std::lock_guard lock{mutex};
  for (const auto& [name, each] : names)
    if (const auto count = member_topic::of(each.port).waiting(); count != 0)
      out.add({.what = "message of the topic '" + name + "'",
               .action = "to take it",
               .needs = pending_list::need::any_program,
               .count = count});
}

} // namespace tutti::detail
