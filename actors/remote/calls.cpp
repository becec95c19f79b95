// What the public functions for remote actors do on the caller's thread.

#include "actors/core/node_context.hpp"
#include "actors/remote/promise.hpp"
#include "actors/remote/remote_state.hpp"
#include "runtime/base/failure.hpp"

#include <tutti/remote.hpp>

#include <fmt/core.h>

namespace tutti {

namespace detail {

namespace {

remote_context& context_of(courier& owner) {
  return remote_state::of(owner).context();
}

std::optional<fault> unusable(const remote_context& context) {
  if (context.closed())
    return fault{errc::stopped, "the node has stopped"};
  if (!context.own_origin)
    return fault{errc::invalid_argument, "the actor system has CAF's I/O module loaded as well"};
  return std::nullopt;
}

} // namespace

std::optional<fault> cannot_offer(const remote_context& context, const actor_ptr& actor) {
  if (auto why = unusable(context))
    return why;
  if (!actor)
    return fault{errc::invalid_argument, "the handle is null"};
  if (!context.is_local(actor))
    return fault{errc::invalid_argument, "the actor is not of this node's actor system"};
  return std::nullopt;
}

namespace {

request_base start(courier& owner, courier_call* op, deadline limit) {
  op->owning_actor = &owner;
  if (const auto why = unusable(context_of(owner)))
    op->fail(*why);
  return owner.node().start(op, limit);
}

request_base ask(courier& owner, rank home, const std::string& what, caf::message question,
                 actor_slot into, deadline limit) {
  node_context& node = owner.node();
  if (!node.has(home))
    return node.refuse_rank(what.c_str(), home);
  const auto peer = node.peers().latest(home.value());
  return start(owner,
               new name_service::query{node, remote_state::of(owner).names(), peer,
                                       what + ' ' + node.peers().describe(peer),
                                       std::move(question), std::move(into)},
               limit);
}

struct wait_for_room final : courier_call {
  wait_for_room(courier& target, proxy& at)
      : courier_call(
            target.node(), at.home(),
            fmt::format("wait for room at {} on rank {}", at.describe(), index_of(at.home()))),
        sending(remote_state::of(target).sending()), to(at.ctrl()) {}

  void begin() override { sending.await_room(*this, proxy::of(to)); }

