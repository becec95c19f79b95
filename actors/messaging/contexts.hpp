#pragma once

#include "actors/core/envelope.hpp"

#include <algorithm>
#include <vector>

// How the layer above ends the messages of a communicator.

namespace tutti::detail {

class node_core;

/// Kept as runs, so that its size follows the contexts that are not in it.
class context_set {
public:
  bool contains(context_id context) const {
    const auto next = first_ending_from(static_cast<std::uint32_t>(context));
    return next != runs_.end() && next->first <= static_cast<std::uint32_t>(context);
  }

  void insert(context_id context);

private:
  struct run {
    std::uint32_t first;
    std::uint32_t last;
  };

  std::vector<run>::const_iterator first_ending_from(std::uint32_t number) const {
    return std::ranges::lower_bound(runs_, number, {}, &run::last);
  }

  std::vector<run> runs_;
};

/// Says which other processes can send users' messages to `context`. Once they have all gone, its
/// receives from any rank fail. Needs no progress lock.
void open_context(node_core& node, context_id context, std::vector<process_id> senders);

/// Undoes that, for a caller with rules of its own. Needs no progress lock either.
void keep_wildcards(node_core& node, context_id context);

// These need the progress lock, and only post to the pool and the endpoints.

/// The directory shows more processes as having left or died.
void note_lost_members(node_core& node);

/// Messages that no posted receive takes are dropped, now and later, and their credit goes back.
void close_context(node_core& node, context_id context, traffic lane);

/// The same for users' messages, and their receives fail too, until the context is closed.
void revoke_context(node_core& node, context_id context);

/// Fails users' sends to the context `theirs` of `peer`, and its transfers to `ours`.
void revoke_transfers(node_core& node, process_id peer, context_id ours, context_id theirs);

} // namespace tutti::detail
