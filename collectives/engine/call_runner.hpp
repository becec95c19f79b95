#pragma once

#include "actors/core/actor_registry.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/messaging/message_router.hpp"
#include "collectives/algorithms/schedule_cache.hpp"
#include "collectives/engine/dispatcher.hpp"

namespace tutti::detail {

/// What the code that runs calls needs from the code that handles faults.
class fault_monitor {
public:
  virtual ~fault_monitor() = default;

  /// Posts a likely cause of failure. The collectives end soon, with it or with a better one.
  virtual void suspect(collective_failure reason) = 0;

  /// Ends all collectives for good, here and on the other ranks. Stages use `suspect` instead.
  virtual void abandon(collective_failure reason) = 0;

  /// Connects to `peer`, so that `loss` learns when it goes.
  virtual void watch(process_id peer) = 0;

  /// Why `peer` has gone, if that is known.
  virtual std::optional<collective_failure> loss(process_id peer) const = 0;

  virtual void on_interrupt(operation_ref call, interruption why) = 0;

  /// A fragment has been launched while `call_runner::report_launches` was on.
  virtual void on_launch() = 0;

  /// The last pending call has ended, on a communicator that has had only a few.
  virtual void on_idle() = 0;
};

/// Numbers the calls without a key, and keeps the latest signatures for ranks that ask about them.
struct call_history {
  call_id add(signature agreed) {
    const call_id name = next();
    recent[count++ % recent.size()] = agreed;
    return name;
  }

  call_id next() const { return {call_id::series::in_order, count}; }

  std::uint32_t count = 0;
  std::array<signature, 64> recent;
};

/// The half of a communicator's actor that runs collectives. A call comes to its mailbox, leaves as
/// fragments for the stages, and ends when those have come back. Stages, providers and the recovery
/// code see only this class. Everything but the getters of the first group needs the progress lock.
class call_runner : public pinned<call_runner> {
public:
  /// A fragment has been through its route. It brings the counters of its last stage.
  struct returned {
    fragment& work;
    stage_counts counts;
  };

  struct attempted {
    call_attempt& attempt;
    deadline limit;
  };

  /// A stage, and the copy of its counters that it has last sent.
  struct stage_entry {
    /// Null once the stage has been removed.
    pipeline_stage* stage;
    std::span<const char* const> counter_names;
    stage_counts counts;
  };

  node_context& node() const { return node_; }
  message_router& messages() const { return messages_; }
  const endpoint_table& endpoints() const { return endpoints_; }
  const rank_table& ranks() const { return ranks_; }
  context_id context() const { return context_; }
  virtual fault_monitor& faults() = 0;

  // -- The mailbox --------------------------------------------------------------------------------

  void run() final;
  void ask(std::shared_ptr<statistics_query> asker) final;

  /// Where a call arrives from `node_context::start_at`. An idle actor handles it at once.
  void accept_and_run(operation& op);

  /// Starts a call whose arguments have been checked. Any thread may call it.
  request_base start_plain(call_attempt& attempt, deadline limit);

  void handle(attempted& message);
  void handle(start& message);
  void handle(returned& message);
  void handle(stage_counts& message) { stages_[message.stage].counts = message.copy_by_field(); }
  void handle(wait_survey& message);
  void handle(interrupted& message);
  void handle(stop& /*message*/) { on_stop(); }

  /// Posts a message that is its own handler, for the parts of the actor that this class does not
  /// know. It lies in the mailbox itself, so nothing is allocated.
  template <class Handler>
  void enqueue(Handler handler) {
    post<part_message<Handler>>(std::move(handler));
  }

  // -- For stages and providers -------------------------------------------------------------------

  /// Posts a fragment to the stage of its present step, or back to this actor after the last step.
  /// `counts` are those of the stage that it leaves.
  void forward(fragment& work, const stage_counts& counts) {
    trace_move(work);
    if (work.step == work.end_step)
      return post<returned>(work, counts.copy_by_field());
    work.step->stage->take(work);
    post<stage_counts>(counts);
  }

  /// Posts a fragment that a stage gives up unfinished.
  void take_back(fragment& work);

  bank_pool& node_banks() const { return node_banks_; }
  schedule_cache& schedules() const { return schedules_; }

