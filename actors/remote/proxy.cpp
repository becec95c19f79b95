#include "actors/remote/proxy.hpp"

#include "actors/remote/courier.hpp"

#include <caf/actor_config.hpp>
#include <caf/default_attachable.hpp>
#include <caf/make_actor.hpp>
#include <caf/system_messages.hpp>
#include <fmt/core.h>

namespace tutti::detail {

namespace {

constexpr std::size_t most_senders_remembered = 4096;

/// Set while a link is repeated. If the local actor has exited, the other side hears so anyway.
constinit thread_local bool repeating_link = false;

} // namespace

actor_ptr proxy::make(const owner& made_by, process_id home, bool shares, actor_key key) {
  caf::actor_config config;
  return caf::make_actor<proxy, actor_ptr>(key.id, node_id_of(key.system), &made_by.context->system,
                                           config, made_by, home, shares);
}

void proxy::set_name(name_ptr name) {
  const std::lock_guard lock{mutex_};
  name_ = std::move(name);
}

std::string proxy::describe() const {
  const std::lock_guard lock{mutex_};
  return describe_actor(id(), name_);
}

// -- Sending -------------------------------------------------------------------------------------

bool proxy::send(caf::mailbox_element& element, std::optional<std::string_view> key, bool counted) {
  if (ended()) [[unlikely]] {
    if (element.mid.is_request())
      bounce_request(element.sender, element.mid, error_after_end());
    return false;
  }
  const auto& contents = std::as_const(element).content();
  const bool exit = holds_just<caf::exit_msg>(contents);
  if (exit && (repeating_link || is_link_exit(contents.get_as<caf::exit_msg>(0)))) [[unlikely]]
    return true;
  const bool reserved = exit || element.mid.is_response() || !counted;
  if (!reserved && !admits_more()) [[unlikely]] {
    refuse(element, [this] { return failure(errc::overflow, overflow().cause); });
    return false;
  }
  if (element.mid.is_request() && !can_answer(element.sender)) [[unlikely]] {
    refuse(element,
           [this] { return failure(errc::invalid_argument, "the requester is not in this job"); });
    return false;
  }

  if (element.mid.is_response() && element.sender &&
      element.sender->get()->getf(responds_anonymously_flag))
    element.sender = nullptr;
  auto made = address_packet(std::move(element.sender), element.mid);
  const auto encoded = made->fill(context(), {.kind = letter_kind::message, .counted = !reserved},
                                  shares_, contents, stages_of(element));
  if (!encoded) [[unlikely]] {
    element.sender = made->sender;
    discard(std::move(made));
    const auto why = failure(errc::bad_type, encoded.error());
    exit || element.mid.is_response() ? send_instead(element, why)
                                      : refuse(element, [&] { return why; });
    return false;
  }
  if (key)
    made->add_key(*key);
  if (made->names_actors()) [[unlikely]]
    made->more->contents = take_contents(element);
  outstanding_ += made->cost;
  submit(std::move(made));
  return true;
}

void proxy::submit(std::unique_ptr<packet> next) const {
  context().threads().submit({post_to_courier, next.release()});
}

// The packet keeps its proxy alive, and so the context too.
void proxy::post_to_courier(void* subject) {
  std::unique_ptr<packet> next{static_cast<packet*>(subject)};
  const owner& to = of(next->to).owner_;
  if (!to.context->closed()) [[likely]] {
    courier& mailbox = to.mailbox;
    poller& loop = to.context->loop();
    mailbox.post<courier::outbound>(std::move(next));
    return loop.run_if_next(mailbox);
  }
  to.context->later_even_if_closed([next = std::move(next)](bool) {
    if (next->is_request())
      bounce_request(next->sender, next->id(), of(next->to).error_after_end());
  });
}

void proxy::discard(std::unique_ptr<packet> failed) const {
  if (failed->names_actors())
    context().later([&mailbox = owner_.mailbox, failed = std::move(failed)]() mutable {
      mailbox.post<courier::unsendable>(std::move(failed));
    });
}

std::unique_ptr<packet> proxy::address_packet(actor_ptr sender, caf::message_id message) {
  auto made = std::make_unique<packet>();
  made->header.tag = id();
  made->header.word = message.integer_value();
  made->to = ctrl();
  made->sender = std::move(sender);
  return made;
}

bool proxy::admits_more() {
  auto seen = state_.load();
  if (seen == state::open && outstanding() >= context().limits.budget) [[unlikely]] {
    state_.compare_exchange_strong(seen, state::overflowed);
    return false;
  }
  return seen != state::overflowed;
}

bool proxy::can_answer(const actor_ptr& sender) const {
  if (!sender || context().is_local(sender))
    return true;
  const auto* other = dynamic_cast<const proxy*>(sender->get());
  return other != nullptr && &other->context() == &context();
}

// -- Failing -------------------------------------------------------------------------------------

error proxy::failure(errc code, std::string cause) const {
  return {code, fmt::format("send to {} on rank {}", describe(), index_of(home_)), std::move(cause),
          static_cast<int>(home_)};
}

fault proxy::overflow() const {
  return {errc::overflow,
          fmt::format("it has left actor_budget ({} bytes) unconsumed, so plain sends fail until "
                      "reset_flow",
                      context().limits.budget)};
}

// The receiver waits for a response or an exit, so it gets one that says what went wrong.
void proxy::send_instead(caf::mailbox_element& element, const error& why) {
  const auto& contents = std::as_const(element).content();
  detail::enqueue(ctrl(), element.sender, element.mid,
                  element.mid.is_response()
                      ? caf::make_message(to_caf(why))
                      : caf::make_message(
                            caf::exit_msg{contents.get_as<caf::exit_msg>(0).source, to_caf(why)}));
}

void proxy::refuse(const caf::mailbox_element& element, function_ref<error()> why) {
  if (element.sender && element.mid.is_request())
    return bounce_request(element.sender, element.mid, to_caf(why()));
  if (element.sender) {
    if (!overflowed() || first_to_tell(element.sender))
      detail::enqueue(element.sender, ctrl(), {}, caf::make_message(to_caf(why())));
  } else if (!overflowed()) {
    context().later([&log = owner_.log, why = why()] { log.dead_letters(why, 1); });
  } else if (unreported_losses_++ == 0) {
    context().later([self = actor_ptr{ctrl()}, why = why()] {
      of(self).owner_.log.dead_letters(why, of(self).unreported_losses_.exchange(0));
    });
  }
}

// An error for every message would only move the flood to the sender's own mailbox.
bool proxy::first_to_tell(const actor_ptr& sender) {
  const std::lock_guard lock{mutex_};
  if (told_.size() == most_senders_remembered)
    told_.clear();
  return told_.emplace(sender.get(), sender->id()).second;
}

void proxy::reset() {
  const std::lock_guard lock{mutex_};
  told_.clear();
  auto expected = state::overflowed;
  state_.compare_exchange_strong(expected, state::open);
}

void proxy::end(fault why) {
  why_ended_ = std::move(why);
  state_ = state::ended;
}

caf::error proxy::error_after_end() const {
  return why_ended_.code == errc::actor_exited ? receiver_down()
                                               : to_caf(failure(why_ended_.code, why_ended_.cause));
}

// -- Links ---------------------------------------------------------------------------------------

// Both processes hold the link, each between its actor and the other's proxy. So an exit reaches
// the partner when the proxy in its process signals the exit, and must not also be sent.
bool proxy::is_link_exit(const caf::exit_msg& exit) {
  const auto source = caf::actor_cast<actor_ptr>(exit.source);
  if (source && !has_exited(*source->get()))
    return false;
  return detach(caf::default_attachable::observe_token{exit.source,
                                                       caf::default_attachable::link}) > 0;
}

bool proxy::add_backlink(caf::abstract_actor* other) {
  const bool added = proxy_base::add_backlink(other);
  if (added)
    send_link(letter_kind::link, *other);
  return added;
}

bool proxy::remove_backlink(caf::abstract_actor* other) {
  const bool removed = proxy_base::remove_backlink(other);
  if (removed)
    send_link(letter_kind::unlink, *other);
  return removed;
}

// CAF holds the locks of both actors.
void proxy::send_link(letter_kind kind, caf::abstract_actor& other) {
  auto made = address_packet(other.ctrl(), {});
  made->fill(context(), {kind}, shares_, caf::message{});
  submit(std::move(made));
}

void proxy::repeat_link(const actor_ptr& local, bool linked) {
  repeating_link = true;
  if (linked)
    link_to(local->address());
  else
    unlink_from(local->address());
  repeating_link = false;
}

} // namespace tutti::detail
