#pragma once

#include "collectives/recovery/notice.hpp"
#include "runtime/progress/poller.hpp"

namespace tutti::detail {

class communicator_actor;

/// Takes the news of a revoke to every rank. It goes quickly as a failure does. To be sure of it,
/// each rank that has heard also answers for the next one round the ring that is still there.
class revocation {
public:
  explicit revocation(communicator_actor& home);

  bool begun() const { return by_.has_value(); }

  /// Whether the news could be lost if we went now.
  bool under_way() const { return begun() && !handed_on_; }

  void begin(process_id by);

  /// That rank has sent us a revocation.
  void on_word(int from, bool wants_ours);

  void on_gone(int index);
  void pass_over();
  void stop();

private:
  communicator_actor& home_;
  std::optional<process_id> by_;
  /// The rank that we answer for.
  int next_ = 0;
  bool handed_on_ = false;
  timer patience_;
};

} // namespace tutti::detail
