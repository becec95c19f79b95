#include "transports/join/rendezvous_server.hpp"

#include "runtime/base/number_ranges.hpp"
#include "runtime/settings/config.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::detail {

namespace {

/// A running job that has not been heard of for this long may have ended.
constexpr duration news_lifetime = std::chrono::seconds{2};

std::string name_ranks(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + as_ranges(ranks);
}

} // namespace

rendezvous_server::rendezvous_server(poller& owner, join_protocol::join_request own,
                                     std::string rank_0_address, duration silence_limit,
                                     listener& user)
    : owner_(owner), own_(std::move(own)), root_address_(std::move(rank_0_address)),
      silence_limit_(silence_limit), user_(user), seen_(own_.size), opening_([this] {
        open_ = true;
        try_to_start();
      }),
      stale_([this] {
        running_.clear();
        try_to_start();
      }),
      closing_([this] {
        callers_.clear();
        user_.on_empty();
      }) {}

void rendezvous_server::open(duration delay) {
  owner_.start(opening_, delay);
}

void rendezvous_server::take(std::unique_ptr<channel> chan) {
  if (closed_)
    return owner_.dispose(std::move(chan));
  const auto who = callers_.emplace(callers_.end());
  join_session::handlers user{
      [this, who](join_protocol::message said) { on_message(who, std::move(said)); },
      [this, who](const std::string&) { remove(who); }};
  who->session.emplace(owner_, std::move(chan), join_protocol::longest_request, std::move(user))
      .limit_silence(silence_limit_);
}

void rendezvous_server::on_message(place who, join_protocol::message said) {
  if (closed_)
    return;
  if (auto* asked = std::get_if<join_protocol::join_request>(&said);
      asked != nullptr && !who->asked)
    return on_join_request(who, std::move(*asked));
  // A caller that was redirected may have sent this before the redirect reached it.
  if (std::holds_alternative<join_protocol::status_request>(said))
    return who->asked ? who->session->send(missing()) : void();
  remove(who);
  if (auto* call = std::get_if<join_protocol::rejoin_request>(&said))
    on_rejoin_request(*call);
}

void rendezvous_server::on_join_request(place who, join_protocol::join_request asked) {
  if (!running_.empty())
    return who->session->send(join_protocol::redirect{.members = running_});
  if (asked.rank == config::any_rank)
    return who->session->send(
        join_protocol::redirect{"the job has not started: " + missing().reason});
  if (const auto before = present_.find(asked.rank);
      before != present_.end() && before->second->asked->request_id == asked.request_id)
    remove(before->second);
  if (const auto refused = check(asked)) {
    last_problem_ =
        fmt::format("; a process on host {} was refused: {}", asked.who.host_name, refused->reason);
    return who->session->send(*refused);
  }
  seen_[asked.rank] = true;
  present_[asked.rank] = who;
  who->asked = std::move(asked);
  try_to_start();
}

std::optional<join_protocol::refusal>
rendezvous_server::check(const join_protocol::join_request& asked) const {
  if (auto differs = join_protocol::check_compatible(asked, own_.size, own_.job_settings))
    return differs;
  if (std::cmp_greater_equal(asked.rank, own_.size))
    return join_protocol::refusal{
        errc::invalid_setting, asked.rank,
        fmt::format("there is no rank {} in a job of size {}", asked.rank, own_.size)};
  if (asked.rank != 0 && !present_.contains(asked.rank))
    return std::nullopt;
  const join_protocol::join_request& first =
      asked.rank == 0 ? own_ : *present_.at(asked.rank)->asked;
  return join_protocol::refusal{
      errc::invalid_setting, asked.rank,
      fmt::format("two processes have rank {}: the first on host {}, and the "
                  "second on host {}",
                  asked.rank, first.who.host_name, asked.who.host_name)};
}

void rendezvous_server::on_rejoin_request(join_protocol::rejoin_request& call) {
  if (const auto differs = join_protocol::check_compatible(own_, call.size, call.job_settings))
    last_problem_ = "; a job with this address and secret is running, and " + differs->reason;
  else
    user_.on_rejoin_request(std::move(call.members));
}

void rendezvous_server::redirect_to(std::vector<record> members) {
  running_ = std::move(members);
  owner_.start(stale_, news_lifetime);
  for (const auto& [rank, who] : std::exchange(present_, {})) {
    who->asked.reset();
    who->session->send(join_protocol::redirect{.members = running_});
  }
}

void rendezvous_server::remove(place who) {
  if (who->asked)
    present_.erase(who->asked->rank);
  callers_.erase(who);
  if (closed_ && callers_.empty())
    owner_.start(closing_, {});
}

join_protocol::join_status rendezvous_server::missing() const {
  std::vector<int> absent;
  std::vector<int> gone;
  for (int rank = 1; std::cmp_less(rank, own_.size); ++rank)
    if (!present_.contains(rank))
      (seen_[rank] ? gone : absent).push_back(rank);
  if (absent.empty() && gone.empty())
    return {.reason = "rank 0 is still looking for a job that runs" + last_problem_};
  std::string reason;
  if (!absent.empty())
    reason = name_ranks(absent) + " did not arrive within start_timeout";
  if (!gone.empty())
    reason += (reason.empty() ? "" : "; ") + name_ranks(gone) + " came, and went again";
  return {(absent.empty() ? gone : absent).front(), reason + last_problem_};
}

void rendezvous_server::try_to_start() {
  if (closed_ || !open_ || !running_.empty() || present_.size() + 1 < own_.size)
    return;
  std::vector<const join_protocol::join_request*> all{&own_};
  for (const auto& [rank, who] : present_)
    all.push_back(&*who->asked);
  const bool spread =
      std::ranges::any_of(all, [&](const auto* each) { return each->who.host != own_.who.host; });
  join_protocol::welcome accepted{.job = random_number(),
                                  .initial_ranks = own_.size,
                                  .rank_0_address = root_address_,
                                  .from = process_at(0)};
  for (const join_protocol::join_request* each : all) {
    if (spread && each->local)
      return user_.on_complete(join_protocol::loopback_refusal(*each));
    accepted.records.push_back({.id = process_at(each->rank),
                                .host = each->who.host,
                                .host_name = each->who.host_name,
                                .address_record = each->who.address_record,
                                .pid = each->who.pid});
    accepted.cpu_affinities.push_back(each->where);
  }
  user_.on_complete(std::move(accepted));
}

void rendezvous_server::close(const join_protocol::message& answer, duration limit) {
  closed_ = true;
  const auto bytes = std::make_shared<const std::string>(join_protocol::encode(answer));
  for (const auto& [rank, who] : present_)
    who->session->send(bytes);
  callers_.remove_if([](const caller& each) { return !each.asked; });
  owner_.start(closing_, callers_.empty() ? duration{} : limit);
}

} // namespace tutti::detail
