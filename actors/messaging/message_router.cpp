#include "actors/messaging/message_router.hpp"

#include "actors/core/application_task.hpp"
#include "actors/messaging/endpoint.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/messaging/receive_pool.hpp"

namespace tutti::detail {

message_router::message_router(node_context& node, endpoint_table& endpoints, receive_pool& pool)
    : node_(node), threads_(node.threads()), endpoints_(endpoints), pool_(pool) {
  threads_.on_listing([this](working_set& out) { list_working_set(out); });
}

void message_router::list_working_set(working_set& out) const {
  out.add(*this);
  node_.list_working_set(out);
  endpoints_.list_working_set(out, last_peer_);
  if (const endpoint* last = endpoints_.find(last_peer_))
    last->list_working_set(out);
  out.end_part_for_sending();
  pool_.list_working_set(out, last_peer_);
}

// If the progress lock is free, `hand_on` runs the endpoint or the pool on this thread. Otherwise
// the lock's holder calls `admit_later`. A first contact, a deadline or a layout goes through
// `accept`.
[[gnu::hot, gnu::flatten]] void message_router::submit(operation& op) {
  if (op.ended()) [[unlikely]]
    return;
  op.owning_actor = this;
  const auto hand_on = [this, &op, peer = op.address.peer, &endpoints = endpoints_, &pool = pool_] {
    endpoint* const known = peer != envelope::any_peer ? endpoints.find(peer) : nullptr;
    const bool ready = known != nullptr || (peer == envelope::any_peer && !op.is_outgoing());
    if (!ready || node_.stopping() || op.rare) [[unlikely]] {
      accept(op);
    } else if (op.is_outgoing()) {
      last_peer_ = peer;
      op.owning_actor = known;
      known->accept_and_run(op);
    } else {
      op.owning_actor = &pool;
      pool.accept_and_run(op);
    }
  };
  threads_.submit(hand_on, {admit_later, &op});
}

[[gnu::hot, gnu::flatten]] request_base message_router::try_send(context_id context,
                                                                 process_id peer, std::uint64_t tag,
                                                                 std::uint64_t word,
                                                                 std::span<std::byte> data) {
  send_attempt attempt{{context, peer, tag}, traffic::user, word, {data.data(), data.size()}};
  threads_.run_if_free([&] {
    last_peer_ = peer;
    if (!node_.stopping()) [[likely]]
      route(attempt);
  });
  if (attempt.unfinished != nullptr) [[unlikely]]
    return request_base{attempt.unfinished};
  return attempt.taken ? request_base::done_on(node_) : request_base{};
}

[[gnu::hot, gnu::flatten]] peek_result message_router::peek(envelope filter) {
  peek_result seen;
  threads_.look_and_step([&] {
    seen = {};
    // Only a probe connects to a new peer.
    if (!node_.stopping() &&
        (filter.peer == envelope::any_peer || endpoints_.find(filter.peer) != nullptr))
      pool_.peek(filter, seen);
    return seen.message || !seen.conclusive;
  });
  application_task::run_if_allowed();
  return seen;
}

void message_router::admit_later(void* subject) {
  auto& op = *static_cast<operation*>(subject);
  static_cast<message_router*>(op.owning_actor)->accept(op);
}

[[gnu::noinline]] void message_router::accept(operation& op) {
  if (node_.admit(op))
    route(op);
}

[[gnu::noinline]] void message_router::route(operation& op) {
  const process_id peer = op.address.peer;
  // A receive connects too, as that is how it would learn that its sender has died.
  endpoint* target = peer != envelope::any_peer ? endpoints_.find_or_open(peer) : nullptr;
  if (op.is_outgoing() && target == nullptr)
    return endpoints_.refuse(op);
  op.owning_actor = op.is_outgoing() ? static_cast<operation_owner*>(target) : &pool_;
  op.is_outgoing() ? target->accept(op) : pool_.accept(op);
}

[[gnu::flatten]] void message_router::route(send_attempt& attempt) {
  if (endpoint* known = endpoints_.find(attempt.address.peer)) [[likely]]
    known->try_at_once(attempt);
}

[[gnu::flatten]] void message_router::route_receive(operation& op) {
  endpoints_.find_or_open(op.address.peer);
  op.owning_actor = &pool_;
  pool_.accept_and_run(op);
}

void message_router::set_handler(handler_id id, active_handler handler) {
  using change = std::pair<receive_pool*, receive_pool::handler_changed>;
  const auto apply = [](void* subject) {
    const std::unique_ptr<change> wanted{static_cast<change*>(subject)};
    wanted->first->post<receive_pool::handler_changed>(std::move(wanted->second));
  };
  auto shared = handler ? std::make_shared<active_handler>(std::move(handler)) : nullptr;
  threads_.submit({apply, new change{&pool_, {id, std::move(shared)}}});
}

// -- Contexts ------------------------------------------------------------------------------------

void message_router::open_context(context_id context, std::vector<process_id> senders) {
  if (!node_.stopped())
    node_.run_locked([this, context, all = std::move(senders)]() mutable {
      pool_.post<receive_pool::opened>(context, std::move(all));
    });
}

void message_router::note_lost_members() {
  pool_.post<receive_pool::members_lost>();
}

void message_router::close_context(context_id context, traffic traffic_class) {
  pool_.post<receive_pool::closed>(context, traffic_class);
}

void message_router::revoke_context(context_id context) {
  pool_.post<receive_pool::revoked>(context);
}

void message_router::revoke_transfers(process_id peer, context_id ours, context_id theirs) {
  if (endpoint* target = endpoints_.find(peer))
    target->post<endpoint::revoked>(ours, theirs);
}

} // namespace tutti::detail
