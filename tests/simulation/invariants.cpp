// What must hold in a random job.

#include "simulation/random_job.hpp"

namespace tutti::test {

namespace {

std::string listed(const std::vector<process>& members) {
  std::string all;
  for (const process each : members)
    all += " (" + name_of(each) + ")";
  return all;
}

bool counts_in(const sim_process& one, const sim_process& other) {
  return std::ranges::count(one.members(), other.id()) == 1;
}

} // namespace

/// Lets the applications finish, and says what has yet to settle.
std::string random_job::unsettled() {
  const auto living = survivors();
  for (sim_process& each : processes_)
    if (!each.crashed)
      each.finish_recovery();
  for (sim_process* one : living)
    for (sim_process* other : living)
      if (one != other && counts_in(*one, *other) && counts_in(*other, *one))
        one->with(other->id()).catch_up_with(other->with(one->id()));
  for (const sim_process* one : living) {
    if (!one->holds_a_lease())
      return name_of(one->id()) + " has no lease";
    std::vector<process> alike;
    for (const sim_process* other : living)
      if (other->members() == one->members())
        alike.push_back(other->id());
    std::ranges::sort(alike);
    if (alike != one->members())
      return name_of(one->id()) + " has the members" + listed(one->members()) +
             ", but those who survive and agree are" + listed(alike);
  }
  for (const sim_process& each : processes_) {
    if (!each.crashed && !each.idle())
      return name_of(each.id()) + " hangs in" + each.operations().open();
    if (!each.crashed && each.leaving && !each.core().stopped())
      return name_of(each.id()) + " does not stop";
  }
  return "";
}

// The senders share the pool, and what a dead one has sent stays there.
void random_job::check_budgets() {
  const auto share = values_.slab_size.value() / values_.size;
  for (const sim_process* each : survivors()) {
    const auto held =
        std::get<std::uint64_t>(each->core().pool_actor().state().at("unexpected_bytes"));
    EXPECT_LE(held, share * processes_.size()) << name_of(each->id()) << " is over its budget";
    if (held > share / 2)
      ++counts_.events["full pools"];
  }
}

// Two sides are processes of which one counts the other as dead. Not even a frozen process may
// still hold a lease then.
void random_job::check_leases() {
  if (!values_.require_majority || lease_breached_)
    return;
  for (const sim_process& holder : processes_) {
    if (holder.crashed || !holder.holds_a_lease())
      continue;
    for (const sim_process& other : processes_) {
      if (other.core().peers().state_of(holder.core().self()) != detail::member_state::died)
        continue;
      lease_breached_ = true;
      ADD_FAILURE() << "two sides hold leases: at " << time_.now().time_since_epoch().count() / 1000
                    << " us " << name_of(holder.id()) << " has one, but " << name_of(other.id())
                    << " goes on without it";
      return;
    }
  }
}

void random_job::check_views() {
  std::map<std::uint64_t, std::vector<process>> by_number;
  for (const sim_process& each : processes_) {
    for (const membership_view& agreed : each.views()) {
      ++counts_.events["views"];
      const auto& first = by_number.try_emplace(agreed.number, agreed.members).first->second;
      EXPECT_TRUE(!values_.require_majority || first == agreed.members)
          << "view " << agreed.number << " is both" << listed(first) << " and"
          << listed(agreed.members);
    }
  }
}

// The processes that no fault has touched have sound links to each other. Newcomers, and those who
// have quiesced or left, may have had no vote when it was needed.
void random_job::check_expulsions() {
  const fault_log::group blamed = faults_.blamed(values_.require_majority);
  const bool undisturbed =
      blamed.empty() && std::ranges::none_of(processes_, &sim_process::leaving);
  std::vector<const sim_process*> sound;
  for (const sim_process& each : processes_)
    if (!blamed.contains(&each) && !each.leaving &&
        (undisturbed || (each.is_initial() && !each.has_quiesced)))
      sound.push_back(&each);
  const std::size_t all = values_.size + join_attempts_;
  const bool majority = blamed.empty() || !values_.require_majority || 2 * sound.size() > all ||
                        (2 * sound.size() == all && sound.front()->id() == process{0, 0});
  if (!majority)
    return;
  counts_.events["majorities that had to go on"] += blamed.empty() ? 0 : 1;
  for (const sim_process* each : sound)
    EXPECT_TRUE(each->survives()) << name_of(each->id())
                                  << " has sound links to a majority, but is expelled: "
                                  << each->core().why_stopped().cause;
}

void random_job::check_outcome() {
  check_views();
  check_expulsions();
  const auto living = survivors();
  for (const sim_process& each : processes_) {
    if (each.core().expelled())
      note("expulsions", name_of(each.id()) + ": " + each.core().why_stopped().cause);
    if (!each.crashed)
      each.check_order();
    if (each.remote())
      counts_.events["remote requests"] += each.remote()->answers();
  }
  for (sim_process* one : living) {
    EXPECT_EQ(listed(one->view()), listed(one->members())) << name_of(one->id());
    if (const auto& work = one->recovery()) {
      EXPECT_EQ(work->outcomes().size(), recovery_loop::rounds)
          << name_of(one->id()) << work->describe();
      counts_.events["recoveries"] += std::ranges::count_if(
          work->outcomes(), [](const auto& each) { return each.agreed != agreement{1}; });
    }
    for (sim_process* other : living)
      if (one != other)
        check_pair(*one, *other);
  }
}

// Every survivor can still read every key, and none has had a call fail.
void random_job::check_entities() {
  check_expulsions();
  const auto living = survivors();
  const auto before = ledger_.answers;
  for (sim_process* each : living)
    for (std::size_t key = 0; key < entity_traffic::keys; ++key)
      each->entities()->call(key, false);
  for (int i = 0; i < 1000 && !std::ranges::all_of(living, &sim_process::idle); ++i)
    step(std::chrono::microseconds{250});
  EXPECT_EQ(ledger_.answers - before, living.size() * entity_traffic::keys);
  for (sim_process* each : living)
    EXPECT_EQ(each->entities()->failure(), "") << name_of(each->id());
  counts_.events["activations"] += ledger_.activations;
  counts_.events["answers"] += ledger_.answers;
  counts_.events["fenced owners"] += ledger_.fenced;
  counts_.events["expulsions"] += std::ranges::count_if(
      processes_, [](const sim_process& each) { return each.core().expelled(); });
}

void random_job::check_pair(sim_process& one, sim_process& other) {
  if (counts_in(one, other)) {
    one.with(other.id()).check_complete(other.with(one.id()));
    if (one.remote())
      one.remote()->check_complete(other.id());
    if (one.recovery() && other.recovery()) {
      EXPECT_EQ(one.recovery()->describe(), other.recovery()->describe())
          << name_of(one.id()) << " and " << name_of(other.id()) << " did not agree";
    }
    return;
  }
  ++counts_.events["pairs split"];
  EXPECT_FALSE(faults_.blamed(false).empty())
      << name_of(one.id()) << " and " << name_of(other.id()) << " have parted for no reason";
  EXPECT_FALSE(values_.require_majority)
      << name_of(one.id()) << " and " << name_of(other.id()) << " go on apart";
}

} // namespace tutti::test
