// Runs users' pinned actors on the poller.

#include "actors/caf/executor.hpp"
#include "actors/caf/logger_guard.hpp"
#include "actors/core/node_context.hpp"
#include "actors/remote/remote_state.hpp"

#include <tutti/remote.hpp>

#include <fmt/chrono.h>

namespace tutti::detail {

namespace {

// This clock is only exact to a few milliseconds, but costs a tenth of the exact one.
duration coarse_time() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds{now.tv_sec} + std::chrono::nanoseconds{now.tv_nsec};
}

/// Runs one pinned actor in the poller's callbacks, or on CAF's workers once the node has stopped.
/// The actor owns it.
class poller_executor final : public executor {
public:
  poller_executor(remote_context& context, warning_log& log, duration stall_limit)
      : executor(context.system), context_(context.shared_from_this()), log_(log),
        stall_limit_(stall_limit) {}

private:
  void run_later(caf::resumable* actor) override {
    if (context_->closed())
      return pass_to_scheduler(actor);
    context_->later_even_if_closed(
        [this, actor](bool open) { open ? run(actor) : pass_to_scheduler(actor); });
  }

  void run(caf::resumable* actor) {
    const logger_guard guard;
    const auto start = coarse_time();
    bool has_more = false;
    {
      // The scope has no name, as the warning below says more.
      const user_code scope{nullptr};
      has_more = run_batch(actor);
      if (coarse_time() - start <= stall_limit_) [[likely]]
        return end_batch(actor, has_more);
    }
    context_->loop().note_step(coarse_time() - start);
    report_stall(dynamic_cast<const caf::scheduled_actor&>(*actor));
    end_batch(actor, has_more);
  }

  void end_batch(caf::resumable* actor, bool has_more) {
    if (has_more)
      run_later(actor);
    else
      release(actor);
  }

  void report_stall(const caf::scheduled_actor& actor) const {
    log_.warn_of_stall(fmt::format(
        "the pinned actor {} ({}) kept the poller for more than stall_limit ({})", actor.id(),
        actor.name(), std::chrono::duration_cast<std::chrono::milliseconds>(stall_limit_)));
  }

  std::shared_ptr<remote_context> context_;
  warning_log& log_;
  duration stall_limit_;
};

} // namespace

std::shared_ptr<caf_context> poller_context(courier& owner) {
  remote_state& state = remote_state::of(owner);
  return std::make_shared<poller_executor>(state.context(), state.log(),
                                           owner.node().values().stall_limit);
}

} // namespace tutti::detail
