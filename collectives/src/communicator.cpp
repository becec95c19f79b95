#include "communicator_actor.hpp"
#include "node_core.hpp"

#include <tutti/communicator.hpp>

#include <caf/actor.hpp>
#include <fmt/core.h>

namespace tutti {

using namespace detail;

namespace {

// In the world a rank is its process's slot.
slot slot_of(rank member) {
  return static_cast<slot>(member.value());
}

envelope filter_of(context_id context, source_filter from, tag_filter label) {
  return {context, from.is_any() ? envelope::any_peer : slot_of(from.only()),
          label.is_any() ? envelope::any_tag : label.only().value()};
}

} // namespace

communicator communicator::world(const node& of) {
  return communicator{node_core::of(of)};
}

communicator::communicator(std::shared_ptr<node_core> node)
    : node_(std::move(node)), actor_(static_cast<communicator_actor*>(&node_->world([this] {
        return std::make_unique<communicator_actor>(*node_, context_id::world);
      }))),
      rank_(static_cast<int>(node_->self())), size_(static_cast<int>(node_->peers().size())) {}

caf::actor communicator::actor() const {
  return node_core::unwrap(node_->world_handle());
}

// -- Messages ------------------------------------------------------------------------------------

request_base communicator::start_send(tutti::rank to, tag label, loan&& data, bool synchronous,
                                      deadline limit) const {
  if (!node_->has(to))
    return node_->refuse_rank("send to", to, std::move(data));
  auto* op = new operation{*node_,
                           synchronous ? operation_kind::synchronous_send : operation_kind::send,
                           traffic::user,
                           {actor_->context(), slot_of(to), label.value()}};
  op->take(std::move(data));
  return node_->start(op, limit);
}

request_base communicator::start_receive(source_filter from, tag_filter label, loan&& into,
                                         deadline limit) const {
  if (!from.is_any() && !node_->has(from.only()))
    return node_->refuse_rank("receive from", from.only(), std::move(into));
  auto* op = new operation{*node_, operation_kind::receive, traffic::user,
                           filter_of(actor_->context(), from, label)};
  op->take(std::move(into));
  return node_->start(op, limit);
}

request<status> communicator::probe(source_filter from, tag_filter label, deadline limit) const {
  if (!from.is_any() && !node_->has(from.only()))
    return request<status>{node_->refuse_rank("probe for", from.only())};
  auto* op = new operation{*node_, operation_kind::probe, traffic::user,
                           filter_of(actor_->context(), from, label)};
  return request<status>{node_->start(op, limit)};
}

request<matched_message> communicator::matched_probe(source_filter from, tag_filter label,
                                                     deadline limit) const {
  if (!from.is_any() && !node_->has(from.only()))
    return request<matched_message>{node_->refuse_rank("probe for", from.only())};
  auto* op = new operation{*node_, operation_kind::matched_probe, traffic::user,
                           filter_of(actor_->context(), from, label)};
  // The request owns the handle from the start, so the message is discarded if nobody takes it.
  matched_message handle{node_};
  op->word = handle.ticket_;
  op->owner = std::make_unique<holder_of<matched_message>>(std::move(handle));
  return request<matched_message>{node_->start(op, limit)};
}

request<void> communicator::flush(tutti::rank to, deadline limit) const {
  if (!node_->has(to))
    return request<void>{node_->refuse_rank("flush to", to)};
  auto* op = new operation{*node_, operation_kind::flush, traffic::user, {.peer = slot_of(to)}};
  return request<void>{node_->start(op, limit)};
}

// -- Collectives ---------------------------------------------------------------------------------

request<void> communicator::barrier(deadline limit) const {
  return request<void>{
      node_->start(new collective{*node_, *actor_, {collective_kind::barrier}}, limit)};
}

request_base communicator::start_broadcast(tutti::rank root, loan&& data, deadline limit) const {
  if (!node_->has(root))
    return node_->refuse_rank("broadcast from", root, std::move(data));
  auto* op =
      new collective{*node_, *actor_, {.kind = collective_kind::broadcast, .root = root.value()}};
  op->take(std::move(data));
  op->input = op->data;
  op->call.size = op->data.size;
  return node_->start(op, limit);
}

request_base communicator::start_allreduce(const loan* input, loan&& output, reduction how,
                                           deadline limit) const {
  auto* op = new collective{*node_, *actor_, {collective_kind::allreduce, std::move(how)}};
  op->take(std::move(output));
  const auto size = op->call.size = op->data.size;
  if (input == nullptr || op->ended())
    op->input = op->data;
  else if (input->shape == nullptr)
    op->input = {input->bytes.data(), input->bytes.size()};
  else
    op->input = op->shaped_region(*input, op->input_shape);
  if (!op->ended() && op->input.size != size)
    op->fail({errc::invalid_argument,
              fmt::format("the input has {} bytes and the output {}", op->input.size, size)});
  if (!op->ended() && op->call.how.is_users())
    op->fail({errc::invalid_argument, "the allreduce algorithms take only built-in reducers"});
  if (!op->ended() && size % op->call.how.element_size() != 0)
    op->fail({errc::invalid_argument,
              fmt::format("the layout's {} bytes are not a whole number of elements", size)});
  return node_->start(op, limit);
}

} // namespace tutti
