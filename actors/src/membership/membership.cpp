#include "membership/membership.hpp"

#include "admission/doorkeeper.hpp"
#include "endpoint/endpoint.hpp"
#include "node_core.hpp"
#include "remote/courier.hpp"

#include <fmt/core.h>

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

membership::membership(node_core& node, directory& peers)
    : pinned("tutti.membership", node.loop()), node_(node), peers_(peers) {}

void membership::run() {
  drain<>();
}

void membership::handle(opened&) {
  for (const process_id each : peers_.living())
    if (peers_.asleep(each))
      pulse_.on_news(*peers_.at(index_of(each)));
  pulse_.start();
}

void membership::handle(tick&) {
  pulse_.beat();
  quiet_.advance();
}

void membership::handle(start& message) {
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
  pollers_.tell_others(intercom::stopping{});
  node_.begin_stop();
}

void membership::finish() {
  pulse_.stop();
  if (node_.is_first())
    pollers_.tell_others(intercom::stopped{});
  pollers_.flush();
}

// -- Other pollers -------------------------------------------------------------------------------

void membership::handle(heard& message) {
  if (std::holds_alternative<intercom::stopped>(*message.said))
    node_.on_first_stopped();
  else if (!node_.expelled())
    hear(*message.said);
}

void membership::hear(intercom::word& said) {
  if (const auto* news = std::get_if<intercom::news>(&said)) {
    passed_on_ = &news->what;
    own_verdict_ = &news->verdict;
    learn(news->what, node_.self());
    passed_on_ = nullptr;
    own_verdict_ = nullptr;
    if (news->what.id == node_.self())
      quiet_.follow(news->what);
    quiet_.advance();
  } else if (auto* out = std::get_if<intercom::expelled>(&said)) {
    expel(std::move(out->cause));
  } else if (std::holds_alternative<intercom::stopping>(said)) {
    node_.begin_stop();
  } else {
    quiet_.hear(said);
  }
}

void membership::tell_other_pollers(const record& news, fault verdict) {
  if (pollers_.others() == 0 ||
      (passed_on_ != nullptr && passed_on_->id == news.id && passed_on_->state == news.state))
    return;
  if (!node_.is_first())
    verdict.cause += fmt::format(", as poller {} found", node_.index());
  pollers_.tell_others(intercom::news{news, std::move(verdict)});
}

// -- Lines ---------------------------------------------------------------------------------------

void membership::handle(arrived& message) {
  const frame_header& header = message.lease.header();
  if (node_.expelled() || peers_.standing_of(message.peer) == standing::died)
    return;
  if (kind_of(header) != frame_kind::news)
    return quiet_.on_frame(message.peer, header);
  const auto payload = message.lease.payload();
  std::string_view bytes{reinterpret_cast<const char*>(payload.data()), payload.size()};
  if (auto news = record::take(bytes); news && bytes.empty())
    learn(std::move(*news), message.peer);
  else
    condemn(message.peer, protocol_broken());
  quiet_.advance();
}

