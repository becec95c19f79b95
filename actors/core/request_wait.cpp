// Testing requests, and waiting for them.

#include "actors/core/application_task.hpp"
#include "actors/core/node_context.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/base/waiting.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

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

/// A thread can sleep on one poller only. So it steps them in rotation, and sleeps in between for a
/// time that grows with the wait.
void step_in_turn(std::span<node_context* const> pollers, driver::condition done) {
  for (backoff wait{pollers.front()->values().spin, std::chrono::milliseconds{1}};; wait.pause()) {
    for (const node_context* each : pollers)
      each->threads().try_step();
    application_task::run_if_allowed();
    if (done())
      return;
  }
}

[[gnu::noinline]] result<void> wait_on_all(std::span<node_context* const> pollers,
                                           driver::condition done) {
  if (pollers.empty())
    return failure(errc::invalid_argument, "wait_any", "all requests are empty");
  if (std::ranges::any_of(pollers,
                          [&](auto* each) { return &each->first() != &pollers[0]->first(); }))
    return failure(errc::invalid_argument, "wait_any", "the requests belong to different nodes");
  if (driver::in_any_callback())
    return tl::unexpected{wait_in_callback()};
  if (pollers[0]->threads().is_inherited())
    return tl::unexpected{wait_in_fork()};
  step_in_turn(pollers, done);
  return {};
}

/// Finds out when a poller has done all that needs no other process.
class quiet_watch {
public:
  explicit quiet_watch(poller& loop) : loop_(loop) {}

  void start() { loop_.defer_uncounted(check_); }
  void stop() { check_.unlink(); }
  bool done() const { return done_; }

private:
  void check() {
    const bool quiet = std::exchange(seen_, loop_.local_work()) == loop_.local_work();
    quiet_steps_ = quiet ? quiet_steps_ + 1 : 0;
    if (quiet_steps_ == 2 || --steps_left_ == 0)
      done_ = true;
    else
      start();
  }

  poller& loop_;
  deferred_task check_{[this] { check(); }};
  std::uint64_t seen_ = 0;
  int quiet_steps_ = 0;
  /// Other threads may never stop making work.
  int steps_left_ = 1 << 16;
  std::atomic<bool> done_ = false;
};

/// An operation on the own rank takes several steps, which another thread may be running. A program
/// expects it to have ended at the first test if it can.
[[gnu::noinline]] void await_local_work(const operation& op) {
  node_context& node = *op.node;
  if (driver::in_any_callback() || node.threads().is_inherited())
    return;
  auto watch = std::make_shared<quiet_watch>(node.loop());
  node.run_locked([watch] { watch->start(); });
  application_task::wait_until(node.threads(), [&] { return op.ended() || watch->done(); });
  node.run_locked([watch = std::move(watch)] { watch->stop(); });
}

} // namespace

bool request_base::test() const {
  if (!ended()) {
    node().threads().try_step();
    if (const operation& op = operation_of(state()); op.with_own_rank && !op.ended()) [[unlikely]]
      await_local_work(op);
  }
  application_task::run_if_allowed();
  return ended();
}

[[gnu::hot]] const error* request_base::block() const {
  if (!valid())
    return &empty_request();
  const operation* op = &operation_of(state());
  if (!op->ended()) {
    if (driver::in_any_callback())
      return &wait_in_callback();
    if (!application_task::wait_inline(op->node->threads(), [op] { return op->ended(); }))
        [[unlikely]]
      return &wait_in_fork();
  }
  return op->failure();
}

[[gnu::hot]] bool request_base::wait_unless(const request_base& other) const {
  if (rarely(ended()) || rarely(other.ended()))
    return ended();
  const operation* ours = &operation_of(state());
  if (usually(ours->node == operation_of(other.state()).node) &&
      usually(!driver::in_any_callback()))
    application_task::wait_inline(ours->node->threads(),
                                  [ours, &other] { return ours->ended() || other.ended(); });
  else
    static_cast<void>(wait_any(std::array{this, &other}));
  return ours->ended();
}

[[gnu::noinline]] result<std::size_t>
request_base::wait_any(std::span<const request_base* const> requests) {
  const auto first_ended = [requests] {
    std::size_t index = 0;
    while (index < requests.size() && !(requests[index]->valid() && requests[index]->ended()))
      ++index;
    return index;
  };
  // This comes first, since the node of a request that has ended may be gone.
  if (const auto found = first_ended(); found != requests.size())
    return found;
  const auto any_ended = [&] { return first_ended() != requests.size(); };
  const auto poller_of = [](const request_base* each) {
    return each->valid() ? operation_of(each->state()).node : nullptr;
  };
  node_context* only = nullptr;
  bool several = false;
  for (const request_base* each : requests)
    if (node_context* const poller = poller_of(each)) {
      several |= only != nullptr && only != poller;
      only = poller;
    }
  if (only == nullptr || several || driver::in_any_callback() || only->threads().is_inherited())
      [[unlikely]] {
    std::vector<node_context*> pollers;
    for (const request_base* each : requests)
      if (each->valid() && std::ranges::count(pollers, poller_of(each)) == 0)
        pollers.push_back(poller_of(each));
    return wait_on_all(pollers, any_ended).map(first_ended);
  }
  application_task::wait_until(only->threads(), any_ended);
  return first_ended();
}

} // namespace tutti::detail
