#pragma once

#include "actors/core/process_index.hpp"
#include "actors/messaging/credit/credit.hpp"
#include "runtime/base/function_ref.hpp"

#include <utility>

namespace tutti::detail {

/// The receiver's side of flow control: how much credit each sender of one traffic class has used.
/// A sender's window is its share and what it has borrowed. Credit goes back in batches, once a
/// quarter of the window is owed.
class receiver_credit {
public:
  receiver_credit(credit share, std::uint32_t lendable) : share_(share), lendable_(lendable) {}

  /// Counts an unexpected message. Returns false if its sender had no credit for it.
  bool charge(process_id peer, credit cost) {
    auto& [stored, owed, lent] = accounts_[peer];
    if (!(share_ + lent).covers(stored + owed + cost))
      return false;
    stored += cost;
    return true;
  }

  /// Counts an unexpected message that has gone. Returns whether a batch is due.
  bool release(process_id peer, credit cost) {
    account* open = accounts_.find(peer);
    if (open == nullptr) [[unlikely]] {
      const auto freed = std::min(cost.bytes(), left_by_the_gone_);
      left_by_the_gone_ -= freed;
      lendable_ += static_cast<std::uint32_t>(freed);
      return false;
    }
    open->stored -= cost;
    open->owed.requests += cost.requests;
    return refund(peer, cost.eager_bytes) ||
           open->owed.requests > (share_ + open->lent).requests / 4;
  }

  /// Counts an eager message that was received at once. Returns whether a batch is due.
  bool refund(process_id peer, std::uint32_t eager_bytes) {
    auto& [stored, owed, lent] = accounts_[peer];
    return (owed.eager_bytes += eager_bytes) > (share_.eager_bytes + lent.eager_bytes) / 4;
  }

  credit take_batch(process_id peer) { return std::exchange(accounts_[peer].owed, {}); }

  /// Whether a loan to that sender has been refused, and is still to come.
  bool waits(process_id peer) const { return waiting_.contains(peer); }

  const auto* account_of(process_id peer) const { return accounts_.find(peer); }

  /// Doubles the part of the window that lacks `needed`, as far as there is room. If there is none
  /// even for `needed`, it returns no credit, and the sender waits for `serve_waiting`.
  credit lend(process_id peer, credit needed) {
    if (needed.bytes() > lendable_) {
      waiting_[peer] = needed;
      return {};
    }
    credit& lent = accounts_[peer].lent;
    const credit window = share_ + lent;
    const credit wanted = needed.requests != 0
                              ? credit{.requests = window.requests}
                              : credit{std::max(needed.eager_bytes, window.eager_bytes)};
    const credit loan = wanted.at_most({lendable_, lendable_ / credit::entry_size});
    lendable_ -= static_cast<std::uint32_t>(loan.bytes());
    lent += loan;
    return loan;
  }

  /// Takes back a part of a loan. Returns false if the sender cannot have had that much unused.
  bool take_back(process_id peer, credit unused) {
    auto& [stored, owed, lent] = accounts_[peer];
    if (!lent.covers(unused) || !(share_ + lent - unused).covers(stored + owed))
      return false;
    lent -= unused;
    lendable_ += static_cast<std::uint32_t>(unused.bytes());
    return true;
  }

  /// Lends to the refused senders for which there is room by now.
  void serve_waiting(function_ref<void(process_id, credit)> send_loan) {
    std::erase_if(waiting_, [&](const auto& each) {
      const bool fits = each.second.bytes() <= lendable_;
      if (fits)
        send_loan(each.first, lend(each.first, each.second));
      return fits;
    });
  }

  /// What the sender has left in the pool cannot be lent until it has been received.
  void forget(process_id peer) {
    const auto [stored, owed, lent] = accounts_.get(peer);
    const auto filled = std::min(stored.bytes(), lent.bytes());
    left_by_the_gone_ += filled;
    lendable_ += static_cast<std::uint32_t>(lent.bytes() - filled);
    accounts_.erase(peer);
    waiting_.erase(peer);
  }

private:
  struct account {
    credit stored;
    credit owed;
    credit lent;
  };

  credit share_;
  std::uint32_t lendable_;
  std::uint64_t left_by_the_gone_ = 0;
  process_index<account> accounts_;
  /// What the next message of each refused sender needs.
  std::map<process_id, credit> waiting_;
};

} // namespace tutti::detail
