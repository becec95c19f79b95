#include "switchboard.hpp"

#include "failure.hpp"
#include "negotiation.hpp"
#include "rails/bundle.hpp"
#include "rails/recruiter.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>

namespace tutti::detail {

namespace {

// An address that swallows packets must not hold up the next one for long.
constexpr duration head_start = std::chrono::milliseconds{250};

// A peer that is crowded is dialed again after this pause, which doubles each time.
constexpr duration first_pause = std::chrono::milliseconds{2};
constexpr int most_redials = 10;

struct candidate {
  transport* way;
  std::string route;

  std::string label() const { return fmt::format("{} {}", way->name(), route); }
};

/// A handshake under way.
struct attempt {
  std::unique_ptr<negotiation> talk;
  candidate via;
  /// For callers. A dial has one limit for all its attempts.
  std::unique_ptr<timer> limit;
  std::uint64_t arrival = 0;
  /// For a dial that further rails may join.
  std::vector<link_route> links;
};

/// Our own effort to reach one peer.
struct dial {
  dial(std::function<void()> on_slow, std::function<void()> on_timeout)
      : next_route(std::move(on_slow)), limit(std::move(on_timeout)) {}

  std::deque<candidate> untried;
  std::vector<negotiation*> running;
  /// The peer's own call, which we take if ours fails.
  negotiation* held = nullptr;
  std::vector<std::string> failures;
  /// Whether the peer has our proof, and so may take the line for made.
  bool committed = false;
  errc verdict = errc::unreachable;
  int redials = 0;
  duration patience{};
  /// Only for a visit.
  switchboard::visit_handler then;
  timer next_route;
  timer limit;
};

class real_switchboard final : public switchboard, negotiation::listener {
public:
  real_switchboard(setup parts, client& user) : parts_(std::move(parts)), user_(user) {
    std::ranges::sort(parts_.transports, {}, [](const auto& way) { return way->latency(); });
    for (const auto& way : parts_.transports)
      way->on_accept([this](std::unique_ptr<channel> line) { pick_up(std::move(line)); });
  }

  void connect(process_id peer) override {
    if (dials_.contains(peer))
      return;
    dial& call = open_dial(peer, parts_.timeout);
    for (const auto& way : parts_.transports)
      list_routes(call, *way, peer);
    try_next_route(peer);
  }

  void visit(const std::vector<route>& routes, duration limit, visit_handler then) override {
    settle(stranger);
    dial& call = open_dial(stranger, limit);
    call.then = std::move(then);
    for (const route& each : routes)
      for (const auto& way : parts_.transports)
        if (way->name() == each.transport)
          call.untried.push_back({way.get(), each.text});
    try_next_route(stranger);
  }

  std::vector<route> routes_to(std::string_view card, bool same_host) const override {
    std::vector<route> found;
    for (const auto& way : parts_.transports)
      if (const auto address = directory::address_in(card, way->name()))
        for (std::string& text : way->routes(*address, same_host))
          found.push_back({std::string{way->name()}, std::move(text)});
    return found;
  }

  void cancel(process_id peer) override { settle(peer); }

  void suspend() override {
    for (const auto& way : parts_.transports)
      way->suspend();
    for (auto next = dials_.begin(); next != dials_.end();) {
      auto& [peer, call] = *next++;
      call->untried.clear();
      call->held = nullptr;
      call->redials = most_redials;
      if (!call->committed || peer == stranger)
        settle(peer);
    }
    for (auto next = attempts_.begin(); next != attempts_.end();)
      if (negotiation& talk = *next++->first; talk.side() == role::acceptor)
        hang_up(talk);
  }

  bool dialing() const override { return !dials_.empty(); }

  result<void> resume() override {
    for (const auto& way : parts_.transports) {
      if (auto open = way->resume(); !open) {
        suspend();
        return open;
      }
    }
    return {};
  }

  std::uint64_t job() const override { return parts_.self.hello.job; }

  memory_exchange* sharing() const override {
    for (const auto& way : parts_.transports)
      if (memory_exchange* found = way->sharing())
        return found;
    return nullptr;
  }

  void turn_members_away() override {
    for (auto next = attempts_.begin(); next != attempts_.end();)
      if (negotiation& talk = *next++->first; talk.premature())
        decline(talk, handshake_step::nobody);
  }

  std::vector<std::unique_ptr<transport>> release_transports() override {
    settle(stranger);
    return std::move(parts_.transports);
  }

  void take_over(switchboard& earlier) override {
    auto& calls = static_cast<real_switchboard&>(earlier).attempts_;
    std::map<std::uint64_t, std::unique_ptr<negotiation>> in_order;
    for (auto& [key, each] : std::exchange(calls, {}))
      in_order[each.arrival] = std::move(each.talk);
    for (auto& [arrival, talk] : in_order) {
      negotiation& caller = *talk;
      attempts_[&caller].talk = std::move(talk);
      limit_time(caller);
      caller.pass_to(*this, parts_.self);
    }
  }

private:
  process_id self() const { return parts_.self.hello.from; }

