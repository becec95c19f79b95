#pragma once

#include "collectives/engine/collective.hpp"
#include "collectives/recovery/absences.hpp"
#include "collectives/recovery/consensus.hpp"

#include <tutti/call_options.hpp>

namespace tutti::detail {

class communicator_actor;
class pending_list;

/// A communicator's calls of `agree` and `shrink`, and those that ask who has gone. They stay clear
/// of its collectives, and so work when those do not.
class agreements final : public operation_owner, consensus::client {
public:
  explicit agreements(communicator_actor& home);

  // Any thread may call these. Each returns an operation for `node_context::start`.
  operation* make_agree(std::uint64_t flags, const call_options& options);
  operation* make_shrink(std::shared_ptr<node_context> core, const call_options& options);
  operation* make_lost_ranks(std::size_t at_least);
  operation* make_dead_ranks(std::size_t at_least);
  operation* make_until_gone(source_filter who);
  operation* make_abstain();

  void accept(operation& op) override;
  void interrupt(operation_ref op, interruption why) override;

  void start(operation& op);

  /// The request ends, but the others still get what we brought.
  void give_up(operation& op, interruption why);

  void on_vote(int from, const vote& text);
  void on_notice(int from, const notice& text) { absences_.on_notice(from, text); }
  void on_gone(int index);

  /// Another rank waits for a call that this one has not made. If this one abstains, it never will,
  /// and so it departs.
  void on_missed_call();

  /// Looks whom the node knows to have gone.
  void take_stock();

  bool has_gone(int index) const { return votes_.has_gone(seat_of(index)); }
  bool pending() const { return !calls_.empty(); }

  /// Whether any call could end with a loss.
  bool waits() const { return pending() || !vigils_.empty(); }

  /// Whether this rank will take part in no more agreements.
  bool closed() const { return closed_.has_value(); }

  /// Fails all calls, now and later.
  void close(const fault& why);

  void list_pending(pending_list& out) const;

private:
  struct call;

  void send(seat to, vote text) override;
  void watch(seat neighbour) override;
  void on_decided(call_id series, const verdict& value) override;

  seat seat_of(int index) const;
  int index_of(seat place) const;
  void conclude_shrink(call& ours, const verdict& value);
  void follow_losses();
  std::vector<rank> list_lost(bool only_dead) const;

  communicator_actor& home_;
  /// That of our group's first rank.
  seat first_seat_;
  consensus votes_;
  /// Those of a series are in their order.
  std::multimap<call_id, operation_ref> calls_;
  /// The calls of `lost_ranks` and `dead_ranks`.
  linked_list<operation> vigils_;
  absences absences_{home_};
  std::optional<fault> closed_;
};

} // namespace tutti::detail
