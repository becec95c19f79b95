#include "collectives/recovery/stall_detector.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

using call_state = notice::answer::call_state;

constexpr duration stall = std::chrono::seconds{1};

// How long a call outlasts its deadline if a rank does not answer.
constexpr duration time_to_answer = std::chrono::milliseconds{100};

collective& as_call(const operation_ref& op) {
  return static_cast<collective&>(*op);
}

/// If a call needs all ranks and each asks the next, a rank that holds it up is asked by somebody.
bool ring_suffices(const collective& call, const notice::answer& of_next_rank) {
  return call.route != nullptr && call.route->needs_all &&
         (of_next_rank.state == call_state::running ||
          of_next_rank.state == call_state::not_called);
}

} // namespace

stall_detector::stall_detector(call_runner& runner, notice_sender& sender, agreements& agreeing)
    : runner_(runner), dispatcher_(runner.calls()), sender_(sender), agreements_(agreeing),
      check_timer_([this] { runner_.after_survey([this] { check(); }); }),
      grace_([this] { runner_.after_survey([this] { conclude(); }); }) {}

// -- Stalls --------------------------------------------------------------------------------------

void stall_detector::check_in(duration pause) {
  pause_ = pause;
  runner_.report_launches(pause != shortest_pause);
  runner_.node().loop().start(check_timer_, pause);
}

void stall_detector::rest() {
  check_timer_.stop();
  cycles_.forget_ended_calls();
  runner_.report_launches(!stopped_);
}

// The pauses grow while nothing new starts, so that a long wait costs next to nothing.
void stall_detector::check() {
  if (stopped_)
    return;
  cycles_.forget_ended_calls();
  const auto now = runner_.node().loop().now();
  bool any = false;
  bool fresh = false;
  dispatcher_.for_each_fragment([&](fragment& work) {
    any = true;
    if (!work.seen_since) {
      work.seen_since = now;
      fresh = true;
      return;
    }
    const bool stalled = now - *work.seen_since >= stall;
    bool unconnected = work.route->needs_all;
    for (const auto& [call, peer] :
         std::ranges::equal_range(waits_, work.call->name, {}, &awaited_peer::call)) {
      if (!is_connected(peer)) {
        unconnected = true;
        continue;
      }
      sender_.watch(peer);
      if (stalled)
        ask(peer, *work.call);
      // A rank that has taken its own call for an early one never joins the providers' start.
      if (stalled && work.call->name.of() == call_id::series::internal &&
          runner_.first_queued() != nullptr)
        ask(peer, *runner_.first_queued());
    }
    if (stalled && unconnected && runner_.faults().loss(next_rank()))
      ask_nearest_awaited({}, *work.call);
    else if (stalled && unconnected)
      ask(next_rank(), *work.call);
  });
  runner_.report_launches(true);
  if (any)
    check_in(fresh ? shortest_pause : std::min(10 * pause_, stall));
  look_for_losses();
}

// The end of a connection follows the peer's last messages, and the job's news may not.
void stall_detector::look_for_losses() {
  for (const auto& [call, peer] : waits_)
    if (const auto reason = runner_.faults().loss(peer);
        reason && (sender_.loss(peer) != nullptr || !is_connected(peer)))
      runner_.faults().suspect(*reason);
}

bool stall_detector::is_connected(process_id peer) const {
  return runner_.endpoints().find(peer) != nullptr;
}

process_id stall_detector::next_rank() const {
  const rank_table& ranks = runner_.ranks();
  return ranks.members[(ranks.self + 1) % ranks.everybody()].id;
}

void stall_detector::ask_nearest_awaited(const notice::answer& of_next_rank, operation& call) {
  const rank_table& ranks = runner_.ranks();
  const auto awaited = awaited_by(waits_, static_cast<const collective&>(call).name);
  for (int distance = 1; distance < ranks.everybody(); ++distance) {
    const process_id peer = ranks.members[(ranks.self + distance) % ranks.everybody()].id;
    if (!std::ranges::binary_search(awaited, peer))
      continue;
    if (!is_connected(peer) && (of_next_rank.state != call_state::running ||
                                std::ranges::count(of_next_rank.awaited, peer) == 0))
      ask(peer, call);
    return;
  }
}

void stall_detector::ask(process_id peer, operation& call) {
  for (const question& each : unanswered_)
    if (each.to == peer && each.about == &call)
      return;
  unanswered_.push_back({peer, &call});
  sender_.send(peer, notice::question{as_call(&call).name});
}