  dial& open_dial(process_id peer, duration limit) {
    dial& call = *(dials_[peer] = std::make_unique<dial>([this, peer] { try_next_route(peer); },
                                                         [this, peer] { time_out(peer); }));
    call.patience = limit;
    parts_.owner.start(call.limit, limit);
    return call;
  }

  void list_routes(dial& call, transport& way, process_id peer) const {
    const auto address = parts_.peers.address(peer, way.name());
    const auto routes = address ? way.routes(*address, parts_.peers.same_host(self(), peer))
                                : std::vector<std::string>{};
    if (routes.empty())
      call.failures.push_back(fmt::format(
          "{}: {}", way.name(), address ? "does not reach that host" : "the peer does not use it"));
    for (const auto& route : routes)
      call.untried.push_back({&way, route});
  }

  void try_next_route(process_id peer) {
    dial& call = *dials_.at(peer);
    while (!call.untried.empty()) {
      // A peer that is slow to answer is no reason to settle for a slower transport.
      if (!call.running.empty() &&
          attempts_.at(call.running.front()).via.way != call.untried.front().way)
        return;
      const candidate next = std::move(call.untried.front());
      call.untried.pop_front();
      auto line = next.way->dial(next.route);
      if (line) {
        call.running.push_back(&begin(std::move(*line), peer, next));
        return parts_.owner.start(call.next_route, head_start);
      }
      call.failures.push_back(fmt::format("{}: {}", next.label(), line.error().cause()));
    }
    if (call.running.empty())
      give_up(peer);
  }

  void time_out(process_id peer) {
    dial& call = *dials_.at(peer);
    for (negotiation* silent : call.running)
      call.failures.push_back(
          fmt::format("{}: no answer in {}", attempts_.at(silent).via.label(),
                      std::chrono::ceil<std::chrono::milliseconds>(call.patience)));
    give_up(peer);
  }

  void give_up(process_id peer) {
    dial& call = *dials_.at(peer);
    if (call.held != nullptr)
      return welcome(*std::exchange(call.held, nullptr));
    const auto tried = fmt::format("{}", fmt::join(call.failures, "; "));
    const auto verdict = call.verdict;
    const auto then = std::move(call.then);
    settle(peer);
    if (then)
      return then(failure(verdict, "visit", tried));
    user_.on_unreachable(peer, verdict, "cannot connect; tried " + tried);
  }

  void pick_up(std::unique_ptr<channel> line) {
    make_room();
    limit_time(begin(std::move(line), std::nullopt, {}));
  }

  void limit_time(negotiation& caller) {
    attempt& entry = attempts_.at(&caller);
    entry.arrival = ++arrivals_;
    entry.limit =
        std::make_unique<timer>([this, &caller] { on_failed(caller, errc::timed_out, {}); });
    parts_.owner.start(*entry.limit, parts_.timeout);
  }

  /// To refuse new callers would keep real peers out, so an old one goes. It is one of the larger
  /// kind, silent or not, so that a crowd of one kind leaves the other alone.
  void make_room() {
    const std::size_t most = spare_callers + parts_.peers.size();
    if (attempts_.size() < most)
      return;
    struct kind {
      std::size_t count = 0;
      const attempt* oldest = nullptr;
    } silent, greeted;
    for (const auto& [talk, each] : attempts_) {
      if (talk->side() == role::dialer || talk->proven())
        continue;
      kind& its = talk->greeted() ? greeted : silent;
      if (its.count++ == 0 || each.arrival < its.oldest->arrival)
        its.oldest = &each;
    }
    if (silent.count + greeted.count >= most)
      decline(*(silent.count >= greeted.count ? silent : greeted).oldest->talk,
              handshake_step::busy);
  }

  void decline(negotiation& talk, handshake_step why) {
    talk.decline(why);
    hang_up(talk);
  }

  negotiation& begin(std::unique_ptr<channel> line, std::optional<process_id> callee,
                     const candidate& via) {
    listener& owner = *this;
    auto links = callee ? links_to(*callee, *via.way) : std::vector<link_route>{};
    const rail_place place{rails::recruiter::has_prospects(links, via.route) ? ++bundles_dialed_
                                                                             : 0};
    auto talk = std::make_unique<negotiation>(owner, parts_.self, std::move(line), callee, place);
    auto* key = talk.get();
    attempts_[key] = {.talk = std::move(talk), .via = via, .links = std::move(links)};
    return *key;
  }

  std::vector<link_route> links_to(process_id peer, const transport& way) const {
    if (parts_.rails.most == 1 || peer == stranger || parts_.peers.same_host(self(), peer))
      return {};
    const auto address = parts_.peers.address(peer, way.name());
    return address ? way.links(*address) : std::vector<link_route>{};
  }

