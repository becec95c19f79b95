// What must hold in an episode.

#include "simulation/episode.hpp"

namespace tutti::test {

namespace {

std::string listed(const std::vector<process>& members) {
  std::string all;
  for (const process each : members)
    all += " (" + name_of(each) + ")";
  return all;
}

bool counts_in(const player& one, const player& other) {
  return std::ranges::count(one.members(), other.id()) == 1;
}

} // namespace

/// Lets the applications finish, and says what has yet to settle.
std::string episode::unrest() {
  const auto living = survivors();
  for (player& each : players_)
    if (!each.crashed)
      each.finish_teamwork();
  for (player* one : living)
    for (player* other : living)
      if (one != other && counts_in(*one, *other) && counts_in(*other, *one))
        one->with(other->id()).catch_up_with(other->with(one->id()));
  for (const player* one : living) {
    if (!one->holds_a_lease())
      return name_of(one->id()) + " has no lease";
    std::vector<process> alike;
    for (const player* other : living)
      if (other->members() == one->members())
        alike.push_back(other->id());
    std::ranges::sort(alike);
    if (alike != one->members())
      return name_of(one->id()) + " has the members" + listed(one->members()) +
             ", but those who survive and agree are" + listed(alike);
  }
  for (const player& each : players_) {
    if (!each.crashed && !each.idle())
      return name_of(each.id()) + " hangs in" + each.operations().open();
    if (!each.crashed && each.leaving && !each.core().stopped())
      return name_of(each.id()) + " does not stop";
  }
  return "";
}

// Each sender has a share of the pool, and what a dead one has sent stays there.
void episode::check_budgets() {
  const auto share = values_.slab_size.value() / values_.size;
  for (const player* each : survivors()) {
    const auto held =
        std::get<std::uint64_t>(each->core().pool_actor().state().at("unexpected_bytes"));
    EXPECT_LE(held, share * players_.size()) << name_of(each->id()) << " is over its budget";
    if (held > share / 2)
      ++counts_.events["full pools"];
  }
}

// Two sides are processes of which one counts the other as dead. Not even a frozen process may
// still hold a lease then.
void episode::check_leases() {
  if (!values_.require_majority || lease_breached_)
    return;
  for (const player& holder : players_) {
    if (holder.crashed || !holder.holds_a_lease())
      continue;
    for (const player& other : players_) {
      if (other.core().peers().standing_of(holder.core().self()) != detail::standing::died)
        continue;
      lease_breached_ = true;
      ADD_FAILURE() << "two sides hold leases: at " << time_.now().time_since_epoch().count() / 1000
                    << " us " << name_of(holder.id()) << " has one, but " << name_of(other.id())
                    << " goes on without it";
      return;
    }
  }
}

void episode::check_views() {
  std::map<std::uint64_t, std::vector<process>> by_number;
  for (const player& each : players_) {
    for (const membership_view& agreed : each.views()) {
      ++counts_.events["views"];
      const auto& first = by_number.try_emplace(agreed.number, agreed.members).first->second;
      EXPECT_TRUE(!values_.require_majority || first == agreed.members)
          << "view " << agreed.number << " is both" << listed(first) << " and"
          << listed(agreed.members);
    }
  }
}

// Those who came to no harm have sound links to each other. Newcomers, and those who have quiesced
// or left, may have had no vote when it was needed.
void episode::check_expulsions() {
  const harm::group blamed = harm_.blamed(values_.require_majority);
  const bool undisturbed = blamed.empty() && std::ranges::none_of(players_, &player::leaving);
  std::vector<const player*> sound;
  for (const player& each : players_)
    if (!blamed.contains(&each) && !each.leaving &&
        (undisturbed || (each.teamwork() && !each.has_quiesced)))
      sound.push_back(&each);
  const std::size_t all = values_.size + applications_;
  const bool majority = blamed.empty() || !values_.require_majority || 2 * sound.size() > all ||
                        (2 * sound.size() == all && sound.front()->id() == process{0, 0});
  if (!majority)
    return;
  counts_.events["majorities that had to go on"] += blamed.empty() ? 0 : 1;
  for (const player* each : sound)
    EXPECT_TRUE(each->survives()) << name_of(each->id())
                                  << " has sound links to a majority, but is expelled: "
                                  << each->core().why_stopped().cause;
}

void episode::check_outcome() {
  check_views();
  check_expulsions();
  const auto living = survivors();
  for (const player& each : players_) {
    if (each.core().expelled())
      note("expulsions", name_of(each.id()) + ": " + each.core().why_stopped().cause);
    if (!each.crashed)
      each.check_order();
    if (each.remote())
      counts_.events["remote requests"] += each.remote()->answers();
  }
  for (player* one : living) {
    EXPECT_EQ(listed(one->view()), listed(one->members())) << name_of(one->id());
    if (const auto& work = one->teamwork()) {
      EXPECT_EQ(work->verdicts().size(), team::rounds) << name_of(one->id()) << work->story();
      counts_.events["recoveries"] += std::ranges::count_if(
          work->verdicts(), [](const auto& each) { return each.agreed != agreement{1}; });
    }
    for (player* other : living)
      if (one != other)
        check_pair(*one, *other);
  }
}

void episode::check_pair(player& one, player& other) {
  if (counts_in(one, other)) {
    one.with(other.id()).check_complete(other.with(one.id()));
    if (one.remote())
      one.remote()->check_complete(other.id());
    if (one.teamwork() && other.teamwork()) {
      EXPECT_EQ(one.teamwork()->story(), other.teamwork()->story())
          << name_of(one.id()) << " and " << name_of(other.id()) << " did not agree";
    }
    return;
  }
  ++counts_.events["pairs split"];
  EXPECT_FALSE(harm_.blamed(false).empty())
      << name_of(one.id()) << " and " << name_of(other.id()) << " have parted for no reason";
  EXPECT_FALSE(values_.require_majority)
      << name_of(one.id()) << " and " << name_of(other.id()) << " go on apart";
}

} // namespace tutti::test
