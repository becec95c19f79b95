#include "apps/cli/inspect/canvass.hpp"

#include "apps/cli/inspect/visitor.hpp"
#include "runtime/base/addresses.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/base/printable.hpp"
#include "runtime/progress/driver.hpp"
#include "transports/catalogue/catalogue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <list>

namespace tutti::cli {

namespace {

using detail::record;
using detail::standing;
using detail::admission::account;

/// Of two records of a rank, the later incarnation wins, then an end, then the later turn.
auto age_of(const record& who) {
  return std::tuple{incarnation_of(who.id), who.state != standing::alive, who.turns};
}

/// Scripts split a table's rows at their spaces.
std::string as_one_field(std::string_view name) {
  std::string field;
  for (const char each : detail::printable(name))
    field += each == ' ' ? std::string{"\\x20"} : std::string{each};
  return field;
}

class real_canvass final : public canvass {
public:
  real_canvass(way_in entry, detail::duration patience)
      : entry_(std::move(entry)), patience_(patience) {}

  // The channels go before their transports.
  ~real_canvass() override {
    ranks_.clear();
    doors_.clear();
    // A visitor among the garbage leaves its line there.
    for (int pass = 0; pass < 2 && loop_; ++pass)
      loop_->collect_garbage();
  }

  result<void> open() {
    auto loop = detail::poller::make(time_);
    auto threads = loop.and_then([](const auto& made) { return detail::driver::make(*made, {}); });
    if (!threads)
      return tl::unexpected{threads.error()};
    loop_ = std::move(*loop);
    threads_ = std::move(*threads);
    detail::config values;
    values.transports = {"shm", "tcp"};
    values.tls = entry_.tls;
    values.single_copy = false;
    auto ways = open_transports(*loop_, values, detail::reach::this_host, entry_.secret);
    if (!ways)
      return tl::unexpected{ways.error()};
    ways_ = std::move(*ways);
    for (const auto& each : ways_)
      each->on_accept([this](auto caller) { loop_->dispose(std::move(caller)); });
    for (const auto& [who, pid] : entry_.members)
      learn(who).view.pid = pid;
    for (const std::string& each : entry_.addresses)
      open_door(each);
    return {};
  }

  result<job_view> ask(bool with_pending) override {
    with_pending_ = with_pending;
    for (door& each : doors_)
      each.line->ask(each.routes, {false, 0}, patience_);
    for (auto& [rank, each] : ranks_) {
      each.view.state.reset();
      question(each);
    }
    loop_->look_around_soon();
    threads_->wait_until([this] { return settled(); });
    if (ranks_.empty())
      return detail::failure(errc::start_failed, "reach the job", doors_complaint());
    doors_.clear();
    return gather();
  }

  void pause(detail::duration length) override {
    detail::timer end{[] {}};
    loop_->start(end, length);
    threads_->wait_until([&] { return !end.is_linked(); });
  }

private:
  /// An address that the user gave. It serves only to learn of the members.
  struct door {
    std::string address;
    visitor::route_list routes;
    std::unique_ptr<visitor> line;
    std::string complaint;
  };

  struct member {
    rank_view view;
    std::unique_ptr<visitor> line;
    /// Whether its answers have shown it to be alive, whatever others say.
    bool has_answered = false;
  };

  void open_door(const std::string& address) {
    detail::resolver name{{address}};
    name.look_up();
    const auto found = name.latest();
    door& made = doors_.emplace_back(address);
    made.complaint = fmt::format("{}", fmt::join(found.failures, "; "));
    for (const std::string& each : found.routes)
      made.routes.push_back({"tcp", each});
    made.line = std::make_unique<visitor>(*loop_, ways_, entry_.secret,
                                          [this](const account& said) { learn_from(said); });
  }

  std::string doors_complaint() const {
    std::vector<std::string> all;
    for (const door& each : doors_)
      all.push_back(each.routes.empty() ? each.complaint
                    : each.line->open() ? fmt::format("{}: {}", each.address, overdue())
                                        : each.line->refusal());
    return fmt::format("{}", fmt::join(all, "; "));
  }

