#pragma once

#include "actors/caf/service_actor.hpp"
#include "actors/core/node_context.hpp"
#include "actors/membership/membership.hpp"
#include "actors/remote/remote_state.hpp"

#include <tutti/detail/promise.hpp>
#include <tutti/entities.hpp>
#include <tutti/remote.hpp>

#include <fmt/core.h>

namespace tutti::detail {

inline fault key_too_long(std::string_view key) {
  return {errc::invalid_argument,
          fmt::format("the key has {} bytes, and the limit is {}", key.size(), longest_key)};
}

/// What the parts of a service share. It leads to none of them. Any thread may use it, and it keeps
/// the node's parts alive.
class cluster_context : public std::enable_shared_from_this<cluster_context> {
public:
  cluster_context(courier& own_courier, const membership& own_members)
      : node(own_courier.node().shared_from_this()), mail(own_courier), members(own_members),
        system(remote().context().system) {}

  const std::shared_ptr<node_context> node;
  courier& mail;
  const membership& members;
  caf::actor_system& system;

  /// While this holds, no other member can have been given this one's shards.
  bool has_lease() const { return members.lease_left() > duration::zero(); }

  remote_state& remote() const { return remote_state::of(mail); }

  /// See `remote_context::later`.
  void later(auto work) const { remote().context().later(std::move(work)); }

  /// Runs `task` in the service's own actor, unless that has ended.
  void in_actor(std::function<void()> task, duration delay = {}) const {
    if (const auto kept = actor())
      kept->run(std::move(task), delay);
  }

  std::optional<service_actor> actor() const {
    const std::lock_guard lock{mutex_};
    return actor_;
  }

  /// Returns the actor that was there before.
  std::optional<service_actor> set_actor(std::optional<service_actor> spawned) {
    const std::lock_guard lock{mutex_};
    return std::exchange(actor_, std::move(spawned));
  }

  /// Has `self` call `then` with the actor that `home` has published, or else with null.
  void look_up(caf::scheduled_actor& self, process_id home, const std::string& name,
               const std::function<void(const actor_ptr&)>& then) const {
    request<caf::actor>{start_lookup(mail, rank_of(home), name, if_absent::fail,
                                     actor_slot::make<caf::actor>(system), {})}
        .then(
            &self, [then](const caf::actor& found) { then(caf::actor_cast<actor_ptr>(found)); },
            [then](const error&) { then(nullptr); });
  }

  /// Fails a request, or reports any other message as a dead letter.
  void refuse(const actor_ptr& sender, caf::message_id id, const error& why) {
    if (sender && id.is_request())
      return bounce_request(sender, id, to_caf(why));
    if (unreported_losses_++ == 0)
      later([self = shared_from_this(), why] {
        self->remote().log().dead_letters(why, self->unreported_losses_.exchange(0));
      });
  }

  void refuse(const caf::mailbox_element& element, const error& why) {
    refuse(element.sender, element.mid, why);
  }

private:
  mutable std::mutex mutex_;
  std::optional<service_actor> actor_;
  std::atomic<std::uint64_t> unreported_losses_{0};
};

} // namespace tutti::detail
