// What a communicator shows of itself to `tutti dump` and in a trace.

#include "actors/core/pending_list.hpp"
#include "actors/core/tracer.hpp"
#include "collectives/engine/call_runner.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

std::string title_of_call(const collective& call, context_id context) {
  const auto owner = pending_list::name_of(context);
  if (call.name.of() == call_id::series::internal)
    return fmt::format("setting up or freeing {}", owner);
  return fmt::format("{} ({}, {} {})", call.describe(), owner, call.keyed() ? "key" : "call",
                     call.name.number());
}

std::string_view short_name(pipeline_stage& stage) {
  const std::string_view name = stage.actor().name();
  return name.substr(name.rfind('.') + 1);
}

std::string span_name(const fragment& work, const route_step& at) {
  return fmt::format("{}: {}", short_name(*at.stage),
                     work.call->name.of() == call_id::series::internal ? "set-up"
                                                                       : work.call->describe());
}

} // namespace

std::vector<const collective*> dispatcher::list_calls() const {
  std::set<const collective*> found;
  const auto add = [&](const collective& call) {
    // Calls with one key are linked in a circle.
    for (const collective* next = &call; found.insert(next).second && call.keyed();)
      next = static_cast<const collective*>(next->links[0].next);
  };
  for_each_fragment([&](const fragment& work) { add(*work.call); });
  for (const queue& lane : queues_)
    for (const operation& each : lane.calls)
      add(static_cast<const collective&>(each));
  for (const collective* each : admitted_.values())
    add(*each);
  std::vector<const collective*> calls(found.begin(), found.end());
  std::ranges::sort(calls, {}, &collective::name);
  return calls;
}

void call_runner::ask(std::shared_ptr<statistics_query> asker) {
  if (asker->pending() == nullptr)
    return pinned::ask(std::move(asker));
  after_survey([this, asker] {
    list_calls(*asker->pending());
    answer(*asker);
  });
}

void call_runner::list_calls(pending_list& out) const {
  const auto by_any = awaited_by(waits_, {});
  const auto calls = dispatcher_.list_calls();
  for (const collective* call : calls) {
    // Internal calls sort last, and are listed only if no user's call waits behind them.
    if (call != calls.front() && call->name.of() == call_id::series::internal)
      break;
    // A call that waits for no rank is queued behind another, and so waits for what that one does.
    const auto late = awaited_by(waits_, call->name);
    out.add({title_of_call(*call, context_), "", late.empty() ? by_any : late});
  }
}

[[gnu::noinline]] void call_runner::record_move(const fragment& work) {
  if (work.step != work.first_step())
    trace_->end_span(&work, span_name(work, work.step[-1]));
  if (work.step != work.end_step)
    trace_->begin_span(&work, span_name(work, *work.step),
                       fmt::format(R"("communicator":{},"{}":{},"fragment":{},"bytes":{})",
                                   static_cast<std::uint32_t>(context_),
                                   work.call->keyed() ? "key" : "call", work.call->name.number(),
                                   work.index, work.size));
}

[[gnu::noinline]] void call_runner::take_back(fragment& work) {
  if (trace_ != nullptr)
    trace_->end_span(&work, span_name(work, *work.step));
  finish_later(work);
}

void call_runner::report(state_report& out) const {
  out["communicator"] = static_cast<std::uint64_t>(context_);
  out["size"] = static_cast<std::uint64_t>(ranks_.size);
  dispatcher_.report(out);
  planner_.report(out);
  for (const auto& [stage, names, counts] : stages_) {
    if (stage == nullptr)
      continue;
    // A stage reports nothing itself, so this gives only its name and the figures of its mailbox.
    state_report figures = stage->actor().state();
    figures.erase("actor");
    figures["fragments"] = counts.fragments;
    for (std::size_t i = 0; i < names.size(); ++i)
      figures[names[i]] = counts.own[i];
    for (auto& [key, value] : figures)
      out[fmt::format("{}_{}", short_name(*stage), key)] = std::move(value);
  }
}

} // namespace tutti::detail
