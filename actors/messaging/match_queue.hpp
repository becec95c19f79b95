#pragma once

#include "actors/core/context_set.hpp"
#include "actors/messaging/credit/receiver_credit.hpp"
#include "actors/messaging/overflow_slabs.hpp"
#include "actors/messaging/receive_forwarder.hpp"

#include <map>
#include <set>

namespace tutti::detail {

class pending_list;

/// Matches the receives of one traffic class with its messages. It keeps the posted receives and
/// the unexpected messages, and returns credit to the senders.
class match_queue {
public:
  /// `gone` has the peers whose endpoints have ended.
  match_queue(const node_context& node, const endpoint_table& endpoints, traffic traffic_class,
              overflow_slabs& store, const std::map<process_id, fault>& gone)
      : endpoints_(endpoints), traffic_class_(traffic_class), store_(store), gone_(gone),
        credit_(credit::per_sender(node.values(), node.peers().initial_ranks(), traffic_class),
                credit::lendable(node.values(), traffic_class)),
        forwarder_(endpoints, traffic_class, receives_.all()) {}
  ~match_queue() { discard_messages(); }

  /// Takes a receive or a probe of any kind.
  void start(operation& op);

  peek_result peek(const envelope& filter);

  // These two return false if the frame breaks the protocol.
  bool on_eager(process_id peer, const frame& arrived);
  bool on_other(process_id peer, const frame& arrived);

  /// Fails a receive that is posted, or that the parts of a message are filling.
  void fail(operation& op, const fault& why) { fail(op, op.error_for(why)); }
  void fail(operation& op, error why);
  void fail_all(const fault& why);
  void on_peer_gone(process_id peer, const fault& why);
  void discard_messages();

  // These four serve `wildcard_watch`, and concern receives and probes from any rank.
  std::set<context_id> contexts_with_wildcards();
  void fail_wildcards(context_id context, std::uint64_t up_to_id, const fault& why);
  /// From now on, `listener` hears of each such receive that is posted.
  void report_wildcards(std::function<void(context_id)> listener);
  std::uint64_t last_posted() const { return last_id_; }

  // `message_router::close_context` and `revoke_context` say what these two mean.
  void close(context_id context);
  void revoke(context_id context);

  void list_working_set(working_set& out, process_id peer) const;
  void list_pending(pending_list& out);
  std::uint64_t posted() const { return posted_count_; }
  std::uint64_t unexpected() const { return unexpected_count_; }
  std::uint64_t matched() const { return matched_count_; }

private:
  /// A message that no receive has taken yet.
  struct unexpected_message : block_cache::client, waiting_entry {
    std::uint64_t word = 0;
    /// An eager message has no address, and an ID only if it is synchronous.
    request_to_send data;
    credit cost;
    overflow_slabs::stored_data payload;

    bool eager() const { return cost.eager_bytes != 0; }
    bool sender_waits() const { return data.id != eager_id; }
  };
  static_assert(sizeof(unexpected_message) <= credit::entry_size);

  /// An eager message of which parts are still to come.
  struct partial_message {
    /// It holds the credit, and is in no index yet.
    unexpected_message* message = nullptr;
    /// The parts so far are in its buffer. If it is null, they are in `kept`.
    operation* receive = nullptr;
    std::uint64_t filled = 0;
    std::vector<std::byte> kept;
  };

  /// The source is checked since users may index by it. Other operations have 0 `sources`, which
  /// wraps round to no limit.
  static bool source_out_of_range(const operation& op, std::uint64_t word) {
    return static_cast<std::uint32_t>(word) > op.sources - 1;
  }

  void start_slow(operation& op);
  bool on_eager_head(process_id peer, const frame& arrived);
  bool on_eager_part(process_id peer, const frame& arrived);
  void look_for_receive(partial_message& partial);
  void on_last_part(const partial_message& whole);
  void take_parts_back(operation& receive);
  bool on_unexpected_eager(process_id peer, const frame_header& header, byte_view data,
                           std::uint64_t id = eager_id);
  bool on_eager_synchronous(process_id peer, const frame& arrived);
  bool on_request_to_send(process_id peer, const frame& arrived);
  bool on_offer(process_id peer, const frame& arrived);
  bool on_borrow(process_id peer, const frame& arrived);
  bool on_repay(process_id peer, const frame& arrived);
  bool on_recall(process_id peer, const frame& arrived);
  bool drop_unmatched(const envelope& address, function_ref<bool(const unexpected_message&)> is_it);
  void on_withdraw_or_retract(process_id peer, const frame& arrived);
  operation* take_receive(const envelope& address, std::uint64_t word, std::uint64_t size);
  unexpected_message& store_unexpected(const envelope& address, std::uint64_t word,
                                       const request_to_send& data, credit cost);
  void match_or_queue(unexpected_message& message, operation* receive);
  void refuse_source(unexpected_message& message, operation& receive);
  void complete_match(unexpected_message& message, operation& op);
  void receive_claimed(operation& op);
  void release(unexpected_message& message);
  void reject(unexpected_message& message);
  void reject_all(context_id context);
  void fail_if(function_ref<bool(const operation&)> is_it, const fault& why);
  void return_credit(process_id peer);
  void send_credit(frame_kind kind, process_id peer, credit amount);
  void lend_to_waiting();
  void post(operation& op);
  void unpost(operation& op);

  const endpoint_table& endpoints_;
  traffic traffic_class_;
  overflow_slabs& store_;
  const std::map<process_id, fault>& gone_;
  /// Whether a new receive may have to fail at once or be reported, and so takes the slow path.
  bool checks_receives_ = false;
  receiver_credit credit_;
  posted_index receives_;
  receive_forwarder forwarder_;
  waiting_index messages_;
  /// The messages that matched probes have taken, by ticket. Null if the sender has retracted it.
  std::map<std::uint64_t, unexpected_message*> claimed_;
  std::uint64_t last_id_ = 0;
  std::uint64_t posted_count_ = 0;
  std::uint64_t unexpected_count_ = 0;
  std::uint64_t matched_count_ = 0;
  context_set closed_;
  /// The closed contexts that still get receives, which fail.
  std::set<context_id> revoked_;
  std::function<void(context_id)> on_wildcard_;
  std::map<process_id, partial_message> partial_;
};

} // namespace tutti::detail
