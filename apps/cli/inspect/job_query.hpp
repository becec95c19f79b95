#pragma once

#include "apps/cli/inspect/inspector.hpp"
#include "runtime/base/addresses.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/base/printable.hpp"
#include "runtime/base/split_text.hpp"
#include "runtime/progress/driver.hpp"
#include "runtime/settings/config.hpp"
#include "transports/catalogue/catalogue.hpp"
#include "transports/join/join_session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <map>

namespace tutti::cli {

/// What the command needs to reach a job: its secret, and the processes to ask first.
struct job_access {
  std::string secret;
  detail::tls_mode tls = detail::tls_mode::between_hosts;
  /// Processes that are known by their records, with their process IDs.
  std::vector<std::pair<detail::record, std::uint32_t>> members;
  /// The HOST:PORT of further processes.
  std::vector<std::string> addresses;
  /// How many ranks the job has at least.
  std::size_t size = 0;
};

/// One rank, as one round of requests has found it.
struct rank_view {
  /// The rank's latest process. The host's name is empty if no rank that answered knows of one.
  detail::record who;
  /// 0 if it is not known.
  std::uint32_t pid = 0;
  std::optional<detail::snapshot> state;
  /// When `state` came.
  detail::time_point when;
  /// Why there is no `state`, such as "has died" or "does not answer: ...".
  std::string absence;

  /// Whether the rank should have answered, and has not.
  bool silent() const {
    return !state && who.state == detail::member_state::alive && !who.asleep();
  }
};

using job_view = std::map<int, rank_view>;

/// Asks all ranks of a job for their state at once, each through an `inspector`. The command proves
/// the secret but is no member, so its coming and going changes nothing for the job.
class job_query {
public:
  /// `timeout` is how long a round waits for each rank.
  job_query(job_access access, detail::duration timeout)
      : access_(std::move(access)), timeout_(timeout) {}

  // The channels must be destroyed before their transports.
  ~job_query() {
    ranks_.clear();
    seeds_.clear();
    // Destroying an inspector that was disposed of disposes of its channel, hence two passes.
    for (int pass = 0; pass < 2 && loop_; ++pass)
      loop_->collect_garbage();
  }

  /// Call it once, before the first round.
  result<void> open() {
    auto loop = detail::poller::make(time_);
    auto threads = loop.and_then([](const auto& made) { return detail::driver::make(*made, {}); });
    if (!threads)
      return tl::unexpected{threads.error()};
    loop_ = std::move(*loop);
    threads_ = std::move(*threads);
    detail::config values;
    values.transports = {"shm", "tcp"};
    values.tls = access_.tls;
    values.single_copy = false;
    auto transports = open_transports(*loop_, values, detail::reach::this_host, access_.secret);
    if (!transports)
      return tl::unexpected{transports.error()};
    transports_ = std::move(*transports);
    for (const auto& each : transports_)
      each->on_accept([this](auto incoming) { loop_->dispose(std::move(incoming)); });
    for (const auto& [who, pid] : access_.members)
      learn(who).view.pid = pid;
    for (const std::string& each : access_.addresses)
      add_seed(each);
    return {};
  }

  /// Runs one round. A rank that has yet to answer an earlier round is not waited for again. It
  /// fails if no rank is known, and with `unreachable` if none that is known is there any more.
  result<job_view> ask(bool with_pending) {
    with_pending_ = with_pending;
    for (seed& each : seeds_)
      each.connection->ask(each.routes, {false, 0}, timeout_);
    for (auto& [rank, each] : ranks_) {
      each.view.state.reset();
      send_request(each);
    }
    loop_->check_events_soon();
    threads_->wait_until([this] { return settled(); });
    if (ranks_.empty())
      return detail::failure(errc::start_failed, "reach the job", seed_errors());
    seeds_.clear();
    return gather();
  }

  /// Lets time pass, and late answers come.
  void pause(detail::duration length) {
    detail::timer end{[] {}};
    loop_->start(end, length);
    threads_->wait_until([&] { return !end.is_linked(); });
  }

private:
  using member_state = detail::member_state;
  using record = detail::record;
  using reply = detail::join_protocol::stats_reply;

  /// Of two records of a rank, the later incarnation wins, then an end, then the later turn.
  static auto age_of(const record& who) {
    return std::tuple{incarnation_of(who.id), who.state != member_state::alive, who.turns};
  }

  /// Scripts split a table's rows at their spaces.
  static std::string as_one_field(std::string_view name) {
    return fmt::to_string(fmt::join(detail::split_text(detail::printable(name), ' '), "\\x20"));
  }

  /// An address that the user gave. It serves only to learn of the members.
  struct seed {
    std::string address;
    inspector::route_list routes;
    std::unique_ptr<inspector> connection;
    std::string lookup_error;
  };

  struct member {
    rank_view view;
    std::unique_ptr<inspector> connection;
    /// Whether its answers have shown it to be alive, whatever others say.
    bool has_answered = false;
  };

