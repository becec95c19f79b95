#include "membership/quiescence.hpp"

#include "endpoint/endpoint.hpp"
#include "membership/membership.hpp"
#include "node_core.hpp"

namespace tutti::detail {

// With `more`, it is destroyed as what it is.
quiescence::call::call(node_core& home, std::optional<duration> asked)
    : operation(home, operation_kind::probe, traffic::control, {.peer = envelope::any_peer}),
      leave(asked) {
  keeper = &home.members();
  more();
}

void quiescence::start(call& op) {
  if (stopping_)
    return op.fail(node_.why_stopped());
  if (!op.leave) {
    if (const auto listening = node_.lines()->resume(); !listening)
      return op.fail({listening.error().code(), listening.error().message()});
    wake({errc::cancelled, "the node was resumed first"});
    return op.succeed();
  }
  waiters_.push_back(op);
  if (phase_ == phase::awake) {
    phase_ = phase::handing_over;
    turn(*op.leave);
    for (const auto& [peer, line] : node_.endpoints())
      if (peer != node_.self() && line->has_line())
        on_connected(*line);
  }
  advance();
}

void quiescence::close() {
  stopping_ = true;
  // Without listening we can still dial.
  if (!node_.expelled())
    static_cast<void>(node_.lines()->resume());
  wake(node_.why_stopped());
}

void quiescence::turn(duration leave) {
  record own = *node_.peers().at(index_of(node_.self()));
  own.turns = ++turns_;
  own.leave = leave_ = leave;
  owner_.learn(std::move(own), node_.self());
}

void quiescence::wake(const fault& for_waiters) {
  while (!waiters_.empty())
    static_cast<operation&>(take_front(waiters_)).fail(for_waiters);
  const bool was_closed = closed();
  if (std::exchange(phase_, phase::awake) == phase::awake || node_.expelled())
    return;
  turn(leave_);
  if (was_closed)
    pulse_.wake(leave_);
}

void quiescence::on_connected(endpoint& line) const {
  if (phase_ == phase::handing_over)
    line.post<endpoint::tell>(header_of(frame_kind::hand_over, turns_), std::nullopt);
  else if (closed())
    line.post<endpoint::pause>();
}

// Our news has come before the question, and the peer's before its answer.
void quiescence::on_frame(process_id peer, const frame_header& header) {
  if (kind_of(header) == frame_kind::taken_over) {
    if (phase_ == phase::handing_over && header.word == turns_)
      part();
  } else if (endpoint* line = node_.find_endpoint(peer);
             line != nullptr && phase_ == phase::awake && !stopping_) {
    line->post<endpoint::tell>(header_of(frame_kind::taken_over, header.word), std::nullopt);
  }
  advance();
}

bool quiescence::somebody_may_answer() const {
  return std::ranges::any_of(node_.peers().living(), [this](process_id each) {
    return node_.peers().awake(each) && !pulse_.refuses(each);
  });
}

void quiescence::part() {
  phase_ = phase::parting;
  node_.lines()->suspend();
  for (const auto& [peer, line] : node_.endpoints())
    if (peer != node_.self())
      line->post<endpoint::pause>();
}

void quiescence::advance() {
  if (phase_ == phase::handing_over) {
    pulse_.mend_ring();
    if (!somebody_may_answer())
      part();
  }
  if (!closed() || node_.expelled() || node_.lines()->dialing() ||
      std::ranges::any_of(node_.endpoints(), [this](const auto& each) {
        return each.first != node_.self() && each.second->has_line();
      }))
    return;
  phase_ = phase::asleep;
  pulse_.stop();
  // Before the waiters go on, the sockets have to be really closed.
  if (!waiters_.empty())
    node_.loop().defer(closing_);
}

void quiescence::finish() {
  node_.loop().collect_garbage();
  while (phase_ == phase::asleep && !waiters_.empty())
    static_cast<operation&>(take_front(waiters_)).succeed();
}

} // namespace tutti::detail
