#include "actors/membership/join_server.hpp"

#include "actors/membership/membership.hpp"
#include "transports/join/join_client.hpp"
#include "transports/join/owner_token.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::detail {

namespace {

/// How long a visitor may be silent.
constexpr duration visitor_patience = std::chrono::seconds{10};

} // namespace

join_server::join_server(node_context& node, connection_manager& connections, membership& owner,
                         membership_client& client)
    : node_(node), connections_(connections), owner_(owner), client_(client),
      majority_patience_(2 * timing::of(node.values().liveness_timeout).beat),
      rejoin_(node, connections, [&owner](std::string cause) { owner.resign(std::move(cause)); }) {}

bool join_server::on_duty() const {
  return node_.takes_sends() && node_.peers().awake(node_.self());
}

// A node that is stopping lets nobody in, but still says what it waits for.
void join_server::take(std::unique_ptr<channel> line) {
  if (on_duty() || !node_.takes_sends())
    talk_over(std::move(line));
  else
    node_.loop().dispose(std::move(line));
}

void join_server::leave_pass(const credentials& self) {
  const directory& peers = node_.peers();
  if (auto own = peers.at(index_of(node_.self())); own && !own->card.empty())
    pass_ =
        owner_token{self.secret, self.hello.job, static_cast<std::uint32_t>(peers.initial_ranks()),
                    node_.values().tls, std::move(*own)}
            .deposit();
}

void join_server::on_news() {
  if (!on_duty())
    talks_.clear();
  rejoin_.on_news();
}

join_session& join_server::talk_over(std::unique_ptr<channel> line) {
  const place talk = talks_.emplace(talks_.end());
  const auto on_message = [this, talk](const admission::message& said) {
    if (const auto* call = std::get_if<admission::rejoin_request>(&said))
      if (const auto refusal = rejoin_.answer(*call))
        return (*talk)->send(*refusal);
    const auto* asked = std::get_if<admission::application>(&said);
    if (asked != nullptr && on_duty())
      consider(*talk, *asked);
    else if (const auto* survey = std::get_if<admission::survey>(&said))
      client_.answer_survey(*survey, *talk);
    else if (!on_duty() || !std::holds_alternative<admission::inquiry>(said))
      talks_.erase(talk);
  };
  *talk = std::make_shared<join_session>(
      node_.loop(), std::move(line), admission::longest_request,
      join_session::handlers{on_message, [this, talk](const auto&) { talks_.erase(talk); }});
  (*talk)->limit_silence(visitor_patience);
  return **talk;
}

// -- Letting in ----------------------------------------------------------------------------------

// A minority must not grow, and two members must not give out the same incarnation. So each
// admission takes a round that began after the application came.
void join_server::consider(const std::shared_ptr<join_session>& talk,
                           const admission::application& asked) {
  if (const auto known = answer_at_once(asked))
    return talk->send(*known);
  std::erase_if(pending_, [&](const pending& each) { return each.talk.lock() == talk; });
  pending_.push_back({talk, asked, node_.loop().now()});
  if (!next_review_.is_linked())
    node_.loop().start(next_review_, majority_patience_);
  owner_.confirm_lead();
}

void join_server::on_confirmed(time_point began) {
  while (!pending_.empty() && pending_.front().since <= began) {
    const pending next = std::move(pending_.front());
    pending_.pop_front();
    if (const auto talk = next.talk.lock(); talk && on_duty())
      talk->send(answer(next.asked));
  }
}

void join_server::turn_away_pending() {
  const time_point now = node_.loop().now();
  for (; !pending_.empty() && now - pending_.front().since >= majority_patience_;
       pending_.pop_front())
    if (const auto talk = pending_.front().talk.lock())
      talk->send(admission::redirect{"no majority of the job has answered", contacts()});
  if (!pending_.empty())
    node_.loop().start(next_review_, pending_.front().since + majority_patience_ - now);
}

