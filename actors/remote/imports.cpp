#include "actors/remote/imports.hpp"

#include "actors/remote/mail_room.hpp"

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

constexpr duration young_interval = 10ms;
constexpr duration old_interval = 250ms;
constexpr std::size_t old_per_sweep = 16384;

} // namespace

imports::imports(mail_room& room) : room_(room), next_sweep_([this] { sweep(); }) {}

proxy* imports::find(process_id home, caf::actor_id id) const {
  return by_key_.find({home, id});
}

proxy* imports::find(actor_key actor) const {
  const auto home = homes_.find(actor.system);
  return home != homes_.end() ? find(home->second, actor.id) : nullptr;
}

proxy& imports::take(process_id home, actor_key actor, process_id giver) {
  proxy* known = find(home, actor.id);
  if (known == nullptr) {
    if (young_.empty())
      room_.loop.start(next_sweep_, young_interval);
    known = &proxy::of(young_.emplace_back(proxy::make(room_.office, home, actor)));
    by_key_.try_insert({home, actor.id}, known);
    homes_[actor.system] = home;
    if (const auto& gone = room_.peers[home].gone)
      bury_with_home(*known, *gone);
  }
  ++known->loans;
  if (giver != home)
    room_.peers.note(home, letter_kind::acquire, actor.id, number_of(giver));
  return *known;
}

void imports::pass_on(proxy& actor, process_id taker) {
  if (!room_.peers[actor.home()].gone)
    passed_on_.emplace(std::tuple{taker, actor.home(), actor.id()}, actor.ctrl());
}

void imports::on_introduced(process_id home, caf::actor_id id, process_id taker) {
  if (const auto found = passed_on_.find({taker, home, id}); found != passed_on_.end())
    passed_on_.erase(found);
}

std::vector<actor_ptr> imports::all() const {
  std::vector<actor_ptr> handles{old_.begin(), old_.end()};
  handles.insert(handles.end(), young_.begin(), young_.end());
  return handles;
}

// -- Sweeping ------------------------------------------------------------------------------------

void imports::sweep() {
  if (room_.loop.now() >= old_due_) {
    old_due_ = room_.loop.now() + old_interval;
    for (auto left = std::min(old_.size(), old_per_sweep); left > 0; --left) {
      look_at(std::move(old_.front()));
      old_.pop_front();
    }
  }
  for (; !young_.empty(); young_.pop_front())
    look_at(std::move(young_.front()));
  if (!old_.empty())
    room_.loop.start(next_sweep_, old_due_ - room_.loop.now());
}

void imports::look_at(actor_ptr handle) {
  proxy& actor = proxy::of(handle);
  const process_id home = actor.home();
  const auto id = actor.id();
  if (handle->strong_refs > 1) {
    // Someone has made a handle of its address.
    if (actor.loans == 0 && !actor.ended())
      take(home, {.id = id}, room_.self);
    return old_.push_back(std::move(handle));
  }
  const bool unsettled = !actor.ended() && actor.outstanding() != 0;
  if (actor.loans != 0 || (unsettled && !actor.flow.settling)) {
    actor.flow.settling = true;
    room_.peers.note(home, letter_kind::release, id, std::exchange(actor.loans, 0));
  }
  if (unsettled || actor.overflowed() || (!actor.ended() && actor.watched()))
    return old_.push_back(std::move(handle));
  // Only letting go shows for certain that nobody else has taken hold meanwhile.
  const caf::weak_actor_ptr address{handle.get()};
  handle.reset();
  if ((handle = address.lock()))
    return old_.push_back(std::move(handle));
  by_key_.take({home, id});
  room_.peers.note(home, letter_kind::forget, id);
}

// -- Ending --------------------------------------------------------------------------------------

void imports::end(proxy& actor, const fault& why) {
  if (!actor.ended()) {
    actor.end(why);
    room_.outbox.fail_waiting(actor);
  }
}

void imports::bury(proxy& actor, const fault& why, caf::error reason) {
  const actor_ptr kept{actor.ctrl()};
  end(actor, why);
  actor.bury(std::move(reason));
}

void imports::bury_with_home(proxy& actor, const fault& why) {
  bury(actor, why, link_lost(room_.describe(actor.home()) + ": " + why.cause));
}

void imports::on_peer_gone(process_id peer, const fault& why) {
  std::erase_if(passed_on_, [peer](const auto& each) {
    return std::get<0>(each.first) == peer || std::get<1>(each.first) == peer;
  });
  std::set<process_id> in_use;
  for (const actor_ptr& each : all()) {
    in_use.insert(proxy::of(each).home());
    if (proxy::of(each).home() == peer)
      bury_with_home(proxy::of(each), why);
  }
  std::erase_if(homes_, [&](const auto& each) { return !in_use.contains(each.second); });
}

void imports::close(const fault& why) {
  next_sweep_.stop();
  for (const actor_ptr& each : all())
    bury(proxy::of(each), why, link_lost(why.cause));
  by_key_ = {};
  passed_on_.clear();
  young_.clear();
  old_.clear();
}

} // namespace tutti::detail
