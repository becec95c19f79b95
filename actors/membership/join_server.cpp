#include "actors/membership/join_server.hpp"

#include "transports/join/owner_token.hpp"

#include <fmt/core.h>

namespace tutti::detail {

join_server::join_server(node_context& node, connection_manager& connections, views& agreement,
                         client& owner, membership_client& inspector)
    : node_(node), connections_(connections), views_(agreement), owner_(owner),
      inspector_(inspector), majority_timeout_(2 * timing::of(node.values().liveness_timeout).beat),
      rejoin_(node, connections, [&owner](std::string cause) { owner.resign(std::move(cause)); }) {}

bool join_server::accepts_joins() const {
  return node_.takes_sends() && node_.peers().awake(node_.self());
}

// A stopping node admits nobody, but still tells `tutti dump` what it waits for.
void join_server::take(std::unique_ptr<channel> link) {
  if (!accepts_joins() && node_.takes_sends())
    return node_.loop().dispose(std::move(link));
  const auto session = sessions_.emplace(sessions_.end());
  const auto on_message = [this, session](const join_protocol::message& content) {
    if (const auto* call = std::get_if<join_protocol::rejoin_request>(&content))
      if (const auto refusal = rejoin_.answer(*call))
        return (*session)->send(*refusal);
    const auto* asked = std::get_if<join_protocol::join_request>(&content);
    if (asked != nullptr && accepts_joins())
      consider(*session, *asked);
    else if (const auto* survey = std::get_if<join_protocol::stats_request>(&content))
      inspector_.answer_survey(*survey, *session);
    else if (!accepts_joins() || !std::holds_alternative<join_protocol::status_request>(content))
      sessions_.erase(session);
  };
  *session = std::make_shared<join_session>(
      node_.loop(), std::move(link), join_protocol::longest_request,
      join_session::handlers{on_message,
                             [this, session](const auto&) { sessions_.erase(session); }});
  (*session)->limit_silence(std::chrono::seconds{10});
}

void join_server::publish_owner_token(const credentials& self) {
  const directory& peers = node_.peers();
  if (auto own = peers.at(index_of(node_.self())); own && !own->address_record.empty())
    owner_token_ =
        owner_token{self.secret, self.hello.job, static_cast<std::uint32_t>(peers.initial_ranks()),
                    node_.values().tls, std::move(*own)}
            .store_in_memfd();
}

void join_server::on_update() {
  if (!accepts_joins())
    sessions_.clear();
  rejoin_.on_update();
}

// A minority must not grow, and two members must not give out the same incarnation. So each
// admission takes a round that began after the request came.
void join_server::consider(const std::shared_ptr<join_session>& session,
                           const join_protocol::join_request& asked) {
  if (const auto known = answer_at_once(asked))
    return session->send(*known);
  std::erase_if(pending_, [&](const pending& each) { return each.session.lock() == session; });
  pending_.push_back({session, asked, node_.loop().now()});
  if (!majority_timer_.is_linked())
    node_.loop().start(majority_timer_, majority_timeout_);
  views_.confirm();
}

void join_server::on_confirmed(time_point began) {
  while (!pending_.empty() && pending_.front().since <= began) {
    const pending next = std::move(pending_.front());
    pending_.pop_front();
    if (const auto session = next.session.lock(); session && accepts_joins())
      session->send(answer(next.asked));
  }
}

void join_server::redirect_overdue() {
  const time_point now = node_.loop().now();
  for (; !pending_.empty() && now - pending_.front().since >= majority_timeout_;
       pending_.pop_front())
    if (const auto session = pending_.front().session.lock())
      session->send(join_protocol::redirect{"no majority of the job has answered", contacts()});
  if (!pending_.empty())
    node_.loop().start(majority_timer_, pending_.front().since + majority_timeout_ - now);
}

std::optional<join_protocol::message>
join_server::answer_at_once(const join_protocol::join_request& asked) const {
  const directory& peers = node_.peers();
  if (auto objection = objection_to(asked))
    return std::move(*objection);
  // A client asks again if its welcome was lost.
  for (const auto& [rank, earlier] : admitted_)
    if (earlier.request_id == asked.request_id && peers.state_of(earlier.id) == member_state::alive)
      return welcome_for(earlier.id);
  if (views_.current_leader() != node_.self())
    return join_protocol::redirect{.members = contacts()};
  if (asked.rank != config::any_rank)
    if (const auto before = peers.at(asked.rank); before && before->state == member_state::alive)
      return join_protocol::redirect{
          fmt::format("{} is still in the job", peers.describe(before->id)), contacts()};
  return std::nullopt;
}

join_protocol::message join_server::answer(const join_protocol::join_request& asked) {
  const directory& peers = node_.peers();
  if (auto known = answer_at_once(asked))
    return std::move(*known);
  const std::size_t rank = asked.rank == config::any_rank ? free_rank() : asked.rank;
  const auto before = peers.at(rank);
  if (rank == most_ranks || (before && incarnation_of(before->id) == last_incarnation))
    return join_protocol::refusal{
        errc::start_failed, asked.rank,
        fmt::format("a job has at most {} ranks, and each at most {} processes", most_ranks,
                    last_incarnation + 1)};
  const process_id id = process_at(rank, before ? incarnation_of(before->id) + 1 : 0);
  admitted_[rank] = {asked.request_id, id};
  owner_.admit({.id = id,
                .host = asked.who.host,
                .host_name = asked.who.host_name,
                .address_record = asked.who.address_record,
                .pid = asked.who.pid,
                .admitted_in = static_cast<std::uint32_t>(peers.current().view + 1)});
  return welcome_for(id);
}

std::optional<join_protocol::refusal>
join_server::objection_to(const join_protocol::join_request& asked) const {
  const directory& peers = node_.peers();
  if (auto differs = join_protocol::check_compatible(asked, peers.initial_ranks(),
                                                     job_wide_settings(node_.values())))
    return differs;
  if (std::cmp_greater_equal(asked.rank, peers.size()))
    return join_protocol::refusal{
        errc::invalid_setting, asked.rank,
        fmt::format("the job has had no rank {}; a new process sets rank to any", asked.rank)};
  // Two that cannot reach each other would declare each other dead.
  for (const process_id each : peers.living()) {
    if (peers.host_of(each) == asked.who.host || rank_of(each) == asked.rank)
      continue;
    if (connections_.routes_to(asked.who.address_record, false).empty())
      return join_protocol::loopback_refusal(asked);
    if (const record member = *peers.at(index_of(each));
        connections_.routes_to(member.address_record, false).empty())
      return join_protocol::loopback_refusal({.rank = asked.rank, .who = member});
  }
  return std::nullopt;
}

// Ranks are used again, so that no table grows with the number of joins. The initial ranks are kept
// for restarts.
std::size_t join_server::free_rank() const {
  const directory& peers = node_.peers();
  std::size_t rank = peers.initial_ranks();
  for (; rank < peers.size(); ++rank)
    if (const auto known = peers.at(rank); known && known->state != member_state::alive &&
                                           incarnation_of(known->id) < last_incarnation)
      break;
  return rank;
}

join_protocol::welcome join_server::welcome_for(process_id newcomer) const {
  const directory& peers = node_.peers();
  join_protocol::welcome made{.job = connections_.job(),
                              .you = newcomer,
                              .initial_ranks = static_cast<std::uint32_t>(peers.initial_ranks()),
                              .rank_0_address = node_.values().addresses.rank_0,
                              .from = node_.self()};
  for (std::size_t rank = 0; rank < peers.size(); ++rank)
    if (auto known = peers.at(rank))
      made.records.push_back(std::move(*known));
  return made;
}

} // namespace tutti::detail