std::optional<admission::message>
join_server::answer_at_once(const admission::application& asked) const {
  const directory& peers = node_.peers();
  if (auto objection = objection_to(asked))
    return std::move(*objection);
  // Its welcome may have been lost.
  for (const auto& [rank, earlier] : admitted_)
    if (earlier.ticket == asked.ticket && peers.standing_of(earlier.id) == standing::alive)
      return welcome_for(earlier.id);
  if (owner_.coordinator() != node_.self())
    return admission::redirect{.members = contacts()};
  if (asked.rank != config::any_rank)
    if (const auto before = peers.at(asked.rank); before && before->state == standing::alive)
      return admission::redirect{fmt::format("{} is still in the job", peers.describe(before->id)),
                                 contacts()};
  return std::nullopt;
}

admission::message join_server::answer(const admission::application& asked) {
  const directory& peers = node_.peers();
  if (auto known = answer_at_once(asked))
    return std::move(*known);
  const std::size_t rank = asked.rank == config::any_rank ? free_rank() : asked.rank;
  const auto before = peers.at(rank);
  if (rank == most_ranks || (before && incarnation_of(before->id) == last_incarnation))
    return admission::refusal{
        errc::start_failed, asked.rank,
        fmt::format("a job has at most {} ranks, and each at most {} processes", most_ranks,
                    last_incarnation + 1)};
  const process_id id = process_at(rank, before ? incarnation_of(before->id) + 1 : 0);
  admitted_[rank] = {asked.ticket, id};
  owner_.admit({.id = id,
                .host = asked.who.host,
                .host_name = asked.who.host_name,
                .card = asked.who.card,
                .pid = asked.who.pid,
                .admitted_in = static_cast<std::uint32_t>(peers.current().view + 1)});
  return welcome_for(id);
}

std::optional<admission::refusal>
join_server::objection_to(const admission::application& asked) const {
  const directory& peers = node_.peers();
  if (auto differs = admission::misfit(asked, peers.initial_ranks(), common_terms(node_.values())))
    return differs;
  if (std::cmp_greater_equal(asked.rank, peers.size()))
    return admission::refusal{
        errc::invalid_setting, asked.rank,
        fmt::format("the job has had no rank {}; a new process sets rank to any", asked.rank)};
  // Two that cannot reach each other would declare each other dead.
  for (const process_id each : peers.living()) {
    if (peers.host_of(each) == asked.who.host || rank_of(each) == asked.rank)
      continue;
    if (connections_.routes_to(asked.who.card, false).empty())
      return admission::out_of_reach(asked);
    if (const record member = *peers.at(index_of(each));
        connections_.routes_to(member.card, false).empty())
      return admission::out_of_reach({.rank = asked.rank, .who = member});
  }
  return std::nullopt;
}

// Ranks are used again, so that no table grows with the number of joins. The initial ranks' ranks
// are kept for them.
std::size_t join_server::free_rank() const {
  const directory& peers = node_.peers();
  std::size_t rank = peers.initial_ranks();
  for (; rank < peers.size(); ++rank)
    if (const auto known = peers.at(rank);
        known && known->state != standing::alive && incarnation_of(known->id) < last_incarnation)
      break;
  return rank;
}

admission::welcome join_server::welcome_for(process_id newcomer) const {
  const directory& peers = node_.peers();
  admission::welcome made{.job = connections_.job(),
                          .you = newcomer,
                          .initial_ranks = static_cast<std::uint32_t>(peers.initial_ranks()),
                          .home = node_.values().addresses.home,
                          .from = node_.self()};
  for (std::size_t rank = 0; rank < peers.size(); ++rank)
    if (auto known = peers.at(rank))
      made.records.push_back(std::move(*known));
  return made;
}

// The coordinator, this process, which is known to answer, and the lowest that are awake.
std::vector<record> join_server::contacts() const {
  const directory& peers = node_.peers();
  auto candidates = peers.living();
  candidates.insert(candidates.begin(), {owner_.coordinator(), node_.self()});
  std::vector<record> found;
  for (const process_id each : candidates)
    if (found.size() < admission::most_contacts && (peers.awake(each) || each == node_.self()) &&
        std::ranges::count(found, each, &record::id) == 0)
      found.push_back(*peers.at(index_of(each)));
  return found;
}

} // namespace tutti::detail
