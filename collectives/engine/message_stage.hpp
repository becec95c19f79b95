#pragma once

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/engine/stage_actor.hpp"
#include "collectives/engine/user_reduction.hpp"

namespace tutti::detail {

/// Runs the schedules of any number of fragments at once. Sends and receives become operations for
/// the endpoints and the pool; copies and built-in reductions are done on the spot.
class message_stage final : public stage_actor<message_stage> {
  struct execution;

public:
  struct message_ended {
    execution& of;
    operation& op;
  };

  struct reduction_ended {
    execution& of;
  };

  enum counter : std::uint8_t { messages_sent, bytes_sent };
  static constexpr std::array counter_names{"messages_sent", "bytes_sent"};

  /// `members` outlives the stage.
  message_stage(const char* name, call_runner& runner, const team& members)
      : stage_actor(name, runner), members_(members) {}

  /// Adds a step through this stage to a route whose fragment size is set.
  void add_step(call_route& route, const problem& task, const collective_algorithm& how,
                area from = area::input, area to = area::output);

  void run() override;
  void list_awaited(wait_list& out) const;

  using stage_actor::handle;
  void handle(arrived& message);
  void handle(message_ended& message);
  void handle(reduction_ended& message);
  void handle(resume& message);
  void handle(abandoned& message);

private:
  /// One run of a schedule.
  struct execution final : observer, list_member {
    struct task_state {
      std::uint32_t dependencies;
      operation* message;
    };

    explicit execution(message_stage& owner);
    void on_ended(operation& op) override { stage.post<message_ended>(*this, op); }

    void finish(schedule::task_id id);
    void reduce() const;

    message_stage& stage;
    fragment* work = nullptr;
    const schedule* plan = nullptr;
    std::vector<task_state> states;
    /// The tasks that wait for no other. The first `started` of them have been started.
    std::vector<schedule::task_id> ready;
    std::size_t started = 0;
    /// Counts the pending messages, and a user's reduction if one is running.
    std::size_t in_flight = 0;
    /// Whether a message has failed. The tasks that wait for it never start.
    bool failed = false;
    /// The next task of `ready`, while a user's reducer works on it.
    const schedule::task* reducing = nullptr;
    user_reduction_task reducer;
  };

  /// Starts the tasks that are ready, and passes the fragment on once all have ended.
  void advance(execution& job);
  /// Hands a send or a receive to the `message_router`. Returns false if it is over already.
  bool post_message(execution& job, schedule::task_id id);
  void check(execution& job, const operation& message);
  void hand_back_if_idle(execution& job);
  void retire(execution& job);

  const team& members_;
  owning_list<execution> running_;
  owning_list<execution> spare_;
  deferred_task next_step_{[this] { post<resume>(); }};
};

} // namespace tutti::detail
