#include "caf/bridge.hpp"
#include "failure.hpp"
#include "node_core.hpp"

#include <tutti/request.hpp>

#include <algorithm>

namespace tutti::detail {

namespace {

operation& behind(request_state* state) {
  return static_cast<operation&>(*state);
}

[[gnu::noinline]] const error& empty_request() {
  static const error what{errc::invalid_argument, "wait", "the request is empty"};
  return what;
}

[[gnu::noinline]] const error& wait_in_callback() {
  static const error what{errc::would_deadlock, "wait",
                          "a callback must not block; use then() or co_await"};
  return what;
}

/// An observer on its way to its operation, which may end before it gets there.
class follower : public observer, public pooled {
public:
  explicit follower(operation& op) : op_(op) {}

  /// From here on the follower owns itself.
  void attach() {
    const auto arrive = [](void* subject) {
      auto& self = *static_cast<follower*>(subject);
      if (self.op_.ended())
        self.on_ended(self.op_);
      else
        self.op_.watcher = &self;
    };
    op_.node->threads().submit({arrive, this});
  }

protected:
  operation& op_;
};

/// Lets an operation that nobody wants to hear of run on.
class detacher final : public follower {
public:
  using follower::follower;

  void on_ended(operation& op) override {
    intrusive_ptr_release(&op);
    delete this;
  }
};

class caller final : public follower, callback {
public:
  caller(operation& op, std::unique_ptr<continuation> next)
      : follower(op), next_(std::move(next)) {}

  void on_ended(operation& op) override { op.node->loop().call_later(*this); }

  void call() noexcept override {
    next_->resume(request_base{&op_});
    delete this;
  }

private:
  std::unique_ptr<continuation> next_;
};

/// Responds to an actor. It does so as a callback: if the actor has died, this is the last
/// reference to its continuation, whose destructor is users' code.
struct responder final : continuation {
  explicit responder(std::function<void()> send) : respond(std::move(send)) {}
  void resume(request_base&&) noexcept override { respond(); }
  std::function<void()> respond;
};

template <interruption Why>
void submit_interruption(operation& op) {
  const auto deliver = [](void* subject) {
    const operation_ref kept{static_cast<operation*>(subject), false};
    kept->interrupt(Why);
  };
  intrusive_ptr_add_ref(&op);
  op.node->threads().submit({deliver, &op});
}

bool runs_on_when_dropped(const operation& op) {
  switch (op.kind) {
  case operation_kind::probe:
  case operation_kind::matched_probe:
    return false;
  case operation_kind::receive:
  case operation_kind::matched_receive:
    return op.owner != nullptr;
  case operation_kind::collective:
  case operation_kind::window_access:
    return op.data.size == 0;
  default:
    return op.owner != nullptr || op.data.size == 0;
  }
}

[[gnu::noinline]] void drop_unfinished(operation& op) noexcept {
  if (runs_on_when_dropped(op))
    return (new detacher{op})->attach();
  const auto ended = [&op] { return op.ended(); };
  driver& threads = op.node->threads();
  if (threads.in_callback()) {
    // Nothing else moves while a callback runs, so it must not wait for the peer's word.
    submit_interruption<interruption::abandon>(op);
    threads.spin_until(ended);
  } else {
    submit_interruption<interruption::cancel>(op);
    threads.wait_until(ended);
  }
  intrusive_ptr_release(&op);
}

} // namespace

error already_handed_back() {
  return {errc::invalid_argument, "take a request's container",
          "the request has not ended, or has handed it back already"};
}

bool request_base::test() const {
  if (!ended())
    behind(op_).node->threads().try_step();
  return ended();
}

void request_base::cancel() const {
  if (!ended())
    submit_interruption<interruption::cancel>(behind(op_));
}

const error* request_base::block() const {
  if (op_ == nullptr)
    return &empty_request();
  const operation* op = &behind(op_);
  if (!op->ended()) {
    if (driver::in_any_callback())
      return &wait_in_callback();
    op->node->threads().wait_until([op] { return op->ended(); });
  }
  return op->failure();
}

std::unique_ptr<holder> request_base::take_holder() const {
  return op_ != nullptr && ended() ? std::move(behind(op_).owner) : nullptr;
}

void request_base::then(std::unique_ptr<continuation> next) && {
  if (op_ == nullptr)
    return next->resume({});
  (new caller{behind(std::exchange(op_, nullptr)), std::move(next)})->attach();
}

void request_base::then(caf::scheduled_actor* self, std::unique_ptr<continuation> next) && {
  if (op_ != nullptr)
    intrusive_ptr_add_ref(&behind(op_));
  auto respond = expect_response(*self, std::move(next), request_base{op_});
  std::move(*this).then(std::make_unique<responder>(std::move(respond)));
}

result<std::size_t> request_base::wait_any(std::span<const request_base* const> requests) {
  const auto first_ended = [requests] {
    return std::ranges::find_if(requests,
                                [](auto* each) { return each->valid() && each->ended(); });
  };
  node_core* node = nullptr;
  for (const request_base* each : requests) {
    if (each->valid() && node != nullptr && node != behind(each->op_).node)
      return failure(errc::invalid_argument, "wait_any", "the requests belong to different nodes");
    if (each->valid())
      node = behind(each->op_).node;
  }
  if (node == nullptr)
    return failure(errc::invalid_argument, "wait_any", "all requests are empty");
  if (first_ended() == requests.end()) {
    if (driver::in_any_callback())
      return tl::unexpected{wait_in_callback()};
    node->threads().wait_until([&] { return first_ended() != requests.end(); });
  }
  return first_ended() - requests.begin();
}

[[gnu::flatten]] void request_base::drop() noexcept {
  operation& op = behind(op_);
  if (op.ended()) [[likely]]
    intrusive_ptr_release(&op);
  else
    drop_unfinished(op);
}

} // namespace tutti::detail
