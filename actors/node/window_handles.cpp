// The methods of the public handles, `window` and `remote_window`.

#include "actors/caf/compat.hpp"
#include "actors/node/poller_assembly.hpp"
#include "actors/windows/remote_window_actor.hpp"
#include "actors/windows/window_actor.hpp"
#include "runtime/base/failure.hpp"

#include <tutti/detail/window_types.hpp>

#include <caf/actor.hpp>
#include <caf/actor_cast.hpp>

namespace tutti {

namespace detail {

namespace {

template <class Actor>
void tell_freed(Actor& actor) {
  actor.node().threads().submit(
      {[](void* held) { static_cast<Actor*>(held)->template post<typename Actor::freed>(); },
       &actor});
}

// Unlike other operations, a withdrawal is admitted while the node stops, since it tells when the
// memory is free.
request_base start_withdrawal(window_actor& actor) {
  auto* op = new operation{actor.node(), operation_kind::flush, traffic::user, {}};
  op->data.size = actor.borrows() ? actor.memory().size() : 0;
  op->owning_actor = &actor;
  const auto admit = [](void* subject) {
    auto& call = *static_cast<operation*>(subject);
    call.owning_actor->accept(call);
  };
  if (actor.node().stopped())
    op->succeed();
  else
    actor.node().threads().submit({admit, op});
  return request_base{op};
}

[[gnu::noinline]] request_base start_operation(remote_window_actor& origin, operation_kind kind,
                                               std::uint64_t offset, untyped_buffer&& data,
                                               deadline limit) {
  auto* op = new operation{origin.node(), kind, traffic::user, {.peer = origin.target()}};
  op->word = offset;
  op->take(std::move(data));
  return origin.node().start_at(origin, op, limit);
}

// On mapped memory, making an operation would take longer than a small access does.
template <operation_kind Kind>
request_base access_plainly(remote_window_actor& origin, std::uint64_t offset,
                            std::span<std::byte> data, deadline limit) {
  if (origin.try_at_once(Kind, offset, data)) [[likely]]
    return request_base::done_on(origin.node());
  return start_operation(origin, Kind, offset, {data}, limit);
}

window_access* make_access(const remote_window_actor& origin, window_step step) {
  return new window_access{origin.node(), origin.target(), step};
}

// If the key names no process, the actor fails the access.
request_base start_access_at(remote_window_actor& origin, window_access* op, window_place at,
                             deadline limit) {
  if (origin.target() != stranger)
    op->set_place(at.offset(), at.shape(), origin.key().size().value());
  if (op->plan.notice)
    op->plan.notice->put = {at.offset(), op->plan.size};
  return origin.node().start_at(origin, op, limit);
}

[[gnu::noinline]] request_base start_atomic_operation(remote_window_actor& origin, window_place at,
                                                      update how, untyped_buffer&& operands,
                                                      untyped_buffer* before, deadline limit) {
  auto* op = make_access(origin, before != nullptr ? window_step::fetch : window_step::update);
  op->plan.how = how;
  op->take_outgoing(std::move(operands));
  if (before != nullptr)
    op->take_incoming(std::move(*before));
  return start_access_at(origin, op, at, limit);
}

} // namespace

/// What the copies of a `window` share. It keeps the node's parts alive, and frees the actor.
struct window_handle_state {
  window_handle_state(std::shared_ptr<node_context> of, window_parts parts,
                      std::span<std::byte> memory, shareable_memory own)
      : node(std::move(of)), actors(parts.actors),
        actor(actors.adopt(std::make_unique<window_actor>(parts, memory, std::move(own)))) {
    parts.sides.enter(window_key_access::id(actor.key()), actor);
  }

  window_handle_state(const window_handle_state&) = delete;

  ~window_handle_state() {
    if (node->stopped())
      return;
    const request_base withdrawal = start_withdrawal(actor);
    tell_freed(actor);
  }

