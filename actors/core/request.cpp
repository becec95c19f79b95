// What becomes of a request that is cancelled, recalled, given a callback, or dropped.

#include "actors/core/application_task.hpp"
#include "actors/core/node_context.hpp"
#include "actors/core/warnings.hpp"

#include <tutti/request.hpp>

#include <algorithm>

namespace tutti::detail {

namespace {

/// An observer that any thread may attach. Its operation may end before it is attached.
class async_observer : public observer, public pooled {
public:
  explicit async_observer(operation& op) : op_(op) {}

  /// From here on, the observer owns itself.
  void attach() {
    const auto arrive = [](void* subject) {
      auto& self = *static_cast<async_observer*>(subject);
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

/// A message is not lost if the program or the end of the job has called it off.
bool is_a_loss(errc code) {
  return code != errc::cancelled && code != errc::revoked && code != errc::stopped &&
         code != errc::expelled && code != errc::peer_left;
}

bool carries_a_message(const operation& op) {
  return op.kind == operation_kind::active_send ||
         (op.kind < operation_kind::active_send && op.data.size != 0);
}

/// Lets the operation of a dropped request run on, and warns if its message is lost.
class detached_observer final : public async_observer {
public:
  using async_observer::async_observer;

  void on_ended(operation& op) override {
    if (const error* why = op.failure(); why && carries_a_message(op) && is_a_loss(why->code()))
      op.node->warn(warning_kind::lost_message,
                    "a message whose request was dropped is lost: " + why->message());
    intrusive_ptr_release(&op);
    delete this;
  }
};

/// Queues the user's continuation as a callback when the operation ends.
class callback_observer final : public async_observer, callback {
public:
  callback_observer(operation& op, std::unique_ptr<continuation> next)
      : async_observer(op), next_(std::move(next)) {}

  void on_ended(operation& op) override { op.node->loop().call_later(*this); }

  void call() noexcept override {
    const user_code scope{"a callback or coroutine"};
    next_->resume(request_base{&op_});
    delete this;
  }

  bool suits_a_worker() const override { return next_->tells_an_actor(); }

private:
  std::unique_ptr<continuation> next_;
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
  if (op.node->threads().is_inherited())
    return;
  if (runs_on_when_dropped(op))
    return (new detached_observer{op})->attach();
  const auto ended = [&op] { return op.ended(); };
  const auto pollers = op.node->pollers();
  const auto held = std::ranges::find_if(
      pollers, [](node_context* each) { return each->threads().in_callback(); });
  if (held != pollers.end()) {
    // Nothing else moves while a callback runs, so it must not wait for the peer's answer.
    submit_interruption<interruption::abandon>(op);
    (*held)->threads().spin_until(ended);
  } else {
    submit_interruption<interruption::cancel>(op);
    application_task::wait_until(op.node->threads(), ended);
  }
  intrusive_ptr_release(&op);
}

} // namespace

error already_handed_back() {
  return {errc::invalid_argument, "take a request's container",
          "the request has not ended, or has handed it back already"};
}

node_context& request_base::node() const {
  return has_state() ? *operation_of(state()).node
                     : *reinterpret_cast<node_context*>(word_ & ~stateless);
}

void request_base::cancel() const {
  if (!ended())
    submit_interruption<interruption::cancel>(operation_of(state()));
}

std::unique_ptr<holder> request_base::take_holder() const {
  return has_state() && ended() ? std::move(operation_of(state()).owner) : nullptr;
}

void request_base::then(std::unique_ptr<continuation> next) && {
  if (!valid())
    return next->resume({});
  // A request that was done when it was posted has no operation to observe.
  if (!has_state()) {
    auto* done = new operation{node(), operation_kind::flush, traffic::user, {}};
    done->succeed();
    *this = request_base{done};
  }
  operation& op = operation_of(state());
  word_ = stateless;
  (new callback_observer{op, std::move(next)})->attach();
}

[[gnu::hot, gnu::flatten]] void request_base::drop() noexcept {
  operation& op = operation_of(state());
  if (op.ended()) [[likely]]
    intrusive_ptr_release(&op);
  else
    drop_unfinished(op);
}

// The endpoint keeps the operation in its `recall_queue`.
request_base request_base::recall() const {
  if (!valid())
    return {};
  auto* op = new operation{node(), operation_kind::recall, traffic::user, {}};
  op->owner = std::make_unique<holder_of<bool>>(false);
  const operation* send = has_state() ? &operation_of(state()) : nullptr;
  if (send == nullptr || progress() != request_state::phase::succeeded ||
      send->kind > operation_kind::synchronous_send || send->traffic_class != traffic::user) {
    op->fail(error{errc::invalid_argument, "recall", "the request is no send that has succeeded"});
  } else if ((send->word & serial_bits) == 0) {
    op->succeed();
  } else {
    op->address = send->address;
    op->word = send->word;
    op->with_own_rank = send->with_own_rank;
  }
  return node().start(op, {});
}

} // namespace tutti::detail
