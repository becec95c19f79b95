// What the pool's receives wait for, in the words of `tutti dump`.

#include "actors/core/pending.hpp"
#include "actors/messaging/receive_pool.hpp"

namespace tutti::detail {

void match_queue::list_pending(pending_list& out) {
  for (const posted_entry& each : receives_.all())
    out.add(static_cast<const operation&>(each), "to send it", pending_list::need::programs);
  for (const waiting_entry& each : messages_.all())
    out.add_unreceived(each.address, static_cast<const held&>(each).data.size);
}

void receive_pool::list_pending(pending_list& out) {
  queue(traffic::user).list_pending(out);
}

} // namespace tutti::detail
