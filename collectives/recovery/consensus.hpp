#pragma once

#include "collectives/recovery/notice.hpp"

#include <map>

namespace tutti::detail {

/// The agreement protocol of one rank of a communicator. It has no clock and no network of its own.
///
/// The ranks that have not gone form a tree, whose root has the lowest voter ID. In a round,
/// reports go up and are merged, the root's proposal goes down and each rank keeps it, consents go
/// up, and `decided` goes down. So nobody decides before all hold the proposal, and it does not
/// matter who goes afterwards: a new root proposes what it holds, if it holds anything.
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
    virtual void send(voter_id to, vote text) = 0;
    /// Asks for a call of `lose` when that rank has gone.
    virtual void watch(voter_id neighbour) = 0;
    /// Gives the outcome of the oldest undecided agreement of that series.
    virtual void on_decided(call_id series, const agreement_value& value) = 0;
  };

  consensus(voter_id self, voter_id count, client& user)
      : self_(self), user_(user), is_gone_(count) {}

  /// Queues an agreement behind the others of its series.
  void propose(call_id series, agreement_value ours);

  /// Returns false if the vote names a voter that does not exist.
  bool on_vote(voter_id from, const vote& text);

  void lose(std::span<const voter_id> voters);

  /// The voters that have gone, in the order in which we learnt of them.
  std::span<const voter_id> losses() const { return losses_; }
  bool has_gone(voter_id which) const { return is_gone_[which]; }

  /// Whether we have brought our part to the agreement that `text` is about, or to an earlier one
  /// with its key.
  bool takes_part_in(const vote& text) const;

  /// Whose vote the oldest agreement of that series needs next.
  std::vector<voter_id> awaited(call_id series) const;

  /// Whether the others count us as gone. Nothing is sent or decided after that.
  bool excluded() const { return is_gone_[self_]; }

private:
  enum class phase : std::uint8_t { gathering, reported, proposed, consented };

  struct series_state {
    std::uint32_t decided = 0;
    /// Our part in each undecided agreement. The fields below are about the first of them.
    std::vector<agreement_value> queue;
    std::optional<agreement_value> held;
    phase now{};
    agreement_value merged;
    /// The children whose report or consent has yet to come.
    std::vector<voter_id> awaited;
  };

  void build_tree();
  void begin_round(call_id series, series_state& at);
  void advance(call_id series, series_state& at);
  void take_step(voter_id from, const vote& text, series_state& at);
  void hold(call_id series, series_state& at, agreement_value value);
  void decide(call_id series, series_state& at, voter_id told_by);
  void send(voter_id to, vote::step what, call_id series, std::uint32_t number,
            agreement_value value = {});

  voter_id self_;
  client& user_;
  std::vector<bool> is_gone_;
  std::vector<voter_id> losses_;
  /// `losses_`, sorted.
  std::vector<voter_id> gone_;
  /// Empty until the tree is built. The root is its own parent.
  std::optional<voter_id> parent_;
  std::vector<voter_id> children_;
  std::map<call_id, series_state> series_;
};

} // namespace tutti::detail