void membership::handle(connected& message) {
  pulse_.on_connected(message.peer);
  if (endpoint* line = node_.find_endpoint(message.peer))
    quiet_.on_connected(*line);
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

// The majority is checked before the operations on that peer fail.
void membership::handle(broke& message) {
  condemn(message.peer, message.why);
  if (endpoint* line = node_.find_endpoint(message.peer))
    line->post<endpoint::lost>(std::move(message.why));
}

void membership::handle(written_off& message) {
  // What we give up on as we stop says nothing about the peer.
  if (message.reason == errc::peer_left)
    note_end(message.peer, standing::left);
  else if (message.reason != errc::stopped && message.reason != errc::timed_out)
    note_end(message.peer, standing::died);
  pulse_.forget(message.peer);
  if (endpoint* lingering = node_.find_endpoint(message.peer); lingering != nullptr && !dials())
    lingering->post<endpoint::pause>();
}

void membership::handle(retired&) {
  quiet_.advance();
}

// -- News ----------------------------------------------------------------------------------------

void membership::admit(const record& newcomer) {
  learn(newcomer, node_.self());
}

void membership::note_end(process_id peer, standing how) {
  if (peers_.standing_of(peer) != standing::alive || node_.expelled())
    return;
  record news = *peers_.at(index_of(peer));
  news.state = how;
  learn(std::move(news), node_.self());
}

void membership::condemn(process_id peer, const fault& why) {
  const auto known = peers_.standing_of(peer);
  if (known == standing::alive) {
    own_verdict_ = &why;
    note_end(peer, standing::died);
    own_verdict_ = nullptr;
  } else if (endpoint* line = node_.find_endpoint(peer);
             line != nullptr && known != standing::died) {
    line->post<endpoint::given_up>(why);
  }
}

void membership::learn(record news, process_id source) {
  const auto before = peers_.at(index_of(news.id));
  // Two that were admitted under one ID, by coordinators that overlapped, cannot be told apart. And
  // one that we gave up on before we had heard of it cannot be taken back.
  const bool doubled = before && before->id == news.id && before->card != news.card;
  if (doubled || (peers_.standing_of(news.id) == std::nullopt && node_.has_ended(news.id))) {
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
  fault verdict{errc::peer_died};
  if (now.state == standing::died)
    verdict =
        own_verdict_ != nullptr
            ? *own_verdict_
            : fault{errc::peer_died, fmt::format("peer died (says rank {}{})", rank_of(source),
                                                 pulse_.why_refused(now.id))};
  tell_other_pollers(now, verdict);
  if (now.state != standing::alive)
    on_end(now, verdict);
  if (node_.expelled())
    return;
  spread(now, source);
  pulse_.on_news(now);
  if (doorkeeper* door = node_.door())
    door->on_news();
}

void membership::on_end(const record& gone, const fault& verdict) {
  announce(gone.state == standing::left ? change::left : change::died, gone.id);
  if (on_loss_)
    on_loss_();
  // One that has left may still be delivering, so its endpoint ends by itself.
  if (gone.state == standing::left)
    return;
  if (!has_majority())
    return expel(fmt::format("without {}, this process is not with a majority of the job",
                             peers_.describe(gone.id)));
  endpoint* line = node_.find_endpoint(gone.id);
  if (line == nullptr)
    return;
  line->post<endpoint::news>(gone.encode());
  line->post<endpoint::condemned>(verdict);
}

void membership::spread(const record& news, process_id source) {
  // When a whole job ends, each would otherwise tell all its lines of everybody.
  if (stopping_ && news.state == standing::left)
    return;
  const std::string bytes = news.encode();
  for (const auto& [peer, line] : node_.endpoints()) {
    if (peer != source && peer != news.id && peer != node_.self() && line->has_line()) {
      line->post<endpoint::news>(bytes);
      ++news_sent_;
    }
  }
}

void membership::announce(change what, process_id who) {
  if (node_.is_first())
    node_.mail().post<courier::changed>(membership_change{what, public_form(who)}, ++changes_);
}

process_id membership::coordinator() const {
  for (const process_id each : peers_.living())
    if (!peers_.asleep(each))
      return each;
  return node_.self();
}

// -- Being out -----------------------------------------------------------------------------------

// Only the first ranks count, since all sides of a partition know those.
bool membership::has_majority() const {
  if (!node_.values().require_majority)
    return true;
  std::array<std::size_t, 3> counts{};
  for (std::size_t rank = 0; rank < peers_.founders(); ++rank)
    ++counts.at(
        static_cast<std::size_t>(peers_.standing_of(peers_.latest(rank)).value_or(standing::died)));
  const auto [alive, left, died] = counts;
  return died == 0 || alive > died;
}

void membership::expel(std::string cause) {
  if (node_.expelled())
    return;
  announce(change::expelled, node_.self());
  pulse_.stop();
  pollers_.tell_others(intercom::expelled{cause});
  node_.expel(std::move(cause));
}

void membership::report(state_report& out) const {
  out["members"] = peers_.living().size();
  out["changes"] = changes_;
  out["news_sent"] = news_sent_;
  out["heartbeats_sent"] = pulse_.pings_sent();
}

} // namespace tutti::detail
