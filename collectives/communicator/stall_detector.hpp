#pragma once

#include "collectives/engine/dispatcher.hpp"
#include "collectives/recovery/notices.hpp"

#include <set>

namespace tutti::detail {

/// Finds out why a call does not end. It watches the ranks that hold up a fragment, in case they
/// have died; after a second it asks what they called, in case that differs; and at a deadline it
/// follows who waits for whom, to name those who have not called at all.
class stall_detector {
public:
  stall_detector(communicator_actor& home, const dispatcher& calls, notices& post);

  /// Numbers a call without a key, and remembers it for the questions of others.
  call_id enter(signature agreed) {
    recent_[called_ % recent_.size()] = agreed;
    return {call_id::series::in_order, called_++};
  }

  /// A fragment has been sent on its way.
  void stay_alert() {
    if (!alert_) [[unlikely]]
      patrol_in(shortest_pause);
  }

  void patrol();

  /// Looks whether a fragment waits for a process that has gone.
  void look_for_losses();

  void on_deadline(operation_ref call);

  /// Ends the search for those who have not called.
  void conclude();

  void on_question(process_id from, call_id name);
  void on_answer(process_id from, const notice::answer& answer);

  void stop();

private:
  static constexpr duration shortest_pause = std::chrono::milliseconds{10};

  struct question {
    process_id to;
    operation_ref about;
  };

  void patrol_in(duration pause);
  void ask(process_id peer, operation& call);
  void follow(std::span<const process_id> awaited);
  void compare(process_id peer, const collective& call, const notice::answer& answer);
  /// Those that hold up a call's fragments, or any call's.
  std::vector<process_id> awaited_by(std::optional<call_id> name) const;

  communicator_actor& home_;
  const dispatcher& calls_;
  notices& post_;
  bool alert_ = false;
  std::uint32_t called_ = 0;
  std::array<signature, 64> recent_;
  duration pause_{};
  timer patrol_;
  std::vector<question> unanswered_;
  /// Kept, so that a patrol does not allocate.
  std::vector<process_id> awaited_;

  /// The calls whose deadlines have passed. The search is for the first.
  std::vector<operation_ref> overdue_;
  std::set<process_id> asked_;
  /// Those asked who have not said that they called.
  std::set<process_id> missing_;
  timer grace_;
};

} // namespace tutti::detail
