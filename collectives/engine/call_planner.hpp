#pragma once

#include "actors/core/pinned_actor.hpp"
#include "collectives/engine/provider.hpp"
#include "collectives/engine/route_cache.hpp"

namespace tutti::detail {

class call_runner;
class message_stage;

/// Chooses the provider for each call, and caches the routes that the providers plan.
class call_planner {
public:
  explicit call_planner(call_runner& runner) : runner_(runner) {}

  /// The collectives that the setting `providers` lets that provider serve here.
  collective_set allowed(provider_id who) const;

  /// Sorted by falling score. The flat provider needs no start, and is not among them.
  std::vector<scored_provider>& providers() { return providers_; }
  void add(scored_provider added);

  /// Says, before any call, that the first ones will go as messages.
  void expect_early_calls() { has_early_calls_ = true; }

  /// Whether a call like this one gives the same bits as messages as it does by the providers.
  bool has_same_bits_early(const call_arguments& call) const;

  /// Null if the settings leave no provider for the call.
  call_route* route_for(const call_arguments& call) {
    return latest_ != nullptr && latest_->shape == call.shape ? latest_ : find_or_plan(call);
  }

  /// The routes of the two fragments that admit a keyed call. Their data lies in their carry.
  const call_route& admission(collective::phase step);

  void report(state_report& out) const;

private:
  call_route* find_or_plan(const call_arguments& call);
  bool needs_standard_grouping(const call_arguments& call) const;
  bool build(const call_arguments& call, call_route& route);
  bool plan(const call_arguments& call, call_route& route);
  /// The flat provider: any call as one schedule of point-to-point messages among all ranks.
  void plan_flat(const call_arguments& call, call_route& route);
  message_stage& flat_stage();

  call_runner& runner_;
  call_route* latest_ = nullptr;
  std::vector<scored_provider> providers_;
  std::uint64_t flat_served_ = 0;
  bool has_early_calls_ = false;
  message_stage* flat_stage_ = nullptr;
  route_cache routes_;
  std::array<call_route, 2> admission_;
  std::map<const pipeline_stage*, std::array<std::uint64_t, lane_count>> turns_given_;
  std::uint64_t routes_built_ = 0;
};

} // namespace tutti::detail
