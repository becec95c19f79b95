#include "admission/doorkeeper.hpp"

#include "applicant.hpp"
#include "census.hpp"
#include "membership/membership.hpp"
#include "owners_pass.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::detail {

namespace {

/// How long a visitor may be silent, and how long a call at rank 0's address may take.
constexpr duration visitor_patience = std::chrono::seconds{10};
constexpr duration summons_patience = std::chrono::seconds{3};

} // namespace

doorkeeper::doorkeeper(node_core& node) : node_(node) {
  if (const std::string& home = node.values().addresses.home; !home.empty()) {
    home_.emplace(std::vector{home});
    node.loop().start(next_summons_, {});
  }
}

bool doorkeeper::on_duty() const {
  return node_.takes_sends() && node_.peers().awake(node_.self());
}

// A node that is stopping lets nobody in, but still says what it waits for.
void doorkeeper::take(std::unique_ptr<channel> line) {
  if (on_duty() || !node_.takes_sends())
    talk_over(std::move(line));
  else
    node_.loop().dispose(std::move(line));
}

void doorkeeper::leave_pass(const credentials& self) {
  const directory& peers = node_.peers();
  if (auto own = peers.at(index_of(node_.self())); own && !own->card.empty())
    pass_ = owners_pass{self.secret, self.hello.job, static_cast<std::uint32_t>(peers.founders()),
                        node_.values().tls, std::move(*own)}
                .deposit();
}

void doorkeeper::on_news() {
  if (!on_duty())
    talks_.clear();
  else if (home_ && !next_summons_.is_linked())
    node_.loop().start(next_summons_, {});
}

parley& doorkeeper::talk_over(std::unique_ptr<channel> line) {
  const place talk = talks_.emplace(talks_.end());
  const auto on_message = [this, talk](const admission::message& said) {
    const auto* asked = std::get_if<admission::application>(&said);
    if (asked != nullptr && on_duty())
      (*talk)->send(answer(*asked));
    else if (const auto* survey = std::get_if<admission::survey>(&said))
      answer_survey(node_, *survey, *talk);
    else if (!on_duty() || !std::holds_alternative<admission::inquiry>(said))
      talks_.erase(talk);
  };
  *talk = std::make_shared<parley>(
      node_.loop(), std::move(line), admission::longest_request,
      parley::handlers{on_message, [this, talk](const auto&) { talks_.erase(talk); }});
  (*talk)->limit_silence(visitor_patience);
  return **talk;
}

// -- Letting in ----------------------------------------------------------------------------------

admission::message doorkeeper::answer(const admission::application& asked) {
  const directory& peers = node_.peers();
  if (auto objection = objection_to(asked))
    return std::move(*objection);
  // Its welcome may have been lost.
  for (const auto& [rank, earlier] : admitted_)
    if (earlier.ticket == asked.ticket && peers.standing_of(earlier.id) == standing::alive)
      return welcome_for(earlier.id);
  if (node_.members().coordinator() != node_.self())
    return admission::referral{.members = contacts()};

  const std::size_t rank = asked.rank == config::any_rank ? free_rank() : asked.rank;
  const auto before = peers.at(rank);
  if (before && before->state == standing::alive)
    return admission::referral{fmt::format("{} is still in the job", peers.describe(before->id)),
                               contacts()};
  if (rank == most_ranks || (before && incarnation_of(before->id) == last_incarnation))
    return admission::refusal{
        errc::start_failed, asked.rank,
        fmt::format("a job has at most {} ranks, and each at most {} processes", most_ranks,
                    last_incarnation + 1)};
  const process_id id = process_at(rank, before ? incarnation_of(before->id) + 1 : 0);
  admitted_[rank] = {asked.ticket, id};
  node_.members().admit({id, asked.who.host, asked.who.host_name, asked.who.card});
  return welcome_for(id);
}

std::optional<admission::refusal>
doorkeeper::objection_to(const admission::application& asked) const {
  const directory& peers = node_.peers();
  if (auto differs = admission::misfit(asked, peers.founders(), common_terms(node_.values())))
    return differs;
  if (std::cmp_greater_equal(asked.rank, peers.size()))
    return admission::refusal{
        errc::invalid_setting, asked.rank,
        fmt::format("the job has had no rank {}; a new process sets rank to any", asked.rank)};
  // Two that cannot reach each other would declare each other dead.
  for (const process_id each : peers.living()) {
    if (peers.host_of(each) == asked.who.host || rank_of(each) == asked.rank)
      continue;
    if (node_.lines()->routes_to(asked.who.card, false).empty())
      return admission::out_of_reach(asked);
    if (const record member = *peers.at(index_of(each));
        node_.lines()->routes_to(member.card, false).empty())
      return admission::out_of_reach({.rank = asked.rank, .who = member});
  }
  return std::nullopt;
}

// Ranks are used again, so that no table grows with the number of joins. The founders' ranks are
// kept for them.
std::size_t doorkeeper::free_rank() const {
  const directory& peers = node_.peers();
  std::size_t rank = peers.founders();
  for (; rank < peers.size(); ++rank)
    if (const auto known = peers.at(rank);
        known && known->state != standing::alive && incarnation_of(known->id) < last_incarnation)
      break;
  return rank;
}

admission::welcome doorkeeper::welcome_for(process_id newcomer) const {
  const directory& peers = node_.peers();
  admission::welcome made{.job = node_.lines()->job(),
                          .you = newcomer,
                          .founders = static_cast<std::uint32_t>(peers.founders()),
                          .home = node_.values().addresses.home};
  for (std::size_t rank = 0; rank < peers.size(); ++rank)
    if (auto known = peers.at(rank))
      made.records.push_back(std::move(*known));
  return made;
}

// The lowest that are awake. This process is always among them, since it is known to answer.
std::vector<record> doorkeeper::contacts() const {
  const directory& peers = node_.peers();
  std::vector<record> found;
  for (const process_id each : peers.living())
    if (each == node_.self() ||
        (peers.awake(each) && found.size() + (index_of(each) < index_of(node_.self()) ? 1 : 0) <
                                  admission::most_contacts))
      found.push_back(*peers.at(index_of(each)));
  return found;
}

// -- Calling for rank 0 --------------------------------------------------------------------------

// A rank 0 that starts again knows only its own address, so the job has to come to it.
void doorkeeper::summon() {
  const directory& peers = node_.peers();
  if (!on_duty() || peers.standing_of(peers.latest(0)) == standing::alive ||
      node_.members().coordinator() != node_.self())
    return;
  if (node_.values().background_progress)
    home_->look_up_aside();
  const auto known = node_.values().background_progress ? home_->latest().routes
                                                        : node_.values().addresses.home_routes;
  std::vector<switchboard::route> routes;
  for (const std::string& each : known)
    routes.push_back({"tcp", each});
  // A quiesce ends a visit without an answer.
  node_.loop().start(next_summons_, summons_patience + summons_interval);
  node_.lines()->visit(routes, summons_patience, [this](result<std::unique_ptr<channel>> line) {
    node_.loop().start(next_summons_, summons_interval);
    if (line && on_duty())
      talk_over(std::move(*line))
          .send(admission::summons{static_cast<std::uint32_t>(node_.peers().founders()),
                                   common_terms(node_.values()), contacts()});
    else if (line)
      node_.loop().dispose(std::move(*line));
  });
}

} // namespace tutti::detail
