#include "communicator_actor.hpp"

#include <tutti/communicator.hpp>

#include <caf/actor.hpp>

namespace tutti {

using namespace detail;

namespace {

bool has(const communicator_actor& home, rank peer) {
  return static_cast<std::size_t>(peer.value()) < home.peers().size();
}

request_base refuse(const communicator_actor& home, const char* verb, rank peer, loan&& data = {}) {
  return home.node().refuse_rank(verb, peer, home.peers().size(), std::move(data));
}

envelope filter_of(const communicator_actor& home, source_filter from, tag_filter label) {
  return {home.context(),
          from.is_any() ? envelope::any_peer : home.peers()[from.only().value()].place,
          label.is_any() ? envelope::any_tag : label.only().value()};
}

} // namespace

communicator communicator::world(const node& of) {
  const auto& core = node_core::of(of);
  pinned_actor& actor = core->world([&core] {
    rank_table all{.self = static_cast<int>(core->self()),
                   .size = static_cast<int>(core->peers().founders())};
    for (int i = 0; i < all.size; ++i)
      all.members.push_back({static_cast<process_id>(i), context_id::world});
    return std::make_unique<communicator_actor>(*core, std::move(all));
  });
  return communicator{std::make_shared<tenancy>(core, static_cast<communicator_actor&>(actor))};
}

communicator::communicator(std::shared_ptr<const tenancy> held)
    : held_(std::move(held)), actor_(&held_->actor), rank_(actor_->ranks().self),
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
    ranks.emplace_back(static_cast<int>(each.place));
  return ranks;
}

caf::actor communicator::actor() const {
  return node_core::unwrap(actor_->node().handle_of(*actor_));
}

request_base communicator::start_send(tutti::rank to, tag label, loan&& data, bool synchronous,
                                      deadline limit) const {
  if (!has(*actor_, to))
    return refuse(*actor_, "send to", to, std::move(data));
  const member peer = actor_->peers()[to.value()];
  auto* op = new operation{actor_->node(),
                           synchronous ? operation_kind::synchronous_send : operation_kind::send,
                           traffic::user,
                           {peer.context, peer.place, label.value()}};
  op->word = rank_.value();
  op->take(std::move(data));
  return actor_->node().start(op, limit);
}

request_base communicator::start_receive(source_filter from, tag_filter label, loan&& into,
                                         deadline limit) const {
  if (!from.is_any() && !has(*actor_, from.only()))
    return refuse(*actor_, "receive from", from.only(), std::move(into));
  auto* op = new operation{actor_->node(), operation_kind::receive, traffic::user,
                           filter_of(*actor_, from, label)};
  op->take(std::move(into));
  return actor_->node().start(op, limit);
}

request<status> communicator::probe(source_filter from, tag_filter label, deadline limit) const {
  if (!from.is_any() && !has(*actor_, from.only()))
    return request<status>{refuse(*actor_, "probe for", from.only())};
  auto* op = new operation{actor_->node(), operation_kind::probe, traffic::user,
                           filter_of(*actor_, from, label)};
  return request<status>{actor_->node().start(op, limit)};
}

request<matched_message> communicator::matched_probe(source_filter from, tag_filter label,
                                                     deadline limit) const {
  if (!from.is_any() && !has(*actor_, from.only()))
    return request<matched_message>{refuse(*actor_, "probe for", from.only())};
  auto* op = new operation{actor_->node(), operation_kind::matched_probe, traffic::user,
                           filter_of(*actor_, from, label)};
  // The request owns the handle from the start, so the message is discarded if nobody takes it.
  matched_message handle{held_->node};
  op->word = handle.ticket_;
  op->owner = std::make_unique<holder_of<matched_message>>(std::move(handle));
  return request<matched_message>{actor_->node().start(op, limit)};
}

request<void> communicator::flush(tutti::rank to, deadline limit) const {
  if (!has(*actor_, to))
    return request<void>{refuse(*actor_, "flush to", to)};
  auto* op = new operation{actor_->node(),
                           operation_kind::flush,
                           traffic::user,
                           {.peer = actor_->peers()[to.value()].place}};
  return request<void>{actor_->node().start(op, limit)};
}

} // namespace tutti
