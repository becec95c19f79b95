#include "collectives/communicator/communicator_actor.hpp"
#include "collectives/communicator/communicator_manager.hpp"

#include <tutti/communicator.hpp>

#include <caf/actor.hpp>

namespace tutti {

using namespace detail;

namespace {

/// Whether a message may name `peer`. False for every peer once the communicator is closed.
bool has(const communicator_actor& actor, rank peer) {
  return static_cast<std::size_t>(peer.value()) < actor.faults().open_peers();
}

bool has(const communicator_actor& actor, source_filter from) {
  return has(actor, from.is_any() ? rank{0} : from.only());
}

envelope filter_of(const communicator_actor& actor, source_filter from, tag_filter label) {
  return {actor.context(),
          from.is_any() ? envelope::any_peer : actor.peers()[from.only().value()].id,
          label.is_any() ? envelope::any_tag : label.only().value()};
}

[[gnu::cold, gnu::noinline]] request_base refuse(const communicator_actor& actor,
                                                 operation_kind kind, const char* verb,
                                                 source_filter peer, untyped_buffer&& data = {}) {
  const auto ranks = actor.peers().size();
  if (!peer.is_any() && static_cast<std::size_t>(peer.only().value()) >= ranks)
    return actor.node().refuse_rank(verb, peer.only(), ranks, std::move(data));
  auto* op = new operation{actor.node(), kind, traffic::user, filter_of(actor, peer, any_tag)};
  op->owner = std::move(data.owner);
  op->fail(actor.faults().why_closed());
  return request_base{op};
}

/// For a call that may be the first after a long pause, and makes an operation.
[[gnu::always_inline]] inline void warm_up_if(bool was_cold) {
  if (was_cold) [[unlikely]]
    block_cache::prefetch_next(sizeof(operation));
}

[[gnu::always_inline]] inline operation* make_receive_op(const communicator_actor& actor,
                                                         operation_kind kind, source_filter from,
                                                         tag_filter label) {
  auto* op = new operation{actor.node(), kind, traffic::user, filter_of(actor, from, label)};
  op->sources = static_cast<std::uint32_t>(actor.peers().size());
  op->with_own_rank =
      from.is_any() ? actor.ranks().everybody() == 1 : op->address.peer == actor.node().self();
  return op;
}

} // namespace

communicator communicator::world(const node& of) {
  const auto manager = communicator_manager::of(of);
  return communicator{std::make_shared<communicator_state>(
      std::shared_ptr<node_context>{manager, &manager->node()}, manager->world())};
}

communicator::communicator(std::shared_ptr<const communicator_state> held)
    : held_(std::move(held)), actor_(&held_->actor),
      working_set_(&actor_->node().threads().message_working_set()), rank_(actor_->ranks().self),
      size_(actor_->ranks().size) {}

communicator_actor& communicator_actor::of(const communicator& handle) {
  return *handle.actor_;
}

int communicator::remote_size() const {
  return actor_->ranks().remote_size();
}

std::vector<rank> communicator::job_ranks() const {
  std::vector<tutti::rank> ranks;
  for (const member& each : actor_->ranks().members)
    ranks.emplace_back(rank_of(each.id));
  return ranks;
}

// A process never uses a context twice.
communicator_id communicator::id() const {
  const member first = std::ranges::min(actor_->ranks().members, {}, &member::id);
  return communicator_id{static_cast<std::uint64_t>(first.id) << 32 |
                         static_cast<std::uint64_t>(first.context)};
}

poller_id communicator::poller() const {
  return static_cast<poller_id>(actor_->node().index());
}

caf::actor communicator::actor() const {
  return unwrap(actor_->manager().actors().handle_of(*actor_));
}

[[gnu::hot]] request_base communicator::start_send(tutti::rank to, tag label, untyped_buffer&& data,
                                                   bool synchronous, deadline limit) const {
  warm_up_if(working_set_->fetch_for_sending());
  if (!has(*actor_, to))
    return refuse(*actor_, operation_kind::send, "send to", to, std::move(data));
  const member peer = actor_->peers()[to.value()];
  auto* op = new operation{actor_->node(),
                           synchronous ? operation_kind::synchronous_send : operation_kind::send,
                           traffic::user,
                           {peer.context, peer.id, label.value()}};
  op->word = rank_.value();
  op->with_own_rank = peer.id == actor_->node().self();
  op->take(std::move(data));
  return actor_->messages().start(op, limit);
}

void detail::note_poll_in_vain(const communicator& within) {
  yield_between_polls(communicator_actor::of(within).node().threads().idle());
}

[[gnu::hot]] request_base detail::send_without_recall(const communicator& within, rank to,
                                                      tag label, std::span<std::byte> data) {
  warm_up_if(within.working_set_->fetch_for_sending());
  const communicator_actor& actor = *within.actor_;
  if (has(actor, to) && data.size() <= least_max_packed) [[likely]] {
    const member peer = actor.peers()[to.value()];
    auto sent =
        actor.messages().try_send(peer.context, peer.id, label.value(), within.rank_.value(), data);
    if (sent.valid()) [[likely]]
      return sent;
  }
  return within.start_send(to, label, untyped(data), false, {});
}

[[gnu::hot]] request_base communicator::start_receive(source_filter from, tag_filter label,
                                                      untyped_buffer&& into, deadline limit) const {
  warm_up_if(working_set_->fetch_all());
  if (!has(*actor_, from))
    return refuse(*actor_, operation_kind::receive, "receive from", from, std::move(into));
  auto* op = make_receive_op(*actor_, operation_kind::receive, from, label);
  op->take(std::move(into));
  return actor_->messages().start(op, limit);
}

request<status> communicator::probe(source_filter from, tag_filter label, deadline limit) const {
  if (!has(*actor_, from))
    return request<status>{refuse(*actor_, operation_kind::probe, "probe for", from)};
  auto* op = make_receive_op(*actor_, operation_kind::probe, from, label);
  return request<status>{actor_->messages().start(op, limit)};
}

peek_result communicator::peek(source_filter from, tag_filter label) const {
  if (!has(*actor_, from))
    return {};
  const peek_result seen = actor_->messages().peek(filter_of(*actor_, from, label));
  // Users may index by the source. A probe ends the connection to a peer that gave a wrong one.
  return !seen.message || has(*actor_, seen.message->source) ? seen : peek_result{};
}

request<matched_message> communicator::matched_probe(source_filter from, tag_filter label,
                                                     deadline limit) const {
  if (!has(*actor_, from))
    return request<matched_message>{refuse(*actor_, operation_kind::probe, "probe for", from)};
  auto* op = make_receive_op(*actor_, operation_kind::matched_probe, from, label);
  // The request owns the handle from the start, so the message is discarded if nobody takes it.
  matched_message handle{std::shared_ptr<message_router>{held_->node, &actor_->messages()}};
  op->word = handle.ticket_;
  if (remote_size() == 0)
    handle.own_rank_ = rank_;
  op->owner = std::make_unique<holder_of<matched_message>>(std::move(handle));
  return request<matched_message>{actor_->messages().start(op, limit)};
}

request<void> communicator::flush(tutti::rank to, deadline limit) const {
  if (!has(*actor_, to))
    return request<void>{refuse(*actor_, operation_kind::flush, "flush to", to)};
  const member peer = actor_->peers()[to.value()];
  auto* op =
      new operation{actor_->node(), operation_kind::flush, traffic::user, {peer.context, peer.id}};
  return request<void>{actor_->messages().start(op, limit)};
}

void communicator::keep_wildcards_posted() const {
  actor_->messages().open_context(actor_->context(), {});
}

void communicator::revoke() const {
  actor_->faults().revoke();
}

bool communicator::revoked() const {
  return actor_->faults().revoked();
}

request<agreement> communicator::agree(std::uint64_t flags, call_options options) const {
  operation* call = actor_->faults().agreeing().make_agree(flags, options);
  return request<agreement>{actor_->node().start(call, options.limit)};
}

request<communicator> communicator::shrink(call_options options) const {
  operation* call = actor_->faults().agreeing().make_shrink(held_->node, options);
  return request<communicator>{actor_->node().start(call, options.limit)};
}

request<std::vector<rank>> communicator::lost_ranks(std::size_t at_least, deadline limit) const {
  operation* call = actor_->faults().agreeing().make_lost_ranks(at_least, false);
  return request<std::vector<tutti::rank>>{actor_->node().start(call, limit)};
}

request<std::vector<rank>> communicator::dead_ranks(std::size_t at_least, deadline limit) const {
  operation* call = actor_->faults().agreeing().make_lost_ranks(at_least, true);
  return request<std::vector<tutti::rank>>{actor_->node().start(call, limit)};
}

request<void> communicator::until_gone(source_filter who, deadline limit) const {
  operation* call = actor_->faults().agreeing().make_until_gone(who);
  return request<void>{actor_->node().start(call, limit)};
}

request<void> communicator::abstain() const {
  return request<void>{actor_->node().start(actor_->faults().agreeing().make_abstain(), {})};
}

} // namespace tutti