  std::string overdue() const {
    return fmt::format("nothing came in {:g} s", std::chrono::duration<double>{patience_}.count());
  }

  member& learn(const record& news) {
    const int rank = rank_of(news.id);
    auto [place, is_new] = ranks_.try_emplace(rank);
    member& known = place->second;
    if (is_new || incarnation_of(news.id) > incarnation_of(known.view.who.id)) {
      // We may be inside its predecessor's handler.
      loop_->dispose(std::move(known.line));
      known = {.view = {.who = news}};
      known.line = std::make_unique<visitor>(
          *loop_, ways_, entry_.secret, [this, id = news.id](account said) { hear(id, said); });
    } else if (age_of(news) > age_of(known.view.who)) {
      known.view.who = news;
    }
    return known;
  }

  void question(member& whom) {
    const record& who = whom.view.who;
    if (whom.has_answered || (who.state == standing::alive && !who.asleep()))
      whom.line->ask(whom.line->routes_to(who, here_), {with_pending_, digest_}, patience_);
  }

  void learn_from(const account& said) {
    if (!said.records.empty())
      digest_ = said.digest;
    for (const record& each : said.records) {
      const auto before = ranks_.find(rank_of(each.id));
      const bool is_news = before == ranks_.end() || age_of(each) > age_of(before->second.view.who);
      if (member& known = learn(each); is_news && !known.view.state)
        question(known);
    }
  }

  void hear(detail::process_id asked, account& said) {
    // Another process may have the port of one that has ended.
    if (member& known = ranks_.at(rank_of(asked)); said.who == known.view.who.id) {
      known.has_answered = true;
      known.view.pid = said.pid;
      known.view.state = std::move(said.state);
      known.view.when = loop_->now();
    }
    learn_from(said);
  }

  bool settled() const {
    const auto awaited = [](const auto& each) { return each.line->awaited(); };
    return (!ranks_.empty() || std::ranges::none_of(doors_, awaited)) &&
           std::ranges::none_of(ranks_, awaited, &decltype(ranks_)::value_type::second);
  }

  std::string absence_of(const member& whom) const {
    const record& who = whom.view.who;
    if (who.state != standing::alive)
      return who.state == standing::left ? "has left" : "has died";
    if (who.asleep())
      return "has quiesced";
    return "does not answer: " + (whom.line->open()              ? overdue()
                                  : whom.line->refusal().empty() ? "another process has its address"
                                                                 : whom.line->refusal());
  }

  result<job_view> gather() {
    job_view all;
    bool anybody = false;
    for (auto& [rank, each] : ranks_) {
      anybody |= each.view.state || each.line->open() || each.view.who.asleep();
      each.has_answered = each.view.state.has_value();
      each.view.absence = each.view.state ? "" : detail::printable(absence_of(each));
      all[rank] = each.view;
      all[rank].who.host_name = as_one_field(each.view.who.host_name);
    }
    if (!anybody)
      return detail::failure(
          errc::unreachable, "reach the job",
          fmt::format("rank {} {}", all.begin()->first, all.begin()->second.absence));
    for (std::size_t rank = 0; rank < entry_.size; ++rank)
      all.try_emplace(
          static_cast<int>(rank),
          rank_view{.who = {detail::process_at(rank)},
                    .absence = "was not asked: no rank that answers knows its address"});
    return all;
  }

  way_in entry_;
  detail::duration patience_;
  detail::host_id here_ =
      detail::host_id_of(detail::kernel_identity() + detail::network_identity());
  detail::real_clock time_;
  std::unique_ptr<detail::poller> loop_;
  std::unique_ptr<detail::driver> threads_;
  visitor::transport_list ways_;
  std::list<door> doors_;
  std::map<int, member> ranks_;
  bool with_pending_ = false;
  std::uint64_t digest_ = 0;
};

} // namespace

result<std::unique_ptr<canvass>> canvass::make(way_in entry, detail::duration patience) {
  auto made = std::make_unique<real_canvass>(std::move(entry), patience);
  if (const auto opened = made->open(); !opened)
    return tl::unexpected{opened.error()};
  return made;
}

} // namespace tutti::cli
