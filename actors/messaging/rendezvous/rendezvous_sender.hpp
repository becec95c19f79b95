#pragma once

#include "actors/messaging/frames/flush_tracker.hpp"
#include "runtime/base/pointer_map.hpp"

namespace tutti::detail {

/// The sender's half of the rendezvous protocol: keeps each send from its request to send until the
/// receiver asks for the data, and then streams that or helps to copy it.
class rendezvous_sender {
public:
  /// It counts its sends in `to_all_peers` too.
  rendezvous_sender(frame_writer& writer, flush_tracker& flushes, std::size_t& to_all_peers)
      : writer_(writer), flushes_(flushes), to_all_peers_(to_all_peers) {}

  /// Keeps a send, and returns the request to send for it.
  request_to_send add(operation& op);
  std::uint64_t next_id() const { return last_id_ + 1; }

  /// Undoes `add`, for an offer that was declined.
  void forget(operation& op) { take(op.id); }

  // These two return false if the frame breaks the protocol.
  bool on_clear_to_send(const frame& arrived);
  bool on_single_copy(const frame& arrived);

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

  /// Invalidates what the peer reads from our buffers from now on. It comes before `fail_all`.
  void retract_silently();
  void fail_all(const fault& why);

  /// Publishes the retractions that were made while there was no channel.
  void on_new_channel();

  /// Visits every send that is kept here.
  void for_each(function_ref<void(operation&)> visit);

  std::size_t under_way() const { return sends_.size(); }
  std::uint64_t bytes_copied() const { return bytes_copied_; }

private:
  // Both name their send by ID, so a send that ends early need not search for them.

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

  operation* take(std::uint64_t id) {
    operation* const taken = sends_.take(id);
    to_all_peers_ -= taken != nullptr ? 1 : 0;
    return taken;
  }

  void send_fragment(stream& next, operation& op);
  std::uint64_t expose_for_single_copy(const region& data);
  void count_retraction();
  void fail(operation& op, const fault& why);

  frame_writer& writer_;
  flush_tracker& flushes_;
  std::size_t& to_all_peers_;
  pointer_map<std::uint64_t, operation> sends_;
  owning_list<stream> streams_;
  owning_list<copy> copies_;
  std::uint64_t last_id_ = 0;
  std::uint64_t waiting_retractions_ = 0;
  std::uint64_t bytes_copied_ = 0;
};

} // namespace tutti::detail
