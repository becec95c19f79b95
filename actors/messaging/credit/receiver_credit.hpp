#pragma once

#include "actors/core/process_index.hpp"
#include "actors/messaging/credit/credit.hpp"

#include <utility>

namespace tutti::detail {

/// The receiver's side of flow control: how much credit each sender of one traffic class has used.
/// Credit goes back in batches, once a quarter of a sender's share is owed.
class receiver_credit {
public:
  explicit receiver_credit(credit share) : share_(share) {}

  /// Counts an unexpected message. Returns false if its sender had no credit for it.
  bool charge(process_id peer, credit cost) {
    auto& [stored, owed] = accounts_[peer];
    if (stored.eager_bytes + owed.eager_bytes + cost.eager_bytes > share_.eager_bytes ||
        stored.requests + owed.requests + cost.requests > share_.requests)
      return false;
    stored.eager_bytes += cost.eager_bytes;
    stored.requests += cost.requests;
    return true;
  }

  /// Counts an unexpected message that has gone. Returns whether a batch is due.
  bool release(process_id peer, credit cost) {
    account* open = accounts_.find(peer);
    if (open == nullptr)
      return false;
    auto& [stored, owed] = *open;
    stored.eager_bytes -= cost.eager_bytes;
    stored.requests -= cost.requests;
    owed.requests += cost.requests;
    return refund(peer, cost.eager_bytes) || owed.requests > share_.requests / 4;
  }

  /// Counts an eager message that was received at once. Returns whether a batch is due.
  bool refund(process_id peer, std::uint32_t eager_bytes) {
    return (accounts_[peer].owed.eager_bytes += eager_bytes) > share_.eager_bytes / 4;
  }

  credit take_batch(process_id peer) { return std::exchange(accounts_[peer].owed, {}); }
  void forget(process_id peer) { accounts_.erase(peer); }

private:
  struct account {
    credit stored;
    credit owed;
  };

  credit share_;
  process_index<account> accounts_;
};

} // namespace tutti::detail
