// How messages and receives leave a match queue without a match: the sender takes its message back,
// the communicator is freed or revoked, a peer goes, or the node stops.

#include "actors/messaging/endpoint.hpp"
#include "actors/messaging/match_queue.hpp"

namespace tutti::detail {

bool match_queue::drop_unmatched(const envelope& address,
                                 function_ref<bool(const unexpected_message&)> is_it) {
  waiting_entry* const found = messages_.find_if(address, [&](const waiting_entry& each) {
    return is_it(static_cast<const unexpected_message&>(each));
  });
  if (found != nullptr) {
    messages_.remove(*found);
    release(static_cast<unexpected_message&>(*found));
  }
  return found != nullptr;
}

bool match_queue::on_recall(process_id peer, const frame& arrived) {
  const auto word = arrived.as<std::uint64_t>();
  if (!word)
    return false;
  const bool dropped =
      drop_unmatched(envelope_of(arrived.header(), peer), [&](const unexpected_message& each) {
        return !each.sender_waits() && each.word == *word;
      });
  endpoints_.send_control(
      peer, header_of(frame_kind::withdrawn, eager_id, {}, {.tag = dropped ? 1U : 0U}));
  return true;
}

void match_queue::on_withdraw_or_retract(process_id peer, const frame& arrived) {
  const frame_header& header = arrived.header();
  const auto is_it = [&](const unexpected_message& each) {
    return each.address.peer == peer && each.data.id == header.word;
  };
  const bool dropped = drop_unmatched(envelope_of(header, peer), is_it);
  if (kind_of(header) == frame_kind::withdraw) {
    if (dropped)
      endpoints_.send_control(peer, header_of(frame_kind::withdrawn, header.word));
    return;
  }
  for (auto& [ticket, message] : claimed_)
    if (message != nullptr && is_it(*message))
      release(*std::exchange(message, nullptr));
  if (endpoint* target = endpoints_.find(peer))
    target->post<endpoint::retracted>(header.word, !arrived.payload().empty());
}

void match_queue::discard_messages() {
  const auto discard = [this](unexpected_message& message) {
    message.cost = {};
    release(message);
  };
  while (!messages_.empty()) {
    auto& message = static_cast<unexpected_message&>(messages_.oldest());
    messages_.remove(message);
    discard(message);
  }
  for (const auto& [ticket, message] : std::exchange(claimed_, {}))
    if (message != nullptr)
      discard(*message);
  for (const auto& [peer, partial] : std::exchange(partial_, {}))
    discard(*partial.message);
}

// -- Contexts that have ended --------------------------------------------------------------------

[[gnu::noinline]] void match_queue::reject(unexpected_message& message) {
  const bool revoked = revoked_.contains(message.address.context);
  if (message.sender_waits())
    endpoints_.send_control(
        message.address.peer,
        header_of(frame_kind::receive_aborted, message.data.id, {}, {.tag = revoked ? 1U : 0U}));
  release(message);
}

void match_queue::reject_all(context_id context) {
  closed_.insert(context);
  for (auto next = messages_.all().begin(); next != messages_.all().end();) {
    if (auto& message = static_cast<unexpected_message&>(*next++);
        message.address.context == context) {
      messages_.remove(message);
      reject(message);
    }
  }
}

void match_queue::close(context_id context) {
  reject_all(context);
  revoked_.erase(context);
  checks_receives_ = !revoked_.empty() || !gone_.empty() || on_wildcard_;
}

void match_queue::revoke(context_id context) {
  revoked_.insert(context);
  checks_receives_ = true;
  reject_all(context);
  fail_if([=](const operation& op) { return op.address.context == context; },
          fault::of(interruption::revoke));
}

// -- Posted receives -----------------------------------------------------------------------------

void match_queue::fail_if(function_ref<bool(const operation&)> is_it, const fault& why) {
  for (auto next = receives_.all().begin(); next != receives_.all().end();)
    if (auto& op = static_cast<operation&>(*next++); is_it(op))
      fail(op, why);
  for (auto& [peer, partial] : partial_)
    if (partial.receive != nullptr && is_it(*partial.receive))
      fail(*partial.receive, why);
}

void match_queue::fail_all(const fault& why) {
  fail_if([](const operation&) { return true; }, why);
}

std::set<context_id> match_queue::contexts_with_wildcards() {
  std::set<context_id> found;
  for (const posted_entry& each : receives_.all())
    if (each.address.peer == envelope::any_peer)
      found.insert(each.address.context);
  return found;
}

void match_queue::fail_wildcards(context_id context, std::uint64_t up_to_id, const fault& why) {
  const auto is_due = [=](const operation& op) {
    return op.id <= up_to_id && op.address.context == context &&
           op.address.peer == envelope::any_peer;
  };
  fail_if(is_due, why);
}

void match_queue::report_wildcards(std::function<void(context_id)> listener) {
  on_wildcard_ = std::move(listener);
  checks_receives_ = true;
}

void match_queue::on_peer_gone(process_id peer, const fault& why) {
  checks_receives_ = true;
  forwarder_.remove_sender(peer);
  credit_.forget(peer);
  lend_to_waiting();
  fail_if([=](const operation& op) { return op.address.peer == peer; }, why);
  if (const auto cut_short = partial_.extract(peer))
    release(*cut_short.mapped().message);
}

} // namespace tutti::detail
