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

} // namespace

bool request_base::test() const {
  if (!ended())
    node().threads().try_step();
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
    if (!application_task::wait_until(op->node->threads(), [op] { return op->ended(); }))
        [[unlikely]]
      return &wait_in_fork();
  }
  return op->failure();
}

[[gnu::hot]] result<std::size_t>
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
