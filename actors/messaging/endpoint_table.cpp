#include "actors/messaging/endpoint_table.hpp"

#include "actors/messaging/endpoint.hpp"
#include "actors/messaging/receive_pool.hpp"
#include "transports/ring/self_channel.hpp"

namespace tutti::detail {

endpoint_table::endpoint_table(node_context& node, credentials self,
                               std::vector<std::unique_ptr<transport>> transports)
    : node_(node),
      connections_(connection_manager::make(
          {node.loop(),
           node.peers(),
           std::move(self),
           node.values().connect_timeout,
           std::move(transports),
           {static_cast<std::size_t>(node.values().rails), node.values().liveness_timeout}},
          *this)) {}

endpoint_table::~endpoint_table() = default;

void endpoint_table::handle_frames(frame_kind first, frame_kind last, frame_handler& handler) {
  for (auto kind = static_cast<std::size_t>(first); kind <= static_cast<std::size_t>(last); ++kind)
    handlers_[kind] = &handler;
}

// -- Opening -------------------------------------------------------------------------------------

[[gnu::noinline]] endpoint* endpoint_table::open(process_id peer) {
  if (has_closed(peer))
    return nullptr;
  if (node_.expelled() || node_.peers().state_of(peer) == member_state::died) {
    mark_closed(peer, why_closed(peer), false);
    return nullptr;
  }
  endpoint& made = make(peer);
  if (peer == node_.self())
    made.connect(open_self_channel(node_.loop()));
  else if (dials_)
    connections_->connect(peer);
  return &made;
}

endpoint& endpoint_table::make(process_id peer) {
  auto& made = endpoints_[peer] = std::make_unique<endpoint>(node_, *this, *pool_, peer);
  by_peer_[peer] = made.get();
  made->launch(node_.system(), node_.shared_engine());
  if (!node_.takes_sends())
    made->request_stop();
  const std::lock_guard lock{handles_guard_};
  handles_[peer] = made->caf_handle();
  return *made;
}

actor_handle endpoint_table::handle_of(process_id peer) const {
  const std::lock_guard lock{handles_guard_};
  const auto found = handles_.find(peer);
  return found != handles_.end() ? found->second : nullptr;
}

void endpoint_table::send_control(process_id peer, const frame_header& header,
                                  std::optional<std::uint64_t> body) const {
  if (endpoint* target = find(peer))
    target->post<endpoint::send_control>(header, body);
}

void endpoint_table::note_channel(process_id peer, bool present) {
  if (present)
    with_channel_.insert(peer);
  else
    with_channel_.erase(peer);
}

// -- Closing -------------------------------------------------------------------------------------

fault endpoint_table::why_closed(process_id peer) const {
  if (node_.expelled())
    return node_.why_stopped();
  if (const auto found = closed_.find(peer); found != closed_.end())
    return found->second.why;
  return {errc::peer_died, node_.peers().replaced(peer)
                               ? "peer has ended, and another process has its rank"
                               : "peer died"};
}

void endpoint_table::refuse(operation& op) const {
  const closed_endpoint& past = closed_.at(op.address.peer);
  if (op.kind == operation_kind::flush && past.flushed)
    op.succeed();
  else
    op.fail(past.why);
}

// The table forgets earlier processes of the peer's rank, so that it does not grow with restarts.
// The pool and the courier do likewise. If one of those is asked for again, it is marked closed
// anew.
void endpoint_table::mark_closed(process_id peer, const fault& why, bool flushed) {
  if (incarnation_of(peer) != 0)
    std::erase_if(closed_, [peer](const auto& each) { return precedes(each.first, peer); });
  closed_.emplace(peer, closed_endpoint{why, flushed});
  pool_->post<receive_pool::peer_gone>(why, peer);
  notify(&peer_observer::on_peer_gone, peer, why);
}

void endpoint_table::remove(process_id peer, const fault& why) {
  connections_->cancel(peer);
  by_peer_.erase(peer);
  with_channel_.erase(peer);
  node_.loop().dispose(std::move(endpoints_.extract(peer).mapped()));
  notify(&peer_observer::on_endpoint_removed, peer, why);
  const std::lock_guard lock{handles_guard_};
  handles_.erase(peer);
}

// -- The connection manager's events -------------------------------------------------------------

connection_manager::answer endpoint_table::answer_to(process_id caller) const {
  // A process that was expelled itself must not tell others that they are dead.
  if (node_.expelled())
    return connection_manager::answer::not_now;
  if (node_.peers().state_of(caller) == member_state::died)
    return connection_manager::answer::declared_dead;
  return (find(caller) != nullptr ? has_channel(caller) : has_closed(caller))
             ? connection_manager::answer::not_now
             : connection_manager::answer::welcome;
}

void endpoint_table::on_stranger(std::unique_ptr<channel> link) {
  if (stranger_handler)
    return stranger_handler(std::move(link));
  node_.loop().dispose(std::move(link));
}

void endpoint_table::on_connected(process_id peer, std::unique_ptr<channel> link) {
  if (endpoint* waiting = find(peer))
    return waiting->connect(std::move(link));
  if (has_closed(peer) || node_.expelled())
    return node_.loop().dispose(std::move(link));
  make(peer).connect(std::move(link));
}

void endpoint_table::on_unreachable(process_id peer, errc code, std::string cause) {
  notify(&peer_observer::on_unreachable, peer, fault{code, std::move(cause)});
}

void endpoint_table::on_fallback(std::string warning) {
  node_.warn(warning_kind::slower_transport, std::move(warning));
}

} // namespace tutti::detail
