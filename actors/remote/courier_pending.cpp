// What remote actors wait for, in the words of `tutti dump`.

#include "actors/core/pending.hpp"
#include "actors/remote/mail_room.hpp"

#include <fmt/core.h>

namespace tutti::detail {

void registrar::list_pending(pending_list& out) const {
  for (const actor_query* each : asked_.values())
    out.add({each->what, "to answer", {each->address.peer}});
}

void group_desk::list_pending(pending_list& out) const {
  for (const auto& [ticket, each] : subscriptions_) {
    if (each.opening == nullptr)
      continue;
    const auto& silent = each.opening->awaited;
    if (silent.empty())
      out.add({each.opening->what, "to add members", {}, pending_list::need::any_program});
    else
      out.add({each.opening->what, "to list its members",
               std::vector<process_id>(silent.begin(), silent.end()), pending_list::need::pollers});
  }
}

void open_requests::list_pending(pending_list& out) const {
  for (const auto& [id, known] : by_requester_) {
    std::map<process_id, std::uint64_t> counts;
    for (const auto& [number, each] : known.requests)
      for (const visit& stay : each.visits)
        if (stay.balance > 0)
          ++counts[stay.place];
    for (const auto& [place, count] : counts)
      out.add({.what = fmt::format("request of actor {}", id),
               .deed = "to respond",
               .awaited = {place},
               .count = count});
  }
}

void imports::list_pending(pending_list& out) const {
  for (const proxy* each : by_key_.values()) {
    const auto deed = fmt::format("to let its actor {} catch up", each->id());
    if (const auto count = each->flow.backlog.size(); count != 0)
      out.add({.what = "actor's message", .deed = deed, .awaited = {each->home()}, .count = count});
    if (const auto count = each->flow.awaiting_room.size(); count != 0)
      out.add({.what = "when_room", .deed = deed, .awaited = {each->home()}, .count = count});
  }
}

void courier::list_pending(pending_list& out) {
  room_->services.list_pending(out);
  room_->groups.list_pending(out);
  room_->requests.list_pending(out);
  room_->imported.list_pending(out);
}

} // namespace tutti::detail
