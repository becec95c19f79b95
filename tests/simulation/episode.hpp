#pragma once

#include "joining.hpp"
#include "sim.hpp"
#include "simulation/player.hpp"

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
  /// With `narrate`, it prints each fault as it strikes.
  episode(std::uint64_t seed, std::shared_ptr<caf::actor_system> system, episode_counts& counts,
          bool narrate);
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
    std::unique_ptr<detail::applicant> asking;
  };

  void found();
  void step(detail::duration elapsed);
  void after(detail::duration delay, std::function<void()> event);
  void note(const std::string& event, const std::string& detail = "");
  std::vector<player*> survivors();

  // In `faults.cpp`.
  void strike();
  void crash(player& victim);
  void freeze(player& victim);
  void cut(const std::vector<player*>& one_side, const std::vector<player*>& other_side);
  void apply(std::optional<int> rank);

  // In `verdict.cpp`.
  std::string unrest();
  void check_budgets();
  void check_outcome();
  void check_pair(player& one, player& other);

  static constexpr detail::duration liveness = std::chrono::milliseconds{32};

  dice luck_;
  std::shared_ptr<caf::actor_system> system_;
  episode_counts& counts_;
  bool narrate_;
  detail::manual_clock time_;
  detail::sim::network network_;
  detail::config values_;
  std::multimap<detail::time_point, std::function<void()>> agenda_;
  std::list<player> players_;
  std::list<newcomer> newcomers_;
  std::uint32_t applications_ = 0;
  bool partitioned_ = false;
};

} // namespace tutti::test
