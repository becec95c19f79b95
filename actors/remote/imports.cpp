#include "actors/remote/imports.hpp"

#include "actors/core/pending_list.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

constexpr duration young_interval = 10ms;
constexpr duration old_interval = 250ms;
constexpr std::size_t most_announced = 4096;
constexpr std::size_t old_per_sweep = 16384;

} // namespace

proxy* imports::find(process_id home, caf::actor_id id) const {
  return by_key_.find({home, id});
}

proxy* imports::find(actor_key actor) const {
  const auto home = homes_.find(actor.system);
  return home != homes_.end() ? find(home->second, actor.id) : nullptr;
}

proxy& imports::take(process_id home, actor_key actor, process_id source) {
  proxy* known = find(home, actor.id);
  if (known == nullptr) {
    if (young_.empty())
      node_.loop().start(next_sweep_, young_interval);
    known = &proxy::of(young_.emplace_back(
        proxy::make(owner_, home, peers_.sharing_address(home).has_value(), actor)));
    if (auto name = peers_[home].announced.extract(actor.id))
      known->set_name(std::move(name.mapped()));
    by_key_.try_insert({home, actor.id}, known);
    homes_[actor.system] = home;
    if (const auto& gone = peers_[home].gone) {
      known->end(*gone);
      known->signal_exit(exit_reason_for_lost(home, *gone));
    }
  }
  ++known->references;
  if (source != home)
    peers_.send_control(home, letter_kind::acquire, actor.id, number_of(source));
  return *known;
}

void imports::pass_on(proxy& actor, process_id recipient) {
  if (!peers_[actor.home()].gone)
    passed_on_.emplace(std::tuple{recipient, actor.home(), actor.id()}, actor.ctrl());
}

void imports::on_introduced(process_id home, caf::actor_id id, process_id recipient) {
  if (const auto found = passed_on_.find({recipient, home, id}); found != passed_on_.end())
    passed_on_.erase(found);
}

std::vector<actor_ptr> imports::all() const {
  std::vector<actor_ptr> handles{old_.begin(), old_.end()};
  handles.insert(handles.end(), young_.begin(), young_.end());
  return handles;
}

void imports::on_named(process_id home, caf::actor_id id, name_ptr name) {
  if (proxy* known = find(home, id))
    known->set_name(std::move(name));
  else if (auto& announced = peers_[home].announced; announced.size() < most_announced)
    announced[id] = std::move(name);
}

// -- Sweeping ------------------------------------------------------------------------------------

void imports::sweep() {
  if (node_.loop().now() >= old_due_) {
    old_due_ = node_.loop().now() + old_interval;
    for (auto left = std::min(old_.size(), old_per_sweep); left > 0; --left) {
      sweep_one(std::move(old_.front()));
      old_.pop_front();
    }
  }
  for (; !young_.empty(); young_.pop_front())
    sweep_one(std::move(young_.front()));
  if (!old_.empty())
    node_.loop().start(next_sweep_, old_due_ - node_.loop().now());
}

void imports::sweep_one(actor_ptr handle) {
  proxy& actor = proxy::of(handle);
  const process_id home = actor.home();
  const auto id = actor.id();
  if (handle->strong_refs > 1) {
    // If the references were released, someone has since made a handle from its address.
    if (actor.references == 0 && !actor.ended())
      take(home, {.id = id}, node_.self());
    return old_.push_back(std::move(handle));
  }
  const bool unconsumed = !actor.ended() && actor.outstanding() != 0;
  if (actor.references != 0 || (unconsumed && !actor.flow.credit_requested)) {
    actor.flow.credit_requested = true;
    peers_.send_control(home, letter_kind::release, id, std::exchange(actor.references, 0));
  }
  if (unconsumed || actor.overflowed() || (!actor.ended() && actor.watched()))
    return old_.push_back(std::move(handle));
  // Only dropping our handle shows for certain that no other thread has made one meanwhile.
  const caf::weak_actor_ptr address{handle.get()};
  handle.reset();
  if ((handle = address.lock()))
    return old_.push_back(std::move(handle));
  by_key_.take({home, id});
  peers_.send_control(home, letter_kind::forget, id);
}

// -- Ending --------------------------------------------------------------------------------------

caf::error imports::exit_reason_for_lost(process_id home, const fault& why) const {
  return link_lost(node_.peers().describe(home) + ": " + why.cause);
}

void imports::on_peer_gone(process_id peer) {
  std::erase_if(passed_on_, [peer](const auto& each) {
    return std::get<0>(each.first) == peer || std::get<1>(each.first) == peer;
  });
  std::set<process_id> in_use;
  for (const actor_ptr& each : all())
    in_use.insert(proxy::of(each).home());
  std::erase_if(homes_, [&](const auto& each) { return !in_use.contains(each.second); });
}

void imports::close() {
  next_sweep_.stop();
  by_key_ = {};
  passed_on_.clear();
  young_.clear();
  old_.clear();
}

void imports::list_pending(pending_list& out) const {
  for (const proxy* each : by_key_.values()) {
    const auto action = fmt::format("to let its {} catch up", each->describe());
    if (const auto count = each->flow.backlog.size(); count != 0)
      out.add(
          {.what = "actor's message", .action = action, .awaited = {each->home()}, .count = count});
    if (const auto count = each->flow.awaiting_room.size(); count != 0)
      out.add({.what = "when_room", .action = action, .awaited = {each->home()}, .count = count});
  }
}

} // namespace tutti::detail
