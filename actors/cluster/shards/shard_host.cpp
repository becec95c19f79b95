#include "actors/cluster/shards/shard_host.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

// An entity is stopped after between 1 and 1.25 times its idle time.
constexpr std::uint8_t sweeps_per_idle_time = 4;
constexpr duration shortest_sweep_interval = 1ms;
constexpr duration longest_sweep_interval = 24h;
constexpr duration singleton_check_interval = 1s;

/// The name under which a shard's owner publishes it.
std::string published_name(const std::string& name, std::uint32_t index) {
  return fmt::format("tutti.shard/{}/{}", name, index);
}

} // namespace

actor_ptr shard_host::add(const declaration& declared, const definition& agreed) {
  const lock held{state_->mutex};
  if (state_->closed)
    return nullptr;
  local_shards::of_name& here = state_->names[declared.name];
  if (!here.routes)
    here.routes =
        std::make_shared<placement>(context_, declared.name, agreed, declared.options.max_waiting,
                                    std::bind_front(&shard_host::find, this, declared.name));
  if (declared.spawn && !here.type) {
    const auto reroute = [routes = here.routes](keyed_message late) {
      routes->reroute(std::move(late));
    };
    here.type = std::make_shared<shard_type>(context_, declared.name, declared.spawn, reroute);
    here.idle = declared.options.idle;
  }
  return here.routes->make_handle();
}

void shard_host::declare_all() {
  std::vector<note> all;
  lock held{state_->mutex};
  for (const auto& [name, here] : state_->names) {
    note& declared = all.emplace_back(note{.what = note::verb::declare,
                                           .name = name,
                                           .defined = here.routes->defined(),
                                           .hosts = here.type != nullptr});
    for (const auto& [index, owned] : here.shards)
      declared.shards.push_back({.index = index,
                                 .owner = shard::of(owned).is_open()
                                              ? std::optional{context_->node->self()}
                                              : std::nullopt});
  }
  held.unlock();
  for (note& each : all)
    link_.report(std::move(each));
}

// Only the agent changes the names, and none is ever removed, so it may read them without the
// mutex.
void shard_host::obey(note order) {
  const auto found = state_->names.find(order.name);
  if (found == state_->names.end()) {
    // The search for that name was given up just as it succeeded.
    if (order.what == note::verb::pause)
      link_.report({note::verb::paused, order.name, order.shards});
    return;
  }
  local_shards::of_name& here = found->second;
  if (order.what == note::verb::grant)
    return take(order.name, here, std::move(order.shards));
  for (const shard_entry& each : order.shards) {
    if (order.what == note::verb::routes)
      here.routes->set_owner(each.index, each.owner);
    else if (order.what == note::verb::pause)
      pause(here.routes, each.index, link_.epoch());
    else if (const auto owned = here.shards.find(each.index); owned != here.shards.end())
      release(order.name, each.index, owned->second);
  }
}

// -- Owning --------------------------------------------------------------------------------------

void shard_host::take(const std::string& name, local_shards::of_name& here,
                      std::vector<shard_entry> granted) {
  note taken{note::verb::owns, name};
  for (shard_entry& each : granted) {
    const std::uint32_t index = each.index;
    lock held{state_->mutex};
    if (state_->closed || !here.type || here.shards.contains(index))
      return;
    const actor_ptr made = here.shards[index] =
        forwarding_actor::make<shard>(context_->system, here.type, std::move(each));
    ++here.shards_taken;
    held.unlock();
    static_cast<void>(publish(context_->mail, published_name(name, index), made, {}));
    taken.shards.push_back({index});
    if (here.routes->defined().kind == service_kind::single)
      shard::of(made).take_keyed({}, nullptr);
  }
  link_.report(std::move(taken));
  if (!std::exchange(here.is_swept, true))
    sweep(name);
}

void shard_host::sweep(const std::string& name) {
  local_shards::of_name& here = state_->names.at(name);
  const bool singleton = here.routes->defined().kind == service_kind::single;
  // A singleton that has exited by itself starts again.
  for (const auto& [index, owned] : here.shards)
    singleton ? shard::of(owned).take_keyed({}, nullptr)
              : shard::of(owned).stop_idle(sweeps_per_idle_time);
  here.is_swept = !here.shards.empty();
  if (here.is_swept && here.idle / sweeps_per_idle_time <= longest_sweep_interval)
    context_->in_actor([this, name] { sweep(name); },
                       singleton
                           ? singleton_check_interval
                           : std::max(here.idle / sweeps_per_idle_time, shortest_sweep_interval));
}

void shard_host::release(const std::string& name, std::uint32_t index, const actor_ptr& owned) {
  shard::of(owned).release(
      [this, context = context_, name, index](std::uint64_t token, handed_states states) {
        context->in_actor(
            [this, name, ended = shard_entry{index, token, {}, std::move(states)}]() mutable {
              on_released(name, std::move(ended));
            });
      });
  // An entity that ignores its exit must not hold the move up for ever.
  context_->in_actor(
      [weak = caf::weak_actor_ptr{owned.get()}] {
        if (const actor_ptr late = weak.lock())
          shard::of(late).hurry();
      },
      context_->node->values().stop_timeout);
}

void shard_host::on_released(const std::string& name, shard_entry ended) {
  lock held{state_->mutex};
  local_shards::of_name& here = state_->names.at(name);
  const auto owned = here.shards.extract(ended.index);
  ++here.shards_released;
  held.unlock();
  context_->remote().names().registry().remove(published_name(name, ended.index));
  link_.report({note::verb::released, name, {std::move(ended)}});
}

// -- Routing -------------------------------------------------------------------------------------

void shard_host::find(const std::string& name, std::uint32_t index, process_id owner,
                      std::uint64_t version) {
  context_->look_up(
      agent_, owner, published_name(name, index),
      std::bind_front(&placement::set_target, state_->names.at(name).routes, index, version));
}

// The shard answers a message without a key once it has got all that this process has sent before.
// A new coordinator knows nothing of the pauses that the last has asked for.
void shard_host::pause(const std::shared_ptr<placement>& routes, std::uint32_t index,
                       std::uint64_t epoch) {
  if (epoch != link_.epoch())
    return;
  const auto confirm = [this, name = routes->name(), index, epoch] {
    if (epoch == link_.epoch())
      link_.report({note::verb::paused, name, {{index}}});
  };
  const auto target = routes->pause(index);
  if (!target)
    context_->in_actor([=, this] { pause(routes, index, epoch); }, 1ms);
  else if (*target)
    enqueue_past_budget(*target, make_question(agent_, confirm));
  else
    confirm();
}

} // namespace tutti::detail
