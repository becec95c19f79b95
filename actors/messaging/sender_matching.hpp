#pragma once

#include "actors/messaging/bulk_sender.hpp"

namespace tutti::detail {

/// Matches a starved sender's backlog against the receives that the peer forwards, so that a
/// receive gets its message although older ones have used up the credit.
///
/// A receive may be gone by the time its offer arrives. So one offer is out at a time, and both
/// parties to it keep their places until the answer. No indexed send fits an indexed receive.
class sender_matching {
public:
  sender_matching(linked_list<operation>& backlog, outbox& wire, bulk_sender& bulk,
                  flush_tracker& book)
      : backlog_(backlog), wire_(wire), bulk_(bulk), book_(book) {}
  sender_matching(const sender_matching&) = delete;
  sender_matching& operator=(const sender_matching&) = delete;
  ~sender_matching();

  void on_want(std::uint64_t id, envelope filter);
  void on_unwant(std::uint64_t id);

  /// Returns false if no offer is out.
  bool on_answer(bool taken);

  /// Looks for the next offer. Returns whether it stopped only to keep the step short.
  bool match_some();

  bool awaits_answer() const { return awaited_want_.has_value(); }

  /// The indexed sends are older than those left in the backlog.
  operation* oldest_indexed();

  /// Those that are indexed.
  void for_each(function_ref<void(operation&)> visit);
  std::size_t indexed() { return sends_.all().size(); }
  void unindex(operation& op);

  /// Null if no send is on offer.
  const operation* offered() const { return offered_; }

  /// For the send that is on offer.
  void interrupt(operation& op, interruption why);

  /// Takes back the send that is on offer, if one is, without a word to the peer.
  void drop_offer();

private:
  struct want : pooled, posted_entry {
    bool indexed = false;
  };

  struct indexed_send : pooled, waiting_entry {
    operation* op = nullptr;
  };

  void offer(operation& op, std::uint64_t want_id);
  void index(operation& op);
  void leave_backlog(operation& op);

  linked_list<operation>& backlog_;
  outbox& wire_;
  bulk_sender& bulk_;
  flush_tracker& book_;
  linked_list<want> new_wants_;
  /// Owns them.
  flat_map<std::uint64_t, want> wants_by_id_;
  posted_index wants_;
  waiting_index sends_;
  std::optional<std::uint64_t> awaited_want_;
  /// Null if it has ended since.
  operation* offered_ = nullptr;
  bool cancel_offered_ = false;
};

} // namespace tutti::detail
