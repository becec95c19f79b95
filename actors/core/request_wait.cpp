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

} // namespace

bool request_base::test() const {
  if (!ended())
    node().threads().try_step();
  application_task::run_if_allowed();
  return ended();
}

const error* request_base::block() const {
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

result<std::size_t> request_base::wait_any(std::span<const request_base* const> requests) {
  const auto first_ended = [requests] {
    return std::ranges::find_if(requests,
                                [](auto* each) { return each->valid() && each->ended(); });
  };
  // This comes first, since the node of a request that has ended may be gone.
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
    application_task::wait_until(node->threads(), any_ended);
  } else {
    others.push_back(node);
    step_in_turn(others, any_ended);
  }
  return first_ended() - requests.begin();
}

} // namespace tutti::detail
