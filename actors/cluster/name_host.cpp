#include "actors/cluster/name_host.hpp"

namespace tutti::detail {

namespace {

constexpr duration pause_after_a_stale_answer = std::chrono::milliseconds{10};

/// The name under which the actor's own member has it.
std::string local_name_for(const std::string& name) {
  return "tutti.name/" + name;
}

} // namespace

bool name_host::has(const std::string& name, caf::actor_id id) const {
  const auto found = claims_.find(name);
  return found != claims_.end() && found->second.actor->id() == id;
}

void name_host::publish(const std::string& name, const offered_actor& offered, const promise& end) {
  const caf::actor_id id = offered.actor->id();
  if (const auto known = claims_.find(name);
      known != claims_.end() && has_exited(*known->second.actor->get()))
    unpublish(name);
  if (claims_.contains(name) && !has(name, id))
    return end.fail(errc::invalid_argument, "another actor of this rank has that name");
  claims_.try_emplace(name, offered.actor);
  link_.ask({{note::verb::claim_name, name},
             end,
             [=, this](const note&) {
               on_granted(name, offered);
               end.succeed();
             },
             errc::invalid_argument,
             [=, this] { has(name, id) ? void(claims_.erase(name)) : void(); }});
}

void name_host::on_granted(const std::string& name, const offered_actor& offered) {
  const caf::actor_id id = offered.actor->id();
  if (!claims_.contains(name))
    return link_.report({note::verb::drop_name, name});
  if (!has(name, id) || std::exchange(claims_[name].is_granted, true))
    return;
  static_cast<void>(
      detail::publish(context_->mail, local_name_for(name), offered.actor, offered.interface));
  offered.actor->get()->attach_functor([this, context = context_, name, id] {
    context->in_actor([this, name, id] { has(name, id) ? unpublish(name) : void(); });
  });
}

void name_host::unpublish(const std::string& name) {
  if (claims_.erase(name) == 0)
    return;
  context_->remote().names().registry().remove(local_name_for(name));
  link_.report({note::verb::drop_name, name});
}

void name_host::declare_all() {
  for (const auto& [name, each] : claims_)
    if (each.is_granted)
      link_.report({note::verb::claim_name, name});
}

void name_host::look_up(const std::string& name, const actor_interface& wanted,
                        const promise& end) {
  const auto on_error = [=, this](const error& why) {
    if (why.code() == errc::wrong_interface)
      end.fail(why.code(), why.cause());
    else if (end.is_awaited())
      context_->in_actor([=, this] { look_up(name, wanted, end); }, pause_after_a_stale_answer);
  };
  link_.ask({{note::verb::find_name, name}, end, [=, this](const note& answer) {
               auto slot = actor_slot::make<caf::actor>(context_->system);
               slot.wanted = wanted;
               request<caf::actor>{start_lookup(context_->mail, rank_of(answer.holder),
                                                local_name_for(name), if_absent::fail,
                                                std::move(slot), {})}
                   .then(
                       &agent_,
                       [end](const caf::actor& found) {
                         end.succeed_with(caf::actor_cast<actor_ptr>(found));
                       },
                       on_error);
             }});
}

} // namespace tutti::detail
