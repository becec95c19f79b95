#include "actors/remote/proxy.hpp"

#include "actors/remote/mail_room.hpp"

#include <caf/actor_config.hpp>
#include <caf/default_attachable.hpp>
#include <caf/make_actor.hpp>
#include <caf/system_messages.hpp>
#include <fmt/core.h>

namespace tutti::detail {

namespace {

constexpr std::size_t most_senders_remembered = 4096;

/// Set while a link is repeated. If the local actor has exited, the other side hears so anyway.
constinit thread_local bool mirroring = false;

} // namespace

actor_ptr proxy::make(post_office& office, process_id home, actor_key key) {
  caf::actor_config config;
  return caf::make_actor<proxy, actor_ptr>(key.id, node_id_of(key.system), &office.system, config,
                                           office.shared_from_this(), home);
}

// -- Sending -------------------------------------------------------------------------------------

bool proxy::forward(caf::mailbox_element& element) {
  if (ended()) [[unlikely]] {
    if (element.mid.is_request())
      bounce_request(element.sender, element.mid, answer_after_end());
    return false;
  }
  const auto& contents = std::as_const(element).content();
  const bool exit = holds_just<caf::exit_msg>(contents);
  if (exit && (mirroring || comes_of_link(contents.get_as<caf::exit_msg>(0)))) [[unlikely]]
    return true;
  const bool reserved = exit || element.mid.is_response();
  if (!reserved && !admits_more()) [[unlikely]] {
    refuse(element, [this] { return failure(errc::overflow, overflow().cause); });
    return false;
  }
  if (element.mid.is_request() && !can_answer(element.sender)) [[unlikely]] {
    refuse(element,
           [this] { return failure(errc::invalid_argument, "the requester is not in this job"); });
    return false;
  }

  auto made = address_packet(std::move(element.sender), element.mid);
  const auto encoded = made->fill(*office_, {.kind = letter_kind::message, .counted = !reserved},
                                  contents, stages_of(element));
  if (!encoded) [[unlikely]] {
    element.sender = made->sender;
    outgoing::discard(*office_, std::move(made));
    const auto why = failure(errc::bad_type, encoded.error());
    reserved ? send_instead(element, why) : refuse(element, [&] { return why; });
    return false;
  }
  if (made->names_actors()) [[unlikely]]
    made->more->contents = take_contents(element);
  outstanding_ += made->cost;
  outgoing::submit(*office_, std::move(made));
  return true;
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
  if (seen == state::open && outstanding() >= office_->limits.budget) [[unlikely]] {
    state_.compare_exchange_strong(seen, state::overflowed);
    return false;
  }
  return seen != state::overflowed;
}

bool proxy::can_answer(const actor_ptr& sender) const {
  if (!sender || office_->is_local(sender))
    return true;
  const auto* other = dynamic_cast<const proxy*>(sender->get());
  return other != nullptr && other->office_ == office_;
}

// -- Failing -------------------------------------------------------------------------------------

error proxy::failure(errc code, std::string cause) const {
  return {code, fmt::format("send to actor {} on rank {}", id(), index_of(home_)), std::move(cause),
          static_cast<int>(home_)};
}

fault proxy::overflow() const {
  return {errc::overflow,
          fmt::format("it has left actor_budget ({} bytes) unconsumed, so plain sends fail until "
                      "reset_flow",
                      office_->limits.budget)};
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
    office_->later([why = why()](mail_room& room) { room.reports.dead_letters(why, 1); });
  } else if (unreported_losses_++ == 0) {
    office_->later([self = actor_ptr{ctrl()}, why = why()](mail_room& room) {
      room.reports.dead_letters(why, of(self).unreported_losses_.exchange(0));
    });
  }
}

// An error for every message would only move the flood to the sender's own mailbox.
bool proxy::first_to_tell(const actor_ptr& sender) {
  const std::lock_guard lock{told_mutex_};
  if (told_.size() == most_senders_remembered)
    told_.clear();
  return told_.emplace(sender.get(), sender->id()).second;
}

void proxy::reset() {
  const std::lock_guard lock{told_mutex_};
  told_.clear();
  auto expected = state::overflowed;
  state_.compare_exchange_strong(expected, state::open);
}

void proxy::end(fault why) {
  why_ended_ = std::move(why);
  state_ = state::ended;
}

caf::error proxy::answer_after_end() const {
  return why_ended_.code == errc::actor_exited ? receiver_down()
                                               : to_caf(failure(why_ended_.code, why_ended_.cause));
}

// -- Links ---------------------------------------------------------------------------------------

// Both processes hold the link, each between its actor and the other's proxy. So an exit reaches
// the partner when the proxy over there is buried, and must not also be sent.
bool proxy::comes_of_link(const caf::exit_msg& exit) {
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
  made->fill(*office_, {kind}, caf::message{});
  outgoing::submit(*office_, std::move(made));
}

void proxy::mirror_link(const actor_ptr& local, bool linked) {
  mirroring = true;
  if (linked)
    link_to(local->address());
  else
    unlink_from(local->address());
  mirroring = false;
}

} // namespace tutti::detail
