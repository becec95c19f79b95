#include "transports/multirail/rail_dialer.hpp"

#include "transports/multirail/multirail_channel.hpp"

#include <algorithm>

namespace tutti::detail::rails {

namespace {

// Each rest is twice as long as the last, up to this many times.
constexpr int most_doublings = 4;

// A call over a link that is still down would go on sending at ever longer intervals.
constexpr int patiences_for_a_redial = 4;

} // namespace

rail_dialer::prospect::prospect(rail_dialer& owner, link_route where)
    : path(std::move(where)), alarm([&owner, this] { owner.on_alarm(*this); }) {}

bool rail_dialer::has_prospects(const std::vector<link_route>& links, const std::string& first) {
  const auto taken = std::ranges::find(links, first, &link_route::route);
  return taken != links.end() && !std::ranges::all_of(links, [&](const link_route& each) {
           return each.shares_a_link(*taken);
         });
}

rail_dialer::rail_dialer(const dial_context& parts, transport& way,
                         multirail_channel& team, rail_place place,
                         const std::vector<link_route>& links, const std::string& first)
    : parts_(parts), way_(way), team_(team), place_(place) {
  for (const link_route& each : links)
    prospects_.emplace_back(*this, each).known = team.has_had_several_rails();
  prospect& taken = prospects_[std::ranges::find(links, first, &link_route::route) - links.begin()];
  taken.rail = 0;
  note_success(taken);
  dial_all();
}

void rail_dialer::stop() {
  for (prospect& each : prospects_) {
    each.alarm.stop();
    if (each.talk)
      each.talk->abort();
  }
}

// All at once, since an address that swallows packets may share a link with one that works.
void rail_dialer::dial_all() {
  for (prospect& each : prospects_) {
    if (each.hopeless || each.alarm.is_linked() || !is_free(each))
      continue;
    auto line = way_.dial(each.path.route);
    if (!line) {
      each.known |= line.error().code() == errc::out_of_resources;
      rest(each, false);
      continue;
    }
    listener& self = *this;
    ++place_.rail;
    each.talk =
        std::make_unique<handshake>(self, parts_.self, std::move(*line), team_.peer(), place_);
    parts_.owner.start(each.alarm,
                       each.known ? patiences_for_a_redial * team_.patience() : parts_.timeout);
  }
}

bool rail_dialer::is_free(const prospect& wanted) const {
  std::size_t taken = 0;
  for (const prospect& each : prospects_) {
    if (each.rail && each.path.shares_a_link(wanted.path))
      return false;
    taken += each.rail ? 1 : 0;
  }
  return taken < parts_.rails.most;
}

rail_dialer::prospect& rail_dialer::behind(const handshake& talk) {
  return *std::ranges::find(prospects_, &talk, [](const auto& each) { return each.talk.get(); });
}

void rail_dialer::on_proven(handshake& talk) {
  prospect& winner = behind(talk);
  winner.rail = talk.place().rail;
  talk.proceed();
  for (prospect& each : prospects_)
    if (each.talk && !each.rail && !is_free(each))
      parts_.owner.dispose(finish(each));
}

void rail_dialer::on_welcomed(handshake& talk) {
  prospect& winner = behind(talk);
  if (!team_.would_take(*winner.rail))
    return rest(winner, true);
  note_success(winner);
  team_.add(*winner.rail, finish(winner));
}

void rail_dialer::note_success(const prospect& winner) {
  for (prospect& each : prospects_)
    each.known |= each.path.near == winner.path.near && each.path.far == winner.path.far;
}

void rail_dialer::on_failed(handshake& talk, errc code, std::string) {
  rest(behind(talk), code == errc::overflow);
  dial_all();
}

void rail_dialer::on_alarm(prospect& which) {
  if (which.talk)
    rest(which, false);
  dial_all();
}

void rail_dialer::on_lost(std::uint32_t number) {
  for (prospect& each : prospects_)
    if (each.rail == number)
      rest(each, false);
}

void rail_dialer::rest(prospect& which, bool was_busy) {
  if (which.talk) {
    which.talk->abort();
    parts_.owner.dispose(finish(which));
  }
  which.rail.reset();
  which.hopeless = !which.known && (!was_busy || which.rests == most_doublings);
  if (which.hopeless)
    return;
  parts_.owner.start(which.alarm, team_.patience() * (1 << which.rests));
  which.rests = std::min(which.rests + 1, most_doublings);
}

/// Ends a handshake, which may be the one that is calling us.
std::unique_ptr<channel> rail_dialer::finish(prospect& which) {
  which.alarm.stop();
  auto line = which.talk->release();
  parts_.owner.dispose(std::move(which.talk));
  return line;
}

} // namespace tutti::detail::rails
