#include "transports/connect/connection_manager.hpp"

#include "runtime/base/failure.hpp"
#include "transports/connect/exit_monitors.hpp"
#include "transports/multirail/session_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace tutti::detail {

namespace {

/// An incoming connection that is still in its handshake.
struct caller {
  std::unique_ptr<handshake> shake;
  std::unique_ptr<timer> limit;
  std::uint64_t arrival = 0;
};

/// An outgoing connection that is being made.
struct dial {
  std::unique_ptr<dialer> running;
  /// The peer's simultaneous call to us, which we accept if ours fails.
  handshake* held = nullptr;
  /// Set only for `connect_as_stranger`.
  connection_manager::connect_handler then;
};

class real_connection_manager final : public connection_manager, handshake::listener {
public:
  real_connection_manager(setup context, client& user) : context_(std::move(context)), user_(user) {
    std::ranges::sort(context_.transports, {},
                      [](const auto& carrier) { return carrier->latency(); });
    for (const auto& carrier : context_.transports)
      carrier->on_accept([this](std::unique_ptr<channel> chan) { on_accepted(std::move(chan)); });
  }

  void connect(process_id peer) override {
    if (dials_.contains(peer))
      return;
    auto plan = dialers_.plan_for(peer, [](const transport&) { return true; });
    plan.limit = context_.timeout;
    start_dial(std::move(plan), nullptr);
  }

  void watch(std::span<const process_id> peers) override { monitors_.watch(peers); }

  bool starved_for(process_id peer) const override {
    const auto ours = dials_.find(peer);
    return (ours != dials_.end() && ours->second.running->starved()) || sessions_.starved_for(peer);
  }

  void connect_as_stranger(const std::vector<route>& routes, duration limit,
                           connect_handler then) override {
    end_dial(stranger);
    dialer::plan plan{.peer = stranger, .limit = limit};
    for (const route& each : routes)
      for (const auto& carrier : context_.transports)
        if (carrier->name() == each.transport)
          plan.routes.push_back({carrier.get(), each.text});
    start_dial(std::move(plan), std::move(then));
  }

  std::vector<route> routes_to(std::string_view address_record, bool same_host) const override {
    std::vector<route> found;
    for (const auto& carrier : context_.transports)
      if (const auto address = directory::address_in(address_record, carrier->name()))
        for (std::string& text : carrier->routes(*address, same_host))
          found.push_back({std::string{carrier->name()}, std::move(text)});
    return found;
  }

  void cancel(process_id peer) override { end_dial(peer); }

  void suspend() override {
    suspended_ = true;
    monitors_.suspend();
    stop_listening();
    for (auto next = dials_.begin(); next != dials_.end();)
      if (auto& [peer, call] = *next++; !call.running->has_ever_committed() || peer == stranger)
        end_dial(peer);
  }

  bool dialing() const override { return !dials_.empty() || (suspended_ && listening_); }

  bool lingering() const override { return sessions_.lingering() || after_session_.is_linked(); }

  result<void> resume() override {
    for (const auto& carrier : context_.transports) {
      if (auto open = carrier->resume(); !open) {
        suspend();
        return open;
      }
    }
    suspended_ = false;
    listening_ = true;
    monitors_.resume();
    return {};
  }

  std::uint64_t job() const override { return context_.self.hello.job; }

  memory_exchange* sharing() const override {
    for (const auto& carrier : context_.transports)
      if (memory_exchange* found = carrier->sharing())
        return found;
    return nullptr;
  }

  void decline_early_members() override {
    for (auto next = callers_.begin(); next != callers_.end();)
      if (handshake& shake = *next++->first; shake.premature())
        decline(shake, handshake_step::nobody);
  }

  std::vector<std::unique_ptr<transport>> release_transports() override {
    end_dial(stranger);
    return std::move(context_.transports);
  }

