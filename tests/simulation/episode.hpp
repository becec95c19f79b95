#pragma once

#include "actors/node/joining.hpp"
#include "simulation/harm.hpp"
#include "simulation/player.hpp"
#include "transports/sim/sim.hpp"

#include <list>

namespace tutti::test {

/// What has happened, to show that the seeds reach what they are meant to.
struct episode_counts {
  std::map<std::string, std::uint64_t> events;
  /// A digest of how each operation ended.
  std::uint64_t history = 0;
};

/// One seed's job: a storm of traffic and faults, a calm in which all must end, and the checks.
/// Every breach is a GoogleTest failure.
class episode {
public:
  struct options {
    /// Prints each fault as it strikes.
    bool narrate = false;
    /// Has every process declare a peer dead that it has not heard for `liveness_timeout`. That
    /// is unsound, and shows what the checks catch.
    bool one_verdict_for_all = false;
    /// Makes bad links of one process the only fault.
    bool only_bad_links = false;
  };

  episode(std::uint64_t seed, std::shared_ptr<caf::actor_system> system, episode_counts& counts,
          options chosen);
  episode(const episode&) = delete;
  episode& operator=(const episode&) = delete;
  ~episode();

  void run();

private:
  /// A process that is not in the job yet.
  struct newcomer {
    detail::config values;
    detail::process_id place;
    std::shared_ptr<detail::engine> context;
    std::unique_ptr<detail::join_client> asking;
  };

  void found();
  player& add_player(detail::process_id place, const player::maker& make);
  void step(detail::duration elapsed);
  void declare_the_silent_dead(player& judge);
  void after(detail::duration delay, std::function<void()> event);
  void note(const std::string& event, const std::string& detail = "");
  std::vector<player*> survivors();

  // In `faults.cpp`.
  void strike();
  detail::duration random_outage();
  void end_process(player& victim);
  bool alone_on_its_host(const player& one) const;
  void leave(player& leaver);
  void freeze(player& victim);
  void starve(player& victim);
  bool cut(const std::vector<player*>& one_side, const std::vector<player*>& other_side,
           detail::duration span);
  void spoil_links(player& victim, std::vector<player*> others);
  void partition(const std::vector<player*>& living);
  void reset(player& victim, const std::vector<player*>& living);
  void apply(std::optional<int> rank);

  // In `verdict.cpp`.
  std::string unrest();
  void check_budgets();
  void check_leases();
  void check_views();
  void check_expulsions();
  void check_outcome();
  void check_pair(player& one, player& other);

  static constexpr detail::duration liveness = std::chrono::milliseconds{32};
  /// A frame here may take a sixth of a beat, so making a connection again uses up much of a lease.
  static constexpr detail::duration tolerated = std::chrono::milliseconds{28};
  static constexpr detail::duration brief = std::chrono::milliseconds{3};

  dice luck_;
  std::shared_ptr<caf::actor_system> system_;
  episode_counts& counts_;
  options options_;
  /// Whether each process has an actor system of its own, with remote actors.
  bool with_actors_ = luck_.one_in(6);
  detail::manual_clock time_;
  detail::sim::network network_;
  detail::config values_;
  std::multimap<detail::time_point, std::function<void()>> agenda_;
  std::list<player> players_;
  std::list<newcomer> newcomers_;
  std::uint32_t applications_ = 0;
  harm harm_{tolerated, brief};
  bool lease_breached_ = false;
  bool ending_ = false;
};

} // namespace tutti::test
