#include "actors/cluster/agent.hpp"

namespace tutti::detail {

namespace {

constexpr duration pause_between_lookups = std::chrono::milliseconds{50};

process_id id_of(const process& member) {
  return process_at(member.rank.value(), member.incarnation);
}

/// A member that joins is never this one, so it cannot depose a coordinator in the middle of a
/// move.
process_id oldest_of(const membership_view& view, const directory& peers) {
  return id_of(std::ranges::min(view.members, {}, [&](const process& each) {
    const auto known = peers.at(each.rank.value());
    return known && known->id == id_of(each) ? known->admitted_in : UINT32_MAX;
  }));
}

} // namespace

void agent::on_start(caf::scheduled_actor& self) {
  self_ = &self;
  hosts_.emplace(*this, self);
  context_->later([&remote = context_->remote(), actor = actor_ptr{self.ctrl()}] {
    remote.subscribers().add(actor);
  });
}

void agent::on_bytes(const actor_ptr& sender, const std::string& bytes) {
  auto got = note::decode(bytes);
  if (got && !got->is_for_coordinator()) {
    obey(sender, std::move(*got));
  } else if (got && coordinator_) {
    coordinator_->on_note(std::move(*got));
    decide_soon();
  }
}

// -- Views ---------------------------------------------------------------------------------------

void agent::on_change(const membership_change&) {
  view_is_stale_ = true;
  ask_for_view();
}

void agent::ask_for_view() {
  if (awaits_view_ || !std::exchange(view_is_stale_, false))
    return;
  awaits_view_ = true;
  // It fails only when the node stops.
  request<membership_view>{view_()}.then(
      self_,
      [this](const membership_view& view) {
        // Reading the directory takes the progress lock.
        context_->later([this, context = context_, view] {
          context->in_actor(std::bind_front(&agent::on_view, this, view,
                                            oldest_of(view, context->node->peers())));
        });
      },
      [](const error&) {});
}

void agent::on_view(const membership_view& view, process_id oldest) {
  awaits_view_ = false;
  ask_for_view();
  members_.clear();
  std::ranges::transform(view.members, std::inserter(members_, members_.end()), id_of);
  std::erase_if(followers_, [this](const auto& each) { return !members_.contains(each.first); });
  if (oldest != context_->node->self()) {
    resign();
    // The look-up starts that member's agent, which then finds that it is the coordinator.
    if (std::exchange(oldest_member_, oldest) != oldest)
      find_agent(oldest, [](const actor_ptr&) {});
    return;
  }
  oldest_member_ = oldest;
  if (!coordinator_ && view.number > hosts_->link.epoch())
    coordinator_.emplace(oldest, view.number, std::bind_front(&agent::command, this));
  if (!coordinator_)
    return;
  for (const process_id each : coordinator_->on_view(view))
    prepare_member(each);
  decide_soon();
}

/// Tries for as long as that process is in the view.
void agent::find_agent(process_id member, const std::function<void(const actor_ptr&)>& then) {
  if (!members_.contains(member))
    return;
  context_->look_up(*self_, member, published_as, [=, this](const actor_ptr& found) {
    found ? then(found)
          : context_->in_actor([=, this] { find_agent(member, then); }, pause_between_lookups);
  });
}

// -- Coordinating --------------------------------------------------------------------------------

void agent::prepare_member(process_id member) {
  find_agent(member, [this, member, epoch = coordinator_->epoch()](const actor_ptr& found) {
    if (!coordinator_ || coordinator_->epoch() != epoch)
      return;
    followers_[member] = found;
    command(member, {note::verb::prepare});
  });
}

void agent::command(process_id member, note order) {
  order.epoch = coordinator_->epoch();
  order.member = member;
  if (const auto found = followers_.find(member); found != followers_.end())
    hosts_->link.send(found->second, order);
}

void agent::resign() {
  coordinator_.reset();
  followers_.clear();
}

// The decision goes behind the notes that are in the mailbox, and so serves them all.
void agent::decide_soon() {
  if (std::exchange(decision_due_, true))
    return;
  context_->in_actor([this] {
    decision_due_ = false;
    if (coordinator_)
      coordinator_->decide();
  });
}

// -- Following -----------------------------------------------------------------------------------

void agent::obey(const actor_ptr& sender, note order) {
  // A look-up finds the latest process of a rank, which need not be the one in the view.
  if (order.member != context_->node->self())
    return;
  if (order.what == note::verb::prepare && order.epoch > hosts_->link.epoch())
    return follow(sender, order.epoch);
  if (order.epoch != hosts_->link.epoch() || order.what == note::verb::prepare)
    return;
  switch (order.what) {
  case note::verb::accept:
  case note::verb::refuse:
    return hosts_->link.on_answer(order);
  case note::verb::all_demands:
  case note::verb::new_demands:
    return hosts_->topics.obey(order);
  case note::verb::drained:
    for (const auto& then : std::exchange(after_draining_, {}))
      then();
    return;
  default:
    return hosts_->shards.obey(std::move(order));
  }
}

void agent::follow(const actor_ptr& leader, std::uint64_t epoch) {
  coordinator_link& link = hosts_->link;
  link.follow(leader, epoch);
  if (coordinator_ && coordinator_->epoch() < epoch) {
    resign();
    on_change({});
  }
  hosts_->shards.declare_all();
  hosts_->topics.declare_all();
  hosts_->names.declare_all();
  link.ask_again();
  if (is_draining_)
    link.report({note::verb::draining});
  link.report({note::verb::ready});
}

// -- Users' calls --------------------------------------------------------------------------------

void agent::declare(const declaration& declared, const actor_interface& interface,
                    const promise& end) {
  const placement_options& options = declared.options;
  const auto on_accept = [=, this](const note& answer) {
    // A coordinator that comes later learns the interface of this build, and not that of the first.
    definition agreed = answer.defined;
    agreed.interface = interface;
    if (agreed.shards == 0)
      return;
    if (const auto made = declared.kind == service_kind::topic
                              ? hosts_->topics.add(declared.name, agreed)
                              : hosts_->shards.add(declared, agreed))
      end.succeed_with(made);
  };
  hosts_->link.ask(
      {{.what = note::verb::declare,
        .name = declared.name,
        .defined = {interface, declared.kind, options.shards, options.role, options.tokens_above},
        .hosts = static_cast<bool>(declared.spawn)},
       end,
       on_accept});
}

void agent::drain(std::function<void()> then) {
  is_draining_ = true;
  after_draining_.push_back(std::move(then));
  hosts_->link.report({note::verb::draining});
}

} // namespace tutti::detail
