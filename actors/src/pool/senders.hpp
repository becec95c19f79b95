#pragma once

#include "operation.hpp"
#include "protocol.hpp"

#include <vector>

namespace tutti::detail {

/// Has the endpoint for `peer` send a control frame, if the endpoint is still there.
void tell_peer(node_core& node, slot peer, const frame_header& header,
               std::optional<std::uint64_t> body = {});

/// The pool's side of flow control for one traffic class: the credit that each sender has out, and
/// which senders are starved and so need to hear of our receives.
class senders {
public:
  senders(node_core& node, traffic lane);

  /// Counts a message that has come. Returns false if its sender had no credit for it.
  bool charge(slot peer, credit cost) {
    credit& spent = accounts_[index_of(peer)].spent;
    spent.eager_bytes += cost.eager_bytes;
    spent.announcements += cost.announcements;
    return spent.eager_bytes <= share_.eager_bytes && spent.announcements <= share_.announcements;
  }

  /// Counts a message that has gone. The sender hears of it in batches.
  void refund(slot peer, credit cost) {
    credit& owed = accounts_[index_of(peer)].owed;
    owed.eager_bytes += cost.eager_bytes;
    owed.announcements += cost.announcements;
    if (owed.eager_bytes > share_.eager_bytes / 4 || owed.announcements > share_.announcements / 4)
      return_credit(peer);
  }

  void on_starved(slot peer, std::uint64_t epoch, const linked_list<operation>& posted);
  void on_fed(slot peer);

  void on_posted(const operation& receive) {
    for (const starved_sender& each : starved_)
      forward(frame_kind::want, receive, each);
  }

  void on_unposted(const operation& receive) {
    for (const starved_sender& each : starved_)
      forward(frame_kind::unwant, receive, each);
  }

private:
  struct account {
    credit spent;
    credit owed;
  };

  struct starved_sender {
    slot peer;
    std::uint64_t epoch;
  };

  void return_credit(slot peer);
  void forward(frame_kind kind, const operation& receive, const starved_sender& to);

  node_core& node_;
  traffic lane_;
  credit share_;
  std::vector<account> accounts_;
  std::vector<starved_sender> starved_;
};

} // namespace tutti::detail