  std::shared_ptr<node_context> node;
  actor_registry& actors;
  window_actor& actor;
};

/// The same for the copies of a `remote_window`.
struct remote_window_handle_state {
  remote_window_handle_state(std::shared_ptr<node_context> of, window_parts parts, window_key key)
      : node(std::move(of)), actors(parts.actors),
        actor(actors.adopt(std::make_unique<remote_window_actor>(parts, key))) {}

  remote_window_handle_state(const remote_window_handle_state&) = delete;

  ~remote_window_handle_state() {
    if (!node->stopped())
      tell_freed(actor);
  }

  std::shared_ptr<node_context> node;
  actor_registry& actors;
  remote_window_actor& actor;
};

} // namespace detail

using namespace detail;

// -- window --------------------------------------------------------------------------------------

window_key window::key() const {
  return held_->actor.key();
}

std::span<std::byte> window::bytes() const {
  return held_->actor.memory();
}

void window::on_notice(notice_handler handler) const {
  using change = std::pair<window_actor*, window_actor::handler_changed>;
  const auto apply = [](void* subject) {
    const std::unique_ptr<change> wanted{static_cast<change*>(subject)};
    wanted->first->post<window_actor::handler_changed>(std::move(wanted->second));
  };
  auto shared = handler ? std::make_shared<notice_handler>(std::move(handler)) : nullptr;
  if (!held_->node->stopped())
    held_->node->threads().submit({apply, new change{&held_->actor, {std::move(shared)}}});
}

void window::subscribe(const caf::actor& actor) const {
  if (!actor)
    return on_notice({});
  on_notice([to = caf::actor_cast<detail::actor_ptr>(actor)](const put_notice& notice) {
    detail::enqueue(to, nullptr, caf::make_message_id(), caf::make_message(notice));
  });
}

request<void> window::withdraw() const {
  return request<void>{start_withdrawal(held_->actor)};
}

caf::actor window::actor() const {
  return unwrap(held_->actors.handle_of(held_->actor));
}

// -- remote_window -------------------------------------------------------------------------------

window_key remote_window::key() const {
  return actor_->key();
}

request_base remote_window::start_plain(verb what, std::uint64_t offset, untyped_buffer&& data,
                                        deadline limit) const {
  constexpr std::array kinds{operation_kind::put, operation_kind::synchronous_put,
                             operation_kind::get};
  return start_operation(*actor_, kinds[static_cast<std::size_t>(what)], offset, std::move(data),
                         limit);
}

[[gnu::flatten]] request_base remote_window::start_borrowing(verb what, std::uint64_t offset,
                                                             std::span<std::byte> data,
                                                             deadline limit) const {
  if (what == verb::get)
    return access_plainly<operation_kind::get>(*actor_, offset, data, limit);
  if (what == verb::put)
    return access_plainly<operation_kind::put>(*actor_, offset, data, limit);
  return access_plainly<operation_kind::synchronous_put>(*actor_, offset, data, limit);
}

[[gnu::flatten]] request<void> remote_window::flush(deadline limit) const {
  return request<void>{access_plainly<operation_kind::flush>(*actor_, 0, {}, limit)};
}

request<std::span<std::byte>> remote_window::map(deadline limit) const {
  auto* op = make_access(*actor_, window_step::read);
  auto found = std::make_unique<holder_of<std::span<std::byte>>>(std::span<std::byte>{});
  op->plan.mapping = &found->value;
  op->owner = std::move(found);
  return request<std::span<std::byte>>{start_access_at(*actor_, op, 0, limit)};
}

void remote_window::expect_polling_owner(bool polls) const {
  actor_->expect_polling_owner(polls);
}

bool remote_window::withdrawn() const {
  return actor_->withdrawn();
}

request_base remote_window::start_shaped(verb what, window_place at, untyped_buffer&& data,
                                         deadline limit) const {
  auto* op = make_access(*actor_, what == verb::get ? window_step::read : window_step::write);
  op->plan.synchronous = what == verb::synchronous_put;
  if (what == verb::get)
    op->take_incoming(std::move(data));
  else
    op->take_outgoing(std::move(data));
  return start_access_at(*actor_, op, at, limit);
}

request_base remote_window::start_notifying(window_place to, untyped_buffer&& data,
                                            std::uint64_t value, deadline limit) const {
  auto* op = make_access(*actor_, window_step::write);
  op->plan.notice = {.value = value};
  op->take_outgoing(std::move(data));
  return start_access_at(*actor_, op, to, limit);
}

[[gnu::flatten]] request_base remote_window::start_update(window_place at, update how,
                                                          untyped_buffer&& operands,
                                                          untyped_buffer* before,
                                                          deadline limit) const {
  const auto is_plain = [&](const untyped_buffer& each) {
    return each.shape == nullptr && !each.owner && each.bytes.size() == operands.bytes.size();
  };
  if (at.shape() == nullptr && is_plain(operands) && (before == nullptr || is_plain(*before)) &&
      actor_->try_at_once(how, {at.offset(), operands.bytes.size()}, operands.bytes.data(),
                          before != nullptr ? before->bytes.data() : nullptr)) [[likely]]
    return request_base::done_on(actor_->node());
  return start_atomic_operation(*actor_, at, how, std::move(operands), before, limit);
}

request_base remote_window::start_fetch(std::uint64_t offset, update how, byte_view operands,
                                        untyped_buffer&& before, deadline limit) const {
  if (actor_->try_at_once(how, {offset, before.bytes.size()}, operands.data(),
                          before.bytes.data())) {
    // This operation only hands the result back.
    auto* ended = new operation{actor_->node(), operation_kind::get, traffic::user, {}};
    ended->owner = std::move(before.owner);
    ended->succeed();
    return request_base{ended};
  }
  auto* op = make_access(*actor_, window_step::fetch);
  op->plan.how = how;
  op->copy_operands(operands);
  op->take_incoming(std::move(before));
  return start_access_at(*actor_, op, offset, limit);
}

caf::actor remote_window::actor() const {
  return unwrap(held_->actors.handle_of(*actor_));
}

// -- Making both from a node ----------------------------------------------------------------------

namespace {

template <class State, class... Args>
std::shared_ptr<State> make_handle_state(const node& owner, Args&&... args) {
  const auto& assembly = poller_assembly::of(owner);
  return std::make_shared<State>(assembly,
                                 window_parts{*assembly, assembly->actors(), assembly->endpoints(),
                                              assembly->windows(), assembly->messages()},
                                 std::forward<Args>(args)...);
}

} // namespace

result<window> window::allocate(const node& home, byte_count size) {
  if (size.value() == 0 || poller_assembly::of(home)->stopped())
    return expose_bytes(home, {});
  if (poller_assembly::of(home)->threads().is_inherited())
    return failure(errc::stopped, "make a window", "a forked child cannot use its parent's node");
  auto own = poller_assembly::of(home)->windows().arena.allocate(size.value());
  if (!own)
    return failure(own.error().code(),
                   "allocate a window of " + std::to_string(size.value()) + " bytes",
                   own.error().cause());
  const std::span memory{own->base.get(), size.value()};
  return window{make_handle_state<window_handle_state>(home, memory, std::move(*own))};
}

result<window> window::expose_bytes(const node& home, std::span<std::byte> memory) {
  if (poller_assembly::of(home)->stopped())
    return failure(errc::stopped, "make a window", "the node has stopped");
  return window{make_handle_state<window_handle_state>(home, memory, shareable_memory{})};
}

remote_window::remote_window(const node& ours, window_key key)
    : held_(make_handle_state<remote_window_handle_state>(ours, key)), actor_(&held_->actor) {}

} // namespace tutti
