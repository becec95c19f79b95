#pragma once

#include "actors/messaging/context_set.hpp"
#include "actors/messaging/senders.hpp"
#include "actors/messaging/slabs.hpp"

#include <map>
#include <set>

namespace tutti::detail {

class pending_list;

/// Brings together the receives and the messages of one traffic class.
class match_queue {
public:
  /// `gone` has the peers whose endpoints have ended.
  match_queue(const node_context& node, const endpoint_table& endpoints, traffic lane, slabs& store,
              const std::map<process_id, fault>& gone)
      : endpoints_(endpoints), lane_(lane), store_(store), gone_(gone),
        senders_(node, endpoints, lane) {}
  match_queue(const match_queue&) = delete;
  match_queue& operator=(const match_queue&) = delete;
  ~match_queue() { discard_messages(); }

  /// Takes a receive or a probe of any kind.
  void start(operation& op);

  // These return false if the frame makes no sense.
  bool on_eager(process_id peer, const frame& arrived);
  bool on_other(process_id peer, const frame& arrived);

  /// Fails a posted receive.
  void fail(operation& op, const fault& why);
  void fail_all(const fault& why);
  void on_peer_gone(process_id peer, const fault& why);
  void discard_messages();

  // For the receives and probes that take messages from any rank.
  std::set<context_id> contexts_with_wildcards();
  void fail_wildcards(context_id context, std::uint64_t up_to_id, const fault& why);
  /// From now on, `listener` hears of each that has to wait.
  void report_wildcards(std::function<void(context_id)> listener);
  std::uint64_t last_posted() const { return last_id_; }

  // `contexts.hpp` says what these two mean.
  void close(context_id context);
  void revoke(context_id context);

  void list_pending(pending_list& out);
  std::uint64_t posted() const { return posted_count_; }
  std::uint64_t unexpected() const { return held_count_; }
  std::uint64_t matched() const { return matched_count_; }

private:
  /// A message that no receive has got yet.
  struct held : block_cache::client, waiting_entry {
    std::uint64_t word = 0;
    /// Of an eager message, only the size is set.
    request_to_send data;
    credit cost;
    slabs::parcel parcel;

    bool eager() const { return data.id == eager_id; }
  };
  static_assert(sizeof(held) <= credit::entry_size);

  void start_slowly(operation& op);
  bool keep_eager(process_id peer, const frame& arrived);
  bool on_announce(process_id peer, const frame& arrived);
  bool on_offer(process_id peer, const frame& arrived);
  bool on_recall(process_id peer, const frame& arrived);
  bool drop_unmatched(const envelope& address, function_ref<bool(const held&)> is_it);
  void on_called_back(process_id peer, const frame& arrived);
  operation* take_receiver(const envelope& address, std::uint64_t word, std::uint64_t size);
  held& hold(const envelope& address, std::uint64_t word, const request_to_send& data, credit cost);
  void place(held& message, operation* taker);
  void refuse_source(held& message, operation& taker);
  void give(held& message, operation& op);
  void receive_claimed(operation& op);
  void release(held& message);
  void turn_away(held& message);
  void turn_away_all(context_id context);
  void post(operation& op);
  void unpost(operation& op);

  const endpoint_table& endpoints_;
  traffic lane_;
  slabs& store_;
  const std::map<process_id, fault>& gone_;
  /// Whether a receive may have to fail at once.
  bool wary_ = false;
  senders senders_;
  posted_index receives_;
  waiting_index messages_;
  /// What matched probes have taken, by their ticket. Null if the sender has retracted it since.
  std::map<std::uint64_t, held*> claimed_;
  std::uint64_t last_id_ = 0;
  std::uint64_t posted_count_ = 0;
  std::uint64_t held_count_ = 0;
  std::uint64_t matched_count_ = 0;
  context_set closed_;
  /// Those of the closed ones that still take receives, only to fail them.
  std::set<context_id> revoked_;
  std::function<void(context_id)> on_wildcard_;
};

} // namespace tutti::detail
