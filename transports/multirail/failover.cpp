// How a multi-rail channel finds that a rail has failed, and goes on without it.
//
// Each end closes the rail and then tells the other how many units had come on it. Only the rest
// is sent again, so nothing comes twice, and no late put can land. If no rail is left to say that
// on, the keeper dials one that replaces them all, and a `restart` says the same for all at once.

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
constexpr int strikes_to_loss = ticks_of_patience - ticks_to_suspicion;
constexpr int ticks_to_stall = 5;

// Less than this in a tick may be heartbeats, which pass in one direction while the other is stuck.
constexpr std::uint64_t least_movement = 512;

constexpr std::size_t most_epitaphs = 64;
constexpr std::size_t most_waiting_signals = 256;

} // namespace

duration tick_for(duration liveness) {
  return liveness == duration::zero()
             ? longest_tick
             : std::clamp(liveness / ticks_in_liveness, shortest_tick, longest_tick);
}

void multirail_channel::tick() {
  if (lingers_ && ++ticks_lingered_ >= ticks_of_patience)
    return close(close_reason::broken, {});
  flush(false);
  const bool in_doubt = rails_.size() > 1 && compare_rails();
  const bool still_uses_memory = answered_ && out_.has_grown();
  if (!watch_for_stall() && !in_doubt && !still_uses_memory)
    return out_.shrink();
  keep_ticking();
  if (stalled_)
    keeper_.on_stalled(*this);
}

/// Gives up a rail that is silent while another answers. Returns whether it has to look again.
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

// A peer that is frozen looks the same as a network that is cut. That is for membership to judge.
/// Returns whether an answer is owed.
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
      keeper_.on_flowing(*this);
  }
  ticks_unanswered_ = std::min(ticks_unanswered_ + 1, ticks_of_patience);
  stalled_ |= ticks_unanswered_ >= ticks_to_stall;
  // A peer whose program does not poll sends no receipt, and sends must end all the same.
  out_.copy_departed();
  report();
  return true;
}

/// Whether the receipt is only late because the link is slow. To replace that rail would start the
/// same unit over, again and again.
bool multirail_channel::bytes_are_moving(rail& way) {
  const byte_progress now = way.line->progress();
  const byte_progress before = std::exchange(way.health.bytes, now);
  if (ticks_unanswered_ == 0) {
    way.health.delivered_before = now.delivered;
    return false;
  }
  const bool still_sending =
      now.delivered >= before.delivered + least_movement &&
      before.delivered < way.health.delivered_before + out_.oldest_size(way) * 9 / 8;
  const bool behind_their_data = now.arrived >= before.arrived + least_movement &&
                                 (!now.outstanding || now.delivered != before.delivered);
  return still_sending || behind_their_data;
}

void multirail_channel::probe(rail& way) {
  if (!std::exchange(way.health.probed, true))
    way.say(header_of(signal::probe));
  keep_ticking();
}

bool multirail_channel::was_hung_up_on() const {
  return std::ranges::any_of(rails_, [](const auto& each) { return each->health.hung_up; });
}

void multirail_channel::on_closed(rail& from, std::string cause) {
  const close_reason why = from.line->why_closed();
  const bool is_proof = why == close_reason::peer_gone;
  if ((lingers_ && why == close_reason::hung_up) || (is_proof && rails() == 1))
    return close(close_reason::peer_gone, std::move(cause));
  from.health.hung_up = is_proof || why == close_reason::hung_up;
  abandon(from);
  if (rails() != 0)
    return;
  dismiss_rail_dialer();
  stalled_ = true;
  keeper_.on_stalled(*this);
}

void multirail_channel::abandon(rail& way) {
  drop(way);
  for_each_open([&](rail& each) { each.say(header_of(signal::lost, way.in.received, way.id)); });
  keep_ticking();
}

void multirail_channel::drop(rail& way) {
  way.line->abort();
  let_go(way);
  bury(way.id, way.in.received);
  out_.review();
  if (rail_dialer_)
    rail_dialer_->on_lost(way.id);
}

void multirail_channel::let_go(rail& way) {
  way.line->deliver_to(nullptr);
  way.line->return_borrowed();
  for (const auto& [key, region] : in_.exposed)
    way.line->conceal(key);
  owner_.dispose(std::move(way.line));
}

/// Returns the count that was noted first.
std::uint64_t multirail_channel::bury(std::uint64_t number, std::uint64_t received) {
  if (const auto known = std::ranges::find(epitaphs_, number, &epitaph::rail);
      known != epitaphs_.end())
    return known->received;
  if (epitaphs_.size() == most_epitaphs)
    epitaphs_.erase(epitaphs_.begin());
  epitaphs_.push_back({number, received});
  return received;
}

// It comes on every rail that is left, and maybe of a rail that has yet to join here.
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
    from.say(header_of(signal::lost_too, bury(header.tag, 0), header.tag));
  report();
  return true;
}

} // namespace tutti::detail::rails
