#pragma once

#include "actors/cluster/topics/topic_hub.hpp"

namespace tutti::detail {

/// What a `topic` handle refers to, in a member or in a client. A message to it is published. Any
/// thread may use it.
class topic_port : public forwarding_actor {
public:
  /// How many messages may wait in a publisher's process for one other process.
  static constexpr std::size_t most_waiting = 10'000;

  topic_port(caf::actor_config& config, std::shared_ptr<cluster_context> context, std::string name,
             std::function<void()> on_demand)
      : forwarding_actor(config), context_(std::move(context)), name_(std::move(name)),
        hub_(make<topic_hub>(context_->system, context_, name_, std::move(on_demand))) {}

  static topic_port& of(const actor_ptr& handle) {
    return static_cast<topic_port&>(*handle->get());
  }

  topic_hub& hub() const { return topic_hub::of(hub_); }

  virtual request_base publish(caf::message contents) = 0;
  request_base subscribe(const actor_ptr& actor, when_slow policy, std::size_t most_unconsumed,
                         deadline limit);

protected:
  promised_request promise_to_publish() const {
    return make_promise(context_->mail, "publish to '" + name_ + "'", {}, {}, if_dropped::run_on);
  }

  /// A failed request. As that may be dropped, the message is a dead letter too.
  request_base refuse(const fault& why) const;

  const std::shared_ptr<cluster_context> context_;
  const std::string name_;
  const actor_ptr hub_;

private:
  virtual bool can_hold_back() const = 0;

  /// Has `end` succeed once the publishers know what the hub wants.
  virtual void announce_demand(promise end) = 0;

  bool forward(caf::mailbox_element& element) final {
    publish(separate_contents(element));
    return true;
  }
};

} // namespace tutti::detail
