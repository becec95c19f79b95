#include "collectives/communicator/stall_detector.hpp"

#include "collectives/communicator/communicator_actor.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

using fate = notice::answer::fate;

constexpr duration stall = std::chrono::seconds{1};

// How long a call outlasts its deadline if a rank does not answer.
constexpr duration time_to_answer = std::chrono::milliseconds{100};

const collective& as_call(const operation_ref& op) {
  return static_cast<const collective&>(*op);
}

} // namespace

stall_detector::stall_detector(communicator_actor& home, const dispatcher& calls, notices& post)
    : home_(home), calls_(calls), post_(post),
      patrol_([this] { home_.post<communicator_actor::patrol_due>(); }),
      grace_([this] { home_.post<communicator_actor::answers_due>(); }) {}

std::vector<process_id> stall_detector::awaited_by(std::optional<call_id> name) const {
  std::vector<process_id> awaited;
  calls_.for_each_fragment([&](const fragment& work) {
    if (!name || work.call->name == *name)
      work.list_awaited(awaited);
  });
  std::ranges::sort(awaited);
  awaited.erase(std::unique(awaited.begin(), awaited.end()), awaited.end());
  return awaited;
}

// -- Stalls --------------------------------------------------------------------------------------

[[gnu::noinline]] void stall_detector::patrol_in(duration pause) {
  pause_ = pause;
  alert_ = pause == shortest_pause;
  home_.node().loop().start(patrol_, pause);
}

// The pauses grow while nothing new starts, so that a long wait costs next to nothing.
void stall_detector::patrol() {
  const auto now = home_.node().loop().now();
  bool any = false;
  bool fresh = false;
  calls_.for_each_fragment([&](fragment& work) {
    any = true;
    if (!work.seen_since) {
      work.seen_since = now;
      fresh = true;
      return;
    }
    awaited_.clear();
    work.list_awaited(awaited_);
    for (const process_id peer : awaited_) {
      post_.watch(peer);
      if (now - *work.seen_since >= stall)
        ask(peer, *work.call);
    }
  });
  alert_ = false;
  if (any)
    patrol_in(fresh ? shortest_pause : std::min(10 * pause_, stall));
  look_for_losses();
}

void stall_detector::look_for_losses() {
  if (!post_.any_loss())
    return;
  for (const process_id peer : awaited_by({}))
    if (const breakdown* news = post_.loss(peer))
      home_.post<communicator_actor::suspected>(*news);
}

void stall_detector::ask(process_id peer, operation& call) {
  for (const question& each : unanswered_)
    if (each.to == peer && each.about == &call)
      return;
  unanswered_.push_back({peer, &call});
  post_.send(peer, notice::question{as_call(&call).name});
}

void stall_detector::on_question(process_id from, call_id name) {
  notice::answer answer{name};
  const std::uint32_t age = called_ - name.number() - 1;
  if (name.of() == call_id::series::by_key) {
    if (const collective* call = calls_.find_keyed(name)) {
      answer.state = fate::called;
      answer.agreed = call->shape.agreed;
    }
  } else if (name.of() == call_id::series::in_order && age < 1U << 31) {
    answer.state = age < recent_.size() ? fate::called : fate::forgotten;
    answer.agreed = recent_[name.number() % recent_.size()];
  }
  calls_.for_each_fragment([&](const fragment& work) {
    if (work.call->name == name) {
      answer.state = fate::running;
      answer.agreed = work.call->shape.agreed;
    }
  });
  answer.awaited = awaited_by(answer.state == fate::running ? std::optional{name} : std::nullopt);
  if (answer.state == fate::not_called)
    home_.deals().on_missed_call();
  post_.send(from, std::move(answer));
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
  if (overdue_.empty() || overdue_.front() != call || !asked_.contains(from))
    return;
  if (answer.state != fate::not_called) {
    missing_.erase(from);
    follow(answer.awaited);
  }
  if (std::ranges::count(unanswered_, call, &question::about) == 0)
    home_.post<communicator_actor::answers_due>();
}

void stall_detector::compare(process_id peer, const collective& call,
                             const notice::answer& answer) {
  if (answer.state == fate::not_called || answer.state == fate::forgotten ||
      call.shape.agreed.agrees_with(answer.agreed))
    return;
  // The peer may be at another call with the same key, unless each of us waits for the other.
  if (call.keyed() && (answer.state != fate::running ||
                       std::ranges::count(answer.awaited, home_.node().self()) == 0 ||
                       std::ranges::count(awaited_by(call.name), peer) == 0))
    return;
  // Of two groups, those of the root's that only stand by do not know what the others call.
  if (call.shape.task.remote != 0 && std::ranges::count(awaited_by(call.name), peer) == 0)
    return;
  home_.abandon(mismatch_with(home_.node(), peer, answer.agreed, call.shape.agreed));
}

// -- Deadlines -----------------------------------------------------------------------------------

void stall_detector::on_deadline(operation_ref call) {
  overdue_.push_back(std::move(call));
  if (overdue_.size() > 1)
    return;
  const auto awaited = awaited_by(as_call(overdue_.front()).name);
  follow(awaited.empty() ? awaited_by({}) : awaited);
  home_.node().loop().start(grace_, asked_.empty() ? duration{} : time_to_answer);
}

void stall_detector::follow(std::span<const process_id> awaited) {
  for (const process_id peer : awaited) {
    if (peer != home_.node().self() && home_.ranks().index_of(peer) && asked_.insert(peer).second) {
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
    for (const process_id peer : awaited_by({}))
      waited_for.insert(peer);
  home_.abandon(deadline_passed(home_.node(), waited_for));
}

void stall_detector::stop() {
  patrol_.stop();
  grace_.stop();
  alert_ = true;
  unanswered_.clear();
  overdue_.clear();
}

} // namespace tutti::detail
