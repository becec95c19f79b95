// How a bundle finds that a rail has failed, and goes on without it.
//
// Each end closes the rail and then tells the other how many units had come on it. Only the rest
// is sent again, so nothing comes twice, and no late put can land.

#include "rails/bundle.hpp"
#include "rails/recruiter.hpp"

#include <algorithm>

namespace tutti::detail::rails {

namespace {

// Time is counted in ticks, so that a pause of this process is not held against a rail.
constexpr int ticks_in_liveness = 64;
constexpr duration shortest_tick = std::chrono::milliseconds{1};
constexpr duration longest_tick = std::chrono::milliseconds{125};

// The receipt for a small frame may take a tick.
constexpr int ticks_to_suspicion = 2;
constexpr int strikes_to_loss = 6;
constexpr int ticks_of_patience = ticks_to_suspicion + strikes_to_loss;

constexpr std::size_t most_epitaphs = 64;
constexpr std::size_t most_waiting_signals = 256;

} // namespace

duration bundle::patience() const {
  return ticks_of_patience *
         (terms_.liveness == duration::zero()
              ? longest_tick
              : std::clamp(terms_.liveness / ticks_in_liveness, shortest_tick, longest_tick));
}

void bundle::keep_ticking() {
  if (!ticker_.is_linked())
    owner_.start(ticker_, patience() / ticks_of_patience);
}

// A peer that is frozen or busy is silent on all rails. That is for the heartbeats to judge.
void bundle::tick() {
  flush(false);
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
    if (health.strikes >= strikes_to_loss && !is_plain(each))
      abandon(each);
  });
  // A peer that has closed its rails cannot say so on one that swallows everything.
  const auto hung_up =
      std::ranges::find_if(rails_, [](const auto& each) { return !each->health.hang_up.empty(); });
  ticks_since_hang_up_ = alive || hung_up == rails_.end() ? 0 : ticks_since_hang_up_ + 1;
  if (ticks_since_hang_up_ > ticks_of_patience)
    return close((*hung_up)->health.hang_up);
  if (in_doubt)
    for_each_open([this](rail& each) { probe(each); });
  if (owed || in_doubt)
    keep_ticking();
}

void bundle::probe(rail& way) {
  if (!std::exchange(way.health.probed, true))
    way.say(header_of(signal::probe));
  keep_ticking();
}

void bundle::on_closed(rail& from, std::string cause) {
  // What went without numbers cannot be sent again.
  if (rails() == 1 || is_plain(from))
    return close(std::move(cause));
  from.health.hang_up = std::move(cause);
  abandon(from);
}

void bundle::abandon(rail& way) {
  drop(way);
  for_each_open([&](rail& each) { each.say(header_of(signal::lost, way.in.received, way.id)); });
  keep_ticking();
}

void bundle::drop(rail& way) {
  way.line->deliver_to(nullptr);
  way.line->return_borrowed();
  for (const auto& [key, region] : in_.exposed)
    way.line->conceal(key);
  owner_.dispose(std::move(way.line));
  bury(way.id, way.in.received);
  out_.review();
  if (recruiter_)
    recruiter_->on_lost(way.id);
}

/// Returns the count that was noted first.
std::uint64_t bundle::bury(std::uint64_t number, std::uint64_t received) {
  if (const auto known = std::ranges::find(epitaphs_, number, &epitaph::rail);
      known != epitaphs_.end())
    return known->received;
  if (epitaphs_.size() == most_epitaphs)
    epitaphs_.pop_front();
  epitaphs_.push_back({number, received});
  return received;
}

// It comes on every rail that is left, and maybe of a rail that has yet to join here.
bool bundle::on_lost(rail& from, const frame_header& header) {
  if (header.tag == from.id || from.signals.size() > most_waiting_signals)
    return false;
  if (const auto found = std::ranges::find(rails_, header.tag, &rail::id); found != rails_.end()) {
    rail& lost = **found;
    if (is_plain(lost)) {
      close("the only link in use has failed");
      return true;
    }
    if (lost.open())
      drop(lost);
    if (!out_.confirm(lost, header.word))
      return false;
    out_.reassign(lost);
    if (lost.id == 0)
      plain_.sent = plain_.posted;
    rails_.erase(found);
    keep_ticking();
  }
  if (static_cast<signal>(header.kind) == signal::lost)
    from.say(header_of(signal::lost_too, bury(header.tag, 0), header.tag));
  report();
  return true;
}

void bundle::close(std::string cause) {
  closed_ = true;
  ticker_.stop();
  for_each_open([](rail& each) { each.line->deliver_to(nullptr); });
  sink().on_closed(std::move(cause));
}

} // namespace tutti::detail::rails
