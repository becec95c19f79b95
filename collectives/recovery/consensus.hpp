#pragma once

#include "collectives/recovery/notice.hpp"

#include <map>

namespace tutti::detail {

/// The agreements of one rank of a communicator, with no clock and no network.
///
/// The ranks that have not gone form a tree, whose root has the lowest seat. In a round, reports go
/// up and are merged, the root's proposal goes down and each rank keeps it, consents go up, and
/// `decided` goes down. So nobody decides before all hold the proposal, and it does not matter who
/// goes afterwards: a new root proposes what it holds, if it holds anything.
///
/// Each vote lists those who have gone. A rank that learns of another begins a new round, with a
/// hello to its neighbours, and takes only votes that have the same list. Votes may come in any
/// order. Those for an agreement that we have not begun are dropped, as our hello fetches them.
class consensus {
public:
  /// None of these may call back.
  class client {
  public:
    virtual ~client() = default;
    virtual void send(seat to, vote text) = 0;
    /// Asks for a call of `lose` when that rank has gone.
    virtual void watch(seat neighbour) = 0;
    /// For the oldest undecided agreement of that series.
    virtual void on_decided(call_id series, const verdict& value) = 0;
  };

  consensus(seat self, seat count, client& user) : self_(self), user_(user), is_gone_(count) {}

  /// Queues an agreement behind the others of its series.
  void propose(call_id series, verdict ours);

  /// Returns false if it names a seat that there is not.
  bool on_vote(seat from, const vote& text);

  void lose(std::span<const seat> seats);

  /// In the order in which we learnt of them.
  std::span<const seat> losses() const { return losses_; }
  bool has_gone(seat which) const { return is_gone_[which]; }

  /// Whether we have brought our part to the agreement that `text` is about, or to an earlier one
  /// with its key.
  bool takes_part_in(const vote& text) const;

  /// Whose vote the oldest agreement of that series needs next.
  std::vector<seat> awaited(call_id series) const;

  /// Whether the others count us as gone. Nothing is sent or decided after that.
  bool excluded() const { return is_gone_[self_]; }

private:
  enum class phase : std::uint8_t { gathering, reported, proposed, consented };

  struct chain {
    std::uint32_t decided = 0;
    /// Our part in each agreement that is not decided. The rest is about the first.
    std::vector<verdict> queue;
    std::optional<verdict> held;
    phase now{};
    verdict merged;
    /// The children whose report or consent has yet to come.
    std::vector<seat> awaited;
  };

  void build_tree();
  void begin_round(call_id series, chain& at);
  void advance(call_id series, chain& at);
  void take_step(seat from, const vote& text, chain& at);
  void hold(call_id series, chain& at, verdict value);
  void decide(call_id series, chain& at, seat informant);
  void send(seat to, vote::step what, call_id series, std::uint32_t number, verdict value = {});

  seat self_;
  client& user_;
  std::vector<bool> is_gone_;
  std::vector<seat> losses_;
  /// The same, rising.
  std::vector<seat> gone_;
  /// The root is its own.
  std::optional<seat> parent_;
  std::vector<seat> children_;
  std::map<call_id, chain> chains_;
};

} // namespace tutti::detail
