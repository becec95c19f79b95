#include "collectives/engine/call_runner.hpp"

#include <ranges>

namespace tutti::detail {

call_runner::call_runner(actor_registry& actors, message_router& messages,
                         const endpoint_table& endpoints, bank_pool& node_banks,
                         schedule_cache& schedules, rank_table ranks)
    : pinned("tutti.communicator", messages.node().loop()), node_(messages.node()),
      messages_(messages), actors_(actors), endpoints_(endpoints), node_banks_(node_banks),
      schedules_(schedules), ranks_(std::move(ranks)),
      next_step_([this] { enqueue([this] { dispatcher_.resume(); }); }),
      dispatcher_(*this, planner_) {}

[[gnu::flatten]] void call_runner::run() {
  drain<returned, start>();
}

[[gnu::flatten]] void call_runner::accept_and_run(operation& op) {
  post_and_run<start>(op);
}

[[gnu::noinline, gnu::flatten]] request_base call_runner::start_plain(call_attempt& attempt,
                                                                      deadline limit) {
  node_.threads().run_quietly_if_free([&] {
    post_if_idle<attempted>(attempt, limit);
    return attempt.unfinished == nullptr && !attempt.by_messages;
  });
  if (attempt.done())
    return request_base::done_on(node_);
  if (attempt.unfinished != nullptr) [[likely]]
    return request_base{attempt.unfinished};
  return node_.start_at(*this, make_call(attempt), limit);
}

void call_runner::handle(attempted& message) {
  if (lifecycle_ != lifecycle::open || node_.stopping()) [[unlikely]]
    return;
  call_attempt& attempt = message.attempt;
  attempt.name = history_.next();
  if (early_allowance_ == 0 && trace_ == nullptr) [[likely]]
    dispatcher_.try_at_once(attempt);
  if (!attempt.done())
    return go_on_as_call(attempt, message.limit);
  history_.add(attempt.call.shape.agreed);
  stages_[attempt.counts->stage].counts = attempt.counts->copy_by_field();
}

inline collective* call_runner::make_call(call_attempt& attempt) {
  auto* call = new collective{node_, std::move(attempt.call)};
  call->data.size = attempt.borrowed;
  return call;
}

// No other call may come in between, since the stage may have written this one's data.
[[gnu::noinline, gnu::flatten]] void call_runner::go_on_as_call(call_attempt& attempt,
                                                                deadline limit) {
  collective& call = *(attempt.unfinished = make_call(attempt));
  call.owning_actor = this;
  if (!limit.never()) [[unlikely]] {
    call.more().limit = limit;
    node_.admit(call);
  }
  if (rarely(attempt.route == nullptr))
    return start_unplanned(call);
  call.name = history_.add(call.shape.agreed);
  dispatcher_.start_on(*attempt.route, call);
}

[[gnu::noinline, gnu::flatten]] void call_runner::start_unplanned(collective& call) {
  start begun{call};
  handle(begun);
}

void call_runner::handle(start& message) {
  auto& call = static_cast<collective&>(message.op);
  if (stopped()) [[unlikely]]
    return call.fail(errc::stopped, "the communicator has stopped");
  if (!call.keyed())
    call.name = history_.add(call.shape.agreed);
  if (early_allowance_ != 0 && !call.keyed() && !call.shape.direct) [[unlikely]]
    call.shape.early = goes_early(call);
  // Providers start only now, so a communicator that carries only messages costs its peers nothing.
  if (!dispatcher_.is_open() && !call.shape.direct && !call.shape.early) [[unlikely]]
    start_providers();
  dispatcher_.start(call);
}

// Starting the providers takes about as long as they save on 64 small calls, and maps shared
// memory. The answer rests only on the calls so far, so all ranks give the same.
[[gnu::noinline]] bool call_runner::goes_early(const collective& call) {
  const problem& task = call.shape.task;
  constexpr std::uint64_t least_cost = 64 << 10;
  const std::uint64_t parts =
      input_has_parts(task.kind) || output_has_parts(task.kind) ? task.ranks : 1;
  const auto cost = std::max(parts_vary(task.kind) ? 0 : task.size, least_cost) * parts;
  const bool early = cost <= early_allowance_ &&
                     planner_.allowed(provider_id::flat)[index_of(task.kind)] &&
                     planner_.has_same_bits_early(call);
  early_allowance_ = early ? early_allowance_ - cost : 0;
  return early;
}

void call_runner::handle(returned& message) {
  handle(message.counts);
  dispatcher_.finish(message.work);
  if (rarely(early_allowance_ != 0) && dispatcher_.pending() == 0)
    faults().on_idle();
  after_message();
}

void call_runner::after_survey(std::function<void()> go_on) {
  after_survey_.push_back(std::move(go_on));
  if (after_survey_.size() == 1)
    post<wait_survey>();
}

void call_runner::handle(wait_survey& message) {
  // The list is reused, so that the stall detector's checks do not allocate.
  if (message.next_stage == 0)
    (message.found = std::move(waits_)).clear();
  while (message.next_stage < stages_.size())
    if (pipeline_stage* const next = stages_[message.next_stage++].stage)
      return next->take(std::move(message));
  waits_ = std::move(message.found);
  std::ranges::sort(waits_);
  waits_.erase(std::unique(waits_.begin(), waits_.end()), waits_.end());
  // By index, as one may add another.
  for (std::size_t i = 0; i < after_survey_.size(); ++i) // NOLINT(modernize-loop-convert)
    std::exchange(after_survey_[i], nullptr)();
  after_survey_.clear();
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
  actors_.dismiss_promptly(idle.actor());
}

void call_runner::dismiss() {
  next_step_.unlink();
  for (const auto& each : std::views::reverse(stages_))
    if (each.stage != nullptr)
      remove_stage(*each.stage);
  actors_.dismiss_promptly(*this);
}

} // namespace tutti::detail
