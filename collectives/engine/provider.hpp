#pragma once

#include "actors/core/pinned_actor.hpp"
#include "collectives/engine/fragment.hpp"
#include "runtime/settings/config.hpp"

namespace tutti::detail {

/// What a provider may use while it prepares.
class setup_services {
public:
  virtual ~setup_services() = default;

  /// Starts an allgather in place. `prepare` is called again when it has ended.
  virtual void allgather(std::span<std::byte> parts) = 0;

  /// Posts a message that calls `prepare` again, unless an allgather is pending.
  virtual void prepare_again() = 0;
};

/// One way to carry out collectives, for one communicator.
///
/// Before the first call, all ranks start a provider together: `introduce`, `create_group`,
/// `prepare`, `join`. If any of those fails on any rank, all ranks drop the provider. Then, or when
/// the communicator is freed, each rank calls `leave`, and afterwards rank 0 calls `release_group`
/// if it had created a group.
class provider {
public:
  using bytes = std::vector<std::byte>;

  virtual ~provider() = default;

  virtual std::size_t record_size() const = 0;

  /// Runs on each host's leader, and fills in the record of what rank 0 needs to know.
  virtual result<void> introduce(std::span<std::byte> record) = 0;

  /// Runs on rank 0, with the leaders' records one after the other. Returns the group's descriptor.
  virtual result<bytes> create_group(byte_view records) = 0;

  /// For a start that takes time: until this returns true, `setup` calls it again when told to.
  virtual bool prepare(setup_services& /*setup*/) { return true; }

  /// Returns the collectives that this rank can take part in.
  virtual result<collective_set> join(byte_view descriptor) = 0;

  virtual void leave() = 0;
  virtual void release_group() {}

  /// Whether a reduction like this one gets the standard grouping. It may be asked before the
  /// start.
  virtual bool keeps_standard_grouping(const call_arguments& /*call*/) const { return false; }

  /// Fills in the route for calls like this one, or declines. All ranks must decide alike.
  virtual bool plan(const call_arguments& call, call_route& route) = 0;

  /// Adds to the communicator's counters.
  virtual void report(state_report& /*out*/) const {}
};

/// A provider that has accepted a communicator. Whether it does, and its score, rest only on facts
/// that all ranks share.
struct scored_provider {
  std::string name;
  /// The provider with the highest score that serves a call gets it. The flat provider has 0.
  int score = 0;
  collective_set serves;
  std::unique_ptr<provider> impl;
  std::uint64_t served = 0;
  /// On rank 0: whether it has a group to release.
  bool has_group = false;
};

/// Whether the result must have the bits that the standard grouping of the ranks gives.
inline bool must_reproduce(const config& values, const call_arguments& call) {
  return values.reproducible && call.how.order_matters();
}

} // namespace tutti::detail
