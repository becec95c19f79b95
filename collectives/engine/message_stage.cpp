#include "collectives/engine/message_stage.hpp"

#include "actors/core/region_reduce.hpp"
#include "actors/messaging/send_queue.hpp"

namespace tutti::detail {

namespace {

using action = schedule::action;

constexpr std::uint64_t long_copy = 16 << 10;

bool parts_vary(const fragment& work) {
  return parts_vary(work.step->task.kind);
}

/// Whether the task's part has gone with an earlier step.
bool is_short(const fragment& work, const schedule::task& task) {
  return work.part(task.target.gauge).size < work.route->short_parts_below;
}

std::uint64_t length_of(const fragment& work, const schedule::task& task) {
  if (!parts_vary(work))
    return task.target.size;
  return is_short(work, task) ? 0 : work.memory(task.target.gauge).size;
}

region locate(const fragment& work, const piece& bytes, std::uint64_t length) {
  return length == 0 ? region{} : work.memory(bytes.of).slice(bytes.offset, length);
}

signature signature_of(const fragment& work, const schedule::task& task) {
  const signature agreed = work.call->shape.agreed;
  return parts_vary(work) ? agreed.with_size(work.part(task.target.gauge).size) : agreed;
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

void message_stage::handle(arrived& message) {
  fragment& work = message.work;
  if (abandoned_)
    return hand_back(work);
  execution& job = spare_.empty() ? *new execution{*this} : take_front(spare_);
  running_.push_back(job);
  job.work = &work;
  job.plan = work.offset != 0 && work.size < work.route->fragment_size ? work.step->last.get()
                                                                       : work.step->whole.get();
  job.states.clear();
  job.ready.clear();
  job.started = 0;
  job.failed = false;
  for (const auto& task : job.plan->tasks) {
    if (task.dependencies == 0)
      job.ready.push_back(static_cast<schedule::task_id>(job.states.size()));
    job.states.push_back({task.dependencies, nullptr});
  }
  advance(job);
}

message_stage::execution::execution(message_stage& owner)
    : stage(owner), reducer(
                        owner.runner_.node(), [this] { reduce(); },
                        [this] { stage.post<reduction_ended>(*this); }) {}

void message_stage::execution::reduce() const {
  const auto at = [this, length = length_of(*work, *reducing)](const piece& bytes) {
    return locate(*work, bytes, length);
  };
  reduce_regions(work->call->how, at(reducing->target), at(reducing->left), at(reducing->right));
}

void message_stage::execution::finish(schedule::task_id id) {
  for (const auto next : plan->tasks[id].successors)
    if (--states[next].dependencies == 0)
      ready.push_back(next);
}

[[gnu::noinline]] void message_stage::advance(execution& job) {
  fragment& work = *job.work;
  const auto in_flight_before = job.in_flight;
  for (; job.started < job.ready.size(); ++job.started) {
    const auto id = job.ready[job.started];
    const auto& task = job.plan->tasks[id];
    const auto at = [&, length = length_of(work, task)](const piece& bytes) {
      return locate(work, bytes, length);
    };
    if (task.what == action::copy) {
      // Posted messages leave only when this handler returns. So a long copy waits for the next
      // step, and the messages travel during it.
      if (job.in_flight != in_flight_before && task.target.size >= long_copy)
        return loop().defer(next_step_);
      copy_region(at(task.target), at(task.left));
    } else if (task.what == action::reduce) {
      if (work.call->how.is_users()) [[unlikely]] {
        if (job.reducing == nullptr) {
          job.reducing = &task;
          ++job.in_flight;
          job.reducer.start(work.call->how);
        }
        return;
      }
      reduce_regions(work.call->how, at(task.target), at(task.left), at(task.right));
    } else if (post_message(job, id)) {
      continue;
    }
    job.finish(id);
  }
  if (job.in_flight == 0 && job.started == job.states.size() && !job.failed) {
    retire(job);
    pass_on(work);
  }
}

[[gnu::flatten]] bool message_stage::post_message(execution& job, schedule::task_id id) {
  const fragment& work = *job.work;
  const auto& task = job.plan->tasks[id];
  const auto length = length_of(work, task);
  // Where parts vary, so does the number of fragments. Both ends know when a part is used up.
  if (length == 0 && parts_vary(work) && (work.offset != 0 || is_short(work, task)))
    return false;
  const auto* kept = work.call->kept.get();
  const member peer =
      (kept != nullptr && !kept->members.empty() ? kept->members : members_)[task.peer];
  const bool sending = task.what == action::send;
  const envelope address{sending ? peer.context : runner_.ranks().context(), peer.id,
                         work.call->name.tag(work.index, task.ordinal)};
  send_attempt attempt{address, traffic::collective, signature_of(work, task).word(),
                       locate(work, task.target, length)};
  if (sending) {
    ++counts_.own[messages_sent];
    counts_.own[bytes_sent] += length;
    runner_.messages().route(attempt);
  }
  operation* message = attempt.unfinished;
  if (!attempt.taken) {
    message =
        new operation{runner_.node(), sending ? operation_kind::send : operation_kind::receive,
                      traffic::collective, address};
    message->data = attempt.data;
    message->word = attempt.word;
  } else if (message == nullptr) {
    return false;
  }
  message->cookie = id;
  message->watcher = &job;
  job.states[id].message = message;
  ++job.in_flight;
  if (!attempt.taken)
    runner_.messages().route(*message);
  return true;
}

void message_stage::handle(message_ended& message) {
  const operation_ref ended{&message.op, false};
  execution& job = message.of;
  job.states[ended->cookie].message = nullptr;
  --job.in_flight;
  if (!abandoned_) [[likely]]
    check(job, *ended);
  else
    hand_back_if_idle(job);
}

void message_stage::handle(reduction_ended& message) {
  execution& job = message.of;
  job.reducing = nullptr;
  --job.in_flight;
  if (abandoned_)
    return hand_back_if_idle(job);
  job.finish(job.ready[job.started++]);
  advance(job);
}

void message_stage::check(execution& job, const operation& message) {
  const signature ours = signature_of(*job.work, job.plan->tasks[message.cookie]);
  const signature theirs{message.word};
  const error* why = message.failure();
  if (why == nullptr &&
      (message.kind == operation_kind::send ||
       (theirs.agrees_with(ours) && message.found.size.value() == message.data.size))) [[likely]] {
    job.finish(message.cookie);
    return advance(job);
  }
  job.failed = true;
  suspect(why != nullptr && why->code() != errc::truncated
              ? loss_of(runner_.node(), message.address.peer, *why)
              : mismatch_with(runner_.node(), message.address.peer, theirs, ours));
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
    for (const auto& each : job.states)
      if (each.message != nullptr)
        each.message->interrupt(interruption::abandon);
    if (job.reducing != nullptr && job.reducer.cancel()) {
      job.reducing = nullptr;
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
    for (const auto& each : job.states)
      if (each.message != nullptr && !each.message->ended())
        out.push_back({job.work->call->name, each.message->address.peer});
}

} // namespace tutti::detail
