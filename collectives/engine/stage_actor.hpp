#pragma once

#include "collectives/engine/call_runner.hpp"
#include "runtime/base/failure.hpp"

namespace tutti::detail {

/// The base of all stages. `Stage` handles `arrived`, `abandoned`, and `resume` if it posts that.
/// It names the counters that it keeps in `counts_.own` in an array `counter_names`. Its
/// `list_awaited(wait_list&)` adds the processes that hold up its fragments.
template <class Stage>
class stage_actor : public pinned<Stage>, public pipeline_stage {
public:
  struct arrived {
    fragment& work;
  };
  /// Its sender waits for the handler.
  struct attempted {
    call_attempt& attempt;
  };
  struct resume {};
  struct abandoned {};

  stage_actor(const char* name, call_runner& runner)
      : pinned<Stage>(name, runner.node().loop()), runner_(runner) {}

  void take(fragment& work) override { this->template post<arrived>(work); }
  void take(wait_survey survey) final { this->template post<wait_survey>(std::move(survey)); }
  void abandon() final { this->template post<abandoned>(); }
  pinned_actor& actor() final { return *this; }

  void handle(wait_survey& message) {
    static_cast<const Stage&>(*this).list_awaited(message.found);
    runner_.post<wait_survey>(std::move(message));
  }

  // A stage gets no calls, and its communicator ends it when the node stops.
  void handle(typename pinned<Stage>::start&) { TUTTI_ASSERT(false); }
  void handle(typename pinned<Stage>::interrupted&) { TUTTI_ASSERT(false); }
  void handle(typename pinned<Stage>::stop&) {}

protected:
  void pass_on(fragment& work) {
    ++counts_.fragments;
    ++work.step;
    runner_.forward(work, counts_);
  }

  void end_at_once(call_attempt& attempt) {
    ++counts_.fragments;
    attempt.counts = &counts_;
  }

  void hand_back(fragment& work) {
    send_counts();
    runner_.take_back(work);
  }

  /// The counters leave with each fragment. This sends them when no fragment is about to leave.
  void send_counts() { runner_.post<stage_counts>(counts_); }

  void report(state_report& /*out*/) const final {}

  /// Reports a likely failure. The stage keeps its fragments until it is told to abandon them.
  void suspect(collective_failure reason) { runner_.faults().suspect(std::move(reason)); }

  call_runner& runner_;
  /// A stage's number is the place in `stages` that `add_stage` is about to give it.
  stage_counts counts_{.stage = runner_.stages().size()};
  bool abandoned_ = false;
};

} // namespace tutti::detail