  void on_proven(negotiation& talk) override {
    const process_id peer = talk.peer();
    if (talk.side() == role::dialer) {
      const auto is_far_end = [&](const auto& each) { return talk.faces(*each.first); };
      if (peer == stranger && std::ranges::any_of(attempts_, is_far_end))
        return on_failed(talk, errc::unreachable, "that is this process");
      // Several addresses may lead to the peer, but it gets our proof on one.
      dial& call = *dials_.at(peer);
      call.next_route.stop();
      call.committed = true;
      for (negotiation* other : std::exchange(call.running, {&talk}))
        if (other != &talk)
          hang_up(*other);
      return talk.proceed();
    }
    if (peer == stranger) {
      talk.proceed();
      return user_.on_visitor(finish(talk));
    }
    if (talk.place().rail != 0)
      return welcome_rail(talk);
    const bool valid = index_of(peer) < most_ranks && peer != self();
    const answer given = valid ? user_.answer_to(peer) : answer::not_now;
    if (given == answer::declared_dead)
      talk.decline(handshake_step::dismissal);
    if (given != answer::welcome)
      return hang_up(talk);
    // When both dial, the lower rank's call wins.
    const auto ours = dials_.find(peer);
    if (ours == dials_.end() || peer < self())
      return welcome(talk);
    attempts_.at(&talk).limit->stop();
    if (negotiation* earlier = std::exchange(ours->second->held, &talk))
      hang_up(*earlier);
  }

  void welcome(negotiation& talk) {
    talk.proceed();
    hand_over(talk);
  }

  void welcome_rail(negotiation& talk) {
    const rail_place place = talk.place();
    const auto team = std::ranges::find(
        bundles_accepted_, rails::bundle::name{talk.peer(), place.bundle}, &rails::bundle::id);
    if (team == bundles_accepted_.end() || !team->would_take(place.rail))
      return hang_up(talk);
    talk.proceed();
    team->add(place.rail, finish(talk));
  }

  void on_welcomed(negotiation& talk) override {
    dials_.at(talk.peer())->running.clear();
    hand_over(talk);
  }

  void on_failed(negotiation& talk, errc code, std::string cause) override {
    const auto ours = dials_.find(talk.peer());
    if (talk.side() == role::acceptor) {
      if (ours != dials_.end() && ours->second->held == &talk)
        ours->second->held = nullptr;
      return hang_up(talk);
    }
    dial& call = *ours->second;
    const candidate via = attempts_.at(&talk).via;
    call.committed = false;
    std::erase(call.running, &talk);
    hang_up(talk);
    const bool again = code == errc::overflow && call.redials < most_redials;
    if (auto line = fmt::format("{}: {}", via.label(), cause);
        std::ranges::find(call.failures, line) == call.failures.end())
      call.failures.push_back(std::move(line));
    if (again) {
      // Behind the other routes of that transport, in case what hung up was not the peer.
      call.untried.insert(
          std::ranges::find_if(call.untried, [&](const auto& each) { return each.way != via.way; }),
          via);
      return parts_.owner.start(call.next_route, first_pause * (1 << call.redials++));
    }
    if (code == errc::incompatible || code == errc::expelled)
      call.verdict = code;
    try_next_route(ours->first);
  }

  void hand_over(negotiation& talk) {
    const process_id peer = talk.peer();
    auto line = talk.place().bundle != 0 ? start_bundle(talk) : finish(talk);
    const auto then = peer == stranger ? std::move(dials_.at(peer)->then) : nullptr;
    settle(peer);
    if (then)
      return then(std::move(line));
    user_.on_connected(peer, std::move(line));
  }

  std::unique_ptr<channel> start_bundle(negotiation& talk) {
    const auto links = std::move(attempts_.at(&talk).links);
    const candidate via = attempts_.at(&talk).via;
    const rails::bundle::name id{talk.peer(), talk.place().bundle};
    auto team = std::make_unique<rails::bundle>(parts_.owner, id, finish(talk), parts_.rails);
    if (talk.side() == role::dialer)
      team->employ(std::make_unique<rails::recruiter>(parts_, *via.way, *team, links, via.route));
    else
      bundles_accepted_.push_back(*team);
    return team;
  }

  void settle(process_id peer) {
    auto found = dials_.extract(peer);
    if (!found)
      return;
    dial& call = *found.mapped();
    for (negotiation* loser : call.running)
      hang_up(*loser);
    if (call.held != nullptr)
      hang_up(*call.held);
    call.next_route.stop();
    call.limit.stop();
    parts_.owner.dispose(std::move(found.mapped()));
  }

  void hang_up(negotiation& talk) { parts_.owner.dispose(finish(talk)); }

  /// Ends an attempt, which may be the one that is calling us.
  std::unique_ptr<channel> finish(negotiation& talk) {
    auto ended = std::make_shared<attempt>(std::move(attempts_.extract(&talk).mapped()));
    if (ended->limit)
      ended->limit->stop();
    parts_.owner.dispose(std::move(ended));
    return talk.release();
  }

  setup parts_;
  client& user_;
  std::map<process_id, std::unique_ptr<dial>> dials_;
  std::map<negotiation*, attempt> attempts_;
  std::uint64_t arrivals_ = 0;
  std::uint32_t bundles_dialed_ = 0;
  linked_list<rails::bundle> bundles_accepted_;
};

} // namespace

std::unique_ptr<switchboard> switchboard::make(setup parts, client& user) {
  return std::make_unique<real_switchboard>(std::move(parts), user);
}

} // namespace tutti::detail
