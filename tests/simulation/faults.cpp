// What befalls an episode's processes.

#include "simulation/episode.hpp"

namespace tutti::test {

namespace {

using namespace std::chrono_literals;

/// Four of these in a row are still well within the liveness timeout.
constexpr detail::duration harmless = 3ms;
constexpr detail::duration longest_outage = 90ms;
constexpr detail::duration longest_quiesce = 45ms;
constexpr detail::duration leave_of_absence = 90ms;

std::string names_of(const std::vector<player*>& side) {
  std::string all;
  for (const player* each : side)
    all += name_of(each->id()) + ", ";
  return all;
}

} // namespace

void episode::strike() {
  auto living = survivors();
  if (living.size() < 2)
    return;
  for (std::size_t i = living.size() - 1; i > 0; --i)
    std::swap(living[i], living[luck_.below(i + 1)]);
  player& victim = *living[0];
  const bool runs = victim.frozen_until <= time_.now();
  switch (luck_.below(9)) {
  case 0:
  case 1:
    return crash(victim);
  case 2:
    return freeze(victim);
  case 3:
    return cut({living[0]}, {living[1]});
  case 4: {
    const auto border = living.begin() + 1 + static_cast<int>(luck_.below(living.size() - 1));
    return cut({living.begin(), border}, {border, living.end()});
  }
  case 5:
    if (runs) {
      note("leaves", name_of(victim.id()));
      victim.leave();
    }
    return;
  case 6:
    return apply(std::nullopt);
  default:
    if (runs && !victim.quiesced) {
      const auto span = luck_.up_to(longest_quiesce);
      note("quiesces", name_of(victim.id()) + " for us " + std::to_string(span / 1us));
      victim.quiesce(leave_of_absence);
      after(span, [&victim] { victim.crashed ? void() : victim.resume(); });
    }
  }
}

void episode::crash(player& victim) {
  note("crashes", name_of(victim.id()));
  victim.crashed = victim.exposed = true;
  network_.crash(victim.place());
  if (!luck_.one_in(3))
    after(luck_.up_to(20ms), [this, &victim] { apply(victim.id().rank.value()); });
}

void episode::freeze(player& victim) {
  const auto span = luck_.up_to(luck_.one_in(3) ? harmless : longest_outage);
  note("freezes", name_of(victim.id()) + " for us " + std::to_string(span / 1us));
  victim.exposed |= span > harmless;
  victim.frozen_until = std::max(victim.frozen_until, time_.now() + span);
  after(span, [] {});
}

void episode::cut(const std::vector<player*>& one_side, const std::vector<player*>& other_side) {
  const auto span = luck_.up_to(luck_.one_in(3) ? harmless : longest_outage);
  note("cuts", names_of(one_side) + "from " + names_of(other_side) + "for us " +
                   std::to_string(span / 1us));
  partitioned_ |= span > harmless;
  for (player* a : one_side) {
    for (player* b : other_side) {
      a->exposed |= span > harmless;
      b->exposed |= span > harmless;
      network_.cut(a->place(), b->place());
      after(span, [this, a, b] { network_.heal(a->place(), b->place()); });
    }
  }
}

void episode::apply(std::optional<int> rank) {
  note("applications", rank ? "for rank " + std::to_string(*rank) : "for any rank");
  detail::applicant::leads leads;
  for (player& each : players_)
    if (!each.crashed)
      leads.routes.push_back({"sim", std::to_string(number_of(each.place()))});
  // Its ID is not known yet, so it gets a place that no ID has.
  ++applications_;
  const auto place = detail::process_at(rank.value_or(100 + applications_), 1000 + applications_);
  newcomer& made = newcomers_.emplace_back(
      newcomer{values_, place, detail::engine::make(time_, {}).value(), nullptr});
  made.values.rank = rank.value_or(detail::config::any_rank);
  std::vector<std::unique_ptr<detail::transport>> ways;
  ways.push_back(network_.open(*made.context->loop, place));
  const auto home = "new" + std::to_string(applications_);
  made.asking = detail::applicant::make({.owner = *made.context->loop,
                                         .values = made.values,
                                         .secret = "secret",
                                         .transports = std::move(ways),
                                         .host = detail::host_id_of(home),
                                         .host_name = home,
                                         .look = [leads] { return leads; }});
}

} // namespace tutti::test
