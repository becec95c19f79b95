#pragma once

#include "actors/messaging/flush_tracker.hpp"
#include "runtime/base/flat_map.hpp"

namespace tutti::detail {

/// The sender's half of the rendezvous protocol: keeps announced messages until the receiver asks
/// for their data, and then streams it or helps to copy it.
class bulk_sender {
public:
  bulk_sender(outbox& wire, flush_tracker& book) : wire_(wire), book_(book) {}

  /// Takes charge of a send, and returns what to tell the receiver.
  request_to_send lend(operation& op);

  /// Undoes `lend`, for an offer that was not taken.
  void forget(operation& op) { lent_.take(op.id); }

  // These return false if the frame makes no sense.
  bool on_clear_to_send(const frame& arrived);
  bool on_share(const frame& arrived);

  void on_finished(std::uint64_t id);
  void on_failed(std::uint64_t id, const fault& why);

  bool streaming() const { return !streams_.empty(); }

  /// Sends a few fragments, and returns whether more could follow at once.
  bool pump();

  bool wants_to_copy() const { return !copies_.empty(); }
  void copy_chunk();

  void interrupt(operation& op, interruption why);

  /// Fails the sends that the peer, which is closing, has not matched.
  void fail_unmatched(const fault& why);

  /// Before all sends fail: stops the peer from trusting anything more that it reads of ours.
  void retract_silently();
  void fail_all(const fault& why);

  /// Counts the retractions that have waited for this line.
  void on_new_line();

  /// Those whose data is lent.
  void for_each(function_ref<void(operation&)> visit);

  std::size_t announced() const { return lent_.size(); }
  std::uint64_t bytes_copied() const { return bytes_copied_; }

private:
  // Both hold an id, so a send that ends early need not look for them.

  struct stream : pooled, list_member {
    stream(std::uint64_t of, clear_to_send_body asked) : id(of), rest(asked) {}
    std::uint64_t id;
    clear_to_send_body rest;
  };

  struct copy : pooled, list_member {
    copy(std::uint64_t of, shared_copy invitation) : id(of), plan(invitation) {}
    std::uint64_t id;
    shared_copy plan;
  };

  void send_fragment(stream& next, operation& op);
  void count_retraction();
  void fail(operation& op, const fault& why);

  outbox& wire_;
  flush_tracker& book_;
  flat_map<std::uint64_t, operation> lent_;
  owning_list<stream> streams_;
  owning_list<copy> copies_;
  std::uint64_t last_id_ = 0;
  std::uint64_t waiting_retractions_ = 0;
  std::uint64_t bytes_copied_ = 0;
};

} // namespace tutti::detail
