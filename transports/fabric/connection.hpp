#pragma once

#include "transports/fabric/worker.hpp"
#include "transports/interface/reorder_buffer.hpp"

#include <list>
#include <unordered_map>

namespace tutti::detail::fabric {

/// A large put that the peer has offered or lent, while it is being read.
struct incoming_put {
  /// The data as one rail sees it.
  struct source {
    std::uint16_t rail;
    std::unique_ptr<imported_memory> key;
    std::shared_ptr<const registration> local;
    int reads = 0;
    bool usable = true;
  };

  placement where;
  std::span<std::byte> place;
  loan lent;
  std::vector<source> sources;
  /// What no read has been started for, or must be read again. The next lies at the back.
  std::vector<std::span<std::byte>> unread;
  std::uint32_t failed_rails = 0;
};

/// A channel over a fabric. Its messages are numbered, since the libraries keep no order.
///
/// A large put is registered and offered to the peer, which reads it straight into place. Where the
/// library has a better rendezvous of its own, the put is lent through that. If either side cannot
/// register its buffer, the data goes in pieces, as does that of a shorter put.
class connection final : public channel, native_access, flushable, control_socket::listener {
public:
  /// Opens another socket to the same address.
  using redialer = std::function<result<tcp_stream>()>;

  /// `redial` is null for the accepting side.
  connection(worker& shared, tcp_stream socket, redialer redial);
  ~connection() override;

  send_status send_short(const frame_header& header, byte_view payload) override;
  send_status send_packed(const frame_header& header, std::size_t size, packer pack) override;
  send_status send_continuation(const frame_header& header, byte_view payload) override;
  send_status put(region_key key, std::uint64_t offset, byte_view data) override;
  void expose(const exposed_region& region) override { exposed_[region.key] = region.memory; }
  void conceal(region_key key) override { exposed_.erase(key); }
  bool is_landing(region_key key) const override;
  bool is_lent(std::uint64_t number) const override { return outgoing_.contains(number); }
  native_access* native() override { return transfers_ ? this : nullptr; }
  close_reason why_closed() const override { return why_closed_; }
  void abort() override { aborted_ = true; }
  std::size_t rails() const override {
    return phase_ == phase::calling ? 0 : std::popcount(rails_);
  }

  // -- For the worker -----------------------------------------------------------------------------

  void on_message(prefix head, byte_view body) {
    if (body.size() >= sizeof(frame_header) && order_.pass(head.mark)) [[likely]]
      return on_frame(body);
    on_unusual_message(head, body, nullptr);
  }

  /// Whether a message that comes before this one has yet to be delivered.
  bool awaits_earlier(prefix head) const {
    return comes_before(order_.next(), head.place()) && phase_ != phase::closed;
  }

  /// Counts a message that has come through the port, although it would fit in a ring.
  void count_small_message() {
    if (--until_busy_ == 0) [[unlikely]]
      on_busy();
  }

  void on_unusual_message(prefix head, byte_view body, loan&& data);
  void on_probe(std::size_t rail);
  void on_ended(task& op, const std::string& failure);

  /// The library has lost a message from an unknown sender. Compares counts with the peer, and
  /// closes with `cause` if the message was the peer's.
  void audit(const std::string& cause);

  /// Closes the channel, once the messages that have arrived are delivered.
  void on_failure(std::string cause);

  void drop_backlog();
  void on_disconnected(const std::string& cause);

  /// Retries, reports and closes. Returns whether anything happened.
  bool do_pending_work(int frames_left);

  /// Whether `do_pending_work` can do something now.
  bool has_work() const;

  /// Returns true if no work is pending. The caller then takes the channel off its busy list.
  bool leave_if_idle();

private:
  /// A put that still needs its caller's buffer. Its ID is the `posted()` that it has reached.
  struct outgoing_put {
    placement where;
    byte_view data;
    std::vector<std::shared_ptr<const registration>> keys;
  };

