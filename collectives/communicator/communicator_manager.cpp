#include "collectives/communicator/communicator_manager.hpp"

#include "actors/membership/membership.hpp"
#include "actors/node/poller_assembly.hpp"
#include "collectives/communicator/communicator_actor.hpp"

namespace tutti::detail {

namespace {

constexpr std::uint64_t notice_tag = 0;
// Nobody sends with this tag, so a receive for it ends only when its peer has gone.
constexpr std::uint64_t unused_tag = 1;

constexpr std::size_t most_early_notices = 1 << 16;

void attach_bytes(operation& op, std::vector<std::byte> bytes) {
  auto kept = std::make_unique<holder_of<std::vector<std::byte>>>(std::move(bytes));
  op.data = {kept->value.data(), kept->value.size()};
  op.owner = std::move(kept);
}

bool may_tell_of_losses(const notice& text) {
  const auto* failure = std::get_if<notice::failure>(&text.text);
  return failure != nullptr ? is_loss(failure->code) : std::holds_alternative<vote>(text.text);
}

/// The ranks of the world. A process that joined later is listed too, so that its calls pass the
/// checks of their arguments and then fail with the true cause.
rank_table initial_ranks_seen_by(const node_context& node) {
  const int self = rank_of(node.self());
  rank_table all{.self = self,
                 .size = std::max(static_cast<int>(node.peers().initial_ranks()), self + 1)};
  for (int i = 0; i < all.size; ++i)
    all.members.push_back({i == self ? node.self() : process_at(i), context_id::world});
  return all;
}

communicator_manager& manager_on(poller_assembly& first, std::size_t index) {
  poller_assembly& there = first.of_poller(index);
  return communicator_manager::find_or_make(
      {there.actors(), there.messages(), there.endpoints(), there.members(),
       [&first](std::size_t other) -> communicator_manager& { return manager_on(first, other); }});
}

} // namespace

communicator_manager::communicator_manager(parts given)
    : pinned("tutti.steward", given.messages.node().loop()), node_(given.messages.node()),
      parts_(std::move(given)) {}

std::shared_ptr<communicator_manager> communicator_manager::of(const tutti::node& owner) {
  const auto& first = poller_assembly::of(owner);
  return {first, &manager_on(*first, 0)};
}

communicator_manager& communicator_manager::find_or_make(const parts& given) {
  node_context& node = given.messages.node();
  auto& only = static_cast<communicator_manager&>(
      given.actors.adopt_once([&] { return std::make_unique<communicator_manager>(given); }));
  std::call_once(only.has_world_, [&] {
    only.world_ = &given.actors.adopt(
        std::make_unique<communicator_actor>(only, initial_ranks_seen_by(node)));
    if (!node.stopped())
      node.run_locked([&only] { only.post<opened>(); });
  });
  return only;
}

void communicator_manager::handle(opened&) {
  enter(*world_);
  parts_.members.listen_for_losses([this] {
    if (!stopped_) {
      members_changed_ = true;
      loop().defer(next_step_);
    }
  });
  parts_.messages.note_lost_members();
  listen();
}

void communicator_manager::handle(stop&) {
  stopped_ = true;
  next_step_.unlink();
  from_group_.stop();
}

// -- Communicators -------------------------------------------------------------------------------

void communicator_manager::deliver(operation& call, std::shared_ptr<node_context> node_ref,
                                   rank_table ranks) {
  auto& made = parts_.actors.adopt(std::make_unique<communicator_actor>(*this, std::move(ranks)));
  if (call.node == &node_) {
    enter(made);
  } else {
    node_.run_locked([this, &made] {
      enter(made);
      // The node may have told its actors to stop before this one was adopted.
      if (stopped_)
        made.request_stop();
    });
  }
  call.owner = made.hand_out(std::move(node_ref));
  call.succeed();
}

void communicator_manager::enter(communicator_actor& made) {
  open_[made.context()] = &made;
  forward_early_notices(made.context());
}

void communicator_manager::close(context_id context) {
  open_.erase(context);
  closed_.insert(context);
  parts_.messages.close_context(context, traffic::user);
  parts_.messages.close_context(context, traffic::collective);
  forward_early_notices(context);
}

void communicator_manager::forward_early_notices(context_id context) {
  while (auto waiting = early_.extract(context))
    forward(waiting.mapped().from, std::move(waiting.mapped().text));
}

void communicator_manager::handle(interrupted& message) {
  if (is_ours(message))
    from_group_.interrupt(*message.op, message.why);
}

void communicator_manager::handle(creation_due& message) {
  if (!message.call->ended())
    from_group_.look_again(*message.call);
}

// -- Notices -------------------------------------------------------------------------------------

void communicator_manager::send(process_id to, const notice& text) {
  // Once the endpoints are closing, the peers learn of this node's end from that.
  if (!node_.takes_sends() || node_.expelled())
    return;
  auto* op = new operation{
      node_, operation_kind::send, traffic::control, {context_id::world, to, notice_tag}};
  attach_bytes(*op, encode(text));
  op->watcher = &discarding_observer();
  parts_.messages.route(*op);
}

operation& communicator_manager::make_receive(operation_kind kind, process_id from,
                                              std::uint64_t tag) {
  auto& op = *new operation{node_, kind, traffic::control, {context_id::world, from, tag}};
  op.watcher = this;
  return op;
}

// Probes first: notices differ in size, and a large one from a frozen rank must not block others.
void communicator_manager::listen() {
  if (stopped_ || !node_.takes_sends())
    return;
  operation& probe = make_receive(operation_kind::matched_probe, envelope::any_peer, notice_tag);
  probe.word = node_.new_ticket();
  parts_.messages.route(probe);
}

void communicator_manager::fetch(const operation& probe) {
  operation& op = make_receive(operation_kind::matched_receive, envelope::any_peer, notice_tag);
  op.word = probe.word;
  const auto size = probe.found.size.value();
  attach_bytes(op, std::vector<std::byte>(size <= notice::largest ? size : 0));
  parts_.messages.route(op);
}

void communicator_manager::handle(ended& message) {
  const operation_ref op{&message.op, false};
  const error* why = op->failure();
  const process_id peer = op->address.peer;
  if (stopped_ || !node_.takes_sends() || node_.expelled())
    return;
  if (op->kind == operation_kind::matched_probe) {
    if (why == nullptr) {
      fetch(*op);
      listen();
    }
  } else if (op->kind == operation_kind::matched_receive) {
    if (auto text = why == nullptr ? parse_notice({op->data.base, op->data.size}) : std::nullopt)
      fresh_.push_back({peer, std::move(*text)});
    else
      ++dropped_;
    // The notice waits one step, so that the membership actor first handles what arrived with it.
    loop().defer(next_step_);
  } else if (watched_.erase(peer); why != nullptr) {
    // The loss waits one step, so that the peer's last notices are handled first.
    losses_.push_back(loss_of(node_, peer, *why));
    loop().defer(next_step_);
  }
}

void communicator_manager::forward(process_id from, notice text) {
  if (from_group_.on_notice(from, text))
    return;
  // Like the job, a communicator ignores what a process declared dead says about others.
  if (may_tell_of_losses(text) && node_.peers().state_of(from) == member_state::died)
    return;
  if (const auto found = open_.find(text.to); found != open_.end()) {
    found->second->faults().post_notice(from, std::move(text));
  } else if (closed_.contains(text.to)) {
    answer_for_freed(from, text);
  } else if (early_.size() < most_early_notices) {
    // Only votes can be large. An early one is cut down to who sent it, since our hello makes the
    // sender repeat the rest.
    if (auto* ballot = std::get_if<vote>(&text.text))
      *ballot = {vote::step::hello, ballot->series, ballot->number};
    const context_id to = text.to;
    early_.emplace(to, received_notice{from, std::move(text)});
  } else {
    ++dropped_;
  }
}

void communicator_manager::answer_for_freed(process_id from, const notice& text) {
  // Receives that own their buffers can outlast their communicator.
  if (std::holds_alternative<notice::revocation>(text.text)) {
    parts_.messages.revoke_context(text.to);
    parts_.messages.close_context(text.to, traffic::user);
  }
  if (text.wants_reply())
    send(from, {text.from, text.to, notice::departure{}});
}

// -- Losses --------------------------------------------------------------------------------------

void communicator_manager::watch(process_id peer) {
  if (!stopped_ && node_.takes_sends() && watched_.insert(peer).second)
    parts_.messages.route(make_receive(operation_kind::receive, peer, unused_tag));
}

void communicator_manager::handle(forwarding_due&) {
  for (received_notice& each : std::exchange(fresh_, {}))
    forward(each.from, std::move(each.text));
  for (const collective_failure& reason : std::exchange(losses_, {})) {
    from_group_.on_loss(reason);
    for (const auto& [context, each] : open_)
      each->faults().post_loss(reason);
  }
  if (std::exchange(members_changed_, false))
    for (const auto& [context, each] : open_)
      each->faults().post_members_changed();
}

std::optional<collective_failure> communicator_manager::loss(process_id peer) const {
  const auto state = node_.peers().state_of(peer);
  if (!state || state == member_state::alive)
    return std::nullopt;
  return loss_of(node_, peer,
                 state == member_state::left ? error{errc::peer_left, "", "peer has left the job"}
                                             : error{errc::peer_died, "", "peer died"});
}

void communicator_manager::report(state_report& out) const {
  out["communicators"] = open_.size();
  out["early_notices"] = early_.size();
  out["dropped_notices"] = dropped_;
}

} // namespace tutti::detail
