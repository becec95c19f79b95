#pragma once

#include "collectives/engine/call_runner.hpp"
#include "collectives/recovery/agreements.hpp"
#include "collectives/recovery/notice_sender.hpp"
#include "collectives/recovery/wait_cycles.hpp"

#include <set>

namespace tutti::detail {

/// Finds out why a call does not end. It watches the ranks that hold up a fragment, in case they
/// have died. After a second it asks what they called, in case that differs. At a deadline it
/// follows who waits for whom, to name the ranks that have not called at all.
///
/// In shared memory a rank waits for ranks to which it has no connection, and it makes none to each
/// of them. Their deaths come from the membership actor. And it asks only the next rank round the
/// ring, unless that does not wait for the same.
class stall_detector {
public:
  stall_detector(call_runner& runner, notice_sender& sender, agreements& agreeing);

  /// The first fragment since the last check has been launched.
  void on_launch() { check_in(shortest_pause); }

  /// Leaves out the next check, since nothing is pending.
  void rest();

  void on_deadline(operation_ref call);

  // These three must come from `call_runner::after_survey`.
  /// Looks whether a fragment waits for a process that has gone.
  void look_for_losses();
  void on_question(process_id from, call_id name);
  void on_answer(process_id from, const notice::answer& answer);

  void stop();

private:
  static constexpr duration shortest_pause = std::chrono::milliseconds{10};

  struct question {
    process_id to;
    operation_ref about;
  };

  void check();
  /// Ends the search for the ranks that have not made the overdue call.
  void conclude();
  void check_in(duration pause);
  void ask(process_id peer, operation& call);
  void ask_nearest_awaited(const notice::answer& of_next_rank, operation& call);
  bool is_connected(process_id peer) const;
  process_id next_rank() const;
  void follow(std::span<const process_id> awaited);
  void compare(process_id peer, collective& call, const notice::answer& answer);

  call_runner& runner_;
  const dispatcher& dispatcher_;
  notice_sender& sender_;
  agreements& agreements_;
  duration pause_{};
  timer check_timer_;
  bool stopped_ = false;
  std::vector<question> unanswered_;
  wait_cycles cycles_{runner_.node().self()};
  const wait_list& waits_ = runner_.waits();

  /// The calls whose deadlines have passed. The search is for the first.
  std::vector<operation_ref> overdue_;
  std::set<process_id> asked_;
  /// The ranks of `asked_` that have not said that they made the call.
  std::set<process_id> missing_;
  timer grace_;
};

} // namespace tutti::detail
