#pragma once

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/engine/stage_actor.hpp"
#include "collectives/engine/task_memory.hpp"
#include "collectives/engine/task_queue.hpp"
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
  using stage_actor::take;
  void take(fragment& work) override;
  void try_at_once(call_attempt& attempt) override;
  void list_awaited(wait_list& out) const;

  using stage_actor::handle;
  void handle(attempted& message);
  void handle(arrived& message);
  void handle(message_ended& message);
  void handle(reduction_ended& message);
  void handle(resume& message);
  void handle(abandoned& message);

private:
  /// One run of a schedule.
  struct execution final : observer, list_member {
    explicit execution(message_stage& owner);
    void on_ended(operation& op) override { stage.post<message_ended>(*this, op); }

    /// Calls `use` with the `plain_memory` or the `any_memory` of the run.
    void with_memory(auto use) const { usually(is_plain) ? use(plain) : use(any_memory{*work}); }
    void reduce() const;

    message_stage& stage;
    /// Null while the run is that of an attempt.
    fragment* work = nullptr;
    const reduction* how = nullptr;
    const member* members = nullptr;
    /// That of the first message to or from each peer.
    std::uint64_t tag = 0;
    task_queue tasks;
    /// For each task, its message while that is pending.
    boost::container::small_vector<operation*, 4> messages;
    /// Counts those, and a user's reduction if one is running.
    std::size_t in_flight = 0;
    bool is_plain = false;
    /// Whether a user's reducer works on the front of `tasks`.
    bool reducing = false;
    plain_memory plain;
    /// For a run that begins before its fragment has any.
    std::vector<std::byte> staging;
    user_reduction_task reducer;
  };

  execution& begin(const schedule& plan);
  void begin_with(fragment& work);

  /// Starts the tasks that are ready, and passes the fragment on once all have ended.
  void advance(execution& job);
  void advance_slow(execution& job);
  void start_ready_tasks(execution& job, const auto& memory);
  /// Hands a send or a receive to the `message_router`. Returns false if it is over already.
  bool post_message(execution& job, schedule::task_id id, const auto& memory);
  void check(execution& job, const operation& message);
  void fail(const operation& message, signature ours);
  void conclude(execution& job);
  void hand_back_if_idle(execution& job);
  void retire(execution& job);

  const team& members_;
  /// An attempt and its run, until the run has ended or its fragment has come.
  call_attempt* attempt_ = nullptr;
  execution* ahead_ = nullptr;
  owning_list<execution> running_;
  owning_list<execution> spare_;
  deferred_task next_step_{[this] { post<resume>(); }};
};

} // namespace tutti::detail
