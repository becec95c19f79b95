#pragma once

#include "actors/messaging/credit/sender_credit.hpp"
#include "actors/messaging/sender_matching.hpp"

namespace tutti::detail {

struct message_counter {
  void add(std::uint64_t size) {
    ++messages;
    bytes += size;
  }

  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
};

/// A standard send whose caller waits for the endpoint's handler. If the message can leave at once,
/// it needs no operation, and cannot be recalled. Unless `taken` is set, nothing has been sent.
struct send_attempt {
  /// The same send as an operation. The caller owns the reference.
  operation* make_operation(node_context& node) const {
    auto* const op = new operation{node, operation_kind::send, traffic_class, address};
    op->word = word;
    op->data = data;
    return op;
  }

  envelope address;
  traffic traffic_class;
  std::uint64_t word;
  region data;
  bool taken = false;
  /// Set if the channel has taken the message but not sent it yet. The caller owns the reference.
  operation* unfinished = nullptr;
};

/// The tagged sends of one traffic class to one peer, in order. It chooses between the eager and
/// the rendezvous protocol, and keeps a backlog while there is no credit or the channel is full.
class send_queue {
public:
  send_queue(traffic traffic_class, credit initial, frame_writer& writer,
             rendezvous_sender& rendezvous, flush_tracker& flushes)
      : traffic_class_(traffic_class), credit_(initial), writer_(writer), rendezvous_(rendezvous),
        flushes_(flushes) {}

  /// Call it for each new channel, which may have a lower limit.
  void set_eager_limit(std::uint64_t bytes) {
    eager_limit_ = std::min(bytes, writer_.limits().max_packed);
    limit_in_parts_ = std::min(bytes, writer_.limits().max_continued);
  }

  /// Returns false if the send has joined the backlog.
  bool start(operation& op);

  /// Sends eagerly, if there is credit and no backlog. After `posted`, call `await_sent`.
  send_status try_at_once(const send_attempt& attempt);
  void await_sent(operation& op);

  bool idle() const { return usually(backlog_.empty()) && usually(!matching_); }

  /// Works on the backlog, and returns whether more could follow at once.
  bool pump();

  /// Handles `credit`, `loan`, `receive_posted`, `receive_gone`, `page_end` and `offer_answer`.
  /// Returns false if the frame breaks the protocol.
  bool on_frame(const frame& arrived, process_id peer);

  /// Interrupts a send in the backlog.
  void interrupt(operation& op, interruption why);
  void fail_all(const fault& why);

  /// Visits the sends in the backlog.
  void for_each(function_ref<void(operation&)> visit);

  /// Repays the borrowed credit that was not needed since the last call. Returns whether there is
  /// a loan or a refusal left to look at again.
  bool review_loan();

  bool awaits_loan() const { return credit_.awaits_loan(); }

  /// Whether the latest send had to wait for its receive only because the peer's pool is full.
  bool over_budget() const {
    return credit_.was_refused() &&
           (starved() || (messages_sent() == last_demoted_ && rendezvous_.under_way() != 0));
  }

  bool starved() const { return matching_ != nullptr; }

  /// Counts the backlog, in linear time.
  std::uint64_t backlog() const { return backlog_.size() + (matching_ ? matching_->indexed() : 0); }

  std::uint64_t messages_sent() const { return eager_sent_ + rendezvous_sent_.messages; }

  /// The bytes of eager messages are derived from their credit, which saves a counter.
  std::uint64_t bytes_sent() const {
    return credit_.eager_spent() - eager_sent_ * credit::eager_cost(0) + rendezvous_sent_.bytes;
  }

  std::uint64_t eager_sent() const { return eager_sent_; }
  std::uint64_t requests_sent() const { return requests_sent_; }
  std::uint64_t backlogged() const { return backlogged_; }
  std::uint64_t times_starved() const { return epoch_; }

private:
  bool suits_eager(const region& data) const;
  bool suits_eager(const operation& op) const;
  bool fits_eager(const region& data) const;
  bool fits_eager(const operation& op) const;
  void borrow(credit needed);
  send_status send_eager(operation& op);
  send_status send_eager(const envelope& to, std::uint64_t word, const region& data);
  bool fits_eager_synchronous(const operation& op) const;
  void count_eager(std::size_t size);
  bool send_eager_synchronous(operation& op);
  bool try_send(operation& op);
  bool start_slow(operation& op);
  bool match_backlog();
  void leave_backlog(operation& op);
  operation* oldest();

  traffic traffic_class_;
  /// Only users' messages get a serial number, since other traffic needs the whole word.
  std::uint64_t serial_bits_ = traffic_class_ == traffic::user ? serial_bits : 0;
  sender_credit credit_;
  std::uint64_t eager_limit_ = 0;
  std::uint64_t limit_in_parts_ = 0;
  frame_writer& writer_;
  rendezvous_sender& rendezvous_;
  flush_tracker& flushes_;
  linked_list<operation> backlog_;
  /// Null unless the queue is starved, which means that it has a backlog and no credit.
  std::unique_ptr<sender_matching> matching_;
  /// Counts the requests for a first page, to recognise receives that were forwarded before the
  /// last.
  std::uint64_t epoch_ = 0;
  std::uint64_t eager_sent_ = 0;
  std::uint64_t requests_sent_ = 0;
  std::uint64_t backlogged_ = 0;
  /// `messages_sent()` after the last message that went by rendezvous for want of credit.
  std::uint64_t last_demoted_ = 0;
  /// Counts requests to send, and offers that were taken.
  message_counter rendezvous_sent_;
};

} // namespace tutti::detail
