// What the public functions for remote actors do on the caller's thread.

#include "actors/core/node_context.hpp"
#include "actors/remote/mail_room.hpp"
#include "runtime/base/failure.hpp"

#include <tutti/remote.hpp>

#include <fmt/core.h>

namespace tutti {

namespace detail {

namespace {

post_office& office_of(courier& mail) {
  return mail.room().office;
}

std::optional<fault> unusable(const post_office& office) {
  if (office.closed())
    return fault{errc::stopped, "the node has stopped"};
  if (!office.self)
    return fault{errc::invalid_argument, "the actor system has CAF's I/O module loaded as well"};
  return std::nullopt;
}

std::optional<fault> cannot_offer(const post_office& office, const actor_ptr& actor) {
  if (auto why = unusable(office))
    return why;
  if (!actor)
    return fault{errc::invalid_argument, "the handle is null"};
  if (!office.is_local(actor))
    return fault{errc::invalid_argument, "the actor is not of this node's actor system"};
  return std::nullopt;
}

request_base start(courier& mail, courier_call* op, deadline limit) {
  if (const auto why = unusable(office_of(mail)))
    op->fail(*why);
  return mail.node().start(op, limit);
}

request_base ask(courier& mail, rank home, const std::string& what, caf::message question,
                 actor_slot into, deadline limit) {
  node_context& node = mail.node();
  if (!node.has(home))
    return node.refuse_rank(what.c_str(), home);
  const auto peer = node.peers().latest(home.value());
  return start(mail,
               new actor_query{mail, peer, what + ' ' + node.peers().describe(peer),
                               std::move(question), std::move(into)},
               limit);
}

struct wait_for_room final : courier_call {
  wait_for_room(courier& mail, proxy& at)
      : courier_call(
            mail, at.home(),
            fmt::format("wait for room at actor {} on rank {}", at.id(), index_of(at.home()))),
        to(at.ctrl()) {}

  void begin(mail_room& room) override { room.outbox.await_room(*this, proxy::of(to)); }

  actor_ptr to;
};

} // namespace

// -- Names ---------------------------------------------------------------------------------------

result<void> publish(courier& mail, std::string name, actor_ptr actor, actor_interface offered) {
  post_office& office = office_of(mail);
  const auto refuse = [&](const fault& why) {
    return failure(why.code, "publish '" + name + "'", why.cause);
  };
  if (const auto why = cannot_offer(office, actor))
    return refuse(*why);
  switch (office.names.add(name, {actor, std::move(offered)})) {
  case name_book::verdict::taken:
    return refuse({errc::invalid_argument, "another actor has that name; unpublish it first"});
  case name_book::verdict::closed:
    return refuse(*unusable(office));
  default:
    office.later([name = std::move(name), actor = std::move(actor)](mail_room& room) {
      if (room.exported.enlist(actor).exit_reason)
        room.office.names.remove(actor->id());
      room.services.on_published(name);
    });
    return {};
  }
}

request_base start_lookup(courier& mail, rank home, const std::string& name, if_absent then,
                          actor_slot into, deadline limit) {
  auto question =
      service_message(service_verb::look_up, name, into.wanted, then == if_absent::wait);
  return ask(mail, home, "look up '" + name + "' on", std::move(question), std::move(into), limit);
}

request_base start_spawn(courier& mail, rank home, const std::string& type,
                         const caf::message& args, actor_slot into, deadline limit) {
  auto question = service_message(service_verb::spawn, type, into.wanted, args);
  return ask(mail, home, "spawn '" + type + "' on", std::move(question), std::move(into), limit);
}

// -- Groups --------------------------------------------------------------------------------------

result<void> join_group(courier& mail, std::string name, actor_ptr actor, actor_interface offered) {
  if (const auto why = cannot_offer(office_of(mail), actor))
    return failure(why->code, "join the group '" + name + "'", why->cause);
  office_of(mail).later(
      [name = std::move(name), newcomer = offered_actor{std::move(actor), std::move(offered)}](
          mail_room& room) { room.groups.join(name, newcomer); });
  return {};
}

void leave_group(courier& mail, std::string name, const actor_ptr& actor) {
  if (!cannot_offer(office_of(mail), actor))
    office_of(mail).later([name = std::move(name), id = actor->id()](mail_room& room) {
      room.groups.leave(name, id);
    });
}

group_base make_group(courier& mail, std::string name, actor_interface wanted) {
  return {std::make_shared<group_view>(office_of(mail).shared_from_this(), std::move(name),
                                       std::move(wanted))};
}

request_base start_open_group(courier& mail, const group_base& opened,
                              std::unique_ptr<holder> handle, std::size_t at_least,
                              deadline limit) {
  auto* op = new group_opening{mail, opened.view, at_least};
  op->owner = std::move(handle);
  return start(mail, op, limit);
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

// -- Back-pressure -------------------------------------------------------------------------------

bool has_room(caf::abstract_actor* actor) {
  const auto* remote = dynamic_cast<const proxy*>(actor);
  return remote != nullptr ? remote->has_room() : actor != nullptr;
}

request_base start_wait_for_room(courier& mail, const actor_ptr& actor, deadline limit) {
  auto* remote = actor ? dynamic_cast<proxy*>(actor->get()) : nullptr;
  if (remote != nullptr && &remote->office() == &office_of(mail))
    return start(mail, new wait_for_room{mail, *remote}, limit);
  auto* op = new operation{mail.node(), operation_kind::flush, traffic::control, {}};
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

void node::unpublish(const std::string& name) const {
  detail::office_of(mail()).names.remove(name);
}

void node::on_membership(membership_handler handler) const {
  detail::office_of(mail()).later([handler = std::move(handler)](detail::mail_room& room) {
    room.listeners.set_handler(handler);
  });
}

void node::subscribe(const caf::actor& actor) const {
  if (actor)
    detail::office_of(mail()).later([actor = caf::actor_cast<detail::actor_ptr>(actor)](
                                        detail::mail_room& room) { room.listeners.add(actor); });
}

void node::on_dead_letters(dead_letter_handler handler) const {
  detail::office_of(mail()).later([handler = std::move(handler)](detail::mail_room& room) {
    room.reports.on_dead_letters = handler;
  });
}

void node::on_warning(warning_handler handler) const {
  detail::office_of(mail()).later(
      [handler = std::move(handler)](detail::mail_room& room) { room.reports.log_to(handler); });
}

} // namespace tutti
