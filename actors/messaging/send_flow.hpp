#pragma once

#include "actors/messaging/sender_matching.hpp"

namespace tutti::detail {

struct message_tally {
  void add(std::uint64_t size) {
    ++messages;
    bytes += size;
  }

  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
};

/// The tagged sends of one traffic class to one peer, in order. It picks each one's protocol, and
/// keeps a backlog while there is no credit or no room.
class send_flow {
public:
  send_flow(traffic lane, credit initial, outbox& wire, bulk_sender& bulk, flush_tracker& book)
      : lane_(lane), credit_(initial), wire_(wire), bulk_(bulk), book_(book) {}

  /// Known once there is a channel.
  void set_eager_limit(std::uint64_t bytes) { eager_limit_ = bytes; }

  /// Returns false if the send has joined the backlog.
  bool start(operation& op);

  bool idle() const { return backlog_.empty() && !desk_; }

  /// Works on the backlog, and returns whether more could follow at once.
  bool pump();

  /// Handles `credit`, `want`, `unwant` and `offer_answer`. Returns false if it makes no sense.
  bool on_frame(const frame& arrived, process_id peer);

  /// For a send in the backlog.
  void interrupt(operation& op, interruption why);
  void fail_all(const fault& why);

  /// Those in the backlog.
  void for_each(function_ref<void(operation&)> visit);

  bool starved() const { return desk_ != nullptr; }

  /// Takes as long as the backlog is.
  std::uint64_t backlog() const { return backlog_.size() + (desk_ ? desk_->indexed() : 0); }

  std::uint64_t messages_sent() const { return eager_sent_ + rendezvous_.messages; }

  /// Those of eager messages follow from the credit that they have used.
  std::uint64_t bytes_sent() const {
    return granted_ - credit_.eager_bytes - eager_sent_ * credit::eager_cost(0) + rendezvous_.bytes;
  }

  std::uint64_t eager_sent() const { return eager_sent_; }
  std::uint64_t announced() const { return announced_; }
  std::uint64_t backlogged() const { return backlogged_; }
  std::uint64_t times_starved() const { return epoch_; }

private:
  bool may_go_eagerly(const operation& op) const;
  send_status send_eagerly(operation& op);
  bool try_send(operation& op);
  void await_departure(operation& op);
  bool start_slowly(operation& op);
  void leave_backlog(operation& op);
  operation* oldest();

  traffic lane_;
  /// Other traffic needs the whole word.
  std::uint64_t serial_bits_ = lane_ == traffic::user ? serial_bits : 0;
  credit credit_;
  std::uint64_t eager_limit_ = 0;
  outbox& wire_;
  bulk_sender& bulk_;
  flush_tracker& book_;
  linked_list<operation> backlog_;
  /// There only while we are starved.
  std::unique_ptr<sender_matching> desk_;
  /// Numbers the times that we were starved, to tell stale forwarded receives from current ones.
  std::uint64_t epoch_ = 0;
  std::uint64_t eager_sent_ = 0;
  std::uint64_t announced_ = 0;
  std::uint64_t backlogged_ = 0;
  /// All the eager credit that there has been.
  std::uint64_t granted_ = credit_.eager_bytes;
  /// Announced, or offered and taken.
  message_tally rendezvous_;
};

} // namespace tutti::detail
