#pragma once

#include "actors/node/start_node.hpp"
#include "simulation/sim_process.hpp"
#include "transports/sim/sim.hpp"

#include <algorithm>
#include <list>
#include <set>

namespace tutti::test {

/// The faults that have struck a job, and who may be expelled for them.
class fault_log {
public:
  using group = std::set<const sim_process*>;

  struct fault {
    /// For how long it may keep a lease from being renewed.
    detail::duration outage;
    /// Those whose links it has touched, or that it has struck themselves.
    group touched;
    /// Those that may go if it is the only fault, and a majority decides.
    group culprits;
  };

  /// Outages do no harm while they add up to `tolerated` at most, and each that is `brief` does
  /// none in any case.
  fault_log(detail::duration tolerated, detail::duration brief)
      : tolerated_(tolerated), brief_(brief) {}

  void add(fault struck) { faults_.push_back(std::move(struck)); }

  /// Those that may be expelled. The others have sound links to each other.
  group blamed(bool by_a_majority) const {
    detail::duration total{};
    for (const fault& each : faults_)
      total += each.outage + brief_;
    group all;
    for (const fault& each : faults_)
      if (const group& those = by_a_majority && faults_.size() == 1 ? each.culprits : each.touched;
          total > tolerated_ && each.outage > brief_)
        all.insert(those.begin(), those.end());
    return all;
  }

private:
  detail::duration tolerated_;
  detail::duration brief_;
  std::vector<fault> faults_;
};

/// What has happened, to show that the seeds reach what they are meant to.
struct job_counts {
  std::map<std::string, std::uint64_t> events;
  /// A digest of how each operation ended.
  std::uint64_t history = 0;
};

/// One seed's job: a phase of random traffic and faults, a quiet phase in which everything must
/// end, and the checks. Every breach is a GoogleTest failure.
class random_job {
public:
  struct options {
    /// Prints each fault as it strikes.
    bool narrate = false;
    /// Has every process declare a peer dead that it has not heard for `liveness_timeout`. That
    /// is unsound, and shows what the checks catch.
    bool one_verdict_for_all = false;
    /// Makes bad links of one process the only fault.
    bool only_bad_links = false;
    /// Has the processes run a service of entities, and nothing else.
    bool entities = false;
  };

  random_job(std::uint64_t seed, std::shared_ptr<caf::actor_system> system, job_counts& counts,
             options chosen);
  random_job(const random_job&) = delete;
  random_job& operator=(const random_job&) = delete;
  ~random_job();

  void run();

private:
  /// A process that is not in the job yet.
  struct newcomer {
    detail::config values;
    detail::process_id place;
    std::shared_ptr<detail::progress_engine> progress;
    std::unique_ptr<detail::join_client> asking;
  };

  void start_initial_ranks();
  sim_process& add_process(detail::process_id place, const sim_process::maker& make);
  void step(detail::duration elapsed);
  void declare_the_silent_dead(sim_process& observer);
  void after(detail::duration delay, std::function<void()> event);
  void note(const std::string& event, const std::string& detail = "");
  std::vector<sim_process*> survivors();

  // In `faults.cpp`.
  void inject_fault();
  detail::duration random_outage();
  void end_process(sim_process& victim);
  bool alone_on_its_host(const sim_process& one) const;
  void leave(sim_process& leaver);
  void freeze(sim_process& victim);
  void starve(sim_process& victim);
  bool cut(const std::vector<sim_process*>& one_side, const std::vector<sim_process*>& other_side,
           detail::duration span);
  void spoil_links(sim_process& victim, std::vector<sim_process*> others);
  void partition(const std::vector<sim_process*>& living);
  void reset(sim_process& victim, const std::vector<sim_process*>& living);
  void start_joining(std::optional<int> rank);

  // In `invariants.cpp`.
  std::string unsettled();
  void check_budgets();
  void check_leases();
  void check_views();
  void check_expulsions();
  void check_outcome();
  void check_entities();
  void check_pair(sim_process& one, sim_process& other);

  static constexpr detail::duration liveness = std::chrono::milliseconds{32};
  /// A frame here may take a sixth of a beat, so making a connection again uses up much of a lease.
  static constexpr detail::duration tolerated = std::chrono::milliseconds{28};
  static constexpr detail::duration brief = std::chrono::milliseconds{3};

  seeded_random random_;
  std::shared_ptr<caf::actor_system> system_;
  job_counts& counts_;
  options options_;
  /// Whether each process has an actor system of its own, with remote actors.
  bool with_actors_ = random_.one_in(6) || options_.entities;
  entity_ledger ledger_;
  detail::manual_clock time_;
  detail::sim::network network_;
  detail::config values_;
  std::multimap<detail::time_point, std::function<void()>> events_;
  std::list<sim_process> processes_;
  std::list<newcomer> newcomers_;
  std::uint32_t join_attempts_ = 0;
  fault_log faults_{tolerated, brief};
  bool lease_breached_ = false;
  bool ending_ = false;
};

} // namespace tutti::test