  template <class Stage, class... Args>
  Stage& add_stage(const char* name, Args&&... args) {
    Stage& made = actors_.adopt(std::make_unique<Stage>(name, *this, std::forward<Args>(args)...));
    stages_.push_back({&made, Stage::counter_names});
    return made;
  }

  void remove_stage(pipeline_stage& idle);
  const std::vector<stage_entry>& stages() const { return stages_; }

  // -- For the dispatcher -------------------------------------------------------------------------

  /// Posts a new fragment to the first stage of its route.
  void launch(fragment& work) {
    trace_move(work);
    if (work.route->steps.empty()) [[unlikely]]
      finish_later(work);
    else
      work.step->stage->take(work);
    if (reports_launches_) [[unlikely]]
      faults().on_launch();
  }

  /// Posts a fragment back to this actor, without any stage's counters.
  void finish_later(fragment& work) {
    enqueue([this, &work] { dispatcher_.finish(work); });
  }

  /// Resumes the dispatcher in the poller's next step.
  void resume_soon() { loop().defer(next_step_); }

  // -- For recovery -------------------------------------------------------------------------------

  const dispatcher& calls() const { return dispatcher_; }
  operation* first_queued() { return dispatcher_.first_queued(); }
  const call_history& history() const { return history_; }

  /// Asks the stages whom their fragments wait for, and then calls `go_on` from this actor's
  /// mailbox, in the order of these calls. Only `go_on` may use `waits`, the sorted answers.
  void after_survey(std::function<void()> go_on);
  const wait_list& waits() const { return waits_; }

  /// Whether each launch calls `on_launch`. The stall detector turns it off while a check is due.
  void report_launches(bool on) { reports_launches_ = on; }

  /// Recalls all fragments, and fails every call from now on. It keeps a pointer to `reason`.
  void fail_calls(const collective_failure& reason);

  /// Whether this rank still takes part in agreements and passes on revocations.
  bool takes_part() const { return lifecycle_ < lifecycle::released; }
  bool stopped() const { return lifecycle_ >= lifecycle::stopped; }

protected:
  /// The state only ever moves down this list.
  enum class lifecycle : std::uint8_t {
    open,
    /// The last handle has been dropped, but work is pending.
    freed,
    /// Freed, and all that is left to do with the other ranks is to tear down the providers.
    released,
    /// The node is stopping, and handles remain.
    stopped,
    stopped_and_freed,
    /// The actor has left the registry, and is about to be destroyed.
    dismissed,
  };

  call_runner(actor_registry& actors, message_router& messages, const endpoint_table& endpoints,
              bank_pool& node_banks, schedule_cache& schedules, rank_table ranks);

  /// Comes before each call that needs the providers, until they are ready.
  virtual void start_providers() = 0;
  virtual void on_stop() = 0;

  /// Comes after each message once the state is not `open`, since it may have ended the last work.
  virtual void wind_down() = 0;

  /// Ends the stages and this actor.
  void dismiss();

  void report(state_report& out) const override;
  void list_calls(pending_list& out) const;

  lifecycle lifecycle_ = lifecycle::open;
  /// How many bytes may yet go as messages before the providers are worth their start.
  std::uint64_t early_allowance_ = 0;

private:
  template <class Handler>
  struct part_message {
    void visit(call_runner& self) {
      handler();
      self.after_message();
    }
    Handler handler;
  };

  void after_message() {
    if (lifecycle_ != lifecycle::open) [[unlikely]]
      wind_down();
  }

  void trace_move(const fragment& work) {
    if (trace_ != nullptr) [[unlikely]]
      record_move(work);
  }

  collective* make_call(call_attempt& attempt);
  void go_on_as_call(call_attempt& attempt, deadline limit);
  void start_unplanned(collective& call);
  void record_move(const fragment& work);
  bool goes_early(const collective& call);

  bool reports_launches_ = true;
  node_context& node_;
  message_router& messages_;
  actor_registry& actors_;
  const endpoint_table& endpoints_;
  bank_pool& node_banks_;
  schedule_cache& schedules_;
  tracer* trace_ = node_.trace();
  rank_table ranks_;
  context_id context_ = ranks_.context();
  call_history history_;
  /// By the stages' numbers, which are never reused.
  std::vector<stage_entry> stages_;
  wait_list waits_;
  std::vector<std::function<void()>> after_survey_;
  deferred_task next_step_;

protected:
  call_planner planner_{*this};
  dispatcher dispatcher_;
};

} // namespace tutti::detail
