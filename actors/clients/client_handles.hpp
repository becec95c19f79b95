#pragma once

// What a client's handles refer to. They name their receiver in each message, and so outlast a
// connection.

#include "actors/clients/client_core.hpp"
#include "actors/cluster/topics/topic_port.hpp"

namespace tutti::detail {

/// Stands for an actor, or for all entities of a set.
class offered_handle final : public keyed_actor {
public:
  offered_handle(caf::actor_config& config, std::shared_ptr<client_core> core, std::string name)
      : keyed_actor(config), core_(std::move(core)), name_(std::move(name)) {}

private:
  void take_keyed(std::string_view key, caf::mailbox_element_ptr element) override {
    if (key.size() > longest_key)
      return refuse(*element, key_too_long(key));
    send({.name = name_, .key = std::string{key}, .kind = service_kind::entities}, *element);
  }

  bool forward(caf::mailbox_element& element) override {
    send({.name = name_}, element);
    return true;
  }

  bool has_room() const override { return core_->has_room(); }
  bool has_room_for(std::string_view) override { return has_room(); }

  void send(client_note note, const caf::mailbox_element& element) {
    if (const auto why = core_->send(std::move(note), element))
      refuse(element, *why);
  }

  void refuse(const caf::mailbox_element& element, const fault& why) {
    core_->context()->refuse(element, {why.code, "send to '" + name_ + "'", why.cause});
  }

  const std::shared_ptr<client_core> core_;
  const std::string name_;
};

class client_topic final : public topic_port {
public:
  client_topic(caf::actor_config& config, const std::shared_ptr<client_core>& core,
               const std::string& name)
      : topic_port(config, core->context(), name,
                   [core, name] { core->announce_demand(name, {}); }),
        core_(core) {}

  request_base publish(caf::message contents) override {
    auto promised = core_->has_room() ? promised_request{request_base::done_on(*context_->node), {}}
                                      : promise_to_publish();
    const auto why =
        core_->send({.name = name_, .kind = service_kind::topic},
                    *make_element(nullptr, caf::make_message_id(), std::move(contents)),
                    std::move(promised.end));
    return why ? refuse(*why) : std::move(promised.request);
  }

private:
  bool can_hold_back() const override { return false; }
  void announce_demand(promise end) override { core_->announce_demand(name_, std::move(end)); }

  const std::shared_ptr<client_core> core_;
};

} // namespace tutti::detail