  struct early_message {
    message_kind kind;
    std::vector<std::byte> body;
    loan data;
  };

  static constexpr int most_sends = 32;

  /// So many small frames leave one by one between two polls. Further ones go in batches.
  static constexpr int longest_plain_burst = 8;

  /// A peer is busy if so many small messages come while this process stays awake.
  static constexpr int busy_after = 16;

  enum class phase : std::uint8_t { calling, open, draining, closed };

  // -- connection.cpp -----------------------------------------------------------------------------

  void on_frame(byte_view body) {
    frame_header header;
    byte_reader{body}.plain(header);
    sink().on_frame(frame{header, body.subspan(sizeof header), worker_.leases});
  }

  send_status room_for(bool available);
  task& compose(task::type type, message_kind kind, byte_view head, std::size_t size, packer fill);
  task& compose(message_kind kind, byte_view head, byte_view body);
  send_status send_composed(task& op);
  send_status send_counted(task& op);
  send_status send_whole(const frame_header& header, byte_view payload);
  void send_internal(message_kind kind, byte_view head, byte_view rest = {});
  send_status start(task& op);
  send_status launch(task& op);
  bool retry();
  std::uint64_t count_unsent();
  void mark_sent(std::uint64_t number);
  bool report();
  void dispatch(message_kind kind, byte_view body, loan data);
  bool deliver_early_ones(int frames_left);
  void mark_busy();

  // -- connection_batches.cpp ---------------------------------------------------------------------

  send_status add_to_batch(const frame_header& header, byte_view payload);
  void send_batch();
  void flush(bool more_may_follow) override;
  void on_batch(byte_view body);

  // -- connection_ring.cpp ------------------------------------------------------------------------

  void on_busy();
  /// Makes the offer only once. Returns the ring that it has named, or null.
  eager_ring* offer_ring();
  void on_ring(byte_view body);

  // -- connection_rma.cpp -------------------------------------------------------------------------

  memory_domain& domain() override { return worker_; }
  std::size_t max_transfer() const override { return worker_.rail(0).traits().max_transfer; }
  result<std::unique_ptr<imported_memory>> import(byte_view descriptor) override;
  send_status write(imported_memory& to, std::uint64_t offset, byte_view from,
                    transfer_sink& sink) override;
  send_status read(imported_memory& from, std::uint64_t offset, std::span<std::byte> into,
                   transfer_sink& sink) override;
  void abandon() override;

  send_status transfer(task::type kind, const imported_memory& remote, std::uint64_t offset,
                       std::span<std::byte> local, transfer_sink& sink);
  void end_access(transfer_sink& waiter, const std::string& failure);
  void report_failed_accesses();

  // -- connection_puts.cpp ------------------------------------------------------------------------

  void lend(const outgoing_put& put);
  bool offer(outgoing_put& put);
  /// Pieces leave some sends for frames.
  bool can_send_pieces() const {
    return !in_pieces_.empty() && sends_ < most_sends - 4 && phase_ == phase::open;
  }
  bool send_pieces();
  void on_answer(offer_answer answer);
  /// `mark_sent` for what ends outside a completion. The next poll tells the sink.
  void report_sent(std::uint64_t number);
  void end_put(std::uint64_t id);
  void drop_puts();

  // -- connection_landing.cpp ---------------------------------------------------------------------

  std::span<std::byte> place_of(const placement& where);
  void on_piece(const placement& where, byte_view data);
  void on_offer(const placement& where, byte_reader descriptors);
  void add_source(incoming_put& put, std::uint16_t rail, byte_view descriptor);
  void read_on(incoming_put& put);
  void on_read(incoming_put& put, std::uint16_t rail, std::span<std::byte> part,
               const std::string& failure);
  void on_loan(const placement& where, loan data);
  void on_fetched(incoming_put& put, const std::string& failure);
  void forget(const incoming_put& put);

  // -- connection_lifecycle.cpp -------------------------------------------------------------------