  void add_seed(const std::string& address) {
    detail::resolver name{{address}};
    name.look_up();
    const auto found = name.latest();
    seed& made = seeds_.emplace_back(address);
    made.lookup_error = fmt::format("{}", fmt::join(found.failures, "; "));
    for (const std::string& each : found.routes)
      made.routes.push_back({"tcp", each});
    made.connection = std::make_unique<inspector>(
        *loop_, transports_, access_.secret, [this](const reply& answer) { learn_from(answer); });
  }

  std::string seed_errors() const {
    std::vector<std::string> all;
    for (const seed& each : seeds_)
      all.push_back(each.routes.empty()       ? each.lookup_error
                    : each.connection->open() ? fmt::format("{}: {}", each.address, overdue())
                                              : each.connection->refusal());
    return fmt::format("{}", fmt::join(all, "; "));
  }

  std::string overdue() const {
    return fmt::format("nothing came in {:g} s", std::chrono::duration<double>{timeout_}.count());
  }

  member& learn(const record& update) {
    const int rank = rank_of(update.id);
    auto [place, is_new] = ranks_.try_emplace(rank);
    member& known = place->second;
    if (is_new || incarnation_of(update.id) > incarnation_of(known.view.who.id)) {
      // We may be inside a handler of the previous incarnation's inspector.
      loop_->dispose(std::move(known.connection));
      known = {.view = {.who = update}};
      known.connection = std::make_unique<inspector>(
          *loop_, transports_, access_.secret,
          [this, id = update.id](reply answer) { on_answer_from(id, answer); });
    } else if (age_of(update) > age_of(known.view.who)) {
      known.view.who = update;
    }
    return known;
  }

  void send_request(member& peer) {
    const record& who = peer.view.who;
    if (peer.has_answered || (who.state == member_state::alive && !who.asleep()))
      peer.connection->ask(peer.connection->routes_to(who, here_), {with_pending_, digest_},
                           timeout_);
  }

  void learn_from(const reply& answer) {
    if (!answer.records.empty())
      digest_ = answer.digest;
    for (const record& each : answer.records) {
      const auto before = ranks_.find(rank_of(each.id));
      const bool is_newer =
          before == ranks_.end() || age_of(each) > age_of(before->second.view.who);
      if (member& known = learn(each); is_newer && !known.view.state)
        send_request(known);
    }
  }

  void on_answer_from(detail::process_id asked, reply& answer) {
    // Another process may have the port of one that has ended.
    if (member& known = ranks_.at(rank_of(asked)); answer.who == known.view.who.id) {
      known.has_answered = true;
      known.view.pid = answer.pid;
      known.view.state = std::move(answer.state);
      known.view.when = loop_->now();
    }
    learn_from(answer);
  }

  bool settled() const {
    const auto awaited = [](const auto& each) { return each.connection->awaited(); };
    return (!ranks_.empty() || std::ranges::none_of(seeds_, awaited)) &&
           std::ranges::none_of(ranks_, awaited, &decltype(ranks_)::value_type::second);
  }

  std::string absence_of(const member& peer) const {
    const record& who = peer.view.who;
    if (who.state != member_state::alive)
      return who.state == member_state::left ? "has left" : "has died";
    if (who.asleep())
      return "has quiesced";
    return "does not answer: " + (peer.connection->open() ? overdue()
                                  : peer.connection->refusal().empty()
                                      ? "another process has its address"
                                      : peer.connection->refusal());
  }

  result<job_view> gather() {
    job_view all;
    bool anybody = false;
    for (auto& [rank, each] : ranks_) {
      anybody |= each.view.state || each.connection->open() || each.view.who.asleep();
      each.has_answered = each.view.state.has_value();
      each.view.absence = each.view.state ? "" : detail::printable(absence_of(each));
      all[rank] = each.view;
      all[rank].who.host_name = as_one_field(each.view.who.host_name);
    }
    if (!anybody)
      return detail::failure(
          errc::unreachable, "reach the job",
          fmt::format("rank {} {}", all.begin()->first, all.begin()->second.absence));
    for (std::size_t rank = 0; rank < access_.size; ++rank)
      all.try_emplace(
          static_cast<int>(rank),
          rank_view{.who = {detail::process_at(rank)},
                    .absence = "was not asked: no rank that answers knows its address"});
    return all;
  }

  job_access access_;
  detail::duration timeout_;
  detail::host_id here_ =
      detail::host_id_of(detail::kernel_identity() + detail::network_identity());
  detail::real_clock time_;
  std::unique_ptr<detail::poller> loop_;
  std::unique_ptr<detail::driver> threads_;
  inspector::transport_list transports_;
  std::list<seed> seeds_;
  std::map<int, member> ranks_;
  bool with_pending_ = false;
  std::uint64_t digest_ = 0;
};

} // namespace tutti::cli
