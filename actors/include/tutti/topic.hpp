#pragma once

#include <tutti/detail/actor_slot.hpp>
#include <tutti/detail/topic_types.hpp>
#include <tutti/group.hpp>
#include <tutti/request.hpp>

#include <caf/typed_actor.hpp>

namespace tutti {

/// What happens when a subscriber has reached its limit of unconsumed messages.
enum class when_slow : std::uint8_t {
  hold_back,   ///< The publishers' requests wait. Nothing is lost.
  drop_oldest, ///< It gets a `topic_notice` in place of the oldest messages that wait.
  remove,      ///< Its subscription ends, and it gets a `topic_notice` that says so.
};

namespace detail {

request_base start_publish(const caf::strong_actor_ptr& port, caf::message contents);
request_base start_subscribe(const caf::strong_actor_ptr& port, const caf::strong_actor_ptr& actor,
                             when_slow policy, std::size_t most_unconsumed, deadline limit);
void unsubscribe(const caf::strong_actor_ptr& port, const caf::strong_actor_ptr& actor);

template <class T>
actor_interface topic_interface(const caf::actor_system& system) {
#if TUTTI_CAF_1
  return system.message_types<caf::typed_actor<caf::result<void>(T)>>();
#else
  return system.message_types<caf::typed_actor<caf::reacts_to<T>>>();
#endif
}

} // namespace detail

/// Carries each message of type `T` to all subscribers in the job, and to each process only once.
/// It is a handle, and any thread or actor may use it. Made by `cluster::topic` or `client::topic`.
template <class T>
class topic {
public:
  /// An empty handle, which can only be assigned to.
  topic() = default;
  /// For the library's own use.
  explicit topic(caf::strong_actor_ptr port) : port_(std::move(port)) {}

  /// The request ends once the message is on its way to every subscriber that holds publishers
  /// back, which is usually at once. If it is dropped, the message still goes. It fails with
  /// `overflow`, and nothing is sent, if 10,000 of this process's messages are being held back.
  request<void> publish(T value) const {
    return request<void>{detail::start_publish(port_, caf::make_message(std::move(value)))};
  }

  /// Has a local actor get all that is published after the request has ended, and keeps it alive,
  /// until it exits or unsubscribes. It must take a `T` and a `topic_notice`.
  template <class Handle>
  request<void> subscribe(const Handle& actor, when_slow policy,
                          std::size_t most_unconsumed = 10'000, deadline limit = {}) const {
    // Compiling this has CAF check a typed handle.
    [[maybe_unused]] const auto check = [&actor](caf::event_based_actor* self, const T& value) {
      detail::send_as(self, actor, value);
      detail::send_as(self, actor, topic_notice{});
    };
    return request<void>{detail::start_subscribe(
        port_, caf::actor_cast<caf::strong_actor_ptr>(actor), policy, most_unconsumed, limit)};
  }

  /// The actor still gets the messages that are in its mailbox.
  template <class Handle>
  void unsubscribe(const Handle& actor) const {
    detail::unsubscribe(port_, caf::actor_cast<caf::strong_actor_ptr>(actor));
  }

private:
  friend class cluster;

  caf::strong_actor_ptr port_;
};

} // namespace tutti
