#include "actors/membership/membership.hpp"

#include "actors/messaging/endpoint.hpp"
#include "runtime/base/descriptor_room.hpp"

#include <fmt/chrono.h>

namespace tutti::detail {

namespace {

using change = membership_change::kind;

/// Whether `update` is newer than the `known` record of its rank. Any order of arrival gives one
/// result.
bool supersedes(const record& update, const record& known) {
  if (update.id != known.id)
    return update.id > known.id;
  return known.state == member_state::alive &&
         (update.state != member_state::alive || update.turns > known.turns);
}

} // namespace

membership::membership(node_context& node, directory& peers, endpoint_table& endpoints,
                       membership_client& user, membership* first)
    : pinned("tutti.membership", node.loop()), node_(node), peers_(peers), endpoints_(endpoints),
      client_(user), first_(first != nullptr ? *first : *this),
      pollers_(
          node,
          [this](const poller_channel::message& content) {
            post<heard>(std::make_unique<poller_channel::message>(content));
          },
          first != nullptr ? &first->pollers_ : nullptr) {
  endpoints.handle_frames(frame_kind::update, frame_kind::taken_over, *this);
  endpoints.add_observer(*this);
  if (first != nullptr)
    return;
  views_ = std::make_unique<views>(node, endpoints, static_cast<actor_timer::mailbox&>(*this),
                                   static_cast<views::client&>(*this), detector_);
  join_server_ = std::make_unique<join_server>(node, endpoints.connections(), *views_,
                                               static_cast<join_server::client&>(*this), user);
  endpoints.stranger_handler = [this](std::unique_ptr<channel> link) {
    join_server_->take(std::move(link));
  };
  launcher_ = launcher_link::open(node.values(), node.loop(), endpoints.connections().job(),
                                  node.self(), [this](process_id peer) { post<exited>(peer); });
}

void membership::handle(opened&) {
  for (const process_id each : peers_.living())
    if (peers_.asleep(each))
      detector_.on_update(*peers_.at(index_of(each)));
  detector_.start();
  if (views_)
    views_->open();
}

void membership::handle(tick&) {
  detector_.beat();
  if (node_.expelled())
    return;
  if (views_) {
    views_->beat();
    // A node that is slow to leave votes no more, so the peers that it still delivers to must not
    // count it either.
    if (node_.has_said_goodbye() && views_->needs_majority())
      spread_own_end(member_state::left);
  } else if (auto silent = detector_.complaints(); !silent.empty() || !silences_[0].empty()) {
    silences_[0] = silent;
    pollers_.tell_first(poller_channel::silences{node_.index(), std::move(silent)});
  }
  quiescence_.advance();
}

void membership::handle(start& message) {
  if (auto* asked = dynamic_cast<quiescence::call*>(&message.op))
    quiescence_.start(*asked);
  else
    views_->start(message.op);
}

void membership::handle(interrupted& message) {
  if (!is_ours(message))
    return;
  message.op->unlink();
  message.op->fail(fault::of(message.why));
}

void membership::handle(stop&) {
  if (std::exchange(stopping_, true))
    return;
  quiescence_.close();
  detector_.wind_down();
  if (views_) {
    views_->wind_down();
    const duration timeout = node_.values().liveness_timeout;
    if (!node_.expelled() && timeout != duration::zero() && views_->needs_majority())
      departure_.begin(2 * timing::of(timeout).beat);
  }
  pollers_.tell_others(poller_channel::stopping{});
  node_.begin_stop();
}

void membership::finish() {
  detector_.stop();
  if (views_) {
    views_->stop();
    pollers_.tell_others(poller_channel::stopped{});
  }
  launcher_.reset();
  pollers_.flush();
  endpoints_.stranger_handler = nullptr;
  join_server_.reset();
}

void membership::on_resume(duration leave) {
  detector_.wake(leave);
  if (views_)
    views_->on_resume(leave);
}

void membership::on_lead_confirmed(time_point began) {
  if (join_server_)
    join_server_->on_confirmed(began);
}

// -- Other pollers -------------------------------------------------------------------------------

void membership::handle(heard& message) {
  if (std::holds_alternative<poller_channel::stopped>(*message.content))
    client_.on_first_stopped();
  else if (!node_.expelled())
    hear(*message.content);
}

void membership::hear(poller_channel::message& content) {
  if (const auto* update = std::get_if<poller_channel::record_update>(&content)) {
    passed_on_ = &update->what;
    own_death_cause_ = &update->death_cause;
    learn(update->what, node_.self());
    passed_on_ = nullptr;
    own_death_cause_ = nullptr;
    if (update->what.id == node_.self())
      quiescence_.follow(update->what);
    quiescence_.advance();
  } else if (auto* out = std::get_if<poller_channel::expelled>(&content)) {
    expel(std::move(out->cause));
  } else if (std::holds_alternative<poller_channel::stopping>(content)) {
    node_.begin_stop();
  } else if (auto* silent = std::get_if<poller_channel::silences>(&content)) {
    silences_[silent->poller] = std::move(silent->complaints);
  } else {
    quiescence_.hear(content);
  }
}

std::vector<complaint> membership::complaints() const {
  auto all = detector_.complaints();
  for (const auto& [poller, more] : silences_)
    all.insert(all.end(), more.begin(), more.end());
  return all;
}

void membership::tell_other_pollers(const record& update, fault death_cause) {
  if (pollers_.others() == 0 ||
      (passed_on_ != nullptr && passed_on_->id == update.id && passed_on_->state == update.state))
    return;
  if (!node_.is_first())
    death_cause.cause += fmt::format(", as poller {} found", node_.index());
  pollers_.tell_others(poller_channel::record_update{update, std::move(death_cause)});
}

// -- Channels ------------------------------------------------------------------------------------

void membership::handle(arrived& message) {
  if (node_.expelled() || peers_.state_of(message.peer) == member_state::died)
    return;
  if (!dispatch(message.peer, message.received))
    declare_dead(message.peer, protocol_broken());
  quiescence_.advance();
}

bool membership::dispatch(process_id peer, const frame& message) {
  const frame_header& header = message.header();
  switch (kind_of(header)) {
  case frame_kind::update: {
    const auto payload = message.payload();
    std::string_view bytes{reinterpret_cast<const char*>(payload.data()), payload.size()};
    auto update = record::take(bytes);
    if (!update || !bytes.empty())
      return false;
    learn(std::move(*update), peer);
    return true;
  }
  case frame_kind::hand_over:
  case frame_kind::taken_over:
    if (header.word >= departure::will_you_relay)
      departure_.on_frame(peer, header);
    else
      quiescence_.on_frame(peer, header);
    return true;
  default:
    return views_ && views_->on_frame(peer, message);
  }
}

void membership::handle(connected& message) {
  detector_.on_connected(message.peer);
  if (endpoint* target = endpoints_.find(message.peer))
    quiescence_.on_connected(*target);
  if (views_)
    views_->on_connected(message.peer);
  departure_.advance();
}

void membership::handle(parted& message) {
  detector_.on_quiesced(message.peer);
  quiescence_.advance();
}

void membership::handle(refused& message) {
  if (message.why.code == errc::expelled)
    return expel(peers_.describe(message.peer) + " has this process down as dead");
  detector_.on_refused(message.peer, std::move(message.why), message.had_channel);
  quiescence_.advance();
}

// The directory is updated first, so that operations fail with `expelled` if that follows.
void membership::handle(broke& message) {
  if (message.reason == close_reason::dismissed)
    return expel("this process was declared dead, says " + peers_.describe(message.peer));
  if (message.reason == close_reason::broken) {
    if (stopping_)
      return give_up_on(message.peer, std::move(message.why.cause));
    // A peer that has voted this process out breaks its channel if the update does not fit into it.
    if (first_.lease_left() == duration::zero() && peers_.awake(node_.self()) &&
        peers_.same_host(message.peer, node_.self()))
      return expel("this process was declared dead, says " + peers_.describe(message.peer));
    return detector_.on_broken(message.peer, {errc::unreachable, std::move(message.why.cause)});
  }
  message.why.cause = "peer died (" + message.why.cause + ")";
  // A peer that knows that this process has left may hang up, and live on.
  if (!stopping_)
    declare_dead(message.peer, message.why);
  if (endpoint* target = endpoints_.find(message.peer))
    target->post<endpoint::lost>(std::move(message.why));
}

// What the process had sent may still be on its way, so its endpoint waits a moment.
void membership::handle(exited& message) {
  if (peers_.state_of(message.peer) == member_state::alive)
    declare_dead(message.peer, {errc::peer_died, "peer died (its process has ended)"});
}

void membership::on_endpoint_closed(process_id peer, const fault& why) {
  if (peer != node_.self())
    post<written_off>(why.code, peer);
}

void membership::handle(written_off& message) {
  // What we give up on as we stop says nothing about the peer.
  if (message.reason == errc::peer_left)
    note_end(message.peer, member_state::left);
  else if (!stopping_ && message.reason != errc::stopped && message.reason != errc::timed_out)
    note_end(message.peer, member_state::died);
  detector_.forget(message.peer);
  departure_.on_ended(message.peer);
  if (endpoint* lingering = endpoints_.find(message.peer);
      lingering != nullptr && !endpoints_.dials())
    lingering->post<endpoint::pause>();
}

// -- Updates -------------------------------------------------------------------------------------

void membership::note_end(process_id peer, member_state how, bool voted_out) {
  if (peers_.state_of(peer) != member_state::alive || node_.expelled())
    return;
  record update = *peers_.at(index_of(peer));
  update.state = how;
  update.voted_out = voted_out;
  learn(std::move(update), node_.self());
}

void membership::declare_dead(process_id peer, const fault& why) {
  const auto known = peers_.state_of(peer);
  if (known == member_state::alive) {
    own_death_cause_ = &why;
    note_end(peer, member_state::died);
    own_death_cause_ = nullptr;
  } else if (endpoint* target = endpoints_.find(peer);
             target != nullptr && known != member_state::died) {
    target->post<endpoint::force_close>(why);
  }
}

void membership::learn(record update, process_id source) {
  const auto before = peers_.at(index_of(update.id));
  // If our own lease is about to run out for the same cause, the user hears of the expulsion
  // instead.
  if (update.state == member_state::died && update.id != node_.self() && before &&
      supersedes(update, *before) && views_ && views_->about_to_lapse())
    return lose_majority();
  // Two processes that overlapping leaders admitted under one ID cannot be told apart, and one that
  // we gave up on before we heard of it cannot be taken back. Both count as dead.
  const bool doubled = before && before->id == update.id &&
                       (before->host != update.host || before->pid != update.pid);
  // Our address record may hold an address that has worked, which the new one lacks.
  if (before && before->id == update.id)
    update.address_record = before->address_record;
  // A stopping node closes every endpoint, which says nothing about the peer.
  const bool given_up =
      !stopping_ && peers_.state_of(update.id) == std::nullopt && endpoints_.has_closed(update.id);
  if (doubled || given_up) {
    update.state = member_state::died;
    source = node_.self();
  }
  if (before && !supersedes(update, *before))
    return;
  if (index_of(update.id) == index_of(node_.self()) &&
      (update.id != node_.self() || update.state == member_state::died))
    return expel("this process was declared dead" +
                 (source != node_.self() ? ", says " + peers_.describe(source) : ""));
  // Nobody knows better than we do whether we are quiesced or have left.
  if (update.id == node_.self() && source != node_.self())
    return;
  if (before && before->id != update.id && before->state == member_state::alive) {
    record predecessor = *before;
    predecessor.state = member_state::died;
    predecessor.voted_out = true;
    learn(std::move(predecessor), source);
    if (node_.expelled())
      return;
  }
  peers_.enter(update);
  follow_up(before, update, source);
}

void membership::follow_up(const std::optional<record>& before, const record& now,
                           process_id source) {
  if (!before)
    make_room_for_peers(peers_.size() * node_.pollers().size());
  if (!before || before->id != now.id)
    announce(change::joined, now.id);
  const fault death_cause = cause_of_death(before, now, source);
  tell_other_pollers(now, death_cause);
  if (now.state != member_state::alive)
    on_end(now, death_cause);
  spread(now, source);
  detector_.on_update(now);
  if (views_)
    views_->on_update(before, now);
  if (join_server_)
    join_server_->on_update();
}

fault membership::cause_of_death(const std::optional<record>& before, const record& now,
                                 process_id source) const {
  if (now.state != member_state::died)
    return {errc::peer_died};
  if (own_death_cause_ != nullptr)
    return *own_death_cause_;
  const auto obstacle = detector_.obstacle(now.id);
  const std::string tried = detector_.refuses(now.id) ? "; " + obstacle->cause : "";
  if (!now.voted_out)
    return {errc::peer_died, fmt::format("peer died (says rank {}{})", rank_of(source), tried)};
  if (before && before->id == now.id && before->asleep())
    return {errc::peer_died, "peer died (it did not resume in time)"};
  const auto timeout =
      std::chrono::ceil<std::chrono::milliseconds>(node_.values().liveness_timeout);
  return {errc::peer_died,
          fmt::format("peer died (no sign of life for over {}{})", timeout, tried)};
}

void membership::on_end(const record& gone, const fault& death_cause) {
  announce(gone.state == member_state::left ? change::left : change::died, gone.id);
  if (on_loss_)
    on_loss_();
  // A process that has left may still be delivering, so its endpoint ends by itself.
  if (gone.state == member_state::left)
    return;
  if (gone.voted_out && launcher_)
    launcher_->report_dead(gone.id);
  endpoint* target = endpoints_.find(gone.id);
  if (target == nullptr)
    return;
  target->post<endpoint::update>(gone.encode());
  target->post<endpoint::declared_dead>(death_cause);
}

void membership::spread(const record& update, process_id source) {
  const std::string bytes = update.encode();
  // When a whole job ends, each member would otherwise tell all its peers of every departure.
  const bool sparingly = stopping_ && update.state == member_state::left;
  if (sparingly)
    departure_.keep(bytes);
  // Among many peers, news takes the tree and the ring. Any other peer still gets it before our
  // next frame, so nothing that we send can overtake what we have heard.
  constexpr std::size_t most_told_at_once = 16;
  const bool tells_all = update.id == node_.self() || endpoints_.all().size() <= most_told_at_once;
  for (const auto& [peer, target] : endpoints_.all()) {
    if (peer != source && peer != update.id && peer != node_.self() &&
        endpoints_.has_channel(peer) && (!sparingly || (views_ && views_->has_neighbour(peer)))) {
      const bool urgent =
          tells_all || detector_.watches(peer) || (views_ && views_->has_neighbour(peer));
      target->post<endpoint::update>(bytes, frame_kind::update, urgent);
      ++updates_sent_;
    }
  }
}

void membership::spread_own_end(member_state how) {
  record own = *peers_.at(index_of(node_.self()));
  own.state = how;
  spread(own, node_.self());
}

void membership::announce(change what, process_id who) {
  if (!node_.is_first())
    return;
  ++changes_;
  client_.on_change({what, public_form(who)});
}

// -- Expulsion -----------------------------------------------------------------------------------

void membership::lose_majority() {
  std::string cause = "its lease ran out, as this process is not with a majority of the job";
  for (const complaint& each : detector_.complaints())
    if (const auto why = detector_.obstacle(each.link.to))
      return resign(fmt::format("{}; {}: {}", cause, peers_.describe(each.link.to), why->cause));
  resign(std::move(cause));
}

void membership::give_way_to(process_id peer) {
  const auto why = detector_.obstacle(peer);
  resign(fmt::format("this process and {} cannot reach each other, and the job keeps the other{}",
                     peers_.describe(peer), why ? ": " + why->cause : ""));
}

// Whoever still hears this process need not wait for its lease to end.
void membership::resign(std::string cause) {
  if (node_.expelled())
    return;
  spread_own_end(member_state::died);
  expel(std::move(cause));
}

void membership::expel(std::string cause) {
  if (node_.expelled())
    return;
  announce(change::expelled, node_.self());
  detector_.stop();
  if (launcher_)
    launcher_->report_expelled();
  pollers_.tell_others(poller_channel::expelled{cause});
  client_.expel(std::move(cause));
  if (views_)
    views_->wind_down();
}

void membership::report(state_report& out) const {
  out["members"] = peers_.living().size();
  if (views_)
    out["view"] = views_->agreed_number();
  out["changes"] = changes_;
  out["news_sent"] = updates_sent_;
  out["heartbeats_sent"] = detector_.pings_sent();
}

} // namespace tutti::detail
