#include "actors/remote/incoming.hpp"

#include "actors/caf/scheduler.hpp"

#include <fmt/core.h>

namespace tutti::detail {

/// Waits for the receive of one attachment.
class incoming::attachment final : public observer, public pooled {
public:
  attachment(incoming& owner, inbound_flow& flow, incoming_packet& of)
      : owner_(owner), context_(owner.context_.shared_from_this()), flow_(&flow), packet_(of) {}

  // An attachment whose receive fails stays missing: the peer is gone, so the flow ends there.
  void on_ended(operation& op) override {
    const operation_ref ended{&op, false};
    const std::unique_ptr<attachment> self{this};
    if (ended->failure() != nullptr && ended->failure()->code() != errc::truncated)
      return;
    // The rest of a short attachment's buffer would be uninitialised memory.
    const bool too_short = ended->found.size.value() < ended->data.size;
    context_->later([&owner = owner_, flow = flow_, whole = &packet_, too_short] {
      if (too_short)
        owner.peers_.disconnect(flow->peer);
      else if (flow->is_open())
        owner.on_attachment(*flow, *whole);
    });
  }

private:
  incoming& owner_;
  std::shared_ptr<remote_context> context_;
  inbound_flow::pointer flow_;
  /// Valid while the flow is open and the packet is incomplete.
  incoming_packet& packet_;
};

incoming::incoming(remote_context& context, message_router& router, warning_log& log,
                   courier_peers& peers, letter_log& letters, attachment_exchange& attachments,
                   open_requests& requests, exports& exported, imports& imported, outgoing& sending,
                   service_dispatcher& services)
    : context_(context), node_(router.node()), router_(router), log_(log), peers_(peers),
      letters_(letters), attachments_(attachments), requests_(requests), exports_(exported),
      imports_(imported), outgoing_(sending), services_(services),
      decoder_(context, peers, exported), consumption_(context.loop()),
      cancels_timeouts_(workers_of(context.system) != nullptr) {}

incoming::~incoming() = default;

inbound_flow& incoming::flow_for(process_id peer, caf::actor_id id) {
  if (last_used_ != nullptr && last_used_->peer == peer && last_used_->id == id) [[likely]]
    return *last_used_;
  auto& known = flows_[{peer, id}];
  if (!known)
    known = new inbound_flow{context_, peers_, consumption_, peer, id};
  return *(last_used_ = known.get());
}

// -- Arriving ------------------------------------------------------------------------------------

void incoming::on_packet(process_id peer, std::unique_ptr<letter> raw) {
  auto next = std::make_unique<incoming_packet>();
  next->raw = std::move(raw);
  if (!resolve(peer, *next))
    return peers_.disconnect(peer);
  peers_[peer].announced.clear();
  const auto* kind = letters_.note_received(peer, next->form(), next->parts.message);
  if (letters_.traces()) [[unlikely]]
    draw(peer, *next, kind);
  inbound_flow& flow = flow_for(peer, next->raw->header.tag);
  flow.note_arrived(next->cost);
  if (flow.held.empty() && next->parts.footer.attachments == 0) [[likely]]
    return deliver(flow, *next);
  if (proxy* sender = remote_sender(*next))
    ++sender->held_messages;
  flow.held.push_back(*next.release());
  await_attachments(flow, flow.held.back());
}

void incoming::draw(process_id peer, const incoming_packet& next, const message_kinds::kind* kind) {
  const auto local = [this](caf::actor_id id) { return describe_actor(id, exports_.name_of(id)); };
  std::string sender;
  if (const proxy* remote = remote_sender(next))
    sender = remote->describe();
  else if (next.sender)
    sender = local(next.sender->id());
  const caf::actor_id receiver = next.raw->header.tag;
  letters_.draw(false, peer, *next.raw, kind, sender, receiver != 0 ? local(receiver) : "");
}

bool incoming::resolve(process_id peer, incoming_packet& next) {
  const auto parts = packet_view::of(next.form(), next.raw->bytes());
  if (!parts || (next.form().kind == letter_kind::message && !is_valid(next.id())))
    return false;
  next.parts = *parts;
  if (next.raw->header.tag != 0)
    next.to = exports_.find_receiver(next.raw->header.tag);
  auto bytes = next.raw->body.size() - (parts->key ? parts->key->size() + sizeof(key_size) : 0);
  if (next.form().full) [[unlikely]] {
    next.more = std::make_unique<incoming_packet::extras>();
    for (std::size_t i = 0; i < parts->footer.actors; ++i) {
      const named_actor name = parts->named(i);
      actor_ptr& found = next.more->actors.emplace_back();
      if (name.home == number_of(node_.self()))
        found = exports_.find(name.id);
      else if (is_valid_process(name.home))
        found = imports_.take(process_id(name.home), {origin{name.origin}, name.id}, peer).ctrl();
    }
    next.sender = next.more->actors.front();
    for (std::size_t i = 0; i < parts->footer.attachments; ++i)
      if (const auto each = parts->attachment(i); each.block.segment == 0)
        bytes += each.size;
  } else if (parts->sender != 0) {
    next.sender = imports_.take(peer, {peers_[peer].system, parts->sender}, peer).ctrl();
  }
  next.cost = peers_[peer].limits.cost_of(next.form(), bytes);
  return true;
}

proxy* incoming::remote_sender(const incoming_packet& next) const {
  const bool local = next.more && next.parts.named(0).home == number_of(node_.self());
  return next.sender && !local ? &proxy::of(next.sender) : nullptr;
}

// A shared buffer may come at once, so the packet counts as incomplete until all have been asked
// for.
void incoming::await_attachments(inbound_flow& flow, incoming_packet& next) {
  const std::size_t count = next.parts.footer.attachments;
  if (count == 0)
    return;
  next.more->attachments.buffers.resize(count);
  next.more->missing = count + 1;
  for (std::size_t i = 0; i < count; ++i) {
    const attachment_header header = next.parts.attachment(i);
    const auto number = ++peers_[flow.peer].attachments_received;
    if (header.block.segment == 0) {
      receive_copy(flow, next, i, number);
      continue;
    }
    attachments_.take(flow.peer, number, header,
                      [this, kept = inbound_flow::pointer{&flow}, &next, i,
                       number](std::optional<buffer> shared) {
                        if (!kept->is_open())
                          return;
                        if (!shared)
                          return receive_copy(*kept, next, i, number);
                        next.more->attachments.buffers[i] = std::move(*shared);
                        on_attachment(*kept, next);
                      });
  }
  on_attachment(flow, next);
}

void incoming::receive_copy(inbound_flow& flow, incoming_packet& next, std::size_t index,
                            std::uint64_t number) {
  const byte_count size{next.parts.attachment(index).size};
  buffer& memory = next.more->attachments.buffers[index];
  try {
    memory = buffer::for_overwrite(size);
  } catch (const std::bad_alloc&) {
    next.more->failure = {errc::out_of_resources,
                          fmt::format("the receiver has no memory for {} bytes", size.value())};
  }
  auto* op = new operation{
      node_, operation_kind::receive, traffic::control, {attachment_context, flow.peer, number}};
  op->take(as_operation_data(memory));
  op->watcher = new attachment{*this, flow, next};
  router_.route(*op);
}

void incoming::on_attachment(inbound_flow& flow, incoming_packet& whole) {
  if (--whole.more->missing == 0)
    deliver_ready(flow);
}

// -- Delivering ----------------------------------------------------------------------------------

void incoming::deliver_ready(inbound_flow& flow) {
  while (!flow.held.empty() && flow.held.front().complete()) {
    const std::unique_ptr<incoming_packet> next{&take_front(flow.held)};
    proxy* sender = remote_sender(*next);
    const actor_ptr kept = next->sender;
    deliver(flow, *next);
    if (sender != nullptr && --sender->held_messages == 0)
      signal_pending_exit(*sender);
  }
}

void incoming::deliver(inbound_flow& flow, incoming_packet& next) {
  switch (const auto kind = next.form().kind) {
  case letter_kind::message:
    deliver_message(flow.peer, next,
                    next.cost != 0 ? credit_token{flow, next.cost} : credit_token{});
    return flow.note_delivered(next.to, next.cost);
  case letter_kind::service:
    if (!services_.on_message(flow.peer, next.raw->header.word,
                              decoder_.message_of(flow.peer, next)))
      peers_.disconnect(flow.peer);
    return;
  case letter_kind::exited:
    return deliver_exit(flow.peer, next);
  default:
    if (proxy* sender = remote_sender(next); sender != nullptr && next.to)
      sender->repeat_link(next.to, kind == letter_kind::link);
  }
}

void incoming::deliver_message(process_id peer, incoming_packet& next, credit_token token) {
  const auto id = next.id();
  if (id.is_response())
    requests_.remove(next.raw->header.tag, id);
  else if (id.is_request() && next.sender && remote_sender(next) == nullptr)
    requests_.remove(next.sender->id(), id);
  if (!next.to)
    return bounce_request(next.sender, id, receiver_down());
  auto contents = decoder_.message_of(peer, next);
  if (!contents) [[unlikely]]
    return reject(peer, next, contents.error());
  if (!suits_its_queue(id, *contents)) [[unlikely]]
    return peers_.disconnect(peer);
  std::vector<actor_ptr> stages;
  if (next.parts.footer.stages != 0) [[unlikely]]
    stages.assign(&next.more->actors[1], &next.more->actors[1] + next.parts.footer.stages);
  ++delivered_;
  consumption_.deliver(next.to, std::move(next.sender), id, std::move(stages), std::move(*contents),
                       std::move(token), next.parts.key);
  if (id.is_response() && cancels_timeouts_)
    cancel_timeout(next.to, id);
}

void incoming::reject(process_id peer, incoming_packet& next, const fault& cause) {
  const error why{cause.code,
                  fmt::format("message from {} to {} on rank {}", node_.peers().describe(peer),
                              describe_actor(next.to->id(), exports_.name_of(next.to->id())),
                              index_of(node_.self())),
                  cause.cause, rank_of(peer)};
  if (next.id().is_response())
    enqueue(next.to, next.sender, next.id(), caf::make_message(to_caf(why)));
  else if (next.sender)
    enqueue(next.sender, nullptr, next.id().response_id(), caf::make_message(to_caf(why)));
  else
    context_.later([this, why] { log_.dead_letters(why, 1); });
}

void incoming::deliver_exit(process_id peer, incoming_packet& next) {
  proxy* actor = imports_.find(peer, next.raw->header.word);
  if (actor == nullptr)
    return;
  const actor_ptr kept{actor->ctrl()};
  const auto reason = decoder_.message_of(peer, next);
  if (reason && !holds_just<caf::error>(*reason))
    return peers_.disconnect(peer);
  actor->pending_exit = reason ? reason->get_as<caf::error>(0) : unknown_exit(reason.error().cause);
  if (actor->held_messages == 0)
    signal_pending_exit(*actor);
}

void incoming::signal_pending_exit(proxy& actor) {
  if (auto reason = std::exchange(actor.pending_exit, std::nullopt))
    outgoing_.terminate(actor, {errc::actor_exited, "the actor has exited"}, std::move(*reason));
}

bool incoming::holds_any(process_id peer, caf::actor_id id) const {
  const auto found = flows_.find({peer, id});
  return found != flows_.end() && !found->second->held.empty();
}

void incoming::request_credit(process_id peer, caf::actor_id id) {
  if (const auto found = flows_.find({peer, id}); found != flows_.end())
    found->second->request_credit();
}

// -- Ending --------------------------------------------------------------------------------------

// A message that needs no credit may still wait for attachments. Then the flow stays, and the
// peer's next proxy continues it.
void incoming::on_forget(process_id peer, caf::actor_id id) {
  const auto found = flows_.find({peer, id});
  if (found == flows_.end() || !found->second->held.empty())
    return;
  abandon(*found->second);
  flows_.erase(found);
}

void incoming::on_peer_gone(process_id peer) {
  for (auto next = flows_.lower_bound({peer, 0}); next != flows_.end() && next->first.first == peer;
       next = flows_.erase(next))
    abandon(*next->second);
}

void incoming::close() {
  for (const auto& [key, flow] : std::exchange(flows_, {}))
    abandon(*flow);
  consumption_.clear();
}

void incoming::abandon(inbound_flow& flow) {
  last_used_ = nullptr;
  flow.close();
  while (!flow.held.empty()) {
    const std::unique_ptr<incoming_packet> lost{&take_front(flow.held)};
    if (proxy* sender = remote_sender(*lost); sender != nullptr && --sender->held_messages == 0)
      signal_pending_exit(*sender);
  }
}

} // namespace tutti::detail
