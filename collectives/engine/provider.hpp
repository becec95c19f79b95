#pragma once

#include "collectives/engine/fragment.hpp"

namespace tutti::detail {

class communicator_actor;
class provider_life;

/// One way to carry out collectives, for one communicator.
///
/// Before the first call it is started on all ranks together: `introduce`, `create_group`,
/// `prepare`, `join`. If any of those fails anywhere, all ranks drop it. Then, or when the
/// communicator is freed, each calls `leave`, and afterwards rank 0 calls `release_group` if it had
/// created one.
class provider {
public:
  using bytes = std::vector<std::byte>;

  virtual ~provider() = default;

  virtual std::size_t card_size() const = 0;

  /// On each host's leader: fills in what rank 0 needs to know.
  virtual result<void> introduce(std::span<std::byte> card) = 0;

  /// On rank 0, with the leaders' cards one after the other. Returns the group's descriptor.
  virtual result<bytes> create_group(byte_view cards) = 0;

  /// For a start that takes time. Until it returns true, it is called again when its
  /// `life.allgather` has ended, or else when it has posted `provider_due` to the communicator.
  virtual bool prepare(provider_life& /*life*/) { return true; }

  /// Returns the collectives that this rank can take part in.
  virtual result<collective_set> join(byte_view descriptor) = 0;

  virtual void leave() = 0;
  virtual void release_group() {}

  /// Fills in the route for calls like this one, or declines. The answer must be the same on all
  /// ranks.
  virtual bool plan(const collective& call, route& way) = 0;
};

/// A provider's answer when a communicator is made. It rests only on facts that all ranks share.
struct bid {
  std::string name;
  /// The highest that serves a call gets it. Point-to-point messages have 0.
  int priority = 0;
  collective_set serves;
  std::unique_ptr<provider> by;
  std::uint64_t served = 0;
};

/// Who lives with whom.
struct hosts {
  hosts(const node_context& node, const rank_table& ranks);

  /// Each host's ranks, in order. The first is its leader, and the hosts go by their leaders.
  std::vector<std::vector<int>> ranks;
  /// For each rank, its place in `ranks`.
  std::vector<int> of;

  int count() const { return static_cast<int>(ranks.size()); }
  bool leads(int rank) const { return ranks[of[rank]].front() == rank; }
};

} // namespace tutti::detail
