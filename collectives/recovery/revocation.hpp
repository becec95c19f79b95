#pragma once

#include "collectives/engine/call_runner.hpp"
#include "collectives/recovery/notice_sender.hpp"
#include "runtime/progress/poller.hpp"

namespace tutti::detail {

/// Takes a revoke to every rank. It spreads quickly, as a failure does. To make that reliable, each
/// rank that has heard also makes sure that the next living rank round the ring has.
class revocation {
public:
  revocation(call_runner& runner, notice_sender& sender, const manager_services& manager);

  bool begun() const { return by_.has_value(); }

  /// Whether the revoke could be lost if this rank went now.
  bool under_way() const { return begun() && !handed_on_; }

  void begin(process_id by);

  /// That rank has sent us a revocation.
  void on_revocation(int from, bool wants_ours);

  void on_gone(int index);
  void stop();

private:
  /// Moves on to the next rank round the ring that has not gone.
  void pass_over();

  call_runner& runner_;
  notice_sender& sender_;
  const manager_services& manager_;
  std::optional<process_id> by_;
  /// The rank that we must make sure of.
  int next_ = 0;
  bool handed_on_ = false;
  timer reply_timer_;
};

} // namespace tutti::detail
