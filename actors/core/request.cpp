#include "actors/core/application_task.hpp"
#include "actors/core/node_context.hpp"
#include "actors/core/warnings.hpp"
#include "runtime/base/failure.hpp"

#include <tutti/request.hpp>

#include <algorithm>
#include <thread>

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

[[gnu::noinline]] const error& wait_in_fork() {
  static const error what{errc::stopped, "wait", "a forked child cannot use its parent's node"};
  return what;
}

/// Returns false only in a forked child, where nothing ever comes true.
[[gnu::noinline]] bool wait_among_tasks(driver& threads, driver::condition done) {
  while (!done()) {
    if (threads.is_inherited())
      return false;
    if (!driver::in_any_callback() && application_task::run_queued())
      threads.wait_until([done] { return done() || application_task::any_queued(); });
    else
      threads.wait_until(done);
  }
  return true;
}

/// The same, and quicker while there is no `application_task`.
[[gnu::always_inline]] inline bool wait_for(driver& threads, auto done) {
  threads.wait_until([done] { return done() || application_task::any_queued(); });
  return done() || wait_among_tasks(threads, done);
}

void run_application_tasks() {
  if (application_task::any_queued() && !driver::in_any_callback()) [[unlikely]]
    application_task::run_queued();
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

/// Not so if the program or the end of the job has called the message off.
bool is_a_loss(errc code) {
  return code != errc::cancelled && code != errc::revoked && code != errc::stopped &&
         code != errc::expelled && code != errc::peer_left;
}

bool carries_a_message(const operation& op) {
  return op.kind == operation_kind::active_send ||
         (op.kind < operation_kind::active_send && op.data.size != 0);
}

/// Lets an operation that nobody wants to hear of run on.
class detacher final : public follower {
public:
  using follower::follower;

  void on_ended(operation& op) override {
    if (const error* why = op.failure(); why && carries_a_message(op) && is_a_loss(why->code()))
      op.node->warn(warning_kind::lost_message,
                    "a message whose request was dropped is lost: " + why->message());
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
    const user_code scope{"a callback or coroutine"};
    next_->resume(request_base{&op_});
    delete this;
  }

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
    return (new detacher{op})->attach();
  const auto ended = [&op] { return op.ended(); };
  const auto pollers = op.node->pollers();
  const auto held = std::ranges::find_if(
      pollers, [](node_context* each) { return each->threads().in_callback(); });
  if (held != pollers.end()) {
    // Nothing else moves while a callback runs, so it must not wait for the peer's word.
    submit_interruption<interruption::abandon>(op);
    (*held)->threads().spin_until(ended);
  } else {
    submit_interruption<interruption::cancel>(op);
    wait_for(op.node->threads(), ended);
  }
  intrusive_ptr_release(&op);
}

/// A thread can sleep on one poller only. So it steps them in turn, with naps that grow with the
/// wait.
void step_in_turn(std::span<node_context* const> pollers, driver::condition done) {
  constexpr duration longest_nap = std::chrono::milliseconds{1};
  constexpr int waited_per_nap = 8;
  for (const auto start = std::chrono::steady_clock::now();;) {
    for (const node_context* each : pollers)
      each->threads().try_step();
    run_application_tasks();
    if (done())
      return;
    const duration waited = std::chrono::steady_clock::now() - start;
    if (waited < pollers.front()->values().spin)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(std::min(waited / waited_per_nap, longest_nap));
  }
}

} // namespace

error already_handed_back() {
  return {errc::invalid_argument, "take a request's container",
          "the request has not ended, or has handed it back already"};
}

node_context& request_base::node() const {
  return has_state() ? *behind(state()).node : *reinterpret_cast<node_context*>(word_ & ~stateless);
}

/// For a request that is not empty.
void request_base::make_state() {
  if (has_state())
    return;
  auto* op = new operation{node(), operation_kind::flush, traffic::user, {}};
  op->succeed();
  *this = request_base{op};
}

bool request_base::test() const {
  if (!ended())
    node().threads().try_step();
  run_application_tasks();
  return ended();
}

void request_base::cancel() const {
  if (!ended())
    submit_interruption<interruption::cancel>(behind(state()));
}

request_base request_base::recall() const {
  if (!valid())
    return {};
  auto* op = new operation{node(), operation_kind::recall, traffic::user, {}};
  op->owner = std::make_unique<holder_of<bool>>(false);
  const operation* send = has_state() ? &behind(state()) : nullptr;
  if (send == nullptr || progress() != request_state::phase::succeeded ||
      send->kind > operation_kind::synchronous_send || send->traffic_class != traffic::user) {
    op->fail(error{errc::invalid_argument, "recall", "the request is no send that has succeeded"});
  } else if ((send->word & serial_bits) == 0) {
    op->succeed();
  } else {
    op->address = send->address;
    op->word = send->word;
  }
  return node().start(op, {});
}

const error* request_base::block() const {
  if (!valid())
    return &empty_request();
  const operation* op = &behind(state());
  if (!op->ended()) {
    if (driver::in_any_callback())
      return &wait_in_callback();
    if (!wait_for(op->node->threads(), [op] { return op->ended(); })) [[unlikely]]
      return &wait_in_fork();
  }
  return op->failure();
}

std::unique_ptr<holder> request_base::take_holder() const {
  return has_state() && ended() ? std::move(behind(state()).owner) : nullptr;
}

void request_base::then(std::unique_ptr<continuation> next) && {
  if (!valid())
    return next->resume({});
  make_state();
  operation& op = behind(state());
  word_ = stateless;
  (new caller{op, std::move(next)})->attach();
}

result<std::size_t> request_base::wait_any(std::span<const request_base* const> requests) {
  const auto first_ended = [requests] {
    return std::ranges::find_if(requests,
                                [](auto* each) { return each->valid() && each->ended(); });
  };
  // The node of one that has ended may be gone.
  if (const auto found = first_ended(); found != requests.end())
    return found - requests.begin();
  node_context* node = nullptr;
  std::vector<node_context*> others;
  for (const request_base* each : requests) {
    node_context* const its = each->valid() ? &each->node() : node;
    if (node == nullptr)
      node = its;
    if (its == node || std::ranges::count(others, its) != 0)
      continue;
    if (&its->first() != &node->first())
      return failure(errc::invalid_argument, "wait_any", "the requests belong to different nodes");
    others.push_back(its);
  }
  if (node == nullptr)
    return failure(errc::invalid_argument, "wait_any", "all requests are empty");
  if (driver::in_any_callback())
    return tl::unexpected{wait_in_callback()};
  if (node->threads().is_inherited())
    return tl::unexpected{wait_in_fork()};
  const auto any_ended = [&] { return first_ended() != requests.end(); };
  if (others.empty()) {
    wait_for(node->threads(), any_ended);
  } else {
    others.push_back(node);
    step_in_turn(others, any_ended);
  }
  return first_ended() - requests.begin();
}

[[gnu::flatten]] void request_base::drop() noexcept {
  operation& op = behind(state());
  if (op.ended()) [[likely]]
    intrusive_ptr_release(&op);
  else
    drop_unfinished(op);
}

} // namespace tutti::detail
