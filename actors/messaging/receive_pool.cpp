#include "actors/messaging/receive_pool.hpp"

#include "actors/messaging/endpoint.hpp"

namespace tutti::detail {

namespace {

constexpr duration time_between_refills = std::chrono::seconds{5};

} // namespace

receive_pool::receive_pool(node_context& node, endpoint_table& endpoints)
    : pinned("tutti.pool", node.loop()), node_(node), endpoints_(endpoints),
      store_(node.values().slab_count, node.values().slab_size.value()),
      queues_{match_queue{node, endpoints, traffic::user, store_, gone_},
              match_queue{node, endpoints, traffic::collective, store_, gone_},
              match_queue{node, endpoints, traffic::control, store_, gone_}},
      handlers_(node.loop()), reserve_(node.threads()) {
  endpoints.deliver_to(*this);
  keep_reserve();
}

void receive_pool::keep_reserve() {
  memory_reserve::refill();
  loop().start(next_refill_, time_between_refills);
}

[[gnu::flatten]] void receive_pool::run() {
  drain<arrived, start>();
}

[[gnu::flatten]] void receive_pool::accept_and_run(operation& op) {
  post_and_run<start>(op);
}

// Testing for user traffic is faster than indexing, since the processor predicts the branch.
void receive_pool::handle(start& message) {
  if (message.op.traffic_class == traffic::user && !stopped_) [[likely]]
    queue(traffic::user).start(message.op);
  else
    start_other(message.op);
}

[[gnu::noinline]] void receive_pool::start_other(operation& op) {
  if (stopped_)
    return op.fail(node_.why_stopped());
  queue(op.traffic_class).start(op);
}

void receive_pool::handle(interrupted& message) {
  if (!is_ours(message))
    return;
  operation& op = *message.op;
  // A receive that is cancelled must have its buffer as it was.
  if (message.why == interruption::cancel && op.at == operation_phase::moving)
    return;
  if (op.kind != operation_kind::probe || message.why != interruption::cancel)
    return queue(op.traffic_class).fail(op, fault::of(message.why));
  // A program that polls cancels one probe after another, and wording the error takes longest.
  if (!cancelled_probe_ || cancelled_probe_->first != op.address.peer)
    cancelled_probe_ = {op.address.peer, op.error_for(fault::of(message.why))};
  queue(op.traffic_class).fail(op, cancelled_probe_->second);
}

void receive_pool::on_frame(process_id peer, const frame& incoming) {
  const frame_header& header = incoming.header();
  const bool common = usually(kind_of(header) == frame_kind::eager) &&
                      usually(traffic{header.traffic} == traffic::user) && usually(!stopped_);
  if (!(common ? queue(traffic::user).on_eager(peer, incoming) : on_other(peer, incoming)))
      [[unlikely]]
    reject_frame(peer, header);
}

[[gnu::noinline, gnu::flatten]] bool receive_pool::on_other(process_id peer,
                                                            const frame& incoming) {
  const auto kind = kind_of(incoming.header());
  // The senders of what is dropped here are about to get `closing`. A retraction still matters to
  // the transfers that are under way.
  if (stopped_ && kind != frame_kind::retract)
    return true;
  if (kind == frame_kind::eager)
    return queues_[incoming.header().traffic].on_eager(peer, incoming);
  if (kind != frame_kind::active)
    return queues_[incoming.header().traffic].on_other(peer, incoming);
  if (incoming.payload().size() > max_active_message.value())
    return false;
  on_active(peer, incoming);
  return true;
}

[[gnu::noinline]] void receive_pool::reject_frame(process_id peer, const frame_header& culprit) {
  if (endpoint* source = endpoints_.find(peer))
    source->post<endpoint::force_close>(protocol_broken(culprit));
}

void receive_pool::on_active(process_id peer, const frame& incoming) {
  const auto number = incoming.header().word;
  if (!handlers_.dispatch(peer, static_cast<handler_id>(incoming.header().tag), incoming.payload()))
    return answer_active(peer, header_of(frame_kind::active_refused, number));
  if (!unacknowledged_)
    post<acknowledge>();
  else if (unacknowledged_->peer != peer)
    send_acknowledgement();
  unacknowledged_ = {peer, number};
}

// While the handlers are far behind, the answer waits, and so the sender's window stays shut.
void receive_pool::answer_active(process_id sender, const frame_header& header) {
  if (handler_backlog& backlog = handlers_.backlog(); backlog.is_full()) [[unlikely]]
    backlog.hold([this, sender, header] { endpoints_.send_control(sender, header); });
  else
    endpoints_.send_control(sender, header);
}

void receive_pool::send_acknowledgement() {
  if (const auto due = std::exchange(unacknowledged_, std::nullopt))
    answer_active(due->peer, header_of(frame_kind::active_done, due->number));
}

void receive_pool::handle(handler_changed& message) {
  handlers_.set(message.id, std::move(message.handler));
  if (stopped_)
    handlers_.clear();
}

// What the peer sent before stays here to be received.
void receive_pool::handle(peer_gone& message) {
  if (incarnation_of(message.peer) != 0)
    std::erase_if(gone_, [&](const auto& each) { return precedes(each.first, message.peer); });
  gone_.emplace(message.peer, message.why);
  for (match_queue& each : queues_)
    each.on_peer_gone(message.peer, message.why);
  watch_.on_peer_gone();
}

// The endpoint's answer comes behind every message that it has passed on to this pool.
void receive_pool::check_own_sends() {
  if (endpoint* own = endpoints_.find(node_.self()))
    own->post<endpoint::ask_looped_back>();
  else
    post<wildcards_due>(true);
}

void receive_pool::handle(closed& message) {
  queue(message.traffic_class).close(message.context);
  if (message.traffic_class == traffic::user)
    watch_.close(message.context);
}

void receive_pool::handle(stop&) {
  if (std::exchange(stopped_, true))
    return;
  for (match_queue& each : queues_) {
    each.fail_all(node_.expelled() ? node_.why_stopped()
                                   : fault{errc::cancelled, "the node stopped"});
    each.discard_messages();
  }
  watch_.stop();
  next_refill_.stop();
  store_.clear();
  handlers_.clear();
  // The stop may have come from CAF, as an exit message, and a node is of no use without its pool.
  node_.begin_stop();
}

void receive_pool::list_working_set(working_set& out, process_id peer) const {
  list_start(out, &stopped_ + 1);
  queues_[static_cast<std::size_t>(traffic::user)].list_working_set(out, peer);
}

void receive_pool::report(state_report& out) const {
  const match_queue& user = queues_[static_cast<std::size_t>(traffic::user)];
  out["posted"] = user.posted();
  out["unexpected"] = user.unexpected();
  out["matched"] = user.matched();
  out["unexpected_bytes"] = store_.bytes_stored();
  out["slabs_in_use"] = store_.in_use();
  out["slabs_retired"] = store_.times_retired();
  out["slabs_rearmed"] = store_.times_rearmed();
  out["slabs_copied_out"] = store_.times_copied_out();
  out["active_handled"] = handlers_.handled();
}

} // namespace tutti::detail
