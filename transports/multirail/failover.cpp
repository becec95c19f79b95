// How a multi-rail channel finds that a rail has failed, and goes on without it.
//
// Each end closes the rail and then tells the other how many units had come on it. Only the rest is
// sent again, so nothing comes twice, and no late put can land. If no rail is left to say that on,
// the session table dials one that replaces them all, and a `restart` says the same for all at
// once.

#include "transports/multirail/multirail_channel.hpp"
#include "transports/multirail/rail_dialer.hpp"

#include <algorithm>

namespace tutti::detail::rails {

namespace {

// Time is counted in ticks, so that a pause of this process is not held against a rail.
constexpr int ticks_in_liveness = 64;
constexpr duration shortest_tick = std::chrono::milliseconds{1};
constexpr duration longest_tick = std::chrono::milliseconds{125};

// The receipt for a small frame may take a tick.
constexpr int ticks_to_suspicion = 2;
constexpr int strikes_to_loss = ticks_to_timeout - ticks_to_suspicion;
constexpr int ticks_to_stall = 5;

// Fewer bytes in a tick may be only heartbeats, which pass one way while the other way is stuck.
constexpr std::uint64_t least_movement = 512;

constexpr std::size_t most_closed_rails = 64;
constexpr std::size_t most_waiting_signals = 256;

} // namespace

duration tick_for(duration liveness) {
  return liveness == duration::zero()
             ? longest_tick
             : std::clamp(liveness / ticks_in_liveness, shortest_tick, longest_tick);
}

void multirail_channel::tick() {
  if (lingers_ && ++ticks_lingered_ >= ticks_to_timeout)
    return close(close_reason::broken, {});
  flush(false);
  const bool in_doubt = rails_.size() > 1 && compare_rails();
  const bool still_uses_memory = answered_ && out_.has_grown();
  if (!watch_for_stall() && !in_doubt && !still_uses_memory)
    return out_.shrink();
  keep_ticking();
  if (stalled_)
    observer_.on_stalled(*this);
}

/// Gives up a rail that is silent while another answers. Returns whether another tick is needed.
bool multirail_channel::compare_rails() {
  const bool alive = std::ranges::any_of(
      rails_, [](const auto& each) { return each->open() && each->health.heard; });
  bool owed = false;
  bool in_doubt = rails() != rails_.size();
  for_each_open([&](rail& each) {
    auto& health = each.health;
    const bool owes = health.probed || !each.out.units.empty();
    const bool silent = !std::exchange(health.heard, false) && owes;
    health.silent = silent ? std::min(health.silent + 1, ticks_to_suspicion) : 0;
    health.strikes = silent ? health.strikes + (alive ? 1 : 0) : 0;
    owed |= owes;
    in_doubt |= health.silent == ticks_to_suspicion;
    if (health.strikes >= strikes_to_loss)
      abandon(each);
  });
  if (in_doubt)
    for_each_open([this](rail& each) { probe(each); });
  return owed || in_doubt;
}

/// Marks the channel as stalled if no rail answers, and returns whether an answer is owed. A frozen
/// peer looks like a cut network here, so it is left to membership to declare a death.
bool multirail_channel::watch_for_stall() {
  const bool owed = !out_.empty() || lingers_ || rails() != rails_.size();
  if (std::exchange(answered_, false) || !owed) {
    ticks_unanswered_ = 0;
    return owed;
  }
  bool moving = false;
  for_each_open([&](rail& each) { moving |= bytes_are_moving(each); });
  if (moving) {
    ticks_unanswered_ = 0;
    if (std::exchange(stalled_, false))
      observer_.on_unstalled(*this);
  }
  ticks_unanswered_ = std::min(ticks_unanswered_ + 1, ticks_to_timeout);
  stalled_ |= ticks_unanswered_ >= ticks_to_stall;
  // A peer whose program does not poll sends no receipt, and sends must end all the same.
  out_.copy_departed();
  report();
  return true;
}

/// Whether the receipt is late only because the link is slow. Replacing such a rail would restart
/// the same unit again and again.
bool multirail_channel::bytes_are_moving(rail& via) {
  const byte_progress now = via.chan->progress();
  const byte_progress before = std::exchange(via.health.bytes, now);
  if (ticks_unanswered_ == 0) {
    via.health.delivered_before = now.delivered;
    return false;
  }
  const bool still_sending =
      now.delivered >= before.delivered + least_movement &&
      before.delivered < via.health.delivered_before + out_.oldest_size(via) * 9 / 8;
  const bool behind_their_data = now.arrived >= before.arrived + least_movement &&
                                 (!now.outstanding || now.delivered != before.delivered);
  return still_sending || behind_their_data;
}

void multirail_channel::probe(rail& via) {
  if (!std::exchange(via.health.probed, true))
    via.send_signal(header_of(signal::probe));
  keep_ticking();
}

bool multirail_channel::was_hung_up_on() const {
  return std::ranges::any_of(rails_, [](const auto& each) { return each->health.hung_up; });
}

void multirail_channel::on_closed(rail& from, std::string cause) {
  const close_reason why = from.chan->why_closed();
  const bool is_proof = why == close_reason::peer_gone;
  if ((lingers_ && why == close_reason::hung_up) || (is_proof && rails() == 1))
    return close(close_reason::peer_gone, std::move(cause));
  from.health.hung_up = is_proof || why == close_reason::hung_up;
  abandon(from);
  if (rails() != 0)
    return;
  stop_rail_dialer();
  stalled_ = true;
  observer_.on_stalled(*this);
}

void multirail_channel::abandon(rail& via) {
  drop(via);
  for_each_open(
      [&](rail& each) { each.send_signal(header_of(signal::lost, via.in.received, via.id)); });
  keep_ticking();
}

void multirail_channel::drop(rail& via) {
  via.chan->abort();
  release_channel(via);
  remember_closed(via.id, via.in.received);
  out_.review_rails();
  if (rail_dialer_)
    rail_dialer_->on_lost(via.id);
}

void multirail_channel::release_channel(rail& via) {
  via.chan->deliver_to(nullptr);
  via.chan->return_borrowed();
  for (const auto& [key, region] : in_.exposed)
    via.chan->conceal(key);
  owner_.dispose(std::move(via.chan));
}

/// Notes how many units had come on a closed rail. Returns the count that was noted first.
std::uint64_t multirail_channel::remember_closed(std::uint64_t number, std::uint64_t received) {
  if (const auto known = std::ranges::find(closed_rails_, number, &closed_rail::rail);
      known != closed_rails_.end())
    return known->received;
  if (closed_rails_.size() == most_closed_rails)
    closed_rails_.erase(closed_rails_.begin());
  closed_rails_.push_back({number, received});
  return received;
}

// Handles `lost` and `lost_too`. They come on every remaining rail, and may name a rail that has
// not joined here yet.
bool multirail_channel::on_lost(rail& from, const frame_header& header) {
  if (header.tag == from.id || from.signals.size() > most_waiting_signals)
    return false;
  if (const auto found = std::ranges::find(rails_, header.tag, &rail::id); found != rails_.end()) {
    rail& lost = **found;
    if (lost.open())
      drop(lost);
    if (!out_.confirm(lost, header.word))
      return false;
    out_.reassign(lost);
    rails_.erase(found);
    note_answer();
    keep_ticking();
  }
  if (static_cast<signal>(header.kind) == signal::lost)
    from.send_signal(header_of(signal::lost_too, remember_closed(header.tag, 0), header.tag));
  report();
  return true;
}

} // namespace tutti::detail::rails
