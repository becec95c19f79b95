#include "transports/join/join_client.hpp"

#include "runtime/base/failure.hpp"
#include "transports/join/nat_addresses.hpp"
#include "transports/join/rendezvous_server.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>

#include <unistd.h>

// It works in rounds. Each calls the members that it has heard of and then the addresses, a little
// apart, and talks to whoever answers first, so that one that is frozen holds nothing up. It goes
// on until somebody has something to say.

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

/// The pause between rounds, which doubles each time.
constexpr duration shortest_pause = 2ms;
constexpr duration longest_pause = 250ms;

constexpr std::size_t members_at_once = 8;

/// How long those that may all be frozen or cut off keep us from trying the next.
constexpr duration visit_patience = 3s;
constexpr duration patience_alone = 1s;

/// An initial rank asks who is missing this often, which also shows each side that the other lives.
constexpr duration inquiry_interval = 1s;
constexpr duration rendezvous_server_patience = 10s;

/// How long past `start_timeout` it takes at most to hear, or to tell, who is missing.
constexpr duration last_word = 1s;

constexpr const char* entering = "join the job";

class real_join_client final : public join_client,
                               connection_manager::client,
                               rendezvous_server::host {
public:
  explicit real_join_client(setup parts)
      : parts_(std::move(parts)),
        own_{.rank = parts_.values.rank,
             .size = static_cast<std::uint32_t>(parts_.values.size),
             .local = parts_.local,
             .terms = common_terms(parts_.values),
             .who = {.host = parts_.host,
                     .host_name = parts_.host_name,
                     .card = directory::card(parts_.transports) + parts_.further_card,
                     .pid = static_cast<std::uint32_t>(::getpid())},
             .where = parts_.where},
        board_(connection_manager::make({parts_.owner,
                                         nobody(),
                                         {{.from = stranger}, parts_.secret},
                                         parts_.values.connect_timeout,
                                         std::move(parts_.transports)},
                                        *this)) {
    std::memcpy(&own_.ticket, random_bytes(sizeof own_.ticket).data(), sizeof own_.ticket);
    if (parts_.hosts) {
      rendezvous_server::host& user = *this;
      rendezvous_server_.emplace(parts_.owner, own_, parts_.home, rendezvous_server_patience, user);
      // Alone, it has nobody to wait for but a job that is running.
      if (own_.size > 1)
        rendezvous_server_->open({});
    }
    parts_.owner.start(limit_, parts_.values.start_timeout);
    parts_.owner.start(next_, {});
  }

  ~real_join_client() override { drop_lines(); }

  bool ended() const override { return outcome_ && !rendezvous_server_busy_; }

  result<entry_pass> take() override {
    drop_lines();
    if (*outcome_) {
      (*outcome_)->transports = board_->release_transports();
      (*outcome_)->earlier = std::move(board_);
    }
    return std::move(*outcome_);
  }

private:
  static const directory& nobody() {
    static const auto& empty = *new directory;
    return empty;
  }

  void drop_lines() {
    if (!board_)
      return;
    stop_visiting();
    rendezvous_server_.reset();
    parts_.owner.collect_garbage();
  }

  // -- Visiting -----------------------------------------------------------------------------------

  void visit_next() {
    if (!in_round_)
      begin_round();
    if (!unvisited_.empty() || !routes_.empty())
      return visit();
    complaint_ = fmt::format("{}", fmt::join(failures_, "; "));
    if (last_chance_)
      return finish(failure(errc::unreachable, entering, complaint_));
    // An initial rank's list is out of date once rank 0 has gone.
    status_.reset();
    end_round();
  }

  void begin_round() {
    leads found = parts_.look();
    in_round_ = true;
    referred_ = false;
    last_chance_ = found.last_chance;
    failures_ = std::move(found.failures);
    unvisited_.assign(contacts_.begin(), contacts_.end());
    unvisited_.insert(unvisited_.end(), found.members.begin(), found.members.end());
    routes_ = std::move(found.routes);
    // The one that answers first may be of no use.
    take_turns(unvisited_);
    take_turns(routes_);
  }

  void take_turns(auto& all) const {
    if (!all.empty())
      std::ranges::rotate(all, all.begin() + static_cast<long>(rounds_ % all.size()));
  }

  void end_round() {
    in_round_ = false;
    board_->turn_members_away();
    if (rounds_++ == 0 && rendezvous_server_ && own_.size == 1)
      rendezvous_server_->open(parts_.home.empty() ? duration{} : 3 * rejoin_request_interval);
    parts_.owner.start(next_, pause_);
    pause_ = std::min(2 * pause_, longest_pause);
  }

  /// The first route of each member, then the second of each, and so on.
  std::vector<connection_manager::route> routes_to_members(std::size_t count) {
    std::multimap<std::pair<bool, std::size_t>, connection_manager::route> by_turn;
    for (const record& member : std::span{unvisited_}.first(count)) {
      auto routes = board_->routes_to(member.card, member.host == parts_.host);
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

  void visit() {
    // A coordinator that is only slower to reach than the others would never win the race, so in
    // every other round it is called alone.
    const bool alone =
        std::exchange(just_referred_, false) && rounds_ % 2 == 1 && !unvisited_.empty();
    const auto members = alone ? 1 : std::min(unvisited_.size(), members_at_once);
    auto routes = routes_to_members(members);
    if (!alone)
      routes.insert(routes.end(), routes_.begin(), routes_.end());
    if (routes.empty()) {
      cross_off(members);
      return parts_.owner.start(next_, {});
    }
    // Each route gets its turn before the time is up.
    const auto limit =
        std::min(parts_.values.connect_timeout, alone ? patience_alone : visit_patience) +
        longest_pause * static_cast<int>(std::min<std::size_t>(routes.size() - 1, 4));
    visiting_ = routes.front().text;
    board_->visit(routes, limit, [this, members, alone](result<std::unique_ptr<channel>> line) {
      // If the one that has answered hangs up, the others get another call.
      cross_off(line ? std::min<std::size_t>(members, 1) : members);
      if ((!line && !alone) || members == 0)
        routes_.clear();
      at_given_address_ = members == 0;
      if (line)
        return apply(std::move(*line));
      // One of several addresses may be out of date, and lead to another job.
      if (line.error().code() == errc::incompatible && members == 0 && !found_job_ &&
          !rendezvous_server_ && !last_chance_ && parts_.values.address.size() <= 1)
        return finish(failure(errc::incompatible, entering, line.error().cause()));
      on_lost(line.error().cause());
    });
  }

  void cross_off(std::size_t members) {
    unvisited_.erase(unvisited_.begin(), unvisited_.begin() + static_cast<long>(members));
  }

  void apply(std::unique_ptr<channel> line) {
    answered_at_ = line->remote_address();
    if (!answered_at_.empty())
      visiting_ = answered_at_;
    line_.emplace(parts_.owner, std::move(line), admission::longest_answer,
                  join_session::handlers{
                      [this](admission::message said) {
                        std::visit([this](auto& what) { this->hear(what); }, said);
                      },
                      [this](const std::string& cause) { on_lost(visiting_ + ": " + cause); }});
    line_->limit_silence(rendezvous_server_patience);
    line_->send(own_);
    parts_.owner.start(inquiry_, inquiry_interval);
  }

  /// The next is asked only after the answer, so that silence is noticed.
  void inquire() { line_->send(admission::inquiry{}); }

  void on_lost(const std::string& cause) {
    stop_visiting();
    if (overdue_)
      return give_up();
    failures_.push_back(cause);
    parts_.owner.start(next_, {});
  }

  void stop_visiting() {
    board_->cancel(stranger);
    line_.reset();
    next_.stop();
    inquiry_.stop();
  }

  // -- Answers ------------------------------------------------------------------------------------

  void hear(const auto&) { on_lost(visiting_ + ": it answered out of turn"); }

  void hear(admission::waiting& news) {
    status_ = std::move(news);
    if (overdue_)
      return give_up();
    parts_.owner.start(inquiry_, inquiry_interval);
  }

  void hear(admission::redirect& news) {
    stop_visiting();
    const bool elsewhere = news.words.empty();
    if (!elsewhere)
      status_ = {news.members.empty() ? -1 : own_.rank, std::move(news.words)};
    if (overdue_)
      return give_up();
    if (!news.members.empty())
      learn_of(std::move(news.members));
    // Members that differ on who the coordinator is would pass us to and fro.
    if (!elsewhere || std::exchange(referred_, true))
      return end_round();
    unvisited_.assign(contacts_.begin(), contacts_.end());
    just_referred_ = true;
    parts_.owner.start(next_, {});
  }

  void hear(admission::refusal& news) { finish(failure_of(news)); }
  void hear(admission::welcome& news) { finish(pass_from(news)); }

  void learn_of(std::vector<record> members) {
    found_job_ = true;
    contacts_ = std::move(members);
    if (rendezvous_server_)
      rendezvous_server_->refer_to(contacts_);
  }

  result<entry_pass> pass_from(admission::welcome& news) const {
    const bool any = own_.rank == config::any_rank;
    const process_id self = news.you != stranger || any ? news.you : process_at(own_.rank);
    const auto ours = std::ranges::find(news.records, self, &record::id);
    if (ours == news.records.end() || !card_stems_from(ours->card, own_.who.card) ||
        ours->state != standing::alive || (!any && rank_of(self) != own_.rank))
      return failure(errc::protocol_error, entering, "the welcome is not for this process");
    entry_pass pass{credentials_for(self, news.job, parts_.values, parts_.secret),
                    directory{news.initial_ranks}, std::move(news.home), std::move(news.seats)};
    for (record& each : news.records) {
      if (each.id == news.from && each.host != parts_.host) {
        each.card = card_reached_at(each.card, answered_at_);
        // Rank 0 may know itself by an address that is of no use here.
        if (index_of(each.id) == 0 && at_given_address_ && !pass.home.empty())
          pass.home = parts_.values.address.size() == 1 ? parts_.home : answered_at_;
      }
      pass.peers.enter(each);
    }
    return pass;
  }

  static tl::unexpected<error> failure_of(const admission::refusal& news) {
    return failure(news.code, entering, news.words,
                   news.blamed >= 0 ? std::optional<rank>{news.blamed} : std::nullopt);
  }

  // -- Ending -------------------------------------------------------------------------------------

  void time_out() {
    if (!line_ || std::exchange(overdue_, true))
      return give_up();
    inquire();
    parts_.owner.start(limit_, last_word);
  }

  void give_up() {
    if (rendezvous_server_ && !found_job_)
      status_ = rendezvous_server_->missing();
    admission::refusal why;
    if (status_) {
      why.blamed = status_->blamed;
      why.words = status_->words;
    } else {
      const bool initial_rank = !found_job_ && own_.rank > 0;
      why.blamed = initial_rank ? 0 : -1;
      why.words = fmt::format("{} within start_timeout; tried {}",
                              initial_rank ? "rank 0 did not arrive, and no running job answered,"
                                           : "the job did not answer",
                              complaint_.empty() ? visiting_ + ": no answer" : complaint_);
    }
    on_complete(std::move(why));
  }

  void finish(result<entry_pass> outcome) {
    stop_visiting();
    limit_.stop();
    outcome_ = std::move(outcome);
    // Those who come now try again, and find the node or nothing.
    if (rendezvous_server_ && !std::exchange(rendezvous_server_busy_, true))
      rendezvous_server_->close(admission::redirect{.members = contacts_}, last_word);
  }

  // -- The rendezvous server
  // ----------------------------------------------------------------------------------

  void on_rejoin_request(std::vector<record> members) override {
    const bool news = !found_job_;
    learn_of(std::move(members));
    if (news && !line_) {
      stop_visiting();
      in_round_ = false;
      parts_.owner.start(next_, {});
    }
  }

  void on_complete(admission::message verdict) override {
    auto* roster = std::get_if<admission::welcome>(&verdict);
    if (rendezvous_server_) {
      // Those who have started expect heartbeats from us.
      const duration silence = parts_.values.liveness_timeout;
      const duration limit = silence > 0s ? silence / 4 : parts_.values.connect_timeout;
      rendezvous_server_busy_ = true;
      rendezvous_server_->close(verdict, roster != nullptr ? limit : last_word);
    }
    finish(roster != nullptr ? pass_from(*roster)
                             : failure_of(std::get<admission::refusal>(verdict)));
  }

  void on_empty() override { rendezvous_server_busy_ = false; }

  // -- Callers ------------------------------------------------------------------------------------

  void on_visitor(std::unique_ptr<channel> line) override {
    if (rendezvous_server_)
      return rendezvous_server_->take(std::move(line));
    parts_.owner.dispose(std::move(line));
  }

  // A stranger's connection manager neither dials members nor answers them.
  connection_manager::answer answer_to(process_id) const override {
    return connection_manager::answer::not_now;
  }
  void on_connected(process_id, std::unique_ptr<channel>) override {}
  void on_unreachable(process_id, errc, std::string) override {}

  setup parts_;
  admission::application own_;
  std::unique_ptr<connection_manager> board_;
  std::optional<rendezvous_server> rendezvous_server_;
  /// Whether the rendezvous server is still telling its guests how the start has ended.
  bool rendezvous_server_busy_ = false;
  std::optional<join_session> line_;

  /// The members that we were last told of.
  std::vector<record> contacts_;
  bool found_job_ = false;
  std::size_t rounds_ = 0;
  duration pause_ = shortest_pause;

  // The present round.
  bool in_round_ = false;
  bool referred_ = false;
  bool just_referred_ = false;
  bool last_chance_ = false;
  std::vector<record> unvisited_;
  std::vector<connection_manager::route> routes_;
  std::string visiting_;
  /// The IP address and port of `line_`, if it has any.
  std::string answered_at_;
  bool at_given_address_ = false;
  std::vector<std::string> failures_;

  /// What went wrong in the last round that found nobody, and what we were last told to wait for.
  std::string complaint_;
  std::optional<admission::waiting> status_;
  bool overdue_ = false;
  std::optional<result<entry_pass>> outcome_;

  timer next_{[this] { visit_next(); }};
  timer inquiry_{[this] { inquire(); }};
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

std::unique_ptr<join_client> join_client::make(setup parts) {
  return std::make_unique<real_join_client>(std::move(parts));
}

} // namespace tutti::detail
