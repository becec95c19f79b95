#pragma once

#include "actors/core/pinned_actor.hpp"
#include "collectives/engine/provider.hpp"

namespace tutti::detail {

class message_stage;

/// Finds the provider for each call, and remembers the routes that they plan.
class router {
public:
  /// Asks the providers. Needs no progress lock.
  explicit router(communicator_actor& home);

  /// By falling priority. The flat provider needs no start, and is not among them.
  std::vector<bid>& bids() { return bids_; }
  void add(bid offer);

  /// Null if the settings leave no provider for the call.
  route* route_for(const collective& call) {
    if (latest_ == nullptr || latest_->shape != call.shape) [[unlikely]]
      latest_ = look_up(call);
    return latest_;
  }

  /// For the two fragments that admit a keyed call. Their data is their carry.
  const route& admission(collective::phase step);

  void report(state_report& out) const;

private:
  route* look_up(const collective& call);
  bool plan(const collective& call, route& way);
  message_stage& flat_stage();

  communicator_actor& home_;
  route* latest_ = nullptr;
  std::vector<bid> bids_;
  collective_set flat_serves_;
  std::uint64_t flat_served_ = 0;
  message_stage* flat_stage_ = nullptr;
  /// The most recently used first.
  std::list<route> routes_;
  std::array<route, 2> admission_;
  std::uint64_t routes_built_ = 0;
};

} // namespace tutti::detail
