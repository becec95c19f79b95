#include "actors/membership/membership.hpp"

#include "actors/membership/join_server.hpp"
#include "actors/membership/losses.hpp"
#include "actors/messaging/endpoint.hpp"

#include <fmt/chrono.h>

namespace tutti::detail {

namespace {

using change = membership_change::kind;

/// Whether `news` of a rank goes beyond what is `known`. Any order of hearing gives one result.
bool supersedes(const record& news, const record& known) {
  if (news.id != known.id)
    return news.id > known.id;
  return known.state == standing::alive &&
         (news.state != standing::alive || news.turns > known.turns);
}

} // namespace

actor_timer::actor_timer(membership& owner, poller& loop, std::function<void()> action)
    : loop_(loop), action_(std::move(action)),
      alarm_([this, &owner] { owner.post<membership::expired>(*this); }) {}

membership::membership(node_context& node, directory& peers, endpoint_table& endpoints,
                       membership_client& client, membership* first)
    : pinned("tutti.membership", node.loop()), node_(node), peers_(peers), endpoints_(endpoints),
      client_(client), first_(first != nullptr ? *first : *this),
      pollers_(node, *this, first != nullptr ? &first->pollers_ : nullptr) {
  endpoints.handle_frames(frame_kind::news, frame_kind::taken_over, *this);
  endpoints.add_observer(*this);
  if (first != nullptr)
    return;
  join_server_ = std::make_unique<join_server>(node, endpoints.connections(), *this, client);
  endpoints.on_stranger = [this](std::unique_ptr<channel> link) {
    join_server_->take(std::move(link));
  };
  views_ = std::make_unique<views>(node, endpoints, *this, pulse_);
  launcher_ = launcher_link::open(node.values(), node.loop(), endpoints.connections().job(),
                                  node.self(), [this](process_id peer) { post<exited>(peer); });
}

membership::~membership() = default;

void listen_for_losses(membership& members, std::function<void()> listener) {
  members.listen_for_losses(std::move(listener));
}

void membership::run() {
  drain<>();
}

void membership::handle(opened&) {
  for (const process_id each : peers_.living())
    if (peers_.asleep(each))
      pulse_.on_news(*peers_.at(index_of(each)));
  pulse_.start();
  if (views_)
    views_->open();
}

void membership::handle(tick&) {
  pulse_.beat();
  if (node_.expelled())
    return;
  if (views_) {
    views_->beat();
  } else if (auto silent = pulse_.complaints(); !silent.empty() || !silences_[0].empty()) {
    silences_[0] = silent;
    pollers_.tell_first(poller_channel::silences{node_.index(), std::move(silent)});
  }
  quiet_.advance();
}

void membership::handle(start& message) {
  if (auto* asked = dynamic_cast<views::call*>(&message.op))
    views_->start(*asked);
  else
    quiet_.start(static_cast<quiescence::call&>(message.op));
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
  quiet_.close();
  pulse_.wind_down();
  if (views_) {
    views_->wind_down();
    const duration timeout = node_.values().liveness_timeout;
    if (!node_.expelled() && timeout != duration::zero() && views_->needs_majority())
      leaving_.begin(2 * timing::of(timeout).beat);
  }
  pollers_.tell_others(poller_channel::stopping{});
  node_.begin_stop();
}

void membership::finish() {
  pulse_.stop();
  if (views_) {
    views_->stop();
    pollers_.tell_others(poller_channel::stopped{});
  }
  launcher_.reset();
  pollers_.flush();
  endpoints_.on_stranger = nullptr;
  join_server_.reset();
}

void membership::on_resume(duration leave) {
  pulse_.wake(leave);
  if (views_)
    views_->on_resume(leave);
}

// -- Other pollers -------------------------------------------------------------------------------

void membership::handle(heard& message) {
  if (std::holds_alternative<poller_channel::stopped>(*message.said))
    client_.on_first_stopped();
  else if (!node_.expelled())
    hear(*message.said);
}

void membership::hear(poller_channel::word& said) {
  if (const auto* news = std::get_if<poller_channel::news>(&said)) {
    passed_on_ = &news->what;
    own_verdict_ = &news->verdict;
    learn(news->what, node_.self());
    passed_on_ = nullptr;
    own_verdict_ = nullptr;
    if (news->what.id == node_.self())
      quiet_.follow(news->what);
    quiet_.advance();
  } else if (auto* out = std::get_if<poller_channel::expelled>(&said)) {
    expel(std::move(out->cause));
  } else if (std::holds_alternative<poller_channel::stopping>(said)) {
    node_.begin_stop();
  } else if (auto* silent = std::get_if<poller_channel::silences>(&said)) {
    silences_[silent->poller] = std::move(silent->complaints);
  } else {
    quiet_.hear(said);
  }
}

std::vector<complaint> membership::complaints() const {
  auto all = pulse_.complaints();
  for (const auto& [poller, more] : silences_)
    all.insert(all.end(), more.begin(), more.end());
  return all;
}

void membership::tell_other_pollers(const record& news, fault verdict) {
  if (pollers_.others() == 0 ||
      (passed_on_ != nullptr && passed_on_->id == news.id && passed_on_->state == news.state))
    return;
  if (!node_.is_first())
    verdict.cause += fmt::format(", as poller {} found", node_.index());
  pollers_.tell_others(poller_channel::news{news, std::move(verdict)});
}

// -- Lines ---------------------------------------------------------------------------------------

void membership::handle(arrived& message) {
  if (node_.expelled() || peers_.standing_of(message.peer) == standing::died)
    return;
  if (!dispatch(message.peer, message.lease))
    condemn(message.peer, protocol_broken());
  quiet_.advance();
}

bool membership::dispatch(process_id peer, const frame& message) {
  const frame_header& header = message.header();
  switch (kind_of(header)) {
  case frame_kind::news: {
    const auto payload = message.payload();
    std::string_view bytes{reinterpret_cast<const char*>(payload.data()), payload.size()};
    auto news = record::take(bytes);
    if (!news || !bytes.empty())
      return false;
    learn(std::move(*news), peer);
    return true;
  }
  case frame_kind::hand_over:
  case frame_kind::taken_over:
    if (header.word >= departure::be_my_heir)
      leaving_.on_frame(peer, header);
    else
      quiet_.on_frame(peer, header);
    return true;
  default:
    return views_ && views_->on_frame(peer, message);
  }
}

void membership::handle(connected& message) {
  pulse_.on_connected(message.peer);
  if (endpoint* line = endpoints_.find(message.peer))
    quiet_.on_connected(*line);
  if (views_)
    views_->on_connected(message.peer);
  leaving_.advance();
}

void membership::handle(parted& message) {
  pulse_.on_parted(message.peer);
  quiet_.advance();
}

void membership::handle(refused& message) {
  if (message.why.code == errc::expelled)
    return expel(peers_.describe(message.peer) + " has this process down as dead");
  pulse_.on_refused(message.peer, std::move(message.why));
  quiet_.advance();
}

// The news is taken in first, so that the operations fail with `expelled` if that follows from it.
void membership::handle(broke& message) {
  if (message.reason == close_reason::dismissed)
    return expel("this process was declared dead, says " + peers_.describe(message.peer));
  if (message.reason == close_reason::broken) {
    if (stopping_)
      return give_up_on(message.peer, std::move(message.why.cause));
    // So ends the channel of a peer that has voted this process out, if the news did not fit in.
    if (first_.lease_left() == duration::zero() && peers_.awake(node_.self()) &&
        peers_.same_host(message.peer, node_.self()))
      return expel("this process was declared dead, says " + peers_.describe(message.peer));
    return pulse_.on_broken(message.peer, {errc::unreachable, std::move(message.why.cause)});
  }
  message.why.cause = "peer died (" + message.why.cause + ")";
  // A peer that knows that this process has left may hang up, and live on.
  if (!stopping_)
    condemn(message.peer, message.why);
  if (endpoint* line = endpoints_.find(message.peer))
    line->post<endpoint::lost>(std::move(message.why));
}

// What the process had sent may still be on its way, so its endpoint waits a moment.
void membership::handle(exited& message) {
  if (peers_.standing_of(message.peer) == standing::alive)
    condemn(message.peer, {errc::peer_died, "peer died (its process has ended)"});
}

void membership::on_written_off(process_id peer, const fault& why) {
  if (peer != node_.self())
    post<written_off>(why.code, peer);
}

void membership::handle(written_off& message) {
  // What we give up on as we stop says nothing about the peer.
  if (message.reason == errc::peer_left)
    note_end(message.peer, standing::left);
  else if (!stopping_ && message.reason != errc::stopped && message.reason != errc::timed_out)
    note_end(message.peer, standing::died);
  pulse_.forget(message.peer);
  leaving_.on_ended(message.peer);
  if (endpoint* lingering = endpoints_.find(message.peer);
      lingering != nullptr && !endpoints_.dials())
    lingering->post<endpoint::pause>();
}

void membership::handle(retired&) {
  quiet_.advance();
}

// -- News ----------------------------------------------------------------------------------------

void membership::admit(const record& newcomer) {
  learn(newcomer, node_.self());
}

void membership::note_end(process_id peer, standing how, bool voted_out) {
  if (peers_.standing_of(peer) != standing::alive || node_.expelled())
    return;
  record news = *peers_.at(index_of(peer));
  news.state = how;
  news.voted_out = voted_out;
  learn(std::move(news), node_.self());
}

void membership::condemn(process_id peer, const fault& why) {
  const auto known = peers_.standing_of(peer);
  if (known == standing::alive) {
    own_verdict_ = &why;
    note_end(peer, standing::died);
    own_verdict_ = nullptr;
  } else if (endpoint* line = endpoints_.find(peer); line != nullptr && known != standing::died) {
    line->post<endpoint::given_up>(why);
  }
}

void membership::vote_out(process_id peer) {
  note_end(peer, standing::died, true);
}

void membership::learn(record news, process_id source) {
  const auto before = peers_.at(index_of(news.id));
  // The process is told first, when its own lease is about to run out for the same cause.
  if (news.state == standing::died && news.id != node_.self() && before &&
      supersedes(news, *before) && views_ && views_->about_to_lapse())
    return lose_majority();
  // Two that were admitted under one ID, by coordinators that overlapped, cannot be told apart. And
  // one that we gave up on before we had heard of it cannot be taken back.
  const bool doubled =
      before && before->id == news.id && (before->host != news.host || before->pid != news.pid);
  // This process may know of an address that has worked, which the card lacks.
  if (before && before->id == news.id)
    news.card = before->card;
  if (doubled || (peers_.standing_of(news.id) == std::nullopt && endpoints_.has_closed(news.id))) {
    news.state = standing::died;
    source = node_.self();
  }
  if (before && !supersedes(news, *before))
    return;
  if (index_of(news.id) == index_of(node_.self()) &&
      (news.id != node_.self() || news.state == standing::died))
    return expel("this process was declared dead" +
                 (source != node_.self() ? ", says " + peers_.describe(source) : ""));
  // Nobody knows better than we do whether we are quiesced or have left.
  if (news.id == node_.self() && source != node_.self())
    return;
  if (before && before->id != news.id && before->state == standing::alive) {
    record predecessor = *before;
    predecessor.state = standing::died;
    predecessor.voted_out = true;
    learn(std::move(predecessor), source);
    if (node_.expelled())
      return;
  }
  peers_.enter(news);
  follow_up(before, news, source);
}

void membership::follow_up(const std::optional<record>& before, const record& now,
                           process_id source) {
  if (!before || before->id != now.id)
    announce(change::joined, now.id);
  const fault verdict = verdict_on(before, now, source);
  tell_other_pollers(now, verdict);
  if (now.state != standing::alive)
    on_end(now, verdict);
  spread(now, source);
  pulse_.on_news(now);
  if (views_)
    views_->on_news(before, now);
  if (join_server_)
    join_server_->on_news();
}

fault membership::verdict_on(const std::optional<record>& before, const record& now,
                             process_id source) const {
  if (now.state != standing::died)
    return {errc::peer_died};
  if (own_verdict_ != nullptr)
    return *own_verdict_;
  const auto obstacle = pulse_.obstacle(now.id);
  const std::string tried = pulse_.refuses(now.id) ? "; " + obstacle->cause : "";
  if (!now.voted_out)
    return {errc::peer_died, fmt::format("peer died (says rank {}{})", rank_of(source), tried)};
  if (before && before->id == now.id && before->asleep())
    return {errc::peer_died, "peer died (it did not resume in time)"};
  const auto timeout =
      std::chrono::ceil<std::chrono::milliseconds>(node_.values().liveness_timeout);
  return {errc::peer_died,
          fmt::format("peer died (no sign of life for over {}{})", timeout, tried)};
}

void membership::on_end(const record& gone, const fault& verdict) {
  announce(gone.state == standing::left ? change::left : change::died, gone.id);
  if (on_loss_)
    on_loss_();
  // One that has left may still be delivering, so its endpoint ends by itself.
  if (gone.state == standing::left)
    return;
  if (gone.voted_out && launcher_)
    launcher_->report_dead(gone.id);
  endpoint* line = endpoints_.find(gone.id);
  if (line == nullptr)
    return;
  line->post<endpoint::news>(gone.encode());
  line->post<endpoint::condemned>(verdict);
}

void membership::spread(const record& news, process_id source) {
  const std::string bytes = news.encode();
  // When a whole job ends, each would otherwise tell all its lines of everybody.
  const bool sparingly = stopping_ && news.state == standing::left;
  if (sparingly)
    leaving_.keep(bytes);
  for (const auto& [peer, line] : endpoints_.all()) {
    if (peer != source && peer != news.id && peer != node_.self() && endpoints_.has_channel(peer) &&
        (!sparingly || (views_ && views_->has_neighbour(peer)))) {
      line->post<endpoint::news>(bytes);
      ++news_sent_;
    }
  }
}

void membership::announce(change what, process_id who) {
  if (!node_.is_first())
    return;
  ++changes_;
  client_.on_change({what, public_form(who)});
}

// -- Being out -----------------------------------------------------------------------------------

void membership::lose_majority() {
  std::string cause = "its lease ran out, as this process is not with a majority of the job";
  for (const complaint& each : pulse_.complaints())
    if (const auto why = pulse_.obstacle(each.link.to))
      return resign(fmt::format("{}; {}: {}", cause, peers_.describe(each.link.to), why->cause));
  resign(std::move(cause));
}

void membership::give_way_to(process_id peer) {
  const auto why = pulse_.obstacle(peer);
  resign(fmt::format("this process and {} cannot reach each other, and the job keeps the other{}",
                     peers_.describe(peer), why ? ": " + why->cause : ""));
}

// Whoever still hears this process need not wait for its lease to end.
void membership::resign(std::string cause) {
  if (node_.expelled())
    return;
  record own = *peers_.at(index_of(node_.self()));
  own.state = standing::died;
  spread(own, node_.self());
  expel(std::move(cause));
}

void membership::expel(std::string cause) {
  if (node_.expelled())
    return;
  announce(change::expelled, node_.self());
  pulse_.stop();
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
  out["news_sent"] = news_sent_;
  out["heartbeats_sent"] = pulse_.pings_sent();
}

} // namespace tutti::detail
