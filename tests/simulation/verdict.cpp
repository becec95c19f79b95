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

void episode::check_outcome() {
  const auto living = survivors();
  for (const player& each : players_) {
    if (each.core().expelled())
      note("expulsions", name_of(each.id()) + ": " + each.core().why_stopped().cause);
    if (!each.crashed)
      each.check_order();
    if (!each.exposed && !values_.require_majority) {
      EXPECT_TRUE(each.survives())
          << name_of(each.id()) << " came to no harm, but " << each.core().why_stopped().cause;
    }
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
    if (one.teamwork() && other.teamwork()) {
      EXPECT_EQ(one.teamwork()->story(), other.teamwork()->story())
          << name_of(one.id()) << " and " << name_of(other.id()) << " did not agree";
    }
    return;
  }
  ++counts_.events["pairs split"];
  EXPECT_TRUE(one.exposed || other.exposed)
      << name_of(one.id()) << " and " << name_of(other.id()) << " have parted for no reason";
  EXPECT_FALSE(values_.require_majority && applications_ == 0)
      << name_of(one.id()) << " and " << name_of(other.id()) << " go on apart";
}

} // namespace tutti::test
