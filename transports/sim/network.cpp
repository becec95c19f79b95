// The faults of a simulated network.

#include "transports/sim/network_state.hpp"

namespace tutti::detail::sim {

namespace {

void set_cut(path& way, std::optional<cut_kind> kind, time_point now) {
  way.cut = kind;
  if (kind && kind != cut_kind::hold)
    for (socket& each : way.senders)
      each.meet_cut(now);
}

/// One direction of a flapping link.
struct flapping {
  void operator()(time_point now) const {
    if (way->era != era)
      return;
    set_cut(*way, way->cut ? std::nullopt : std::optional{kind}, now);
    net->agenda.emplace(now + (way->cut ? down : up), *this);
  }

  fabric* net;
  path* way;
  std::uint64_t era;
  duration down;
  duration up;
  cut_kind kind;
};

void end_life(fabric& net, process_id victim, life how) {
  const auto now = net.catch_up();
  station& home = net.station_at(victim);
  if (!home.alive())
    return;
  home.state = how;
  for (station::port& port : home.ports) {
    port.listening = false;
    for (const auto& unanswered : std::exchange(port.backlog, {}))
      how == life::vanished ? unanswered->forget() : unanswered->abort(now);
  }
  for (socket& each : home.sockets)
    how == life::vanished ? each.forget() : each.close(now);
}

} // namespace

network::network(const clock& time, conditions weather)
    : fabric_(std::make_shared<fabric>(time, weather)) {}

const drifting_clock& network::clock_of(process_id place) {
  if (const auto known = fabric_->clocks.find(place); known != fabric_->clocks.end())
    return known->second;
  const auto most = static_cast<std::int64_t>(fabric_->weather.max_drift * 1e6);
  std::int64_t drift = 0;
  if (most > 0) {
    // Half of the clocks are at a bound, where a margin that is too small shows.
    drift = static_cast<std::int64_t>(fabric_->random() % (4 * most + 1)) - 2 * most;
    drift = std::clamp(drift, -most, most);
  }
  return fabric_->clocks.try_emplace(place, fabric_->time, drift).first->second;
}

time_point network::next_event() const {
  return fabric_->agenda.empty() ? time_point::max() : fabric_->agenda.begin()->first;
}

void network::cut(process_id a, process_id b, cut_kind kind) {
  // Both ways are cut before any frame on its way meets them.
  fabric_->catch_up();
  fabric_->path_between(b, a).cut = kind;
  cut_one_way(a, b, kind);
  cut_one_way(b, a, kind);
}

void network::cut_one_way(process_id from, process_id to, cut_kind kind) {
  const auto now = fabric_->catch_up();
  path& way = fabric_->path_between(from, to);
  ++way.era;
  set_cut(way, kind, now);
}

void network::flap(process_id a, process_id b, duration down, duration up, cut_kind kind) {
  TUTTI_ASSERT(down > duration{} && up > duration{});
  cut(a, b, kind);
  for (path* way : {&fabric_->path_between(a, b), &fabric_->path_between(b, a)})
    fabric_->agenda.emplace(fabric_->time.now() + down,
                            flapping{fabric_.get(), way, ++way->era, down, up, kind});
}

void network::heal(process_id a, process_id b) {
  fabric_->catch_up();
  for (path* way : {&fabric_->path_between(a, b), &fabric_->path_between(b, a)}) {
    ++way->era;
    way->cut.reset();
  }
}

void network::delay(process_id from, process_id to, duration extra, duration jitter) {
  fabric_->catch_up();
  path& way = fabric_->path_between(from, to);
  way.extra = extra;
  way.jitter = jitter;
}

void network::reset(process_id a, process_id b, duration lag) {
  fabric& net = *fabric_;
  const auto now = net.catch_up();
  for (socket& end : net.path_between(a, b).senders) {
    auto ours = now + net.delay();
    auto theirs = now + net.delay();
    (net.chance(0.5) ? ours : theirs) += net.up_to(lag);
    end.suffer_reset(now, ours);
    end.peer().suffer_reset(now, theirs);
  }
}

void network::heal_all() {
  fabric_->catch_up();
  for (auto& [ends, way] : fabric_->paths) {
    ++way.era;
    way.cut.reset();
    way.extra = way.jitter = {};
  }
}

void network::kill(process_id victim) {
  end_life(*fabric_, victim, life::killed);
}

void network::crash(process_id victim) {
  end_life(*fabric_, victim, life::crashed);
}

void network::vanish(process_id victim) {
  end_life(*fabric_, victim, life::vanished);
}

void network::starve(process_id place, bool starved) {
  fabric_->station_at(place).starved = starved;
}

void network::after_frames(const std::vector<process_id>& places, std::uint64_t count,
                           std::function<void()> then) {
  const auto fuse = std::make_shared<countdown>(countdown{count, std::move(then)});
  for (const process_id place : places)
    fabric_->station_at(place).fuse = fuse;
  if (count == 0)
    fuse->then();
}

} // namespace tutti::detail::sim
