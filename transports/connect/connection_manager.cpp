#include "transports/connect/connection_manager.hpp"

#include "runtime/base/failure.hpp"
#include "transports/connect/exit_monitors.hpp"
#include "transports/multirail/session_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace tutti::detail {

namespace {

/// A handshake that a caller has begun.
struct caller {
  std::unique_ptr<handshake> talk;
  std::unique_ptr<timer> limit;
  std::uint64_t arrival = 0;
};

/// Our own effort to reach one peer.
struct dial {
  std::unique_ptr<dialer> effort;
  /// The peer's own call, which we take if ours fails.
  handshake* held = nullptr;
  /// Only for a visit.
  connection_manager::visit_handler then;
};

class real_connection_manager final : public connection_manager, handshake::listener {
public:
  real_connection_manager(setup parts, client& user) : parts_(std::move(parts)), user_(user) {
    std::ranges::sort(parts_.transports, {}, [](const auto& way) { return way->latency(); });
    for (const auto& way : parts_.transports)
      way->on_accept([this](std::unique_ptr<channel> line) { pick_up(std::move(line)); });
  }

  void connect(process_id peer) override {
    if (dials_.contains(peer))
      return;
    auto terms = routes_.terms_for(peer, [](const transport&) { return true; });
    terms.limit = parts_.timeout;
    start_dial(std::move(terms), nullptr);
  }

  void watch(std::span<const process_id> peers) override { watches_.watch(peers); }

  bool starved_for(process_id peer) const override {
    const auto ours = dials_.find(peer);
    return (ours != dials_.end() && ours->second.effort->starved()) || sessions_.starved_for(peer);
  }

  void visit(const std::vector<route>& routes, duration limit, visit_handler then) override {
    settle(stranger);
    dialer::terms terms{.peer = stranger, .limit = limit};
    for (const route& each : routes)
      for (const auto& way : parts_.transports)
        if (way->name() == each.transport)
          terms.routes.push_back({way.get(), each.text});
    start_dial(std::move(terms), std::move(then));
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
    suspended_ = true;
    watches_.suspend();
    stop_listening();
    for (auto next = dials_.begin(); next != dials_.end();)
      if (auto& [peer, call] = *next++; !call.effort->has_ever_committed() || peer == stranger)
        settle(peer);
  }

  bool dialing() const override { return !dials_.empty() || (suspended_ && listening_); }

  bool lingering() const override { return sessions_.lingering() || after_session_.is_linked(); }

  result<void> resume() override {
    for (const auto& way : parts_.transports) {
      if (auto open = way->resume(); !open) {
        suspend();
        return open;
      }
    }
    suspended_ = false;
    listening_ = true;
    watches_.resume();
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
    for (auto next = callers_.begin(); next != callers_.end();)
      if (handshake& talk = *next++->first; talk.premature())
        decline(talk, handshake_step::nobody);
  }

  std::vector<std::unique_ptr<transport>> release_transports() override {
    settle(stranger);
    return std::move(parts_.transports);
  }

  void take_over(connection_manager& earlier) override {
    auto& calls = static_cast<real_connection_manager&>(earlier).callers_;
    std::map<std::uint64_t, std::unique_ptr<handshake>> in_order;
    for (auto& [key, each] : std::exchange(calls, {}))
      in_order[each.arrival] = std::move(each.talk);
    for (auto& [arrival, talk] : in_order) {
      handshake& early = *talk;
      callers_[&early].talk = std::move(talk);
      limit_time(early);
      early.pass_to(*this, parts_.self);
    }
  }

private:
  process_id self() const { return parts_.self.hello.from; }

  /// A session that is reset while it winds down is made again, and maybe only the peer can dial.
  void stop_listening() {
    listening_ = !sessions_.empty();
    for (const auto& way : parts_.transports)
      if (!listening_ || !way->may_reset())
        way->suspend();
    while (!callers_.empty())
      hang_up(*callers_.begin()->first);
  }

