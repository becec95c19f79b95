#include "actors/cluster/shards/placement.hpp"

#include "actors/remote/stable_hash.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

constexpr duration pause_between_searches = 10ms;

// The members that start a job offer their names at about the same time.
constexpr duration patience_without_host = 3s;

bool has_ended(const actor_ptr& target) {
  return target->node() != target->home_system->node() && proxy::of(target).ended();
}

void send_to(const actor_ptr& target, std::string_view key, caf::mailbox_element_ptr element) {
  if (target->node() == target->home_system->node())
    return shard::of(target).take_keyed(key, std::move(element));
  // Many senders share the flow to a shard, and none of them could know when to reset it.
  proxy& remote = proxy::of(target);
  if (remote.overflowed() && remote.outstanding() < remote.context().limits.budget / 2) [[unlikely]]
    remote.reset();
  remote.send(*element, key);
}

class placement_sender final : public keyed_actor {
public:
  placement_sender(caf::actor_config& config, std::shared_ptr<placement> routes)
      : keyed_actor(config), routes_(std::move(routes)) {}

private:
  void take_keyed(std::string_view key, caf::mailbox_element_ptr element) override {
    routes_->send(key, std::move(element));
  }

  bool take(caf::mailbox_element_ptr element) override {
    routes_->send({}, std::move(element));
    return true;
  }

  bool has_room_for(std::string_view key) override { return routes_->has_room(key); }
  bool has_room() const override { return routes_->has_room({}); }

  std::shared_ptr<placement> routes_;
};

/// The handle of one entity.
class entity_sender final : public forwarding_actor {
public:
  entity_sender(caf::actor_config& config, actor_ptr all, std::string key)
      : forwarding_actor(config), all_(std::move(all)), key_(std::move(key)) {}

private:
  bool take(caf::mailbox_element_ptr element) override {
    keyed_actor::of(all_).take_keyed(key_, std::move(element));
    return true;
  }

  bool has_room() const override { return keyed_actor::of(all_).has_room_for(key_); }

  actor_ptr all_;
  std::string key_;
};

} // namespace

actor_ptr entity_handle(const actor_ptr& all, std::string key) {
  return all ? forwarding_actor::make<entity_sender>(*all->home_system, all, std::move(key))
             : nullptr;
}

actor_ptr placement::make_handle() {
  return forwarding_actor::make<placement_sender>(context_->system, shared_from_this());
}

placement::placement(std::shared_ptr<cluster_context> context, std::string name, definition agreed,
                     std::size_t max_waiting, finder find)
    : context_(std::move(context)), name_(std::move(name)), defined_(std::move(agreed)),
      max_waiting_(max_waiting), find_(std::move(find)), routes_(defined_.shards) {}

error placement::failure(const fault& why) const {
  return {why.code, fmt::format("send to '{}'", name_), why.cause};
}

// -- Sending -------------------------------------------------------------------------------------

void placement::send(std::string_view key, caf::mailbox_element_ptr element) {
  if (key.size() > longest_key) [[unlikely]]
    return context_->refuse(*element, failure(key_too_long(key)));
  const auto index = shard_of(key);
  route& way = routes_[index];
  lock held{way.mutex};
  if (!way.is_open || has_ended(way.target)) [[unlikely]]
    return hold(index, {std::string{key}, std::move(element)}, held);
  const actor_ptr target = way.target;
  ++way.senders;
  held.unlock();
  send_to(target, key, std::move(element));
  --way.senders;
}

bool placement::has_room(std::string_view key) {
  route& way = routes_[shard_of(key)];
  const lock held{way.mutex};
  if (!way.is_open || has_ended(way.target))
    return closed_ || waiting_ < (max_waiting_ + 1) / 2;
  if (way.target->node() == way.target->home_system->node())
    return true;
  const proxy& remote = proxy::of(way.target);
  return remote.outstanding() < remote.context().limits.window;
}

std::uint32_t placement::shard_of(std::string_view key) const {
  return static_cast<std::uint32_t>(stable_hash(key) % routes_.size());
}

