#pragma once

#include "collectives/communicator/communicator_actor.hpp"
#include "runtime/base/failure.hpp"

namespace tutti::detail {

/// What the stages have in common. `Stage` handles the messages below, `resume` if it posts that.
template <class Stage>
class stage_actor : public pinned<Stage>, public station {
public:
  struct arrived {
    fragment& work;
  };
  struct resume {};
  struct abandoned {};

  stage_actor(const char* name, communicator_actor& home)
      : pinned<Stage>(name, home.node().loop()), home_(home) {}

  void take(fragment& work) final { this->template post<arrived>(work); }
  void abandon() final { this->template post<abandoned>(); }
  pinned_actor& actor() final { return *this; }

  // Calls are the communicator's business, and so is stopping.
  void handle(typename pinned<Stage>::start&) { TUTTI_ASSERT(false); }
  void handle(typename pinned<Stage>::interrupted&) { TUTTI_ASSERT(false); }
  void handle(typename pinned<Stage>::stop&) {}

protected:
  void pass_on(fragment& work) {
    ++fragments_;
    work.progress = 0;
    ++work.here;
    home_.forward(work);
  }

  void hand_back(fragment& work) {
    work.progress = 0;
    home_.take_back(work);
  }

  /// The stage then keeps what it has until it is told to abandon it.
  void complain(breakdown news) { home_.post<communicator_actor::suspected>(std::move(news)); }

  communicator_actor& home_;
  std::uint64_t fragments_ = 0;
  bool abandoned_ = false;
};

} // namespace tutti::detail
