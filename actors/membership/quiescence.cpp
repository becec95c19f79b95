#include "actors/membership/quiescence.hpp"

#include "actors/messaging/endpoint.hpp"

namespace tutti::detail {

namespace {

/// The word of a `hand_over` frame that every process answers.
constexpr std::uint64_t liveness_check = 0;

} // namespace

void quiescence::start(call& op) {
  if (stopping_)
    return op.fail(node_.why_stopped());
  if (resuming_)
    return later_calls_.push_back(op);
  if (!op.leave)
    return resume(op);
  waiters_.push_back(op);
  if (phase_ == phase::awake)
    check(*op.leave);
  advance();
}

void quiescence::check(duration leave) {
  phase_ = phase::checking;
  leave_ = leave;
  unchecked_.clear();
  for (const auto& [peer, target] : endpoints_.all()) {
    if (peer != node_.self() && endpoints_.has_channel(peer)) {
      unchecked_.insert(peer);
      endpoints_.send_control(peer, header_of(frame_kind::hand_over, liveness_check));
    }
  }
}

void quiescence::hand_over() {
  phase_ = phase::handing_over;
  publish_turn(leave_);
  for (const auto& [peer, target] : endpoints_.all())
    if (peer != node_.self() && endpoints_.has_channel(peer))
      on_connected(*target);
}

// A peer froze after it was checked, and nobody who is awake has removed it.
void quiescence::abandon() {
  while (!waiters_.empty())
    take_front(waiters_).fail(errc::unreachable,
                              "a peer fell silent meanwhile, so the node has resumed");
  leave_ = {};
  auto* op = new call{node_, actor_, std::nullopt};
  op->watcher = &discarding_observer();
  start(*op);
}

void quiescence::resume(call& op) {
  if (const auto why = listen())
    return op.fail(*why);
  resumer_.push_back(op);
  resuming_ = true;
  if (closed())
    order<poller_channel::listen>();
  if (answers_due_ == 0)
    end_resuming();
}

void quiescence::end_resuming() {
  resuming_ = false;
  const auto why = std::exchange(refusal_, std::nullopt);
  if (why)
    disconnect();
  else
    wake({errc::cancelled, "the node was resumed first"});
  if (!resumer_.empty()) {
    operation& op = take_front(resumer_);
    why ? op.fail(*why) : op.succeed();
  }
  while (!resuming_ && !later_calls_.empty())
    start(static_cast<call&>(take_front(later_calls_)));
}

std::optional<fault> quiescence::listen() {
  const auto listening = endpoints_.connections().resume();
  if (listening)
    return std::nullopt;
  return fault{listening.error().code(), listening.error().message()};
}

template <class Order>
void quiescence::order() {
  answers_due_ = pollers_.others();
  pollers_.tell_others(Order{++round_});
}

void quiescence::hear(const poller_channel::message& content) {
  if (stopping_)
    return;
  if (const auto* disconnecting = std::get_if<poller_channel::disconnect>(&content)) {
    round_ = disconnecting->round;
    owes_answer_ = true;
    disconnect();
  } else if (const auto* listening = std::get_if<poller_channel::listen>(&content)) {
    owes_answer_ = false;
    pollers_.tell_first(poller_channel::done{listening->round, listen()});
  } else if (const auto& answer = std::get<poller_channel::done>(content); answer.round == round_) {
    if (!refusal_)
      refusal_ = answer.failure;
    if (--answers_due_ == 0 && resuming_)
      end_resuming();
  }
  advance();
}

void quiescence::follow(const record& own) {
  leave_ = own.leave;
  if (!own.asleep())
    wake({});
}

void quiescence::close() {
  stopping_ = true;
  // If listening fails, the node can still dial.
  if (!node_.expelled())
    static_cast<void>(endpoints_.connections().resume());
  waiters_.splice(waiters_.end(), resumer_);
  waiters_.splice(waiters_.end(), later_calls_);
  wake(node_.why_stopped());
}

void quiescence::publish_turn(duration leave) {
  record own = *node_.peers().at(index_of(node_.self()));
  own.turns = ++turns_;
  own.leave = leave_ = leave;
  owner_.publish(std::move(own));
}

void quiescence::wake(const fault& for_waiters) {
  while (!waiters_.empty())
    take_front(waiters_).fail(for_waiters);
  const bool was_closed = closed();
  endpoints_.allow_dials(true);
  if (std::exchange(phase_, phase::awake) <= phase::checking || node_.expelled())
    return;
  if (node_.is_first())
    publish_turn(leave_);
  if (was_closed)
    owner_.on_resume(leave_);
}

void quiescence::on_connected(endpoint& target) const {
  if (phase_ == phase::handing_over)
    target.post<endpoint::send_control>(header_of(frame_kind::hand_over, turns_), std::nullopt);
  else if (closed())
    target.post<endpoint::pause>();
}

// Channels keep order, so the peer had our update before the question, and we have its updates
// before its answer.
void quiescence::on_frame(process_id peer, const frame_header& header) {
  if (kind_of(header) == frame_kind::taken_over) {
    unchecked_.erase(peer);
    if (phase_ == phase::handing_over && header.word == turns_)
      disconnect();
  } else if (header.word == liveness_check || (phase_ <= phase::checking && !stopping_)) {
    endpoints_.send_control(peer, header_of(frame_kind::taken_over, header.word));
  }
  advance();
}

bool quiescence::somebody_may_answer() const {
  return std::ranges::any_of(node_.peers().living(), [this](process_id each) {
    return node_.peers().awake(each) && !detector_.refuses(each);
  });
}

void quiescence::disconnect() {
  phase_ = phase::disconnecting;
  endpoints_.allow_dials(false);
  endpoints_.connections().suspend();
  for (const auto& [peer, target] : endpoints_.all())
    if (peer != node_.self())
      target->post<endpoint::pause>();
  if (node_.is_first())
    order<poller_channel::disconnect>();
}

void quiescence::advance() {
  if (node_.expelled())
    return;
  if (phase_ == phase::checking) {
    std::erase_if(unchecked_, [this](process_id peer) {
      return !endpoints_.has_channel(peer) || !node_.peers().awake(peer);
    });
    if (unchecked_.empty())
      hand_over();
  }
  if ((phase_ == phase::handing_over || phase_ == phase::disconnecting) && node_.is_first() &&
      !resuming_ && detector_.has_lost_peer())
    return abandon();
  if (phase_ == phase::handing_over) {
    detector_.repair_ring();
    if (!somebody_may_answer())
      disconnect();
  }
  if (!closed() || endpoints_.connections().dialing() ||
      std::ranges::any_of(endpoints_.all(), [this](const auto& each) {
        return each.first != node_.self() && endpoints_.has_channel(each.first);
      }))
    return;
  phase_ = phase::asleep;
  detector_.stop();
  // Before the waiters go on, the sockets have to be really closed.
  if ((!waiters_.empty() && answers_due_ == 0) || owes_answer_)
    node_.loop().defer(closing_);
}

void quiescence::finish() {
  node_.loop().collect_garbage();
  if (phase_ != phase::asleep || answers_due_ != 0)
    return;
  if (std::exchange(owes_answer_, false))
    pollers_.tell_first(poller_channel::done{round_});
  while (!waiters_.empty())
    take_front(waiters_).succeed();
}

} // namespace tutti::detail
