#include "actors/messaging/contexts.hpp"

#include "actors/messaging/endpoint.hpp"
#include "actors/messaging/receive_pool.hpp"
#include "actors/node/node_core.hpp"

namespace tutti::detail {

void context_set::insert(context_id context) {
  if (contains(context))
    return;
  const auto number = static_cast<std::uint32_t>(context);
  auto added = runs_.insert(first_ending_from(number), {number, number});
  if (const auto next = added + 1; next != runs_.end() && next->first == number + 1) {
    added->last = next->last;
    runs_.erase(next);
  }
  if (added != runs_.begin() && added[-1].last + 1 == number) {
    added[-1].last = added->last;
    runs_.erase(added);
  }
}

void open_context(node_core& node, context_id context, std::vector<process_id> senders) {
  node.visit([context, all = std::move(senders)](node_core& home) mutable {
    home.pool().post<receive_pool::opened>(context, std::move(all));
  });
}

void keep_wildcards(node_core& node, context_id context) {
  if (!node.stopped())
    open_context(node, context, {});
}

void note_lost_members(node_core& node) {
  node.pool().post<receive_pool::members_lost>();
}

void close_context(node_core& node, context_id context, traffic lane) {
  node.pool().post<receive_pool::closed>(context, lane);
}

void revoke_context(node_core& node, context_id context) {
  node.pool().post<receive_pool::revoked>(context);
}

void revoke_transfers(node_core& node, process_id peer, context_id ours, context_id theirs) {
  if (endpoint* target = node.find_endpoint(peer))
    target->post<endpoint::revoked>(ours, theirs);
}

} // namespace tutti::detail