  void after_session() {
    if (suspended_ && listening_ && sessions_.empty())
      stop_listening();
    if (!sessions_.lingering())
      user_.on_lingering_over();
  }

  // -- Dialing ------------------------------------------------------------------------------------

  void start_dial(dialer::terms terms, visit_handler then) {
    const process_id peer = terms.peer;
    dialer::hooks hooks{
        .place =
            [this, peer](const transport& way) {
              return way.may_reset() && peer != stranger ? sessions_.next_place(peer)
                                                         : rail_place{};
            },
        .on_setback = [this, peer] { welcome_held(peer); },
        .on_made = [this, peer](dialer::connection made) { on_dialed(peer, std::move(made)); },
        .on_failed = [this, peer](errc code,
                                  const std::string& tried) { give_up(peer, code, tried); }};
    if (peer == stranger)
      hooks.is_ours = [this](const handshake& talk) {
        return std::ranges::any_of(callers_,
                                   [&](const auto& each) { return talk.faces(*each.first); });
      };
    dial& call = dials_[peer] = {
        .effort = std::make_unique<dialer>(parts_, starved_, std::move(terms), std::move(hooks)),
        .then = std::move(then)};
    call.effort->start();
  }

  void on_dialed(process_id peer, dialer::connection made) {
    const auto then = std::move(dials_.at(peer).then);
    settle(peer);
    if (then)
      return then(std::move(made.line));
    routes_.note_success(peer, made.via);
    if (!made.passed_over.empty() && !std::exchange(warned_, true))
      user_.on_fallback(fmt::format("{} is reached over {}, as a quicker transport failed: {}",
                                    parts_.peers.describe(peer), made.via.way->name(),
                                    made.passed_over));
    hand_over(peer, made.place, std::move(made.line), &made.via);
  }

  void give_up(process_id peer, errc code, const std::string& tried) {
    if (welcome_held(peer))
      return;
    const auto then = std::move(dials_.at(peer).then);
    settle(peer);
    if (then)
      return then(failure(code, "visit", tried));
    if (code == errc::peer_left || code == errc::protocol_error) {
      sessions_.skip(peer);
      code = errc::unreachable;
    }
    user_.on_unreachable(peer, code, "cannot connect; tried " + tried);
  }

  bool welcome_held(process_id peer) {
    handshake* held = std::exchange(dials_.at(peer).held, nullptr);
    if (held != nullptr)
      welcome(*held);
    return held != nullptr;
  }

  void settle(process_id peer) {
    auto found = dials_.extract(peer);
    if (!found)
      return;
    if (found.mapped().held != nullptr)
      decline(*found.mapped().held, handshake_step::busy);
    dialer::dispose(std::move(found.mapped().effort));
  }

  // -- Being called -------------------------------------------------------------------------------

  void pick_up(std::unique_ptr<channel> line) {
    make_room();
    listener& owner = *this;
    auto talk = std::make_unique<handshake>(owner, parts_.self, std::move(line), std::nullopt);
    handshake& fresh = *talk;
    callers_[&fresh].talk = std::move(talk);
    limit_time(fresh);
  }

  void limit_time(handshake& talk) {
    caller& entry = callers_.at(&talk);
    entry.arrival = ++arrivals_;
    entry.limit = std::make_unique<timer>([this, &talk] { hang_up(talk); });
    parts_.owner.start(*entry.limit, parts_.timeout);
  }

  /// To refuse new callers would keep real peers out, so an old one goes. It is one of the larger
  /// kind, silent or not, so that a crowd of one kind leaves the other alone.
  void make_room() {
    const std::size_t most = spare_callers + parts_.peers.size();
    if (callers_.size() < most)
      return;
    struct kind {
      std::size_t count = 0;
      const caller* oldest = nullptr;
    } silent, greeted;
    for (const auto& [talk, each] : callers_) {
      if (talk->proven())
        continue;
      kind& its = talk->greeted() ? greeted : silent;
      if (its.count++ == 0 || each.arrival < its.oldest->arrival)
        its.oldest = &each;
    }
    if (silent.count + greeted.count >= most)
      decline(*(silent.count >= greeted.count ? silent : greeted).oldest->talk,
              handshake_step::busy);
  }

