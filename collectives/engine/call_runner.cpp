#include "collectives/engine/call_runner.hpp"

#include <ranges>

namespace tutti::detail {

call_runner::call_runner(actor_registry& actors, message_router& messages,
                         const endpoint_table& endpoints, rank_table ranks)
    : pinned("tutti.communicator", messages.node().loop()), node_(messages.node()),
      messages_(messages), actors_(actors), endpoints_(endpoints), ranks_(std::move(ranks)),
      next_step_([this] { enqueue([this] { dispatcher_.resume(); }); }) {}

[[gnu::flatten]] void call_runner::run() {
  drain<returned, start>();
}

[[gnu::flatten]] void call_runner::accept_and_run(operation& op) {
  post_and_run<start>(op);
}

void call_runner::handle(start& message) {
  auto& call = static_cast<collective&>(message.op);
  if (stopped()) [[unlikely]]
    return call.fail(errc::stopped, "the communicator has stopped");
  if (!call.keyed())
    call.name = history_.add(call.shape.agreed);
  // Providers start only now, so a communicator that carries only messages costs its peers nothing.
  if (!dispatcher_.is_open() && !call.shape.direct) [[unlikely]]
    start_providers();
  dispatcher_.start(call);
}

void call_runner::handle(returned& message) {
  handle(message.counts);
  dispatcher_.finish(message.work);
  after_message();
}

void call_runner::survey(std::function<void(const wait_list&)> then) {
  auto fresh = spare_survey_ ? std::move(spare_survey_) : std::make_unique<wait_survey>();
  fresh->next_stage = 0;
  fresh->found.clear();
  fresh->then = std::move(then);
  post<survey_returned>(std::move(fresh));
}

void call_runner::handle(survey_returned& message) {
  if (lifecycle_ == lifecycle::dismissed)
    return;
  auto& [next_stage, found, then] = *message.survey;
  while (next_stage < stages_.size())
    if (pipeline_stage* const next = stages_[next_stage++].stage)
      return next->take(std::move(message.survey));
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  std::exchange(then, nullptr)(found);
  spare_survey_ = std::move(message.survey);
  after_message();
}

void call_runner::handle(interrupted& message) {
  if (!is_ours(message))
    return;
  faults().on_interrupt(std::move(message.op), message.why);
  after_message();
}

void call_runner::fail_calls(const collective_failure& reason) {
  for (const stage_entry& each : stages_)
    if (each.stage != nullptr)
      each.stage->abandon();
  dispatcher_.abandon(reason);
}

void call_runner::remove_stage(pipeline_stage& idle) {
  for (stage_entry& each : stages_)
    if (each.stage == &idle)
      each.stage = nullptr;
  actors_.dismiss(idle.actor());
}

void call_runner::dismiss() {
  next_step_.unlink();
  for (const auto& each : std::views::reverse(stages_))
    if (each.stage != nullptr)
      remove_stage(*each.stage);
  actors_.dismiss(*this);
}

} // namespace tutti::detail
