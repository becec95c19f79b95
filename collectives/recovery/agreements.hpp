#pragma once

#include "collectives/engine/call_runner.hpp"
#include "collectives/recovery/consensus.hpp"
#include "collectives/recovery/departure_tracker.hpp"

#include <tutti/call_options.hpp>

namespace tutti::detail {

/// Runs a communicator's calls of `agree` and `shrink`, and those that ask who has gone. They use
/// notices and no collectives, so they still work after the collectives have failed.
class agreements final : public operation_owner, consensus::client {
public:
  agreements(call_runner& runner, notice_sender& sender, manager_services& manager);

  // Any thread may call these. Each returns an operation for `node_context::start`.
  operation* make_agree(std::uint64_t flags, const call_options& options);
  operation* make_shrink(std::shared_ptr<node_context> node_ref, const call_options& options);
  operation* make_lost_ranks(std::size_t at_least, bool only_dead);
  operation* make_until_gone(source_filter who);
  operation* make_abstain();

  void accept(operation& op) override;
  void interrupt(operation_ref op, interruption why) override;

  void on_vote(int from, const vote& text);
  void on_notice(int from, const notice& text) { departures_.on_notice(from, text); }
  void on_gone(int index);

  /// Another rank waits for a call that this one has not made. If this one abstains, it never will,
  /// and so it departs.
  void on_missed_call();

  /// Asks the node which ranks it knows to have gone.
  void collect_losses();

  bool has_gone(int index) const { return votes_.has_gone(voter_of(index)); }
  bool pending() const { return !calls_.empty(); }

  /// Whether any call could end with a loss.
  bool waits() const { return pending() || !loss_waits_.empty(); }

  /// Whether this rank will take part in no more agreements.
  bool closed() const { return closed_.has_value(); }

  /// Fails all calls, now and later.
  void close(const fault& why);

  void list_pending(pending_list& out) const;

private:
  struct call;

  void send(voter_id to, vote text) override;
  void watch(voter_id neighbour) override;
  void on_decided(call_id series, const agreement_value& value) override;

  void start(operation& op);
  /// Ends the request, but the other ranks still get this rank's contribution.
  void give_up(operation& op, interruption why);

  voter_id voter_of(int index) const;
  int index_of(voter_id place) const;
  void conclude_shrink(call& ours, const agreement_value& value);
  void follow_losses();
  std::vector<rank> list_lost(bool only_dead) const;

  call_runner& runner_;
  notice_sender& sender_;
  manager_services& manager_;
  /// The voter ID of our group's first rank.
  voter_id first_voter_;
  consensus votes_;
  /// The pending agreements. Those of one series are in the order of their calls.
  std::multimap<call_id, operation_ref> calls_;
  /// The calls of `lost_ranks` and `dead_ranks`.
  linked_list<operation> loss_waits_;
  departure_tracker departures_{runner_.ranks(), sender_};
  std::optional<fault> closed_;
};

} // namespace tutti::detail
