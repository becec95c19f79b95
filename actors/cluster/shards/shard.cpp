#include "actors/cluster/shards/shard.hpp"

#include "actors/caf/logger_guard.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

constexpr duration lease_check_interval = std::chrono::milliseconds{10};

} // namespace

bool shard::forward(caf::mailbox_element& element) {
  if (element.sender && element.mid.is_request())
    detail::enqueue(element.sender, nullptr, element.mid.response_id(),
                    caf::make_message(caf::ok_atom_v));
  return true;
}

bool shard::is_open() const {
  const lock held{mutex_};
  return phase_ == phase::open;
}

// -- Delivering ----------------------------------------------------------------------------------

void shard::take_keyed(std::string_view key, caf::mailbox_element_ptr element) {
  lock held{mutex_};
  if (phase_ != phase::open) [[unlikely]] {
    held.unlock();
    if (element)
      type_->reroute({std::string{key}, std::move(element)});
    return;
  }
  if (!unleased_.empty() || !type_->context->has_lease()) [[unlikely]] {
    if (unleased_.empty())
      await_lease();
    return unleased_.push_back({std::string{key}, std::move(element)});
  }
  const auto found = entities_.find(key);
  if (found == entities_.end() || !found->second.actor || found->second.stopping || !element)
    return deliver({std::string{key}, std::move(element)}, held);
  found->second.idle_sweeps = 0;
  detail::enqueue(found->second.actor, std::move(element));
}

void shard::await_lease() {
  const auto check = [self = actor_ptr{ctrl()}] {
    shard& own = of(self);
    lock held{own.mutex_};
    while (!own.unleased_.empty() && own.type_->context->has_lease()) {
      keyed_message next = std::move(own.unleased_.front());
      own.unleased_.pop_front();
      own.deliver(std::move(next), held);
    }
    own.unleased_.empty() ? own.end_if_empty(held) : own.await_lease();
  };
  type_->context->in_actor(check, lease_check_interval);
}

/// May let go of the mutex in between.
void shard::deliver(keyed_message next, lock& held) {
  const auto [found, fresh] = entities_.try_emplace(next.key);
  entity& target = found->second;
  target.idle_sweeps = 0;
  if (next.element && target.actor && !target.stopping)
    detail::enqueue(target.actor, std::move(next.element));
  else if (next.element)
    target.waiting.push_back(std::move(next.element));
  if (fresh)
    activate(found->first, held);
}

/// `key` is that of an entry without an actor. It lets go of the mutex in between.
void shard::activate(const std::string& key, lock& held) {
  activation given{.key = key, .token = ++token_, .shard = ctrl()};
  if (auto state = inherited_.extract(key))
    given.state = std::move(state.mapped());
  bequeathed_.erase(key);
  held.unlock();
  actor_ptr made;
  std::string failure;
  try {
    const logger_guard guard;
    const user_code scope{"the constructor of an actor"};
    made = type_->spawn(type_->context->system, std::move(given));
    start_as_entity(made);
  } catch (const std::exception& thrown) {
    failure = thrown.what();
  }
  held.lock();
  entity& started = entities_.find(key)->second;
  auto waiting = std::exchange(started.waiting, {});
  if (made) {
    ++type_->running;
    ++type_->activations;
    started.actor = made;
    for (auto& each : waiting)
      detail::enqueue(made, std::move(each));
    if (phase_ != phase::open)
      stop(started);
  }
  held.unlock();
  if (made) {
    // The entry, and so its key, lasts until that is called.
    made->get()->attach_functor([self = actor_ptr{ctrl()}, &key] { of(self).on_exit(key); });
  } else {
    const error why{errc::system_error, fmt::format("start an actor of '{}'", type_->name),
                    "its constructor threw: " + failure};
    for (const auto& each : waiting)
      type_->context->refuse(*each, why);
    on_exit(key);
  }
  held.lock();
}

// -- Stopping ------------------------------------------------------------------------------------

void shard::stop(entity& each) const {
  if (!each.actor)
    return;
  if (phase_ == phase::aborting)
    kill_actor(each.actor);
  else if (!each.stopping)
    ask_to_exit(each.actor);
  each.stopping = true;
}

void shard::stop_idle(std::uint8_t sweeps) {
  const lock held{mutex_};
  for (auto& [key, each] : entities_)
    if (++each.idle_sweeps > sweeps)
      stop(each);
  if (++sweeps_since_grant_ > sweeps)
    inherited_.clear();
}

void shard::on_exit(const std::string& key) {
  lock held{mutex_};
  const auto found = entities_.find(key);
  entity& ended = found->second;
  const actor_ptr last = std::exchange(ended.actor, nullptr);
  ended.stopping = false;
  type_->running -= last ? 1 : 0;
  if (ended.waiting.empty() || phase_ == phase::aborting) {
    const auto lost = entities_.extract(found);
    end_if_empty(held);
    if (held)
      held.unlock();
    for (const auto& each : lost.mapped().waiting)
      bounce_request(each->sender, each->mid, receiver_down());
  } else if (type_->context->has_lease()) {
    activate(key, held);
  } else {
    if (unleased_.empty())
      await_lease();
    for (; !ended.waiting.empty(); ended.waiting.pop_back())
      unleased_.push_front({key, std::move(ended.waiting.back())});
    entities_.erase(found);
  }
}

void shard::hand_over(const std::string& key, std::string state) {
  const lock held{mutex_};
  if (phase_ == phase::releasing)
    bequeathed_[key] = std::move(state);
}

void shard::release(end_handler then) {
  lock held{mutex_};
  if (phase_ != phase::open)
    return;
  phase_ = phase::releasing;
  on_end_ = std::move(then);
  for (auto& [key, each] : entities_)
    stop(each);
  end_if_empty(held);
}

void shard::hurry() {
  const lock held{mutex_};
  for (const auto& [key, each] : entities_)
    if (each.actor)
      kill_actor(each.actor);
}

void shard::abort(end_handler then) {
  lock held{mutex_};
  phase_ = phase::aborting;
  on_end_ = std::move(then);
  for (auto& [key, each] : entities_)
    stop(each);
  const auto lost = std::exchange(unleased_, {});
  end_if_empty(held);
  if (held)
    held.unlock();
  for (const keyed_message& each : lost)
    if (each.element)
      bounce_request(each.element->sender, each.element->mid, receiver_down());
}

/// Lets go of the mutex if the shard ends.
void shard::end_if_empty(lock& held) {
  if (phase_ == phase::open || phase_ == phase::ended || !entities_.empty() || !unleased_.empty())
    return;
  phase_ = phase::ended;
  // An entity that has not run here passes on what it was handed.
  bequeathed_.merge(inherited_);
  const auto then = std::exchange(on_end_, nullptr);
  auto states = std::exchange(bequeathed_, {});
  const std::uint64_t last = token_;
  held.unlock();
  then(last, std::move(states));
}

} // namespace tutti::detail

void tutti::activation::hand_over(std::string bytes) const {
  if (const auto owner = shard.lock())
    detail::shard::of(owner).hand_over(key, std::move(bytes));
}
