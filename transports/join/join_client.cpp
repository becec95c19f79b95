#include "transports/join/join_client.hpp"

#include "runtime/base/failure.hpp"
#include "transports/join/nat_addresses.hpp"
#include "transports/join/rendezvous_server.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include <unistd.h>

// The client works in rounds. Each round calls the members that it has heard of and then the given
// addresses, a little apart, and talks to whichever answers first, so that a frozen process holds
// nothing up. Rounds go on until the job accepts or refuses this process.

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

/// The pause between rounds, which doubles each time.
constexpr duration shortest_pause = 2ms;
constexpr duration longest_pause = 250ms;

constexpr std::size_t members_at_once = 8;

/// How long a group of frozen or cut-off processes may keep us from trying the next group.
constexpr duration call_timeout = 3s;
constexpr duration lone_call_timeout = 1s;

/// An initial rank asks who is missing this often, which also shows each side that the other lives.
constexpr duration status_interval = 1s;
constexpr duration silence_timeout = 10s;

/// How long past `start_timeout` it takes at most to hear, or to tell, who is missing.
constexpr duration final_answer_timeout = 1s;

constexpr const char* joining = "join the job";

class real_join_client final : public join_client,
                               connection_manager::client,
                               rendezvous_server::listener {
public:
  explicit real_join_client(setup given)
      : setup_(std::move(given)),
        own_{.request_id = random_number(),
             .rank = setup_.values.rank,
             .size = static_cast<std::uint32_t>(setup_.values.size),
             .local = setup_.local,
             .job_settings = job_wide_settings(setup_.values),
             .who = {.host = setup_.host,
                     .host_name = setup_.host_name,
                     .address_record = directory::address_record(setup_.transports) +
                                       setup_.further_address_record,
                     .pid = static_cast<std::uint32_t>(::getpid())},
             .where = setup_.where},
        manager_(connection_manager::make({setup_.owner,
                                           empty_directory(),
                                           {{.from = stranger}, setup_.secret},
                                           setup_.values.connect_timeout,
                                           std::move(setup_.transports)},
                                          *this)) {
    if (setup_.hosts) {
      rendezvous_server::listener& user = *this;
      rendezvous_server_.emplace(setup_.owner, own_, setup_.rank_0_address, silence_timeout, user);
      // A job of one opens only after the first round, which looks for a job that is running.
      if (own_.size > 1)
        rendezvous_server_->open({});
    }
    setup_.owner.start(limit_, setup_.values.start_timeout);
    setup_.owner.start(next_, {});
  }

  ~real_join_client() override { drop_connections(); }

  bool ended() const override { return outcome_ && !rendezvous_server_busy_; }

  result<join_result> take() override {
    drop_connections();
    if (*outcome_) {
      (*outcome_)->transports = manager_->release_transports();
      (*outcome_)->earlier = std::move(manager_);
    }
    return std::move(*outcome_);
  }

private:
  static const directory& empty_directory() {
    static const auto& empty = *new directory;
    return empty;
  }

  void drop_connections() {
    if (!manager_)
      return;
    stop_calling();
    rendezvous_server_.reset();
    setup_.owner.collect_garbage();
  }

  // -- Calling ------------------------------------------------------------------------------------

  void next_call() {
    if (!in_round_)
      begin_round();
    if (!uncalled_.empty() || !routes_.empty())
      return call();
    last_failures_ = fmt::format("{}", fmt::join(failures_, "; "));
    if (last_chance_)
      return finish(failure(errc::unreachable, joining, last_failures_));
    // Nobody answered, so rank 0 has gone, and its list of missing ranks is out of date.
    status_.reset();
    end_round();
  }

  void begin_round() {
    candidates found = setup_.look();
    in_round_ = true;
    redirected_ = false;
    last_chance_ = found.last_chance;
    failures_ = std::move(found.failures);
    uncalled_.assign(contacts_.begin(), contacts_.end());
    uncalled_.insert(uncalled_.end(), found.members.begin(), found.members.end());
    routes_ = std::move(found.routes);
    // The quickest to answer may be of no use, so each round starts with another.
    rotate_by_round(uncalled_);
    rotate_by_round(routes_);
  }

  void rotate_by_round(auto& all) const {
    if (!all.empty())
      std::ranges::rotate(all, all.begin() + static_cast<long>(rounds_ % all.size()));
  }

  void end_round() {
    in_round_ = false;
    manager_->decline_early_members();
    if (rounds_++ == 0 && rendezvous_server_ && own_.size == 1)
      rendezvous_server_->open(setup_.rank_0_address.empty() ? duration{}
                                                             : 3 * rejoin_request_interval);
    setup_.owner.start(next_, pause_);
    pause_ = std::min(2 * pause_, longest_pause);
  }

  /// The first route of each member, then the second of each, and so on.
  std::vector<connection_manager::route> routes_to_members(std::size_t count) {
    std::multimap<std::pair<bool, std::size_t>, connection_manager::route> by_turn;
    for (const record& member : std::span{uncalled_}.first(count)) {
      auto routes = manager_->routes_to(member.address_record, member.host == setup_.host);
      if (routes.empty())
        failures_.push_back(fmt::format("rank {}: no transport reaches it", rank_of(member.id)));
      // Routes race only within one transport, and TCP is the one that reaches all.
      const auto is_other = [](const auto& each) { return each.transport != "tcp"; };
      if (!std::ranges::all_of(routes, is_other))
        std::erase_if(routes, is_other);
      for (std::size_t turn = 0; turn < routes.size(); ++turn)
        by_turn.emplace(std::pair{is_other(routes[turn]), turn}, routes[turn]);
    }
    std::vector<connection_manager::route> all;
    for (auto& [turn, route] : by_turn)
      all.push_back(std::move(route));
    return all;
  }

  void call() {
    // A coordinator that is only slower to reach than the others would never win the race, so in
    // every other round it is called alone.
    const bool alone =
        std::exchange(just_redirected_, false) && rounds_ % 2 == 1 && !uncalled_.empty();
    const auto members = alone ? 1 : std::min(uncalled_.size(), members_at_once);
    auto routes = routes_to_members(members);
    if (!alone)
      routes.insert(routes.end(), routes_.begin(), routes_.end());
    if (routes.empty()) {
      mark_called(members);
      return setup_.owner.start(next_, {});
    }
    // Each route gets its turn before the time is up.
    const auto limit =
        std::min(setup_.values.connect_timeout, alone ? lone_call_timeout : call_timeout) +
        longest_pause * static_cast<int>(std::min<std::size_t>(routes.size() - 1, 4));
    calling_ = routes.front().text;
    manager_->connect_as_stranger(
        routes, limit, [this, members, alone](result<std::unique_ptr<channel>> chan) {
          // If the one that has answered hangs up, the others get another call.
          mark_called(chan ? std::min<std::size_t>(members, 1) : members);
          if ((!chan && !alone) || members == 0)
            routes_.clear();
          at_given_address_ = members == 0;
          if (chan)
            return send_request(std::move(*chan));
          // One of several addresses may be out of date, and lead to another job.
          if (chan.error().code() == errc::incompatible && members == 0 && !found_job_ &&
              !rendezvous_server_ && !last_chance_ && setup_.values.address.size() <= 1)
            return finish(failure(errc::incompatible, joining, chan.error().cause()));
          on_lost(chan.error().cause());
        });
  }

  void mark_called(std::size_t members) {
    uncalled_.erase(uncalled_.begin(), uncalled_.begin() + static_cast<long>(members));
  }

  void send_request(std::unique_ptr<channel> chan) {
    answered_at_ = chan->remote_address();
    if (!answered_at_.empty())
      calling_ = answered_at_;
    session_.emplace(setup_.owner, std::move(chan), join_protocol::longest_answer,
                     join_session::handlers{
                         [this](join_protocol::message said) {
                           std::visit([this](auto& what) { this->on_answer(what); }, said);
                         },
                         [this](const std::string& cause) { on_lost(calling_ + ": " + cause); }});
    session_->limit_silence(silence_timeout);
    session_->send(own_);
    setup_.owner.start(status_timer_, status_interval);
  }

  /// The next request is sent only after the answer, so that silence is noticed.
  void ask_for_status() { session_->send(join_protocol::status_request{}); }

  void on_lost(const std::string& cause) {
    stop_calling();
    if (overdue_)
      return give_up();
    failures_.push_back(cause);
    setup_.owner.start(next_, {});
  }

  void stop_calling() {
    manager_->cancel(stranger);
    session_.reset();
    next_.stop();
    status_timer_.stop();
  }

  // -- Answers ------------------------------------------------------------------------------------

  void on_answer(const auto&) { on_lost(calling_ + ": it answered out of turn"); }

  void on_answer(join_protocol::join_status& news) {
    status_ = std::move(news);
    if (overdue_)
      return give_up();
    setup_.owner.start(status_timer_, status_interval);
  }

  void on_answer(join_protocol::redirect& news) {
    stop_calling();
    const bool elsewhere = news.reason.empty();
    if (!elsewhere)
      status_ = {news.members.empty() ? -1 : own_.rank, std::move(news.reason)};
    if (overdue_)
      return give_up();
    if (!news.members.empty())
      learn_of(std::move(news.members));
    // One redirect a round: members that disagree on the coordinator would pass us to and fro.
    if (!elsewhere || std::exchange(redirected_, true))
      return end_round();
    uncalled_.assign(contacts_.begin(), contacts_.end());
    just_redirected_ = true;
    setup_.owner.start(next_, {});
  }

  void on_answer(join_protocol::refusal& news) { finish(failure_of(news)); }
  void on_answer(join_protocol::welcome& news) { finish(result_from(news)); }

  void learn_of(std::vector<record> members) {
    found_job_ = true;
    contacts_ = std::move(members);
    if (rendezvous_server_)
      rendezvous_server_->redirect_to(contacts_);
  }

  result<join_result> result_from(join_protocol::welcome& news) const {
    const bool any = own_.rank == config::any_rank;
    const process_id self = news.you != stranger || any ? news.you : process_at(own_.rank);
    const auto ours = std::ranges::find(news.records, self, &record::id);
    if (ours == news.records.end() ||
        !is_extension_of(ours->address_record, own_.who.address_record) ||
        ours->state != member_state::alive || (!any && rank_of(self) != own_.rank))
      return failure(errc::protocol_error, joining, "the welcome is not for this process");
    join_result joined{credentials_for(self, news.job, setup_.values, setup_.secret),
                       directory{news.initial_ranks}, std::move(news.rank_0_address),
                       std::move(news.cpu_affinities)};
    for (record& each : news.records) {
      if (each.id == news.from && each.host != setup_.host) {
        each.address_record = with_dialed_address(each.address_record, answered_at_);
        // Rank 0 may know itself by an address that is of no use here.
        if (index_of(each.id) == 0 && at_given_address_ && !joined.rank_0_address.empty())
          joined.rank_0_address =
              setup_.values.address.size() == 1 ? setup_.rank_0_address : answered_at_;
      }
      joined.peers.enter(each);
    }
    return joined;
  }

  static tl::unexpected<error> failure_of(const join_protocol::refusal& news) {
    return failure(news.code, joining, news.reason,
                   news.blamed >= 0 ? std::optional<rank>{news.blamed} : std::nullopt);
  }

  // -- Ending -------------------------------------------------------------------------------------

  void time_out() {
    if (!session_ || std::exchange(overdue_, true))
      return give_up();
    ask_for_status();
    setup_.owner.start(limit_, final_answer_timeout);
  }

  void give_up() {
    if (rendezvous_server_ && !found_job_)
      status_ = rendezvous_server_->missing();
    join_protocol::refusal why;
    if (status_) {
      why.blamed = status_->blamed;
      why.reason = status_->reason;
    } else {
      const bool initial_rank = !found_job_ && own_.rank > 0;
      why.blamed = initial_rank ? 0 : -1;
      why.reason = fmt::format("{} within start_timeout; tried {}",
                               initial_rank ? "rank 0 did not arrive, and no running job answered,"
                                            : "the job did not answer",
                               last_failures_.empty() ? calling_ + ": no answer" : last_failures_);
    }
    on_complete(std::move(why));
  }

  void finish(result<join_result> outcome) {
    stop_calling();
    limit_.stop();
    outcome_ = std::move(outcome);
    // Callers that come now are told to try again, and will then find our node or nothing.
    if (rendezvous_server_ && !std::exchange(rendezvous_server_busy_, true))
      rendezvous_server_->close(join_protocol::redirect{.members = contacts_},
                                final_answer_timeout);
  }

  // -- The rendezvous server ----------------------------------------------------------------------

  void on_rejoin_request(std::vector<record> members) override {
    const bool news = !found_job_;
    learn_of(std::move(members));
    if (news && !session_) {
      stop_calling();
      in_round_ = false;
      setup_.owner.start(next_, {});
    }
  }

  void on_complete(join_protocol::message answer) override {
    auto* accepted = std::get_if<join_protocol::welcome>(&answer);
    if (rendezvous_server_) {
      // The ranks that have started expect our heartbeats, so the others get little time to hear.
      const duration silence = setup_.values.liveness_timeout;
      const duration limit = silence > 0s ? silence / 4 : setup_.values.connect_timeout;
      rendezvous_server_busy_ = true;
      rendezvous_server_->close(answer, accepted != nullptr ? limit : final_answer_timeout);
    }
    finish(accepted != nullptr ? result_from(*accepted)
                               : failure_of(std::get<join_protocol::refusal>(answer)));
  }

  void on_empty() override { rendezvous_server_busy_ = false; }

  // -- Callers ------------------------------------------------------------------------------------

  void on_stranger(std::unique_ptr<channel> chan) override {
    if (rendezvous_server_)
      return rendezvous_server_->take(std::move(chan));
    setup_.owner.dispose(std::move(chan));
  }

  // A stranger's connection manager neither dials members nor answers them.
  connection_manager::answer answer_to(process_id) const override {
    return connection_manager::answer::not_now;
  }
  void on_connected(process_id, std::unique_ptr<channel>) override {}
  void on_unreachable(process_id, errc, std::string) override {}

  setup setup_;
  join_protocol::join_request own_;
  std::unique_ptr<connection_manager> manager_;
  std::optional<rendezvous_server> rendezvous_server_;
  /// Whether the rendezvous server is still telling its callers how the start has ended.
  bool rendezvous_server_busy_ = false;
  std::optional<join_session> session_;

  /// The members that we were last told of.
  std::vector<record> contacts_;
  bool found_job_ = false;
  std::size_t rounds_ = 0;
  duration pause_ = shortest_pause;

  // The state of the current round.
  bool in_round_ = false;
  bool redirected_ = false;
  bool just_redirected_ = false;
  bool last_chance_ = false;
  std::vector<record> uncalled_;
  std::vector<connection_manager::route> routes_;
  std::string calling_;
  /// The IP address and port of `session_`, if it has any.
  std::string answered_at_;
  bool at_given_address_ = false;
  std::vector<std::string> failures_;

  /// The failures of the last round that reached nobody, and what we were last told to wait for.
  std::string last_failures_;
  std::optional<join_protocol::join_status> status_;
  bool overdue_ = false;
  std::optional<result<join_result>> outcome_;

  timer next_{[this] { next_call(); }};
  timer status_timer_{[this] { ask_for_status(); }};
  timer limit_{[this] { time_out(); }};
};

} // namespace

credentials credentials_for(process_id self, std::uint64_t job, const config& values,
                            std::string secret) {
  return {{.from = self,
           .job = job,
           .slab_count = static_cast<std::uint64_t>(values.slab_count),
           .slab_size = values.slab_size.value()},
          std::move(secret)};
}

std::unique_ptr<join_client> join_client::make(setup given) {
  return std::make_unique<real_join_client>(std::move(given));
}

} // namespace tutti::detail
