#include "actors/membership/rejoin_call.hpp"

#include "transports/join/join_client.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

/// How long it may take to connect, and then to get an answer.
constexpr duration call_timeout = std::chrono::seconds{3};

/// So many members call at the full rate, since some may be frozen.
constexpr std::ptrdiff_t prompt_callers = 3;

} // namespace

std::vector<record> join_contacts(const node_context& node, process_id first) {
  const directory& peers = node.peers();
  auto candidates = peers.living();
  candidates.insert(candidates.begin(), {first, node.self()});
  std::vector<record> found;
  for (const process_id each : candidates)
    if (found.size() < join_protocol::most_contacts && (peers.awake(each) || each == node.self()) &&
        std::ranges::count(found, each, &record::id) == 0)
      found.push_back(*peers.at(index_of(each)));
  return found;
}

rejoin_call::rejoin_call(node_context& node, connection_manager& connections, expeller expel)
    : node_(node), connections_(connections), expel_(std::move(expel)) {
  if (const std::string& address = node.values().addresses.rank_0; !address.empty())
    rank_0_.emplace(std::vector{address});
  on_update();
}

void rejoin_call::on_update() {
  if (rank_0_)
    node_.loop().start(next_call_, {});
}

bool rejoin_call::wanted() const {
  const directory& peers = node_.peers();
  return node_.takes_sends() && peers.awake(node_.self()) &&
         peers.state_of(peers.latest(0)) != member_state::alive;
}

// Every member calls, the later ones ever more rarely: 4,096 make about 40 calls a second in all.
duration rejoin_call::interval() const {
  const directory& peers = node_.peers();
  const auto ahead = std::ranges::count_if(peers.living(), [&](process_id each) {
    return index_of(each) < index_of(node_.self()) && peers.awake(each);
  });
  return rejoin_request_interval * std::max<std::ptrdiff_t>(1, ahead + 2 - prompt_callers);
}

void rejoin_call::call_if_due() {
  if (!wanted()) {
    session_.reset();
    return last_call_.reset();
  }
  poller& loop = node_.loop();
  if (!last_call_)
    last_call_ = loop.now() - rejoin_request_interval;
  if (const duration left = *last_call_ + interval() - loop.now(); left > duration{})
    return loop.start(next_call_, left);

  const config& values = node_.values();
  if (values.background_progress)
    rank_0_->look_up_in_background();
  std::vector<connection_manager::route> routes;
  for (const std::string& each :
       values.background_progress ? rank_0_->latest().routes : values.addresses.rank_0_routes)
    routes.push_back({"tcp", each});
  // A quiesce ends a call without an answer, so the timer must run meanwhile.
  last_call_ = loop.now() + 2 * call_timeout;
  loop.start(next_call_, 2 * call_timeout);
  connections_.connect_as_stranger(routes, call_timeout,
                                   [this](result<std::unique_ptr<channel>> link) {
                                     if (link && wanted())
                                       return open_session(std::move(*link));
                                     if (link)
                                       node_.loop().dispose(std::move(*link));
                                     end_call();
                                   });
}

void rejoin_call::open_session(std::unique_ptr<channel> link) {
  const auto on_message = [this](join_protocol::message content) {
    if (auto* refused = std::get_if<join_protocol::refusal>(&content);
        refused != nullptr && refused->code == errc::expelled && wanted())
      give_way(std::move(refused->reason));
    end_call();
  };
  session_.emplace(node_.loop(), std::move(link), join_protocol::longest_request,
                   join_session::handlers{on_message, [this](const std::string&) { end_call(); }});
  session_->limit_silence(call_timeout);
  session_->send(join_protocol::rejoin_request{
      static_cast<std::uint32_t>(node_.peers().initial_ranks()), job_wide_settings(node_.values()),
      join_contacts(node_, node_.self()), connections_.job()});
}

void rejoin_call::end_call() {
  session_.reset();
  last_call_ = node_.loop().now();
  node_.loop().start(next_call_, rejoin_request_interval);
}

std::optional<join_protocol::refusal>
rejoin_call::answer(const join_protocol::rejoin_request& call) {
  const directory& peers = node_.peers();
  // Jobs with different settings are not one that has split.
  if (index_of(node_.self()) != 0 || !node_.takes_sends() || expulsion_.is_linked() ||
      call.job == connections_.job() || call.size != peers.initial_ranks() ||
      differing_settings(call.job_settings, job_wide_settings(node_.values())))
    return std::nullopt;
  // Under a launcher, the next rank 0 would not wait for the call.
  if (peers.living().size() == 1 && !node_.values().address.empty()) {
    give_way("this process has founded a new job, but the earlier one at its address still runs; "
             "start it again to join that");
    return std::nullopt;
  }
  return join_protocol::refusal{
      errc::expelled, 0,
      "rank 0 has started again and founded a new job; start this process "
      "again to join that"};
}

void rejoin_call::give_way(std::string cause) {
  why_expelled_ = std::move(cause);
  node_.loop().start(expulsion_, {});
}

} // namespace tutti::detail
