#include "actors/cluster/topics/member_topic.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

constexpr duration pause_between_hub_searches = std::chrono::milliseconds{10};

void send_to_hub(const actor_ptr& hub, const caf::message& contents, std::uint64_t dropped) {
  auto element = make_element(nullptr, caf::make_message_id(), contents);
  if (hub->node() == hub->home_system->node())
    topic_hub::of(hub).take_keyed(topic_hub::key_for(dropped), std::move(element));
  else
    proxy::of(hub).send(*element, topic_hub::key_for(dropped));
}

} // namespace

struct member_topic::held_back {
  held_back(member_topic& of, promise ending) : topic(of), end(std::move(ending)) {
    ++topic.held_back_;
  }

  ~held_back() {
    --topic.held_back_;
    topic.closed_ ? end.fail(errc::stopped, "the node has stopped") : end.succeed();
  }

  member_topic& topic;
  promise end;
};

member_topic::member_topic(caf::actor_config& config,
                           const std::shared_ptr<cluster_context>& context, std::string name,
                           hooks agent)
    : topic_port(config, context, std::move(name),
                 [context, announce = agent.announce_demand] {
                   context->in_actor(std::bind_front(announce, promise{}));
                 }),
      agent_(std::move(agent)) {}

void member_topic::announce_demand(promise end) {
  context_->in_actor(std::bind_front(agent_.announce_demand, std::move(end)));
}

// -- Publishing ----------------------------------------------------------------------------------

request_base member_topic::publish(caf::message contents) {
  const lock held{mutex_};
  if (closed_)
    return refuse({errc::stopped, "the node has stopped"});
  if (held_back_ >= most_waiting)
    return refuse(
        {errc::overflow, fmt::format("{} messages are being held back already", most_waiting)});
  ++published_;
  auto request = request_base::done_on(*context_->node);
  std::shared_ptr<held_back> shared;
  const auto hold = [&] {
    if (!shared) {
      auto promised = promise_to_publish();
      request = std::move(promised.request);
      shared = std::make_shared<held_back>(*this, std::move(promised.end));
    }
    return shared;
  };
  if (knows_demands_) {
    spread(contents, hold);
  } else {
    unrouted_.push_back({std::move(contents), hold()});
    ++waiting_;
    if (!publishes_.exchange(true))
      context_->in_actor(agent_.ask_for_demands);
  }
  return request;
}

void member_topic::spread(const caf::message& contents,
                          function_ref<std::shared_ptr<held_back>()> hold) {
  for (auto& [member, way] : routes_) {
    if (way.backlog.empty() && way.hub && proxy_base::of(way.hub).has_room()) [[likely]] {
      send_to_hub(way.hub, contents, 0);
      continue;
    }
    way.backlog.push_back({contents, way.is_lossless ? hold() : nullptr});
    ++waiting_;
    if (!way.is_lossless && way.backlog.size() > most_waiting) {
      way.backlog.pop_front();
      --waiting_;
      ++way.dropped;
    }
    if (!way.awaits)
      pump(member, way);
  }
}

void member_topic::pump(process_id member, route& way) {
  for (; !way.backlog.empty() && way.hub && proxy_base::of(way.hub).has_room(); --waiting_) {
    send_to_hub(way.hub, way.backlog.front().contents, std::exchange(way.dropped, 0));
    way.backlog.pop_front();
  }
  way.awaits = !way.backlog.empty();
  if (!way.awaits)
    return;
  if (!way.hub)
    return context_->in_actor(std::bind_front(agent_.find_hub, member));
  const actor_ptr self{ctrl()};
  request<void>{start_wait_for_room(context_->mail, way.hub, {})}.then(
      [self, member] { of(self).on_room(member, false); },
      [self, member](const error&) { of(self).on_room(member, true); });
}

// The backlog of a process that has ended stays until the coordinator says so too.
void member_topic::on_room(process_id member, bool has_ended) {
  const lock held{mutex_};
  if (const auto found = routes_.find(member); found != routes_.end() && !has_ended)
    pump(member, found->second);
}

// -- Routes --------------------------------------------------------------------------------------

void member_topic::set_demands(const std::map<process_id, demand>& demands, bool complete) {
  const lock held{mutex_};
  if (closed_)
    return;
  std::erase_if(routes_, [&](const auto& each) {
    const auto found = demands.find(each.first);
    const bool goes = found != demands.end() ? found->second == demand::none : complete;
    waiting_ -= goes ? each.second.backlog.size() : 0;
    return goes;
  });
  for (const auto& [member, wants] : demands) {
    if (wants == demand::none)
      continue;
    route& way = routes_[member];
    way.is_lossless = wants == demand::lossless;
    if (member == context_->node->self())
      way.hub = hub_;
    if (!way.is_lossless)
      for (waiting_message& each : way.backlog)
        each.request = nullptr;
  }
  knows_demands_ = true;
  for (; !unrouted_.empty(); unrouted_.pop_front(), --waiting_)
    spread(unrouted_.front().contents, [this] { return unrouted_.front().request; });
}

void member_topic::set_hub(process_id member, const actor_ptr& found) {
  const lock held{mutex_};
  const auto way = routes_.find(member);
  if (way == routes_.end() || way->second.hub)
    return;
  if (!found)
    return context_->in_actor(std::bind_front(agent_.find_hub, member), pause_between_hub_searches);
  way->second.hub = found;
  pump(member, way->second);
}

void member_topic::close() {
  lock held{mutex_};
  closed_ = true;
  if (waiting_.exchange(0) != 0)
    context_->refuse(
        nullptr, {},
        {errc::stopped, "publish to '" + name_ + "'", "the node stopped while they waited"});
  unrouted_.clear();
  routes_.clear();
  held.unlock();
  hub().remove_all(false);
}

} // namespace tutti::detail
