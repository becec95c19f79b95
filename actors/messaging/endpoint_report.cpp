// An endpoint's counters, and what its operations wait for in the words of `tutti dump`.

#include "actors/core/pending_list.hpp"
#include "actors/messaging/endpoint.hpp"

namespace tutti::detail {

void endpoint::list_pending(pending_list& out) {
  using need = pending_list::need;
  const char* const for_room = has_channel() ? "to read what was sent before" : "to connect";
  rendezvous_out_.for_each([&](operation& op) {
    if (op.at == operation_phase::awaiting_match)
      out.add(op, "to receive it", need::programs);
    else if (op.at != operation_phase::offered)
      out.add(op, "to take its data", need::pollers);
  });
  send_queue& users = queue_of(traffic::user);
  users.for_each([&](operation& op) {
    if (users.starved())
      out.add(op, "to receive it or earlier ones (no credit)", need::programs);
    else
      out.add(op, for_room, need::pollers);
  });
  actives_.for_each([&](operation& op) {
    out.add(op, op.at == operation_phase::awaiting_answer ? "to answer" : for_room, need::pollers);
  });
  for (operation& op : recalls_.pending())
    out.add(op, "to answer", need::pollers);
  flushes_.for_each([&](operation& op) { out.add(op, "to take what was sent", need::pollers); });
  rendezvous_in_.for_each([&](operation& op) { out.add(op, "to send its data", need::pollers); });
  if (extension_)
    extension_->list_pending(out, peer_);
  if (!letters_.idle())
    out.add({"mail for actors or windows", for_room, {peer_}, need::pollers});
}

std::uint64_t endpoint::total(std::uint64_t (send_queue::*counter)() const) const {
  std::uint64_t sum = 0;
  for (const send_queue& each : queues_)
    sum += (each.*counter)();
  return sum;
}

void endpoint::list_working_set(working_set& out) const {
  list_start(out, &flushes_);
  const channel_sink& sink = *this;
  out.add_virtual(sink, &sink + 1);
  out.add(queues_[static_cast<std::size_t>(traffic::user)]);
  out.add(eager_received_);
  writer_.current_channel()->list_working_set(out);
}

void endpoint::report(state_report& out) const {
  out["peer"] = index_of(peer_);
  out["transport"] = std::string{channel_ ? channel_->limits().transport : "none"};
  out["rails"] = std::uint64_t{channel_ ? channel_->rails() : 0};
  if (incarnation_of(peer_) != 0)
    out["peer_incarnation"] = incarnation_of(peer_);
  out["messages_sent"] = total(&send_queue::messages_sent) + untagged_sent_.messages;
  out["bytes_sent"] = total(&send_queue::bytes_sent) + untagged_sent_.bytes;
  out["messages_received"] = eager_received_.messages + others_received_.messages;
  out["bytes_received"] = eager_received_.bytes + others_received_.bytes;
  out["backlog"] = total(&send_queue::backlog);
  out["frames_sent"] = writer_.frames_sent();
  out["frames_received"] = frames_received();
  out["channel_stalls"] = writer_.stalls();
  out["eager_sent"] = total(&send_queue::eager_sent);
  out["announced"] = total(&send_queue::requests_sent);
  out["backlogged"] = total(&send_queue::backlogged);
  out["times_starved"] = total(&send_queue::times_starved);
  out["active_sent"] = actives_.sent();
  out["letters_sent"] = letters_.sent();
  out["sends_awaiting_peer"] = rendezvous_out_.under_way();
  out["receives_under_way"] = rendezvous_in_.under_way();
  out["single_copy_bytes"] = rendezvous_in_.bytes_copied() + rendezvous_out_.bytes_copied();
}

} // namespace tutti::detail