  void on_hello(const connection_info& theirs) override;
  void on_note(control_socket::note kind, sequence place) override;
  void on_control_socket_closed(std::string cause, close_reason why) override;
  void send_note(control_socket::note kind, sequence place = 0);
  void drop_control_socket();
  void redial_control_socket();
  void on_resumption(const connection_info& theirs);
  void on_control_socket_restored();
  void send_probes();
  void on_deadline();
  void on_audit_due();
  sequence end_of_sent() const;
  void drain(std::string cause, duration grace);
  bool drained();
  void close();
  void leave();

  worker& worker_;
  /// Messages up to this size may go straight to `ring_` or `first_`. 0 while there is a backlog.
  std::size_t immediate_ = 0;
  peer* first_ = nullptr;
  /// Null until both sides have named their rings on this channel.
  eager_ring* ring_ = nullptr;
  /// The longest message that may go there.
  std::size_t in_ring_ = 0;
  int until_busy_ = busy_after;
  std::uint32_t their_id_ = 0;
  std::uint64_t their_token_ = 0;
  sequence next_out_ = sequence_step;
  /// How many small frames have been sent since the worker's poll of that number.
  int burst_ = 0;
  std::uint64_t burst_poll_ = 0;
  /// The batch that is being filled, which has the last place in the sequence.
  task* batch_ = nullptr;
  int batched_ = 0;
  /// It expects `unreached` unless the peer is known, so that all messages wait until then.
  reorder_buffer<sequence, early_message, sequence_step> order_{unreached};

  phase phase_ = phase::calling;
  bool transfers_;
  bool busy_ = false;
  bool wants_room_ = false;
  bool has_completions_ = false;
  std::uint32_t id_;
  peer_entry* peer_ = nullptr;
  bool has_sought_ring_ = false;
  eager_ring* offered_ = nullptr;
  /// The worker's `sleeps` when `until_busy_` began to count.
  std::uint64_t sleeps_seen_ = 0;
  /// A bit for each rail that is known to work.
  unsigned rails_ = 1;

  /// The tasks that no library has taken yet.
  linked_list<task> backlog_;
  int sends_ = 0;
  int accesses_ = 0;
  /// Whether each send after the first `reported_` has left.
  std::deque<bool> left_;
  std::uint64_t reported_ = 0;

  std::map<std::uint64_t, outgoing_put> outgoing_;
  /// The IDs of those that go in pieces. Their `data` is what has yet to go.
  std::deque<std::uint64_t> in_pieces_;
  std::unordered_map<region_key, std::span<std::byte>> exposed_;
  std::list<incoming_put> incoming_;
  /// Whether the peer has taken back the buffers that it has lent.
  bool loans_recalled_ = false;

  std::vector<std::pair<transfer_sink*, std::string>> failed_accesses_;
  timer failure_delay_;

  /// Whether the library's connection is not to be used again.
  bool failed_ = false;
  std::string cause_;
  /// Where the peer's messages end, if it has said farewell.
  std::optional<sequence> last_in_;
  /// While draining: `order_.next()` as last seen, and the polls since the grace ran out.
  sequence seen_ = 0;
  int quiet_polls_ = 0;
  duration grace_{};
  timer deadline_;

  struct {
    std::string cause;
    sequence due = 0;
    sequence seen = 0;
    int checks_without_progress = 0;
  } audit_;
  timer audit_limit_;
  close_reason why_closed_ = close_reason::broken;
  bool aborted_ = false;
  /// Whether the peer has said that its closing proves nothing.
  bool peer_lives_ = false;

  /// Null between a reset and the arrival of a new socket.
  std::unique_ptr<control_socket> control_;
  redialer redial_;
  duration redial_pause_{};
  timer next_redial_{[this] { redial_control_socket(); }};
  timer redial_limit_{[this] { on_failure("its control socket was reset, and stays so"); }};
};

} // namespace tutti::detail::fabric