  outgoing& sending;
  actor_ptr to;
};

} // namespace

// -- Names ---------------------------------------------------------------------------------------

result<void> publish(courier& owner, std::string name, actor_ptr actor, actor_interface offered) {
  remote_context& context = context_of(owner);
  name_service& names = remote_state::of(owner).names();
  const auto refuse = [&](const fault& why) {
    return failure(why.code, "publish '" + name + "'", why.cause);
  };
  if (const auto why = cannot_offer(context, actor))
    return refuse(*why);
  switch (names.registry().add(name, {actor, std::move(offered)})) {
  case name_registry::outcome::taken:
    return refuse({errc::invalid_argument, "another actor has that name; unpublish it first"});
  case name_registry::outcome::closed:
    return refuse(*unusable(context));
  default:
    context.later([&names, name = std::move(name), actor = std::move(actor)] {
      names.on_published(name, actor);
    });
    return {};
  }
}

request_base start_lookup(courier& owner, rank home, const std::string& name, if_absent then,
                          actor_slot into, deadline limit) {
  auto question =
      service_message(service_verb::look_up, name, into.wanted, then == if_absent::wait);
  return ask(owner, home, "look up '" + name + "' on", std::move(question), std::move(into), limit);
}

request_base start_spawn(courier& owner, rank home, const std::string& type,
                         const caf::message& args, actor_slot into, deadline limit) {
  auto question = service_message(service_verb::spawn, type, into.wanted, args);
  return ask(owner, home, "spawn '" + type + "' on", std::move(question), std::move(into), limit);
}

// -- Groups --------------------------------------------------------------------------------------

result<void> join_group(courier& owner, std::string name, actor_ptr actor,
                        actor_interface offered) {
  if (const auto why = cannot_offer(context_of(owner), actor))
    return failure(why->code, "join the group '" + name + "'", why->cause);
  context_of(owner).later(
      [&groups = remote_state::of(owner).groups(), name = std::move(name),
       added = offered_actor{std::move(actor), std::move(offered)}] { groups.join(name, added); });
  return {};
}

void leave_group(courier& owner, std::string name, const actor_ptr& actor) {
  if (!cannot_offer(context_of(owner), actor))
    context_of(owner).later([&groups = remote_state::of(owner).groups(), name = std::move(name),
                             id = actor->id()] { groups.leave(name, id); });
}

group_base make_group(courier& owner, std::string name, actor_interface wanted) {
  return {{owner.node().shared_from_this(), &owner},
          remote_state::of(owner).groups().make_view(std::move(name), std::move(wanted))};
}

request_base start_open_group(courier& owner, const group_base& opened,
                              std::unique_ptr<holder> handle, std::size_t at_least,
                              deadline limit) {
  auto* op =
      new group_service::group_opening{remote_state::of(owner).groups(), opened.view, at_least};
  op->owner = std::move(handle);
  return start(owner, op, limit);
}

std::vector<actor_ptr> group_base::members() const {
  return view->members();
}

actor_ptr group_base::next() const {
  return view->next();
}

actor_ptr group_base::for_key(std::string_view key) const {
  return view->for_key(key);
}

request_base group_base::when_changed(const std::vector<actor_ptr>& known, deadline limit) const {
  auto promised =
      make_promise(*owner, "wait for a change of the group '" + view->name + "'", limit,
                   {.handle = std::make_unique<holder_of<group_base>>(group_base{*this})});
  view->when_changed(known, std::move(promised.end));
  return std::move(promised.request);
}

promised_request group_base::begin_asking() const {
  return make_promise(*owner, "ask the members of the group '" + view->name + "'");
}

caf::actor_system& group_base::system() const {
  return context_of(*owner).system;
}

// -- Back-pressure -------------------------------------------------------------------------------

bool has_room(caf::abstract_actor* actor) {
  const auto* remote = dynamic_cast<const proxy_base*>(actor);
  return remote != nullptr ? remote->has_room() : actor != nullptr;
}

request_base start_wait_for_room(courier& owner, const actor_ptr& actor, deadline limit) {
  auto* remote = actor ? dynamic_cast<proxy*>(actor->get()) : nullptr;
  if (remote != nullptr && &remote->context() == &context_of(owner))
    return start(owner, new wait_for_room{owner, *remote}, limit);
  if (actor && remote == nullptr && !has_room(actor->get())) {
    auto promised = make_promise(owner, "wait for room", limit);
    poll_until(*actor->home_system, promised.end, [actor] { return has_room(actor->get()); });
    return std::move(promised.request);
  }
  auto* op = new operation{owner.node(), operation_kind::flush, traffic::control, {}};
  if (actor && remote == nullptr)
    op->succeed();
  else
    op->fail(error{errc::invalid_argument, "wait for room",
                   actor ? "the handle came through another node" : "the handle is null"});
  return request_base{op};
}

void reset_flow(caf::abstract_actor* actor) {
  if (auto* remote = dynamic_cast<proxy*>(actor))
    remote->reset();
}

} // namespace detail

request<buffer> node::allocate(byte_count size, deadline limit) const {
  detail::courier& owner = own_courier();
  auto* op = new detail::buffer_service::allocation{
      owner.node(), detail::remote_state::of(owner).buffers(), size};
  return request<buffer>{detail::start(owner, op, limit)};
}

result<buffer> node::try_allocate(byte_count size) const {
  return detail::remote_state::of(own_courier()).buffers().try_allocate(size);
}

void node::unpublish(const std::string& name) const {
  detail::remote_state::of(own_courier()).names().registry().remove(name);
}

void node::on_membership(membership_handler handler) const {
  auto& state = detail::remote_state::of(own_courier());
  state.context().later(
      [&state, handler = std::move(handler)] { state.subscribers().set_handler(handler); });
}

void node::subscribe(const caf::actor& actor) const {
  auto& state = detail::remote_state::of(own_courier());
  if (actor)
    state.context().later([&state, actor = caf::actor_cast<detail::actor_ptr>(actor)] {
      state.subscribers().add(actor);
    });
}

void node::on_dead_letters(dead_letter_handler handler) const {
  auto& state = detail::remote_state::of(own_courier());
  state.context().later(
      [&state, handler = std::move(handler)] { state.log().on_dead_letters = handler; });
}

void node::on_warning(warning_handler handler) const {
  auto& state = detail::remote_state::of(own_courier());
  state.context().later([&state, handler = std::move(handler)] { state.log().log_to(handler); });
}

} // namespace tutti
