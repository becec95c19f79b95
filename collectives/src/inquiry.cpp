#include "inquiry.hpp"

#include "communicator_actor.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::detail {

namespace {

using fate = notice::fate;

constexpr duration stall = std::chrono::seconds{1};

// How long a call outlasts its deadline if a rank does not answer.
constexpr duration time_to_answer = std::chrono::milliseconds{100};

constexpr std::size_t most_named = 8;

const collective& as_call(const operation_ref& op) {
  return static_cast<const collective&>(*op);
}

std::string name_all(const directory& peers, const std::set<process_id>& ranks) {
  std::string text;
  for (std::size_t named = 0; const process_id each : ranks) {
    if (named == most_named)
      return text + fmt::format(" and {} more", ranks.size() - named);
    text += (named++ == 0 ? "" : ", ") + peers.describe(each);
  }
  return text;
}

} // namespace

inquiry::inquiry(communicator_actor& home, const dispatcher& calls, notices& post)
    : home_(home), calls_(calls), post_(post),
      patrol_([this] { home_.post<communicator_actor::patrol_due>(); }),
      grace_([this] { home_.post<communicator_actor::answers_due>(); }) {}

std::vector<process_id> inquiry::awaited_by(std::optional<call_id> name) const {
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

[[gnu::noinline]] void inquiry::patrol_in(duration pause) {
  pause_ = pause;
  alert_ = pause == shortest_pause;
  home_.node().loop().start(patrol_, pause);
}

// The pauses grow while nothing new starts, so that a long wait costs next to nothing.
void inquiry::patrol() {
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
      if (now - *work.seen_since >= stall && work.call->name.of() != call_id::series::internal)
        ask(peer, *work.call);
    }
  });
  alert_ = false;
  if (any)
    patrol_in(fresh ? shortest_pause : std::min(10 * pause_, stall));
  look_for_losses();
}

void inquiry::look_for_losses() {
  if (!post_.any_loss())
    return;
  for (const process_id peer : awaited_by({}))
    if (const breakdown* news = post_.loss(peer))
      home_.post<communicator_actor::suspected>(*news);
}

void inquiry::ask(process_id peer, operation& call) {
  for (const question& each : unanswered_)
    if (each.to == peer && each.about == &call)
      return;
  unanswered_.push_back({peer, &call});
  post_.send(peer, {.about = notice::subject::question, .name = as_call(&call).name});
}

void inquiry::on_question(process_id from, const notice& question) {
  const call_id name = question.name;
  notice answer{.about = notice::subject::answer, .name = name};
  const std::uint32_t age = called_ - name.number() - 1;
  if (name.of() == call_id::series::by_key) {
    if (const collective* call = calls_.find_keyed(name)) {
      answer.state = fate::called;
      answer.agreed = call->shape.agreed;
    }
  } else if (age < 1U << 31) {
    answer.state = age < recent_.size() ? fate::called : fate::forgotten;
    answer.agreed = recent_[name.number() % recent_.size()];
  }
  calls_.for_each_fragment([&](const fragment& work) {
    if (work.call->name == name) {
      answer.state = fate::running;
      answer.agreed = work.call->shape.agreed;
    }
  });
  const auto awaited =
      awaited_by(answer.state == fate::running ? std::optional{name} : std::nullopt);
  answer.count = static_cast<std::uint8_t>(std::min(awaited.size(), answer.tail.size()));
  std::copy_n(awaited.begin(), answer.count, answer.tail.begin());
  post_.send(from, answer);
}

void inquiry::on_answer(process_id from, const notice& answer) {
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
    follow(answer.awaited());
  }
  if (std::ranges::count(unanswered_, call, &question::about) == 0)
    home_.post<communicator_actor::answers_due>();
}

void inquiry::compare(process_id peer, const collective& call, const notice& answer) {
  if (answer.state == fate::not_called || answer.state == fate::forgotten ||
      call.shape.agreed.agrees_with(answer.agreed))
    return;
  // The peer may be at another call with the same key, unless each of us waits for the other.
  if (call.keyed() && (answer.state != fate::running ||
                       std::ranges::count(answer.awaited(), home_.node().self()) == 0 ||
                       std::ranges::count(awaited_by(call.name), peer) == 0))
    return;
  // Of two groups, those of the root's that only stand by do not know what the others call.
  if (call.shape.task.remote != 0 && std::ranges::count(awaited_by(call.name), peer) == 0)
    return;
  home_.abandon(mismatch_with(home_.node(), peer, answer.agreed, call.shape.agreed));
}

// -- Deadlines -----------------------------------------------------------------------------------

void inquiry::on_deadline(operation_ref call) {
  overdue_.push_back(std::move(call));
  if (overdue_.size() > 1)
    return;
  const auto awaited = awaited_by(as_call(overdue_.front()).name);
  follow(awaited.empty() ? awaited_by({}) : awaited);
  home_.node().loop().start(grace_, asked_.empty() ? duration{} : time_to_answer);
}

void inquiry::follow(std::span<const process_id> awaited) {
  for (const process_id peer : awaited) {
    if (peer != home_.node().self() && index_of(peer) < home_.node().peers().size() &&
        asked_.insert(peer).second) {
      missing_.insert(peer);
      ask(peer, *overdue_.front());
    }
  }
}

void inquiry::conclude() {
  grace_.stop();
  asked_.clear();
  auto waited_for = std::exchange(missing_, {});
  if (std::ranges::all_of(std::exchange(overdue_, {}), &operation::ended))
    return;
  const node_core& node = home_.node();
  auto cause = fmt::format("a deadline passed on rank {}", index_of(node.self()));
  if (waited_for.empty())
    for (const process_id peer : awaited_by({}))
      waited_for.insert(peer);
  if (!waited_for.empty())
    cause += ", which waited for " + name_all(node.peers(), waited_for);
  home_.abandon({{errc::timed_out, std::move(cause)},
                 waited_for.empty() ? node.self() : *waited_for.begin()});
}

void inquiry::stop() {
  patrol_.stop();
  grace_.stop();
  alert_ = true;
  unanswered_.clear();
  overdue_.clear();
}

} // namespace tutti::detail