  void take_over(connection_manager& earlier) override {
    auto& calls = static_cast<real_connection_manager&>(earlier).callers_;
    std::map<std::uint64_t, std::unique_ptr<handshake>> in_order;
    for (auto& [key, each] : std::exchange(calls, {}))
      in_order[each.arrival] = std::move(each.shake);
    for (auto& [arrival, shake] : in_order)
      add_caller(std::move(shake)).pass_to(*this, context_.self);
  }

private:
  process_id self() const { return context_.self.hello.from; }

  /// Listening goes on while sessions remain: if one is reset as it winds down, it must be made
  /// again, and perhaps only the peer can dial.
  void stop_listening() {
    listening_ = !sessions_.empty();
    for (const auto& carrier : context_.transports)
      if (!listening_ || !carrier->may_reset())
        carrier->suspend();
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

  void start_dial(dialer::plan plan, connect_handler then) {
    const process_id peer = plan.peer;
    dialer::hooks hooks{
        .place =
            [this, peer](const transport& carrier) {
              return carrier.may_reset() && peer != stranger ? sessions_.next_place(peer)
                                                             : rail_place{};
            },
        .on_commit_failed = [this, peer] { welcome_held(peer); },
        .on_made = [this, peer](dialer::connection made) { on_dialed(peer, std::move(made)); },
        .on_failed = [this, peer](errc code,
                                  const std::string& tried) { give_up(peer, code, tried); }};
    if (peer == stranger)
      hooks.is_ours = [this](const handshake& shake) {
        return std::ranges::any_of(
            callers_, [&](const auto& each) { return shake.is_other_end_of(*each.first); });
      };
    dial& call = dials_[peer] = {.running = dialers_.make(std::move(plan), std::move(hooks)),
                                 .then = std::move(then)};
    call.running->start();
  }

  void on_dialed(process_id peer, dialer::connection made) {
    const auto then = std::move(dials_.at(peer).then);
    end_dial(peer);
    if (then)
      return then(std::move(made.chan));
    dialers_.note_success(peer, made.via);
    if (made.passed_over.empty() && !context_.is_local(peer))
      made.passed_over = made.via.carrier->stands_in;
    if (!made.passed_over.empty() && !std::exchange(warned_, true))
      user_.on_fallback(fmt::format("{} is reached over {}, as a quicker transport failed: {}",
                                    context_.peers.describe(peer), made.via.carrier->name(),
                                    made.passed_over));
    hand_over(peer, made.place, std::move(made.chan), &made.via);
  }

  void give_up(process_id peer, errc code, const std::string& tried) {
    if (welcome_held(peer))
      return;
    const auto then = std::move(dials_.at(peer).then);
    end_dial(peer);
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

  void end_dial(process_id peer) {
    auto found = dials_.extract(peer);
    if (!found)
      return;
    if (found.mapped().held != nullptr)
      decline(*found.mapped().held, handshake_step::busy);
    dialer::dispose(std::move(found.mapped().running));
  }

  // -- Accepting ----------------------------------------------------------------------------------

  void on_accepted(std::unique_ptr<channel> chan) {
    make_room();
    listener& owner = *this;
    add_caller(std::make_unique<handshake>(owner, context_.self, std::move(chan), std::nullopt));
  }

  handshake& add_caller(std::unique_ptr<handshake> fresh) {
    handshake& shake = *fresh;
    caller& entry = callers_[&shake] = {.shake = std::move(fresh), .arrival = ++arrivals_};
    entry.limit = std::make_unique<timer>([this, &shake] { hang_up(shake); });
    context_.owner.start(*entry.limit, context_.timeout);
    return shake;
  }

  /// Limits the unproven callers. Refusing new ones would lock real peers out, so the oldest of the
  /// larger group (silent or greeted) goes: a flood of one kind then spares the other.
  void make_room() {
    const std::size_t most = spare_callers + context_.peers.size();
    if (callers_.size() < most)
      return;
    struct kind {
      std::size_t count = 0;
      const caller* oldest = nullptr;
    } silent, greeted;
    for (const auto& [shake, each] : callers_) {
      if (shake->proven())
        continue;
      kind& its = shake->greeted() ? greeted : silent;
      if (its.count++ == 0 || each.arrival < its.oldest->arrival)
        its.oldest = &each;
    }
    if (silent.count + greeted.count >= most)
      decline(*(silent.count >= greeted.count ? silent : greeted).oldest->shake,
              handshake_step::busy);
  }

  void decline(handshake& shake, handshake_step why) {
    shake.decline(why);
    hang_up(shake);
  }

  void on_proven(handshake& shake) override {
    const process_id peer = shake.peer();
    const rail_place place = shake.place();
    if (peer == stranger) {
      if (suspended_)
        return decline(shake, handshake_step::not_now);
      shake.proceed();
      return user_.on_stranger(finish(shake));
    }
    if (index_of(peer) >= most_ranks || peer == self())
      return hang_up(shake);
    const answer given = user_.answer_to(peer);
    if (given == answer::declared_dead)
      return decline(shake, handshake_step::dismissal);
    if (const auto said = place.session != 0 ? sessions_.answer_for(peer, place) : std::nullopt) {
      if (said != handshake_step::welcome)
        return decline(shake, *said);
      shake.proceed();
      return sessions_.join(peer, place, finish(shake));
    }
    if (suspended_ || (given != answer::welcome && place.purpose != call_purpose::watch))
      return decline(shake, handshake_step::not_now);
    if (place.purpose == call_purpose::watch) {
      shake.proceed();
      return monitors_.take(peer, finish(shake));
    }
    // If both sides have sent their proofs, the lower rank's call wins. A call that resumes a
    // session wins too, since the peer has then lost ours.
    const auto ours = dials_.find(peer);
    if (ours == dials_.end() || peer < self() || !ours->second.running->committed() ||
        place.purpose == call_purpose::resume)
      return welcome(shake);
    callers_.at(&shake).limit->stop();
    if (handshake* earlier = std::exchange(ours->second.held, &shake))
      hang_up(*earlier);
  }

  void on_welcomed(handshake&) override {}
  void on_failed(handshake& shake, errc, std::string) override { hang_up(shake); }

  void welcome(handshake& shake) {
    shake.proceed();
    auto chan = finish(shake);
    end_dial(shake.peer());
    hand_over(shake.peer(), shake.place(), std::move(chan), nullptr);
  }

  void hand_over(process_id peer, rail_place place, std::unique_ptr<channel> chan,
                 const dialer::route* via) {
    user_.on_connected(peer, place.session != 0 ? sessions_.open(peer, place, std::move(chan), via)
                                                : std::move(chan));
  }

  void hang_up(handshake& shake) { context_.owner.dispose(finish(shake)); }

  /// Ends a handshake, safely even from within its own callback, and returns its channel.
  std::unique_ptr<channel> finish(handshake& shake) {
    if (const auto ours = dials_.find(shake.peer());
        ours != dials_.end() && ours->second.held == &shake)
      ours->second.held = nullptr;
    auto ended = std::make_shared<caller>(std::move(callers_.extract(&shake).mapped()));
    ended->limit->stop();
    context_.owner.dispose(std::move(ended));
    return shake.release();
  }

  setup context_;
  client& user_;
  dialer_factory dialers_{context_};
  deferred_task after_session_{[this] { after_session(); }};
  rails::session_table sessions_{context_, dialers_,
                                 [this] { context_.owner.defer(after_session_); }};
  exit_monitors monitors_{context_, dialers_, user_};
  std::map<process_id, dial> dials_;
  std::map<handshake*, caller> callers_;
  std::uint64_t arrivals_ = 0;
  bool suspended_ = false;
  bool listening_ = true;
  bool warned_ = false;
};

} // namespace

std::unique_ptr<connection_manager> connection_manager::make(setup context, client& user) {
  return std::make_unique<real_connection_manager>(std::move(context), user);
}

} // namespace tutti::detail
