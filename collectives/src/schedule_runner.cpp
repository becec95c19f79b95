#include "schedule_runner.hpp"

#include "node_core.hpp"

namespace tutti::detail {

namespace {

bool is_message(const schedule::task& task) {
  return task.what == schedule::action::send || task.what == schedule::action::receive;
}

} // namespace

void schedule_runner::start(const job& next) {
  job_ = next;
  const auto& tasks = job_.plan->tasks();
  if (scratch_.size() < job_.plan->scratch_size())
    scratch_.resize(job_.plan->scratch_size());
  states_.clear();
  for (const auto& task : tasks)
    states_.push_back({task.dependencies, nullptr});
  unfinished_ = tasks.size();
  for (schedule::task_id id = 0; id < tasks.size(); ++id)
    if (tasks[id].dependencies == 0)
      launch(id);
}

void schedule_runner::launch(schedule::task_id id) {
  const auto& task = job_.plan->tasks()[id];
  if (is_message(task)) {
    const bool sending = task.what == schedule::action::send;
    auto address = job_.address;
    address.peer = static_cast<slot>(task.peer.value());
    auto* message = new operation{node_, sending ? operation_kind::send : operation_kind::receive,
                                  traffic::collective, address};
    message->data = memory(sending ? task.from : task.to, task.size);
    message->word = job_.word;
    message->cookie = id;
    message->watcher = &listener_;
    states_[id].message = message;
    ++in_flight_;
    return node_.route(*message);
  }
  std::byte* to = memory(task.to, task.size).base;
  const std::byte* from = memory(task.from, task.size).base;
  if (task.what == schedule::action::reduce)
    job_.kernel(to, from, memory(task.with, task.size).base, task.size);
  else if (to != from)
    copy_bytes(to, from, task.size);
  finish(id);
}

void schedule_runner::finish(schedule::task_id id) {
  --unfinished_;
  ++tasks_run_;
  for (const auto next : job_.plan->tasks()[id].successors)
    if (--states_[next].dependencies == 0)
      launch(next);
}

region schedule_runner::memory(schedule::place at, std::uint64_t size) {
  if (at.in == schedule::area::scratch)
    return {scratch_.data() + at.offset, size};
  return (at.in == schedule::area::input ? job_.input : job_.output).slice(at.offset, size);
}

operation_ref schedule_runner::take(operation& message) {
  states_[message.cookie].message = nullptr;
  --in_flight_;
  return {&message, false};
}

void schedule_runner::go_on_after(const operation& message) {
  finish(message.cookie);
}

void schedule_runner::abandon_messages() {
  for (const task_state& each : states_)
    if (each.message != nullptr)
      each.message->interrupt(interruption::abandon);
}

std::vector<rank> schedule_runner::awaited_ranks() const {
  std::vector<rank> ranks;
  for (const task_state& each : states_)
    if (each.message != nullptr)
      ranks.emplace_back(static_cast<int>(each.message->address.peer));
  return ranks;
}

std::vector<rank> schedule_runner::partners() const {
  std::vector<rank> ranks;
  if (job_.plan != nullptr)
    for (const auto& task : job_.plan->tasks())
      if (is_message(task))
        ranks.push_back(task.peer);
  return ranks;
}

} // namespace tutti::detail
