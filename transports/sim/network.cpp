// The faults of a simulated network.

#include "transports/sim/network_state.hpp"

namespace tutti::detail::sim {

namespace {

void set_cut(path& link, std::optional<cut_kind> kind, time_point now) {
  link.cut = kind;
  if (kind && kind != cut_kind::hold)
    for (socket& each : link.senders)
      each.on_cut(now);
}

/// One direction of a flapping link.
struct flapping {
  void operator()(time_point now) const {
    if (link->fault_count != fault_count)
      return;
    set_cut(*link, link->cut ? std::nullopt : std::optional{kind}, now);
    net->events.emplace(now + (link->cut ? down : up), *this);
  }

  network_state* net;
  path* link;
  std::uint64_t fault_count;
  duration down;
  duration up;
  cut_kind kind;
};

void end_process(network_state& net, process_id victim, life how) {
  const auto now = net.catch_up();
  process_state& process = net.process_state_at(victim);
  if (!process.alive())
    return;
  process.state = how;
  for (process_state::port& port : process.ports) {
    port.listening = false;
    for (const auto& unanswered : std::exchange(port.backlog, {}))
      how == life::vanished ? unanswered->forget() : unanswered->abort(now);
  }
  for (socket& each : process.sockets)
    how == life::vanished ? each.forget() : each.close(now);
}

} // namespace

network::network(const clock& time, conditions behaviour)
    : state_(std::make_shared<network_state>(time, behaviour)) {}

const drifting_clock& network::clock_of(process_id place) {
  if (const auto known = state_->clocks.find(place); known != state_->clocks.end())
    return known->second;
  const auto most = static_cast<std::int64_t>(state_->behaviour.max_drift * 1e6);
  std::int64_t drift = 0;
  if (most > 0) {
    // Half of the clocks are at a bound, where a margin that is too small shows.
    drift = static_cast<std::int64_t>(state_->random() % (4 * most + 1)) - 2 * most;
    drift = std::clamp(drift, -most, most);
  }
  return state_->clocks.try_emplace(place, state_->time, drift).first->second;
}

time_point network::next_event() const {
  return state_->events.empty() ? time_point::max() : state_->events.begin()->first;
}

void network::cut(process_id a, process_id b, cut_kind kind) {
  // Both ways are cut before any frame on its way meets them.
  state_->catch_up();
  state_->path_between(b, a).cut = kind;
  cut_one_way(a, b, kind);
  cut_one_way(b, a, kind);
}

void network::cut_one_way(process_id from, process_id to, cut_kind kind) {
  const auto now = state_->catch_up();
  path& link = state_->path_between(from, to);
  ++link.fault_count;
  set_cut(link, kind, now);
}

void network::flap(process_id a, process_id b, duration down, duration up, cut_kind kind) {
  TUTTI_ASSERT(down > duration{} && up > duration{});
  cut(a, b, kind);
  for (path* link : {&state_->path_between(a, b), &state_->path_between(b, a)})
    state_->events.emplace(state_->time.now() + down,
                           flapping{state_.get(), link, ++link->fault_count, down, up, kind});
}

void network::heal(process_id a, process_id b) {
  state_->catch_up();
  for (path* link : {&state_->path_between(a, b), &state_->path_between(b, a)}) {
    ++link->fault_count;
    link->cut.reset();
  }
}

void network::delay(process_id from, process_id to, duration extra, duration jitter) {
  state_->catch_up();
  path& link = state_->path_between(from, to);
  link.extra = extra;
  link.jitter = jitter;
}

void network::reset(process_id a, process_id b, duration lag) {
  network_state& net = *state_;
  const auto now = net.catch_up();
  for (socket& end : net.path_between(a, b).senders) {
    auto ours = now + net.delay();
    auto theirs = now + net.delay();
    (net.chance(0.5) ? ours : theirs) += net.up_to(lag);
    end.on_reset(now, ours);
    end.peer().on_reset(now, theirs);
  }
}

void network::heal_all() {
  state_->catch_up();
  for (auto& [ends, link] : state_->paths) {
    ++link.fault_count;
    link.cut.reset();
    link.extra = link.jitter = {};
  }
}

void network::kill(process_id victim) {
  end_process(*state_, victim, life::killed);
}

void network::crash(process_id victim) {
  end_process(*state_, victim, life::crashed);
}

void network::vanish(process_id victim) {
  end_process(*state_, victim, life::vanished);
}

void network::starve(process_id place, bool starved) {
  state_->process_state_at(place).starved = starved;
}

std::uint64_t network::bytes_sent(process_id place) const {
  return state_->process_state_at(place).bytes_sent;
}

void network::after_frames(const std::vector<process_id>& places, std::uint64_t count,
                           std::function<void()> then) {
  const auto trigger = std::make_shared<countdown>(countdown{count, std::move(then)});
  for (const process_id place : places)
    state_->process_state_at(place).trigger = trigger;
  if (count == 0)
    trigger->then();
}

} // namespace tutti::detail::sim
