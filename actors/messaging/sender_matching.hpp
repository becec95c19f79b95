#pragma once

#include "actors/messaging/rendezvous/rendezvous_sender.hpp"

namespace tutti::detail {

/// Matches the backlog of a sender without credit against the receives that the peer forwards, so
/// that a receive gets its message although older ones have used up the credit. A match is sent as
/// an `offer`.
///
/// A receive may be gone by the time its offer arrives. So one offer is out at a time, and the send
/// and the receive keep their places until the answer. No indexed send fits an indexed receive.
///
/// Receives come in pages. If more than a page of them fit no send, they are forgotten. A later
/// send may fit one of those, so the pages then start again, once all that were due have been seen.
class sender_matching {
public:
  sender_matching(linked_list<operation>& backlog, frame_writer& writer,
                  rendezvous_sender& rendezvous, flush_tracker& flushes)
      : backlog_(backlog), writer_(writer), rendezvous_(rendezvous), flushes_(flushes) {}
  ~sender_matching();

  void on_receive_posted(std::uint64_t id, envelope filter);
  void on_receive_gone(std::uint64_t id);

  /// False once the peer has forwarded more than it was asked for.
  bool is_within_bounds() const { return receives_by_id_.size() <= 2 * receives_per_page; }

  void on_page_end(unforwarded_receives rest) { rest_ = rest; }

  enum class wanted_page : std::uint8_t { none, next, first };

  /// Call it when `match_some` has nothing left to do. `sends` counts all that joined the backlog.
  wanted_page turn_page(std::uint64_t sends);

  /// Returns false if no offer is out.
  bool on_answer(bool taken);

  /// Looks for the next offer. Returns whether it stopped only to keep the step short.
  bool match_some();

  bool awaits_answer() const { return offered_to_.has_value(); }

  /// The indexed sends are older than those left in the backlog.
  operation* oldest_indexed();

  /// Visits the indexed sends.
  void for_each(function_ref<void(operation&)> visit);
  std::size_t indexed() { return sends_.all().size(); }

  /// Takes a send out of the backlog or the index, whichever has it.
  void leave_backlog(operation& op);

  /// Null if no send is on offer.
  const operation* offered() const { return offered_; }

  /// Interrupts the send that is on offer.
  void interrupt(operation& op, interruption why);

  /// Takes back the send that is on offer, if any, and sends the peer nothing.
  void drop_offer();

private:
  struct forwarded_receive : pooled, posted_entry {
    bool indexed = false;
  };

  struct indexed_send : pooled, waiting_entry {
    operation* op = nullptr;
  };

  /// How things stood when receives were first forgotten since the first page.
  struct forgetting {
    std::uint64_t sends;
    std::uint64_t newest_receive;
  };

  void forget_receives();
  void offer(operation& op, std::uint64_t receive_id);
  void index(operation& op);

  linked_list<operation>& backlog_;
  frame_writer& writer_;
  rendezvous_sender& rendezvous_;
  flush_tracker& flushes_;
  linked_list<forwarded_receive> new_receives_;
  /// Owns the forwarded receives.
  pointer_map<std::uint64_t, forwarded_receive> receives_by_id_;
  posted_index receives_;
  waiting_index sends_;
  /// What the last page has left out. Empty while a page is under way.
  std::optional<unforwarded_receives> rest_;
  std::optional<forgetting> forgot_;
  std::optional<std::uint64_t> offered_to_;
  /// The send that is on offer, or null if it has ended since.
  operation* offered_ = nullptr;
  bool cancel_offered_ = false;
};

} // namespace tutti::detail
