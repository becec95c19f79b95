#include "transports/multirail/rail_dialer.hpp"

#include "transports/multirail/multirail_channel.hpp"

#include <algorithm>

namespace tutti::detail::rails {

namespace {

// The pause after a failure doubles, up to this many times.
constexpr int most_doublings = 4;

// A dial is abandoned after a while, since over a dead link the kernel's retries back off.
constexpr int silence_limits_for_a_redial = 4;

} // namespace

rail_dialer::candidate::candidate(rail_dialer& owner, link_route where)
    : path(std::move(where)), deadline([&owner, this] { owner.on_deadline(*this); }) {}

std::unique_ptr<rail_dialer> rail_dialer::start(const dial_context& context, transport& carrier,
                                                multirail_channel& multirail, rail_place place,
                                                std::string address, const std::string& first) {
  const auto links = carrier.links(address);
  const auto taken = std::ranges::find(links, first, &link_route::route);
  const auto is_in_use = [&](const link_route& each) { return each.shares_a_link(*taken); };
  if (taken == links.end() ||
      (multirail.peak_rails() == 1 && std::ranges::all_of(links, is_in_use)))
    return nullptr;
  std::unique_ptr<rail_dialer> made{
      new rail_dialer{context, carrier, multirail, place, std::move(address)}};
  made->take_links(links);
  candidate& running = *made->find(first);
  running.rail = 0;
  made->note_success(running);
  made->dial_all();
  return made;
}

rail_dialer::rail_dialer(const dial_context& context, transport& carrier,
                         multirail_channel& multirail, rail_place place, std::string address)
    : context_(context), carrier_(carrier), multirail_(multirail), place_(place),
      address_(std::move(address)) {}

// An interface that is down has no routes, so `links` may lack some that have carried rails.
void rail_dialer::take_links(const std::vector<link_route>& links) {
  for (const link_route& each : links) {
    // Links get other numbers as interfaces come and go.
    if (candidate* const present = find(each.route))
      present->path = each;
    else
      candidates_.emplace_back(*this, each).known = multirail_.peak_rails() > 1;
  }
  if (multirail_.rails() < multirail_.peak_rails())
    context_.owner.start(next_look_, silence_limits_for_a_redial * multirail_.silence_limit());
}

void rail_dialer::look_for_lost_links() {
  take_links(carrier_.links(address_));
  dial_all();
}

rail_dialer::candidate* rail_dialer::find(const std::string& route) {
  const auto found = std::ranges::find_if(
      candidates_, [&](const candidate& each) { return each.path.route == route; });
  return found != candidates_.end() ? &*found : nullptr;
}

void rail_dialer::stop() {
  next_look_.stop();
  for (candidate& each : candidates_) {
    each.deadline.stop();
    if (each.shake)
      each.shake->abort();
  }
}

// All are dialed at once, since an address that drops packets may share a link with a good one.
void rail_dialer::dial_all() {
  for (candidate& each : candidates_) {
    if (each.given_up || each.deadline.is_linked() || !is_free(each))
      continue;
    auto chan = carrier_.dial(each.path.route);
    if (!chan) {
      each.known |= chan.error().code() == errc::out_of_resources;
      back_off(each, false);
      continue;
    }
    listener& self = *this;
    ++place_.rail;
    each.shake = std::make_unique<handshake>(self, context_.self, std::move(*chan),
                                             multirail_.peer(), place_);
    context_.owner.start(each.deadline,
                         each.known ? silence_limits_for_a_redial * multirail_.silence_limit()
                                    : context_.timeout);
  }
}

bool rail_dialer::is_free(const candidate& wanted) const {
  std::size_t taken = 0;
  for (const candidate& each : candidates_) {
    if (each.rail && each.path.shares_a_link(wanted.path))
      return false;
    taken += each.rail ? 1 : 0;
  }
  return taken < context_.rails.most;
}

rail_dialer::candidate& rail_dialer::candidate_of(const handshake& shake) {
  return *std::ranges::find(candidates_, &shake, [](const auto& each) { return each.shake.get(); });
}

void rail_dialer::on_proven(handshake& shake) {
  candidate& winner = candidate_of(shake);
  winner.rail = shake.place().rail;
  shake.proceed();
  for (candidate& each : candidates_)
    if (each.shake && !each.rail && !is_free(each))
      context_.owner.dispose(finish(each));
}

void rail_dialer::on_welcomed(handshake& shake) {
  candidate& winner = candidate_of(shake);
  if (!multirail_.would_take(*winner.rail))
    return back_off(winner, true);
  note_success(winner);
  multirail_.add(*winner.rail, finish(winner));
}

void rail_dialer::note_success(const candidate& winner) {
  for (candidate& each : candidates_)
    each.known |= each.path.near == winner.path.near && each.path.far == winner.path.far;
}

void rail_dialer::on_failed(handshake& shake, errc code, std::string) {
  back_off(candidate_of(shake), code == errc::overflow);
  dial_all();
}

void rail_dialer::on_deadline(candidate& which) {
  if (which.shake)
    back_off(which, false);
  dial_all();
}

void rail_dialer::on_lost(std::uint32_t number) {
  for (candidate& each : candidates_)
    if (each.rail == number)
      back_off(each, false);
}

void rail_dialer::back_off(candidate& which, bool was_busy) {
  if (which.shake) {
    which.shake->abort();
    context_.owner.dispose(finish(which));
  }
  which.rail.reset();
  which.given_up = !which.known && (!was_busy || which.back_offs == most_doublings);
  if (which.given_up)
    return;
  context_.owner.start(which.deadline, multirail_.silence_limit() * (1 << which.back_offs));
  which.back_offs = std::min(which.back_offs + 1, most_doublings);
}

/// Ends a handshake, safely even from within its own callback, and returns its channel.
std::unique_ptr<channel> rail_dialer::finish(candidate& which) {
  which.deadline.stop();
  auto chan = which.shake->release();
  context_.owner.dispose(std::move(which.shake));
  return chan;
}

} // namespace tutti::detail::rails
