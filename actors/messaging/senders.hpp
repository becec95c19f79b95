#pragma once

#include "actors/core/operation.hpp"
#include "actors/core/process_index.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/messaging/protocol.hpp"

#include <vector>

namespace tutti::detail {

/// Has the endpoint for `peer` send a control frame, if the endpoint is still there.
void tell_peer(const endpoint_table& endpoints, process_id peer, const frame_header& header,
               std::optional<std::uint64_t> body = {});

/// The pool's side of flow control for one traffic class: the credit that each sender has out, and
/// which senders are starved and so need to hear of our receives.
class senders {
public:
  senders(const node_context& node, const endpoint_table& endpoints, traffic lane);

  /// Counts a message that has to be held. Returns false if its sender had no credit for it.
  bool hold(process_id peer, credit cost) {
    auto& [held, owed] = accounts_[peer];
    if (held.eager_bytes + owed.eager_bytes + cost.eager_bytes > share_.eager_bytes ||
        held.request_to_sends + owed.request_to_sends + cost.request_to_sends >
            share_.request_to_sends)
      return false;
    held.eager_bytes += cost.eager_bytes;
    held.request_to_sends += cost.request_to_sends;
    return true;
  }

  /// Counts a held message that has gone.
  void release(process_id peer, credit cost) {
    account* open = accounts_.find(peer);
    if (open == nullptr)
      return;
    auto& [held, owed] = *open;
    held.eager_bytes -= cost.eager_bytes;
    held.request_to_sends -= cost.request_to_sends;
    owed.request_to_sends += cost.request_to_sends;
    if (owed.request_to_sends > share_.request_to_sends / 4)
      return_credit(peer);
    refund(peer, cost.eager_bytes);
  }

  /// Counts an eager message that was never held. The sender hears of its credit in batches.
  void refund(process_id peer, std::uint32_t eager_bytes) {
    if ((accounts_[peer].owed.eager_bytes += eager_bytes) > share_.eager_bytes / 4) [[unlikely]]
      return_credit(peer);
  }

  void on_starved(process_id peer, std::uint64_t epoch, const linked_list<posted_entry>& posted);
  void on_fed(process_id peer);
  void on_gone(process_id peer);

  void on_posted(const posted_entry& receive) {
    if (!starved_.empty()) [[unlikely]]
      forward_to_all(frame_kind::want, receive);
  }

  void on_unposted(const posted_entry& receive) {
    if (!starved_.empty()) [[unlikely]]
      forward_to_all(frame_kind::unwant, receive);
  }

private:
  struct account {
    credit held;
    credit owed;
  };

  struct starved_sender {
    process_id peer;
    std::uint64_t epoch;
  };

  void return_credit(process_id peer);
  void forward_to_all(frame_kind kind, const posted_entry& receive);
  void forward(frame_kind kind, const posted_entry& receive, const starved_sender& to);

  const endpoint_table& endpoints_;
  traffic lane_;
  credit share_;
  process_index<account> accounts_;
  std::vector<starved_sender> starved_;
};

} // namespace tutti::detail
