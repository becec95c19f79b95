#include "actors/cluster/topics/topic_port.hpp"

#include "runtime/base/failure.hpp"

namespace tutti::detail {

request_base topic_port::subscribe(const actor_ptr& actor, when_slow policy,
                                   std::size_t most_unconsumed, deadline limit) {
  auto [request, end] =
      make_promise(context_->mail, "subscribe to '" + name_ + "'", limit, {}, if_dropped::run_on);
  if (policy == when_slow::hold_back && !can_hold_back())
    end.fail(errc::invalid_argument, "a client cannot hold the job's publishers back");
  else if (const auto why = hub().add(actor, policy, most_unconsumed))
    end.fail(why->code, why->cause);
  else
    announce_demand(std::move(end));
  return std::move(request);
}

request_base topic_port::refuse(const fault& why) const {
  auto [request, end] = promise_to_publish();
  end.fail(why.code, why.cause);
  context_->refuse(nullptr, {}, {why.code, "publish to '" + name_ + "'", why.cause});
  return std::move(request);
}

request_base start_publish(const actor_ptr& port, caf::message contents) {
  TUTTI_ASSERT(port && "the topic handle is empty");
  return topic_port::of(port).publish(std::move(contents));
}

request_base start_subscribe(const actor_ptr& port, const actor_ptr& actor, when_slow policy,
                             std::size_t most_unconsumed, deadline limit) {
  TUTTI_ASSERT(port && "the topic handle is empty");
  return topic_port::of(port).subscribe(actor, policy, most_unconsumed, limit);
}

void unsubscribe(const actor_ptr& port, const actor_ptr& actor) {
  if (port && actor)
    topic_port::of(port).hub().remove(actor->id());
}

} // namespace tutti::detail
