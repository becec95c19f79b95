#pragma once

#include "actors/caf/proxy_base.hpp"

#include <caf/actor_clock.hpp>
#include <caf/actor_system.hpp>

#if TUTTI_CAF_1
#include <caf/disposable.hpp>
#endif

namespace tutti::detail {

/// A local actor without a mailbox. It deals with each message on the sender's thread.
class forwarding_actor : public proxy_base {
public:
  using proxy_base::proxy_base;

  template <class Actor, class... Args>
  static actor_ptr make(caf::actor_system& system, Args&&... args) {
    caf::actor_config config;
    return caf::make_actor<Actor, actor_ptr>(system.next_actor_id(), system.node(), &system, config,
                                             std::forward<Args>(args)...);
  }

private:
#if !TUTTI_CAF_1
  void on_destroy() final { signal_exit(caf::exit_reason::unreachable); }
#endif
};

/// One that also takes messages with a key, which says whom they are for.
class keyed_actor : public forwarding_actor {
public:
  using forwarding_actor::forwarding_actor;

  /// May run users' code.
  virtual void take_keyed(std::string_view key, caf::mailbox_element_ptr element) = 0;

  virtual bool has_room_for(std::string_view /*key*/) { return true; }

  static keyed_actor& of(const actor_ptr& handle) {
    return static_cast<keyed_actor&>(*handle->get());
  }
};

/// Enqueues a message that is in an element already.
inline void enqueue(const actor_ptr& to, caf::mailbox_element_ptr element) {
  to->enqueue(std::move(element), nullptr);
}

/// The same with a key, unless that is absent. An actor that takes no keys gets nothing.
inline void enqueue(const actor_ptr& to, std::optional<std::string_view> key,
                    caf::mailbox_element_ptr element) {
  if (!key) [[likely]]
    enqueue(to, std::move(element));
  else if (auto* keyed = dynamic_cast<keyed_actor*>(to->get()))
    keyed->take_keyed(*key, std::move(element));
  else
    bounce_request(element->sender, element->mid, receiver_down());
}

inline caf::mailbox_element_ptr make_element(actor_ptr sender, caf::message_id id,
                                             caf::message contents) {
#if TUTTI_CAF_1
  return caf::make_mailbox_element(std::move(sender), id, std::move(contents));
#else
  return caf::make_mailbox_element(std::move(sender), id, {}, std::move(contents));
#endif
}

/// Sends a message without a sender, by the clock of the receiver's system.
inline void enqueue_after(std::chrono::nanoseconds delay, const actor_ptr& to,
                          caf::message contents) {
  caf::actor_clock& time = to->home_system->clock();
  const auto now = time.now();
  time.schedule_message(now + std::min(delay, decltype(now)::max() - now), to,
                        make_element(nullptr, caf::make_message_id(), std::move(contents)));
}

} // namespace tutti::detail
