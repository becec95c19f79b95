#pragma once

// CAF's actors across processes. This header includes CAF, and defines the templates of `node`.

#include <tutti/buffer.hpp>
#include <tutti/coroutine.hpp>
#include <tutti/detail/actor_slot.hpp>
#include <tutti/detail/bulk_inspectors.hpp>
#include <tutti/detail/membership_type.hpp>
#include <tutti/detail/pinning.hpp>
#include <tutti/detail/window_types.hpp>
#include <tutti/group.hpp>
#include <tutti/node.hpp>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#if TUTTI_CAF_1
#include <caf/init_global_meta_objects.hpp>
#endif

namespace tutti {

namespace detail {

enum class if_absent : bool { fail, wait };

result<void> publish(courier& owner, std::string name, caf::strong_actor_ptr actor,
                     actor_interface offered);
request_base start_lookup(courier& owner, rank home, const std::string& name, if_absent then,
                          actor_slot into, deadline limit);
request_base start_spawn(courier& owner, rank home, const std::string& type,
                         const caf::message& args, actor_slot into, deadline limit);

result<void> join_group(courier& owner, std::string name, caf::strong_actor_ptr actor,
                        actor_interface offered);
void leave_group(courier& owner, std::string name, const caf::strong_actor_ptr& actor);
group_base make_group(courier& owner, std::string name, actor_interface wanted);
request_base start_open_group(courier& owner, const group_base& opened,
                              std::unique_ptr<holder> handle, std::size_t at_least, deadline limit);

bool has_room(caf::abstract_actor* actor);
request_base start_wait_for_room(courier& owner, const caf::strong_actor_ptr& actor,
                                 deadline limit);
void reset_flow(caf::abstract_actor* actor);

std::shared_ptr<caf_context> poller_context(courier& owner);

} // namespace detail

/// `prepare`, and registers the types of the given blocks of type IDs, on any version of CAF.
template <class... IdBlocks>
  requires(sizeof...(IdBlocks) > 0)
void prepare(caf::actor_system_config& config) {
  prepare(config);
#if TUTTI_CAF_1
  (caf::init_global_meta_objects<IdBlocks>(), ...);
#else
  (config.add_message_types<IdBlocks>(), ...);
#endif
  (detail::add_bulk_codecs<IdBlocks>(config), ...);
}

/// Has the actor `self` send a message, unless `to` is remote and has no room for it or has ended.
/// Then it returns false and leaves `contents` as they are: ask `node::when_room`.
template <class Self, class Handle, class... Ts>
[[nodiscard]] bool try_send(Self&& self, const Handle& to, Ts&&... contents) {
  if (!detail::has_room(caf::actor_cast<caf::abstract_actor*>(to)))
    return false;
  detail::send_as(self, to, std::forward<Ts>(contents)...);
  return true;
}

/// Whether `why` says that sends to a remote actor have exceeded `actor_budget`.
bool is_overflow(const caf::error& why);

/// Lets plain sends to `to` pass again after an overflow. Those that failed stay lost.
template <class Handle>
void reset_flow(const Handle& to) {
  detail::reset_flow(caf::actor_cast<caf::abstract_actor*>(to));
}

template <class Handle>
result<void> node::publish(std::string name, const Handle& actor) const {
  return detail::publish(own_courier(), std::move(name),
                         caf::actor_cast<caf::strong_actor_ptr>(actor),
                         system().message_types<Handle>());
}

template <class Handle>
request<Handle> node::lookup(tutti::rank home, const std::string& name, deadline limit) const {
  return request<Handle>{detail::start_lookup(own_courier(), home, name, detail::if_absent::wait,
                                              detail::actor_slot::make<Handle>(system()), limit)};
}

template <class Handle>
request<Handle> node::try_lookup(tutti::rank home, const std::string& name, deadline limit) const {
  return request<Handle>{detail::start_lookup(own_courier(), home, name, detail::if_absent::fail,
                                              detail::actor_slot::make<Handle>(system()), limit)};
}

template <class Handle>
request<Handle> node::spawn(tutti::rank home, const std::string& type, const caf::message& args,
                            deadline limit) const {
  return request<Handle>{detail::start_spawn(own_courier(), home, type, args,
                                             detail::actor_slot::make<Handle>(system()), limit)};
}

template <class Actor, class... Args>
auto node::spawn_pinned(Args&&... args) const {
  static_assert(std::is_base_of_v<caf::scheduled_actor, Actor>,
                "a blocking actor cannot be pinned");
  return system().spawn<detail::pinned_to_poller<Actor>>(detail::poller_context(own_courier()),
                                                         std::forward<Args>(args)...);
}

template <class Function, class... Args>
auto node::spawn_pinned(Function function, Args&&... args) const {
  if constexpr (requires { detail::stateful_class(function); }) {
    return spawn_pinned<typename decltype(detail::stateful_class(function))::type>(
        std::forward<Args>(args)...);
  } else {
    using actor = caf::infer_impl_from_fun_t<Function>;
    static_assert(std::is_base_of_v<caf::scheduled_actor, actor>,
                  "a blocking actor cannot be pinned");
    caf::actor_config config;
    config.init_fun = caf::detail::init_fun_factory<actor, Function>{}(std::move(function),
                                                                       std::forward<Args>(args)...);
    return caf::actor_cast<caf::infer_handle_from_fun_t<Function>>(
        system().spawn_class<detail::pinned_to_poller<actor>, caf::no_spawn_options>(
            config, detail::poller_context(own_courier())));
  }
}

template <class Handle>
request<void> node::when_room(const Handle& to, deadline limit) const {
  return request<void>{detail::start_wait_for_room(
      own_courier(), caf::actor_cast<caf::strong_actor_ptr>(to), limit)};
}

template <class Handle>
result<void> node::join_group(std::string name, const Handle& actor) const {
  return detail::join_group(own_courier(), std::move(name),
                            caf::actor_cast<caf::strong_actor_ptr>(actor),
                            system().message_types<Handle>());
}

template <class Handle>
void node::leave_group(std::string name, const Handle& actor) const {
  detail::leave_group(own_courier(), std::move(name),
                      caf::actor_cast<caf::strong_actor_ptr>(actor));
}

template <class Handle>
request<group<Handle>> node::open_group(std::string name, std::size_t at_least,
                                        deadline limit) const {
  const auto opened =
      detail::make_group(own_courier(), std::move(name), system().message_types<Handle>());
  return request<group<Handle>>{detail::start_open_group(
      own_courier(), opened,
      std::make_unique<detail::holder_of<group<Handle>>>(group<Handle>{opened}), at_least, limit)};
}

} // namespace tutti
