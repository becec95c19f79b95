// What an endpoint's operations wait for, in the words of `tutti dump`.

#include "actors/core/pending.hpp"
#include "actors/messaging/endpoint.hpp"

namespace tutti::detail {

void endpoint::list_pending(pending_list& out) {
  using need = pending_list::need;
  const char* const for_room = has_line() ? "to read what was sent before" : "to connect";
  bulk_out_.for_each([&](operation& op) {
    if (op.at == stage::announced)
      out.add(op, "to receive it", need::programs);
    else if (op.at != stage::offered)
      out.add(op, "to take its data", need::pollers);
  });
  send_flow& users = flow(traffic::user);
  users.for_each([&](operation& op) {
    if (users.starved())
      out.add(op, "to receive it or earlier ones (no credit)", need::programs);
    else
      out.add(op, for_room, need::pollers);
  });
  actives_.for_each([&](operation& op) {
    out.add(op, op.at == stage::awaiting_answer ? "to answer" : for_room, need::pollers);
  });
  for (operation& op : recalls_.pending())
    out.add(op, "to answer", need::pollers);
  book_.for_each([&](operation& op) { out.add(op, "to take what was sent", need::pollers); });
  bulk_in_.for_each([&](operation& op) { out.add(op, "to send its data", need::pollers); });
  if (extension_)
    extension_->list_pending(out, peer_);
  if (!letters_.idle())
    out.add({"mail for actors or windows", for_room, {peer_}, need::pollers});
}

} // namespace tutti::detail
