#include "collectives/engine/message_stage.hpp"

#include "actors/core/region_reduce.hpp"
#include "actors/messaging/send_queue.hpp"

namespace tutti::detail {

namespace {

using action = schedule::action;

constexpr std::uint64_t long_copy = 16 << 10;

void reduce_in(const auto& memory, const reduction& how, const schedule::task& task) {
  const auto at = [&, length = memory.length_of(task)](const piece& bytes) {
    return memory.locate(bytes, length);
  };
  reduce_regions(how, at(task.target), at(task.left), at(task.right));
}

} // namespace

void message_stage::add_step(call_route& route, const problem& task,
                             const collective_algorithm& how, area from, area to) {
  route_step& added = route.steps.emplace_back(route_step{this, task, from, to});
  const auto schedule_for = [&](std::uint64_t size) {
    problem each = task;
    each.size = size;
    auto found = runner_.schedules().get(how, each);
    route.scratch_size = std::max(route.scratch_size, found->scratch_size);
    return found;
  };
  added.whole = schedule_for(std::min(task.size, route.fragment_size));
  if (task.size > route.fragment_size && task.size % route.fragment_size != 0)
    added.last = schedule_for(task.size % route.fragment_size);
}

[[gnu::flatten]] void message_stage::run() {
  drain<message_ended, arrived>();
  loop().run_if_next(runner_);
}

// -- Beginning -----------------------------------------------------------------------------------

[[gnu::flatten]] void message_stage::try_at_once(call_attempt& attempt) {
  post_if_idle<attempted>(attempt);
}

// The fragment of an attempt only joins its run, which is not worth a turn in the poller's queue.
void message_stage::take(fragment& work) {
  ahead_ != nullptr ? post_and_run<arrived>(work) : post<arrived>(work);
}

// The first messages travel while the communicator makes the call's operation and fragment.
void message_stage::handle(attempted& message) {
  call_attempt& attempt = message.attempt;
  const call_route& route = *attempt.route;
  execution& job = begin(*attempt.step->whole);
  if (const auto needed = route.carry_size + route.scratch_size;
      rarely(job.staging.size() < needed))
    job.staging.resize(needed);
  job.work = nullptr;
  job.how = &attempt.call.how;
  job.members = members_.data();
  job.tag = attempt.name.tag(0);
  job.is_plain = true;
  job.plain.bind(attempt.call, route, *attempt.step, job.staging.data());
  attempt.by_messages = true;
  attempt_ = &attempt;
  ahead_ = &job;
  start_ready_tasks(job, job.plain);
}

void message_stage::handle(arrived& message) {
  if (execution* const job = std::exchange(ahead_, nullptr)) {
    job->work = &message.work;
    job->how = &message.work.call->how;
  } else {
    begin_with(message.work);
  }
}

[[gnu::noinline]] void message_stage::begin_with(fragment& work) {
  if (abandoned_)
    return hand_back(work);
  const bool is_last = work.offset != 0 && work.size < work.route->fragment_size;
  execution& job = begin(is_last ? *work.step->last : *work.step->whole);
  const auto* kept = work.call->kept.get();
  job.work = &work;
  job.how = &work.call->how;
  job.members = (kept != nullptr && !kept->members.empty() ? kept->members : members_).data();
  job.tag = work.tag;
  job.is_plain = plain_memory::suits(work);
  job.plain.bind(*work.call, *work.route, *work.step, work.staging);
  advance(job);
}

inline message_stage::execution& message_stage::begin(const schedule& plan) {
  execution& job = rarely(spare_.empty()) ? *new execution{*this} : take_front(spare_);
  running_.push_back(job);
  job.tasks.begin(plan);
  if (rarely(job.messages.size() < job.tasks.capacity()))
    job.messages.resize(job.tasks.capacity());
  return job;
}

[[gnu::noinline]] message_stage::execution::execution(message_stage& owner)
    : stage(owner), reducer(
                        owner.runner_.node(), [this] { reduce(); },
                        [this] { stage.post<reduction_ended>(*this); }) {}

// -- Tasks ---------------------------------------------------------------------------------------

void message_stage::execution::reduce() const {
  with_memory([&](const auto& memory) { reduce_in(memory, *how, tasks[tasks.front()]); });
}

inline void message_stage::advance(execution& job) {
  usually(job.is_plain) ? start_ready_tasks(job, job.plain) : advance_slow(job);
}

[[gnu::noinline, gnu::flatten]] void message_stage::advance_slow(execution& job) {
  start_ready_tasks(job, any_memory{*job.work});
}

void message_stage::start_ready_tasks(execution& job, const auto& memory) {
  const auto in_flight_before = job.in_flight;
  for (; job.tasks.has_ready(); job.tasks.pop()) {
    const auto id = job.tasks.front();
    const auto& task = job.tasks[id];
    if (task.what == action::send || task.what == action::receive) {
      if (memory.has_message(task) && post_message(job, id, memory))
        continue;
    } else if (task.what == action::copy) {
      // Posted messages leave only when this handler returns. So a long copy waits for the next
      // step, and the messages travel during it.
      if (job.in_flight != in_flight_before && task.target.size >= long_copy)
        return loop().defer(next_step_);
      const auto length = memory.length_of(task);
      copy_region(memory.locate(task.target, length), memory.locate(task.left, length));
    } else if (job.how->is_users()) [[unlikely]] {
      if (!std::exchange(job.reducing, true)) {
        ++job.in_flight;
        job.reducer.start(*job.how);
      }
      return;
    } else {
      reduce_in(memory, *job.how, task);
    }
    job.tasks.finish(id);
  }
  if (job.tasks.all_finished())
    conclude(job);
}

bool message_stage::post_message(execution& job, schedule::task_id id, const auto& memory) {
  const auto& task = job.tasks[id];
  const member peer = job.members[task.peer];
  const auto tag = call_id::with_ordinal(job.tag, task.ordinal);
  const auto length = memory.length_of(task);
  const auto watch = [&](operation& message) -> operation& {
    message.cookie = id;
    message.watcher = &job;
    job.messages[id] = &message;
    ++job.in_flight;
    return message;
  };
  if (task.what == action::receive) {
    auto* const receive = new operation{runner_.node(),
                                        operation_kind::receive,
                                        traffic::collective,
                                        {runner_.context(), peer.id, tag}};
    receive->data = memory.locate(task.target, length);
    runner_.messages().route_receive(watch(*receive));
    return true;
  }
  send_attempt attempt{{peer.context, peer.id, tag},
                       traffic::collective,
                       memory.signature_of(task).word(),
                       memory.locate(task.target, length)};
  runner_.messages().route(attempt);
  ++counts_.own[messages_sent];
  counts_.own[bytes_sent] += length;
  if (rarely(!attempt.taken))
    runner_.messages().route(watch(*attempt.make_operation(runner_.node())));
  else if (rarely(attempt.unfinished != nullptr))
    watch(*attempt.unfinished);
  else
    return false;
  return true;
}

void message_stage::handle(message_ended& message) {
  const operation_ref ended{&message.op, false};
  execution& job = message.of;
  job.messages[ended->cookie] = nullptr;
  --job.in_flight;
  if (!abandoned_) [[likely]]
    check(job, *ended);
  else
    hand_back_if_idle(job);
}

void message_stage::handle(reduction_ended& message) {
  execution& job = message.of;
  job.reducing = false;
  --job.in_flight;
  if (abandoned_)
    return hand_back_if_idle(job);
  job.tasks.finish(job.tasks.front());
  job.tasks.pop();
  advance(job);
}

// A message that has failed never finishes, and so the tasks that wait for it never start.
inline void message_stage::check(execution& job, const operation& message) {
  signature ours;
  job.with_memory(
      [&](const auto& memory) { ours = memory.signature_of(job.tasks[message.cookie]); });
  const bool fits =
      message.kind == operation_kind::send || (signature{message.word}.agrees_with(ours) &&
                                               message.found.size.value() == message.data.size);
  if (rarely(message.failure() != nullptr) || rarely(!fits))
    return fail(message, ours);
  job.tasks.finish(message.cookie);
  job.tasks.all_finished() ? conclude(job) : advance(job);
}

// -- Ending --------------------------------------------------------------------------------------

inline void message_stage::conclude(execution& job) {
  retire(job);
  if (job.work != nullptr)
    return pass_on(*job.work);
  ahead_ = nullptr;
  end_at_once(*attempt_);
}

[[gnu::noinline]] void message_stage::fail(const operation& message, signature ours) {
  const error* why = message.failure();
  suspect(why != nullptr && why->code() != errc::truncated
              ? loss_of(runner_.node(), message.address.peer, *why)
              : mismatch_with(runner_.node(), message.address.peer, signature{message.word}, ours));
}

void message_stage::handle(resume&) {
  for (auto next = running_.begin(); next != running_.end() && !abandoned_;)
    advance(*next++);
}

void message_stage::handle(abandoned&) {
  abandoned_ = true;
  next_step_.unlink();
  for (auto next = running_.begin(); next != running_.end();) {
    execution& job = *next++;
    for (operation* each : job.messages)
      if (each != nullptr)
        each->interrupt(interruption::abandon);
    if (job.reducing && job.reducer.cancel()) {
      job.reducing = false;
      --job.in_flight;
    }
    hand_back_if_idle(job);
  }
}

void message_stage::hand_back_if_idle(execution& job) {
  if (job.in_flight == 0) {
    retire(job);
    hand_back(*job.work);
  }
}

void message_stage::retire(execution& job) {
  job.unlink();
  spare_.push_front(job);
}

void message_stage::list_awaited(wait_list& out) const {
  for (const execution& job : running_)
    for (const operation* each : job.messages)
      if (each != nullptr && !each->ended())
        out.push_back({job.work->call->name, each->address.peer});
}

} // namespace tutti::detail