void stall_detector::on_question(process_id from, call_id name) {
  notice::answer answer{name};
  const call_history& history = runner_.history();
  const std::uint32_t age = history.count - name.number() - 1;
  if (name.of() == call_id::series::by_key) {
    if (const collective* call = dispatcher_.find_keyed(name)) {
      answer.state = call_state::called;
      answer.agreed = call->shape.agreed;
    }
  } else if (name.of() == call_id::series::in_order && age < 1U << 31) {
    answer.state = age < history.recent.size() ? call_state::called : call_state::forgotten;
    answer.agreed = history.recent[name.number() % history.recent.size()];
  }
  dispatcher_.for_each_fragment([&](const fragment& work) {
    if (work.call->name == name) {
      answer.state = call_state::running;
      answer.agreed = work.call->shape.agreed;
      answer.marks = cycles_.marks_of(*work.call);
    }
  });
  answer.awaited =
      awaited_by(waits_, answer.state == call_state::running ? std::optional{name} : std::nullopt);
  if (answer.state == call_state::not_called)
    agreements_.on_missed_call();
  sender_.send(from, std::move(answer));
}

void stall_detector::on_answer(process_id from, const notice::answer& answer) {
  const auto asked = std::ranges::find_if(unanswered_, [&](const question& each) {
    return each.to == from && as_call(each.about).name == answer.name;
  });
  if (asked == unanswered_.end())
    return;
  const operation_ref call = asked->about;
  unanswered_.erase(asked);
  if (!call->ended())
    compare(from, as_call(call), answer);
  if (!call->ended() && !stopped_ && from == next_rank() && !ring_suffices(as_call(call), answer))
    ask_nearest_awaited(answer, *call);
  if (overdue_.empty() || overdue_.front() != call || !asked_.contains(from))
    return;
  if (answer.state != call_state::not_called) {
    missing_.erase(from);
    follow(answer.awaited);
  }
  if (std::ranges::count(unanswered_, call, &question::about) == 0)
    runner_.after_survey([this] { conclude(); });
}

void stall_detector::compare(process_id peer, collective& call, const notice::answer& answer) {
  if (answer.state == call_state::not_called || answer.state == call_state::forgotten)
    return;
  const bool differs = !call.shape.agreed.agrees_with(answer.agreed);
  const bool awaited = std::ranges::count(awaited_by(waits_, call.name), peer) != 0;
  if (call.keyed()) {
    // The peer may be at another call with the same key, unless each of us waits for the other.
    if (answer.state != call_state::running || !awaited)
      return;
    const bool waits_for_us = std::ranges::count(answer.awaited, runner_.node().self()) != 0;
    if (!cycles_.note_wait(call, answer.marks, differs) && !waits_for_us)
      return;
  }
  // Between two groups, the root's bystanders do not know what the others call, so only a rank that
  // we wait for counts.
  if (!differs || (call.shape.task.remote != 0 && !awaited))
    return;
  runner_.faults().abandon(mismatch_with(runner_.node(), peer, answer.agreed, call.shape.agreed));
}

// -- Deadlines -----------------------------------------------------------------------------------

void stall_detector::on_deadline(operation_ref call) {
  overdue_.push_back(std::move(call));
  if (overdue_.size() > 1)
    return;
  runner_.after_survey([this] {
    if (overdue_.empty())
      return;
    const auto awaited = awaited_by(waits_, as_call(overdue_.front()).name);
    follow(awaited.empty() ? awaited_by(waits_, {}) : awaited);
    runner_.node().loop().start(grace_, asked_.empty() ? duration{} : time_to_answer);
  });
}

void stall_detector::follow(std::span<const process_id> awaited) {
  for (const process_id peer : awaited) {
    if (peer != runner_.node().self() && runner_.ranks().index_of(peer) &&
        asked_.insert(peer).second) {
      missing_.insert(peer);
      ask(peer, *overdue_.front());
    }
  }
}

void stall_detector::conclude() {
  grace_.stop();
  asked_.clear();
  auto waited_for = std::exchange(missing_, {});
  if (std::ranges::all_of(std::exchange(overdue_, {}), &operation::ended))
    return;
  if (waited_for.empty())
    for (const auto& [call, peer] : waits_)
      waited_for.insert(peer);
  runner_.faults().abandon(deadline_passed(runner_.node(), waited_for));
}

void stall_detector::stop() {
  check_timer_.stop();
  grace_.stop();
  stopped_ = true;
  runner_.report_launches(false);
  unanswered_.clear();
  cycles_.clear();
  overdue_.clear();
}

} // namespace tutti::detail
