#include "switchboard.hpp"

#include "negotiation.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>

namespace tutti::detail {

namespace {

// An address that swallows packets must not hold up the next one for long.
constexpr duration head_start = std::chrono::milliseconds{250};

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
    auto& call = *(dials_[peer] = std::make_unique<dial>([this, peer] { try_next_route(peer); },
                                                         [this, peer] { time_out(peer); }));
    for (const auto& way : parts_.transports)
      list_routes(call, *way, peer);
    parts_.owner.start(call.limit, parts_.timeout);
    try_next_route(peer);
  }

  void cancel(process_id peer) override { settle(peer); }

  void suspend() override {
    for (const auto& way : parts_.transports)
      way->suspend();
    for (auto next = dials_.begin(); next != dials_.end();) {
      auto& [peer, call] = *next++;
      call->untried.clear();
      call->held = nullptr;
      if (!call->committed)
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

  memory_exchange* sharing() const override {
    for (const auto& way : parts_.transports)
      if (memory_exchange* found = way->sharing())
        return found;
    return nullptr;
  }

private:
  process_id self() const { return parts_.self.hello.from; }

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
                      std::chrono::ceil<std::chrono::milliseconds>(parts_.timeout)));
    give_up(peer);
  }

  void give_up(process_id peer) {
    dial& call = *dials_.at(peer);
    if (call.held != nullptr)
      return welcome(*std::exchange(call.held, nullptr));
    auto cause = fmt::format("cannot connect; tried {}", fmt::join(call.failures, "; "));
    const auto verdict = call.verdict;
    settle(peer);
    user_.on_unreachable(peer, verdict, std::move(cause));
  }

  void pick_up(std::unique_ptr<channel> line) {
    auto& talk = begin(std::move(line), std::nullopt, {});
    auto& limit = attempts_.at(&talk).limit;
    limit = std::make_unique<timer>([this, &talk] { on_failed(talk, errc::timed_out, {}); });
    parts_.owner.start(*limit, parts_.timeout);
  }

  negotiation& begin(std::unique_ptr<channel> line, std::optional<process_id> callee,
                     const candidate& via) {
    listener& owner = *this;
    auto talk = std::make_unique<negotiation>(owner, parts_.self, std::move(line), callee);
    auto* key = talk.get();
    attempts_[key] = {std::move(talk), via};
    return *key;
  }

  void on_proven(negotiation& talk) override {
    const process_id peer = talk.peer();
    if (talk.side() == role::dialer) {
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
    const bool valid = index_of(peer) < most_ranks && peer != self();
    const answer given = valid ? user_.answer_to(peer) : answer::not_now;
    if (given == answer::declared_dead)
      talk.dismiss();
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
    call.failures.push_back(fmt::format("{}: {}", attempts_.at(&talk).via.label(), cause));
    if (code == errc::incompatible || code == errc::expelled)
      call.verdict = code;
    call.committed = false;
    std::erase(call.running, &talk);
    hang_up(talk);
    try_next_route(ours->first);
  }

  void hand_over(negotiation& talk) {
    const process_id peer = talk.peer();
    auto line = finish(talk);
    settle(peer);
    user_.on_connected(peer, std::move(line));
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
};

} // namespace

std::unique_ptr<switchboard> switchboard::make(setup parts, client& user) {
  return std::make_unique<real_switchboard>(std::move(parts), user);
}

} // namespace tutti::detail
