// What one-sided accesses and withdrawals wait for, in the words of `tutti dump`.

#include "actors/core/pending.hpp"
#include "actors/windows/view_actor.hpp"
#include "actors/windows/window_actor.hpp"

namespace tutti::detail {

void view_actor::list_pending(pending_list& out) {
  const auto add = [&](const operation& op, const char* deed) {
    if (op.kind == operation_kind::flush)
      return out.add({"flush of a window", deed, {home()}, pending_list::need::pollers});
    const auto plan = access_plan::of(op);
    const char* noun = plan.atomic() ? "atomic access" : plan.answered() ? "get" : "put";
    out.add_access(noun, plan.shape != nullptr ? std::nullopt : std::optional{plan.offset},
                   plan.size, home(), deed);
  };
  served_.for_each([&](const operation& op) {
    if (op.at == stage::awaiting_answer)
      add(op, "to answer");
  });
  // The endpoint lists those that it has.
  for (const operation& op : queue_)
    if (op.at != stage::offered)
      add(op, phase_ == phase::attaching ? "to open the window" : "to serve what came before");
}

void window_actor::list_pending(pending_list& out) {
  if (phase_ != phase::withdrawing)
    return;
  pending_operation entry{"withdrawal of a window (" + std::to_string(memory_.size()) + " bytes)",
                          "to let go of it",
                          {},
                          pending_list::need::pollers};
  for (const auto& [holder, unsent] : leases_)
    if (entry.awaited.empty() || entry.awaited.back() != holder.first)
      entry.awaited.push_back(holder.first);
  out.add(std::move(entry));
}

} // namespace tutti::detail
