#pragma once

#include "collectives/engine/call_runner.hpp"
#include "runtime/base/failure.hpp"

namespace tutti::detail {

/// The base of all stages. `Stage` handles `arrived`, `abandoned`, and `resume` if it posts that.
template <class Stage>
class stage_actor : public pinned<Stage>, public pipeline_stage {
public:
  struct arrived {
    fragment& work;
  };
  struct resume {};
  struct abandoned {};

  stage_actor(const char* name, call_runner& runner)
      : pinned<Stage>(name, runner.node().loop()), runner_(runner) {}

  void take(fragment& work) final { this->template post<arrived>(work); }
  void abandon() final { this->template post<abandoned>(); }
  pinned_actor& actor() final { return *this; }

  // A stage gets no calls, and its communicator ends it when the node stops.
  void handle(typename pinned<Stage>::start&) { TUTTI_ASSERT(false); }
  void handle(typename pinned<Stage>::interrupted&) { TUTTI_ASSERT(false); }
  void handle(typename pinned<Stage>::stop&) {}

protected:
  void pass_on(fragment& work) {
    ++fragments_;
    work.progress = 0;
    ++work.step;
    runner_.forward(work);
  }

  void hand_back(fragment& work) {
    work.progress = 0;
    runner_.take_back(work);
  }

  /// Reports a likely failure. The stage keeps its fragments until it is told to abandon them.
  void suspect(collective_failure reason) { runner_.faults().suspect(std::move(reason)); }

  call_runner& runner_;
  std::uint64_t fragments_ = 0;
  bool abandoned_ = false;
};

} // namespace tutti::detail
