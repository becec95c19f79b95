#include "communicator_actor.hpp"

#include "node_core.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::detail {

namespace {

constexpr std::uint64_t largest_segment = 2 << 20;
constexpr std::size_t cached_schedules = 64;

} // namespace

communicator_actor::communicator_actor(node_core& node, context_id context)
    : pinned("tutti.communicator", node.loop()), node_(node), context_(context),
      runner_(node, *this), notices_(node, context) {}

// -- Running -------------------------------------------------------------------------------------

void communicator_actor::run() {
  drain<message_ended, start>();
}

void communicator_actor::handle(start& message) {
  if (stopped_)
    return message.op.fail(errc::stopped, "the communicator has stopped");
  calls_.push_back(message.op);
  notices_.listen(*this);
  advance();
}

void communicator_actor::handle(message_ended& message) {
  if (message.op.traffic_class == traffic::control) {
    const operation_ref notice{&message.op, false};
    if (auto news = notices_.read(*notice))
      abandon(std::move(*news));
    return;
  }
  const auto ended = runner_.take(message.op);
  if (!broken_ && !suspicion_) {
    if (ended->failure() == nullptr && runner_.as_planned(*ended)) {
      runner_.go_on_after(*ended);
    } else {
      suspicion_ = diagnose(*ended);
      loop().defer(next_step_);
    }
  }
  advance();
}

void communicator_actor::handle(resume&) {
  if (suspicion_)
    abandon(*suspicion_);
  advance();
}

void communicator_actor::advance() {
  if (broken_)
    return fail_calls();
  while (!calls_.empty() && !next_step_.is_linked()) {
    if (!running_)
      start_segment();
    if (!runner_.finished())
      return;
    finish_segment();
  }
}

void communicator_actor::start_segment() {
  const collective& op = current();
  const signature& call = op.call;
  segment_size_ = std::min(call.size - segment_start_, largest_segment);
  schedule_runner::job job{.plan = &schedule_for({call.kind, static_cast<int>(node_.self()),
                                                  static_cast<int>(node_.peers().size()), call.root,
                                                  segment_size_, call.how.element_size()}),
                           .input = op.input.slice(segment_start_, segment_size_),
                           .output = op.data.slice(segment_start_, segment_size_),
                           .kernel = call.how,
                           .address = {.context = context_, .tag = sequence_++},
                           .word = call.word()};
  staged_ = call.kind == collective_kind::allreduce &&
            !(job.input.contiguous() && job.output.contiguous());
  if (staged_) {
    staging_.resize(segment_size_);
    job.input.read(0, staging_);
    job.input = job.output = {staging_.data(), segment_size_};
  }
  running_ = true;
  runner_.start(job);
}

void communicator_actor::finish_segment() {
  collective& op = current();
  running_ = false;
  if (staged_)
    op.data.write(segment_start_, staging_);
  segment_start_ += segment_size_;
  if (segment_start_ < op.call.size)
    return loop().defer(next_step_);
  segment_start_ = 0;
  ++completed_;
  take_front(calls_).succeed();
}

const schedule& communicator_actor::schedule_for(const problem& given) {
  const auto found = std::ranges::find(schedules_, given, &cached_schedule::given);
  if (found == schedules_.end()) {
    ++schedules_built_;
    schedules_.push_front({given, plan(given)});
    if (schedules_.size() > cached_schedules)
      schedules_.pop_back();
  } else if (found != schedules_.begin()) {
    schedules_.splice(schedules_.begin(), schedules_, found);
  }
  return schedules_.front().plan;
}

// -- Failing -------------------------------------------------------------------------------------

breakdown communicator_actor::diagnose(const operation& message) {
  const auto culprit = static_cast<int>(message.address.peer);
  const auto who = node_.peers().describe(message.address.peer);
  const error* why = message.failure();
  if (why != nullptr && why->code() != errc::truncated)
    return {{why->code(), fmt::format("{}: {}", who, why->cause())}, culprit};
  return {
      {errc::mismatch, fmt::format("{} and rank {} differ in the {}", who, index_of(node_.self()),
                                   current().call.difference(message.word))},
      culprit};
}

void communicator_actor::handle(interrupted& message) {
  if (!is_ours(message))
    return;
  const auto self = static_cast<int>(node_.self());
  const auto awaited = runner_.awaited_ranks();
  if (message.why != interruption::deadline)
    return abandon({{errc::cancelled, fmt::format("rank {} cancelled a collective", self)}, self});
  auto cause = fmt::format("a deadline passed on rank {}", self);
  if (!awaited.empty())
    cause += ", which waited for " + node_.peers().describe(slot(awaited.front().value()));
  abandon({{errc::timed_out, std::move(cause)}, awaited.empty() ? self : awaited.front()});
}

void communicator_actor::handle(stop&) {
  stopped_ = true;
  const auto self = static_cast<int>(node_.self());
  if (!calls_.empty())
    abandon({{errc::cancelled, fmt::format("rank {} stopped during a collective", self)}, self});
}

void communicator_actor::abandon(breakdown news) {
  if (broken_)
    return;
  broken_ = std::move(news);
  // Once the endpoints are closing, that tells the others.
  if (node_.takes_sends())
    notices_.spread(*broken_, runner_.partners());
  runner_.abandon_messages();
  fail_calls();
}

// The messages borrow the call's memory, so they have to end first.
void communicator_actor::fail_calls() {
  while (runner_.quiet() && !calls_.empty())
    take_front(calls_).fail(broken_->why, broken_->culprit);
}

void communicator_actor::report(state_report& out) const {
  out["size"] = node_.peers().size();
  out["pending"] = calls_.size();
  out["completed"] = completed_;
  out["schedules_built"] = schedules_built_;
  out["tasks_run"] = runner_.tasks_run();
  out["failure"] = broken_ ? broken_->why.cause : "";
}

} // namespace tutti::detail