// A route that still leads to a closed shard is out of date, and the coordinator is about to say
// so. But the shard may also have been granted to this process again.
void placement::reroute(keyed_message late) {
  const auto index = shard_of(late.key);
  route& way = routes_[index];
  lock held{way.mutex};
  if (closed_ ||
      (way.owner == context_->node->self() && !(way.target && shard::of(way.target).is_open())))
    return hold(index, std::move(late), held);
  held.unlock();
  send(late.key, std::move(late.element));
}

void placement::hold(std::uint32_t index, keyed_message next, lock& held) {
  if (closed_ || waiting_ >= max_waiting_) {
    held.unlock();
    return context_->refuse(
        *next.element,
        failure(closed_
                    ? why_closed_
                    : fault{errc::overflow,
                            fmt::format("max_waiting ({}) messages wait for their owners already",
                                        max_waiting_)}));
  }
  route& way = routes_[index];
  way.is_open = false;
  ++waiting_;
  way.waiting.push_back(std::move(next));
  if (way.waiting.size() == 1)
    seek(index);
}

/// Sees to it that the messages which wait will go on or fail. It needs the route's mutex.
void placement::seek(std::uint32_t index, duration delay) {
  route& way = routes_[index];
  if (way.waiting.empty())
    return;
  if (way.is_homeless)
    context_->in_actor([self = shared_from_this(), index,
                        version = way.version] { self->fail_homeless(index, version); },
                       patience_without_host);
  else if (way.owner && !way.target && !std::exchange(way.is_finding, true))
    context_->in_actor(std::bind_front(find_, index, *way.owner, way.version), delay);
}

// -- Changes of route ----------------------------------------------------------------------------

void placement::set_owner(std::uint32_t index, std::optional<process_id> owner) {
  if (index >= routes_.size())
    return;
  route& way = routes_[index];
  const lock held{way.mutex};
  // A new coordinator repeats the routes, and what has been sent must not be overtaken.
  if (owner && way.owner == owner && way.is_open)
    return;
  way.owner = owner;
  way.is_homeless = !owner;
  ++way.version;
  way.target = nullptr;
  way.is_open = way.is_finding = false;
  seek(index);
}

void placement::set_target(std::uint32_t index, std::uint64_t version, const actor_ptr& target) {
  route& way = routes_[index];
  lock held{way.mutex};
  if (way.version != version || closed_)
    return;
  way.is_finding = false;
  way.target = target;
  if (!target)
    return seek(index, pause_between_searches);
  while (!way.waiting.empty() && !has_ended(target) && !closed_) {
    auto due = std::exchange(way.waiting, {});
    held.unlock();
    waiting_ -= due.size();
    for (keyed_message& each : due)
      send_to(target, each.key, std::move(each.element));
    held.lock();
  }
  way.is_open = way.waiting.empty() && !closed_;
}

std::optional<actor_ptr> placement::pause(std::uint32_t index) {
  if (index >= routes_.size())
    return actor_ptr{};
  route& way = routes_[index];
  const lock held{way.mutex};
  way.owner.reset();
  ++way.version;
  way.is_open = way.is_finding = way.is_homeless = false;
  if (way.senders != 0)
    return std::nullopt;
  return std::exchange(way.target, nullptr);
}

// -- Failing -------------------------------------------------------------------------------------

void placement::fail_homeless(std::uint32_t index, std::uint64_t version) {
  lock held{routes_[index].mutex};
  if (routes_[index].version != version)
    return;
  const auto lost = std::exchange(routes_[index].waiting, {});
  held.unlock();
  fail(lost, {errc::invalid_argument,
              defined_.role.empty()
                  ? "no member offers to run it"
                  : fmt::format("no member with the role '{}' offers to run it", defined_.role)});
}

void placement::fail(const std::vector<keyed_message>& lost, const fault& why) {
  waiting_ -= lost.size();
  for (const keyed_message& each : lost)
    context_->refuse(*each.element, failure(why));
}

void placement::close(const fault& why) {
  why_closed_ = why;
  closed_ = true;
  for (route& way : routes_) {
    lock held{way.mutex};
    way.is_open = false;
    const actor_ptr dropped = std::exchange(way.target, nullptr);
    const auto lost = std::exchange(way.waiting, {});
    held.unlock();
    fail(lost, why);
  }
}

} // namespace tutti::detail