  void decline(handshake& talk, handshake_step why) {
    talk.decline(why);
    hang_up(talk);
  }

  void on_proven(handshake& talk) override {
    const process_id peer = talk.peer();
    const rail_place place = talk.place();
    if (peer == stranger) {
      if (suspended_)
        return decline(talk, handshake_step::not_now);
      talk.proceed();
      return user_.on_visitor(finish(talk));
    }
    if (index_of(peer) >= most_ranks || peer == self())
      return hang_up(talk);
    const answer given = user_.answer_to(peer);
    if (given == answer::declared_dead)
      return decline(talk, handshake_step::dismissal);
    if (const auto said = place.session != 0 ? sessions_.judge(peer, place) : std::nullopt) {
      if (said != handshake_step::welcome)
        return decline(talk, *said);
      talk.proceed();
      return sessions_.join(peer, place, finish(talk));
    }
    if (suspended_ || (given != answer::welcome && place.purpose != call_purpose::watch))
      return decline(talk, handshake_step::not_now);
    if (place.purpose == call_purpose::watch) {
      talk.proceed();
      return watches_.take(peer, finish(talk));
    }
    // When both have sent their proofs, the lower rank's call wins. One that resumes has lost ours.
    const auto ours = dials_.find(peer);
    if (ours == dials_.end() || peer < self() || !ours->second.effort->committed() ||
        place.purpose == call_purpose::resume)
      return welcome(talk);
    callers_.at(&talk).limit->stop();
    if (handshake* earlier = std::exchange(ours->second.held, &talk))
      hang_up(*earlier);
  }

  void on_welcomed(handshake&) override {}
  void on_failed(handshake& talk, errc, std::string) override { hang_up(talk); }

  void welcome(handshake& talk) {
    talk.proceed();
    auto line = finish(talk);
    settle(talk.peer());
    hand_over(talk.peer(), talk.place(), std::move(line), nullptr);
  }

  void hand_over(process_id peer, rail_place place, std::unique_ptr<channel> line,
                 const dialer::route* via) {
    user_.on_connected(peer, place.session != 0 ? sessions_.open(peer, place, std::move(line), via)
                                                : std::move(line));
  }

  void hang_up(handshake& talk) { parts_.owner.dispose(finish(talk)); }

  /// Ends a handshake, which may be the one that is calling us.
  std::unique_ptr<channel> finish(handshake& talk) {
    if (const auto ours = dials_.find(talk.peer());
        ours != dials_.end() && ours->second.held == &talk)
      ours->second.held = nullptr;
    auto ended = std::make_shared<caller>(std::move(callers_.extract(&talk).mapped()));
    ended->limit->stop();
    parts_.owner.dispose(std::move(ended));
    return talk.release();
  }

  setup parts_;
  client& user_;
  route_book routes_{parts_};
  shortage_queue starved_{parts_.owner};
  deferred_task after_session_{[this] { after_session(); }};
  rails::sessions sessions_{parts_, routes_, starved_,
                            [this] { parts_.owner.defer(after_session_); }};
  watches watches_{parts_, routes_, starved_, user_};
  std::map<process_id, dial> dials_;
  std::map<handshake*, caller> callers_;
  std::uint64_t arrivals_ = 0;
  bool suspended_ = false;
  bool listening_ = true;
  bool warned_ = false;
};

} // namespace

std::unique_ptr<connection_manager> connection_manager::make(setup parts, client& user) {
  return std::make_unique<real_connection_manager>(std::move(parts), user);
}

} // namespace tutti::detail
