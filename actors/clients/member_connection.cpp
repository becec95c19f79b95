#include "actors/clients/member_connection.hpp"

#include "actors/caf/scheduler.hpp"

#include <tutti/detail/topic_types.hpp>

namespace tutti::detail {

member_connection::held_actor& member_connection::mention(const actor_ptr& actor) {
  held_actor& held = actors_[actor->id()];
  held.actor = actor;
  ++held.mentions;
  return held;
}

void member_connection::send(outgoing_note next) {
  link_->send(next.bytes);
  next.published.succeed();
  for (const actor_ptr& each : next.handles)
    mention(each);
  const bool is_request = next.sender && next.id.is_request();
  if (is_request)
    open_requests_ +=
        mention(next.sender).awaited.insert(next.id.response_id().integer_value()).second ? 1 : 0;
  else if (next.sender)
    mention(next.sender);
  if (const auto call = next.call; call != 0)
    calls_[call] = std::move(next);
  else
    has_sent_plainly_ |= !is_request;
}

void member_connection::serve() {
  for (auto& inbox = link_->inbox; !inbox.empty(); inbox.pop_front()) {
    if (!take(inbox.front())) {
      link_->fail({errc::protocol_error, message_stream::garbled});
      return inbox.clear();
    }
  }
  if (is_leaving_)
    leave(false);
}

void member_connection::leave(bool at_once) {
  is_leaving_ = true;
  if ((at_once || open_requests_ == 0) && !link_->end() && !std::exchange(has_said_goodbye_, true))
    link_->send(client_note{client_note::verb::goodbye});
}

/// Returns false if the note breaks the protocol.
bool member_connection::take(client_link::arrival& next) {
  const client_note& note = next.note;
  if (!link_->has_met()) {
    link_->meet(note);
    return link_->has_met();
  }
  switch (note.what) {
  case client_note::verb::message:
    return deliver(next);
  case client_note::verb::found:
  case client_note::verb::refused:
    on_answer(note);
    return true;
  case client_note::verb::published:
    owner_.on_published(note.name,
                        link_->decode(note.payload, [](caf::actor_id) { return actor_ptr{}; })
                            .value_or(caf::make_message(topic_notice{note.name, 1})));
    return true;
  case client_note::verb::release:
    // Requests that nobody holds have been dropped, and are left to their timeouts.
    if (const auto found = actors_.find(note.actor);
        found != actors_.end() && (found->second.mentions -= note.number) == 0) {
      open_requests_ -= found->second.awaited.size();
      actors_.erase(found);
    }
    return true;
  case client_note::verb::leaving:
    is_leaving_ = true;
    return true;
  default:
    return false;
  }
}

void member_connection::on_answer(const client_note& answer) {
  const auto why = answer.what == client_note::verb::refused
                       ? std::optional{fault{answer.code, answer.payload}}
                       : std::nullopt;
  if (const auto found = calls_.extract(answer.number))
    found.mapped().on_answer(why);
  else if (answer.number == 0)
    why ? link_->fail(*why) : void(is_admitted_ = true);
}

bool member_connection::deliver(client_link::arrival& next) {
  const caf::message_id id{next.note.number};
  if (id.is_request() || id.category() > 1)
    return false;
  const auto found = actors_.find(next.note.actor);
  if (found == actors_.end())
    return true;
  const actor_ptr& to = found->second.actor;
  auto contents = link_->decode(next.note.payload, [](caf::actor_id) { return actor_ptr{}; });
  if (!contents) {
    const error why{errc::bad_type, "receive from the job", contents.error()};
    if (!id.is_response()) {
      context_.refuse(nullptr, id, why);
      return true;
    }
    contents = caf::make_message(to_caf(why));
  }
  if (!id.is_response()) {
    link_->mailboxes().deliver(to, nullptr, id, {}, std::move(*contents), std::move(next.credit));
    return true;
  }
  open_requests_ -= found->second.awaited.erase(id.integer_value());
  enqueue(to, nullptr, id, std::move(*contents));
  if (workers_of(context_.system) != nullptr)
    cancel_timeout(to, id);
  return true;
}

std::vector<outgoing_note> member_connection::close(const fault& why) {
  client_link::close(std::move(link_));
  const error lost{errc::unreachable, "request through the member at " + address_, why.cause};
  for (const auto& [id, each] : std::exchange(actors_, {}))
    for (const std::uint64_t response : each.awaited)
      enqueue(each.actor, nullptr, caf::message_id{response}, caf::make_message(to_caf(lost)));
  std::vector<outgoing_note> open;
  for (auto& [call, each] : calls_)
    open.push_back(std::move(each));
  return open;
}

} // namespace tutti::detail
