// Runs users' pinned actors on the poller.

#include "actors/caf/executor.hpp"
#include "actors/caf/logger_guard.hpp"
#include "actors/core/node_context.hpp"
#include "actors/remote/mail_room.hpp"

#include <tutti/remote.hpp>

#include <fmt/chrono.h>

namespace tutti::detail {

namespace {

// A few milliseconds coarse, and a tenth of the cost of the exact one.
duration coarse_time() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds{now.tv_sec} + std::chrono::nanoseconds{now.tv_nsec};
}

/// One for each pinned actor, which keeps it alive.
class poller_executor final : public executor {
public:
  poller_executor(post_office& office, duration stall_limit)
      : executor(office.system), office_(office.shared_from_this()), stall_limit_(stall_limit) {}

private:
  void run_later(caf::resumable* actor) override {
    if (office_->closed())
      return pass_to_scheduler(actor);
    office_->later_even_if_closed([this, actor](mail_room* room) {
      room != nullptr ? run(*room, actor) : pass_to_scheduler(actor);
    });
  }

  void run(mail_room& room, caf::resumable* actor) {
    const logger_guard guard;
    const auto start = coarse_time();
    bool has_more = false;
    {
      // It has no name, as the warning below says more.
      const user_code scope{nullptr};
      has_more = take_turn(actor);
      if (coarse_time() - start <= stall_limit_) [[likely]]
        return end_turn(actor, has_more);
    }
    room.loop.note_step(coarse_time() - start);
    report_stall(room, dynamic_cast<const caf::scheduled_actor&>(*actor));
    end_turn(actor, has_more);
  }

  void end_turn(caf::resumable* actor, bool has_more) {
    if (has_more)
      run_later(actor);
    else
      release(actor);
  }

  void report_stall(mail_room& room, const caf::scheduled_actor& actor) const {
    ++room.stalls;
    room.reports.warn(
        fmt::format("the pinned actor {} ({}) kept the poller for more than stall_limit ({})",
                    actor.id(), actor.name(),
                    std::chrono::duration_cast<std::chrono::milliseconds>(stall_limit_)),
        warning_kind::slow_callback);
  }

  std::shared_ptr<post_office> office_;
  duration stall_limit_;
};

} // namespace

std::shared_ptr<caf_context> poller_context(courier& mail) {
  return std::make_shared<poller_executor>(mail.room().office, mail.node().values().stall_limit);
}

} // namespace tutti::detail
