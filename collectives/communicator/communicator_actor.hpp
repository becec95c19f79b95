#pragma once

#include "actors/core/actor_registry.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/messaging/message_router.hpp"
#include "collectives/communicator/stall_detector.hpp"
#include "collectives/providers/provider_life.hpp"
#include "collectives/recovery/agreements.hpp"
#include "collectives/recovery/revocation.hpp"

namespace tutti {
class communicator;
} // namespace tutti

namespace tutti::detail {

class communicator_manager;

/// The actor behind a communicator. Calls come to its mailbox, leave as fragments for its stages,
/// and end when those have come back.
class communicator_actor final : public pinned<communicator_actor>, observer {
public:
  // From the stages.
  struct returned {
    fragment& work;
  };
  struct suspected {
    breakdown news;
  };

  // From the communicator manager.
  struct heard {
    process_id from;
    std::unique_ptr<notice> text;
  };
  struct lost {
    breakdown news;
  };
  struct members_changed {};

  /// A collective of our own has ended.
  struct ended {
    operation& op;
  };

  // From the handles. The first two stand for `start` and `interrupted`.
  struct agreeing {
    operation& op;
  };
  struct not_agreeing {
    operation_ref op;
    interruption why;
  };
  struct revoking {};
  /// The last handle has been dropped.
  struct freed {};

  // From the poller.
  struct resume {};
  struct suspicion_due {};
  struct patrol_due {};
  struct answers_due {};
  struct word_due {};
  struct provider_due {};

  /// Needs no progress lock.
  communicator_actor(communicator_manager& staff, rank_table ranks);

  static communicator_actor& of(const communicator& handle);

  // -- Any thread ---------------------------------------------------------------------------------

  node_context& node() const { return node_; }
  message_router& messages() const { return messages_; }
  const endpoint_table& endpoints() const { return endpoints_; }
  const rank_table& ranks() const { return ranks_; }
  std::span<const member> peers() const { return peers_; }
  context_id context() const { return context_; }
  communicator_manager& staff() const { return staff_; }
  agreements& deals() { return agreements_; }

  /// How many of the peers messages may name: all, or else none and for the reason below.
  std::size_t open_peers() const { return open_peers_.load(std::memory_order_relaxed); }
  fault why_closed() const;

  void revoke();
  bool revoked() const { return open_peers() == 0 && !outsider_; }

  /// The first handle, as a request's result.
  std::unique_ptr<holder> hand_out(std::shared_ptr<node_context> core);

  // -- With the progress lock
  // -----------------------------------------------------------------------------

  void run() override;
  void accept_and_run(operation& op);

  void handle(start& message);
  void handle(interrupted& message);
  void handle(stop& message);
  void handle(returned& message);
  void handle(suspected& message);
  void handle(ended& message);
  void handle(freed& message);
  void handle(resume& message);
  void handle(suspicion_due& message);
  void handle(patrol_due& message);
  void handle(answers_due& message);
  void handle(heard& message);
  void handle(lost& message);
  void handle(members_changed& message);
  void handle(agreeing& message);
  void handle(not_agreeing& message);
  void handle(revoking& message);
  void handle(word_due& message);
  void handle(provider_due& message);

  /// Posts a fragment to the stage of its present leg, or back to us if it has been through all.
  void forward(fragment& work) {
    if (trace_ != nullptr) [[unlikely]]
      trace_move(work);
    if (work.here == work.way->legs.data() + work.way->legs.size())
      post<returned>(work);
    else
      work.here->stop->take(work);
  }

  /// For a fragment that a stage gives up unfinished.
  void take_back(fragment& work);

  /// Adds a provider, before the first call and on all ranks alike.
  void offer(bid made) { routes_.add(std::move(made)); }

  const std::vector<station*>& stages() const { return stages_; }

  // -- For its parts and its providers ------------------------------------------------------------

  template <class Stage, class... Args>
  Stage& add_stage(const char* name, Args&&... args) {
    Stage& made = actors_.adopt(std::make_unique<Stage>(name, *this, std::forward<Args>(args)...));
    stages_.push_back(&made);
    return made;
  }

  void remove_stage(station& idle);

  void launch(fragment& work) {
    forward(work);
    stall_detector_.stay_alert();
  }

  notices& mail() { return notices_; }
  void resume_soon() { loop().defer(next_step_); }
  void start_own(collective& call);
  void on_providers_ready();

  /// Ends all collectives for good, here and on the other ranks.
  void abandon(breakdown news);

private:
  void on_ended(operation& op) override { post<ended>(op); }
  void report(state_report& out) const override;
  void list_pending(pending_list& out) override;
  void trace_move(const fragment& work);

  void prepare_for(const collective& call);
  void on_notice(int from, const notice& text);
  void on_question(int from, call_id name);
  void on_gone(int index, const breakdown& news);
  void on_revoked(process_id by);
  void end_collectives(breakdown news);
  void skip_parting();
  void bow_out();
  void wind_down();

  node_context& node_;
  message_router& messages_;
  actor_registry& actors_;
  const endpoint_table& endpoints_;
  tracer* trace_ = node_.trace();
  rank_table ranks_;
  std::span<const member> peers_ = ranks_.peers();
  std::atomic<std::size_t> open_peers_{peers_.size()};
  context_id context_ = ranks_.context();
  router routes_;
  dispatcher calls_{*this, routes_};
  notices notices_{*this};
  stall_detector stall_detector_{*this, calls_, notices_};
  provider_life life_{*this, routes_.bids()};
  std::vector<station*> stages_;

  bool stopped_ = false;
  bool freed_ = false;
  /// Freed, and with nothing more to do for the other ranks than to leave the providers.
  bool released_ = false;
  bool dismissed_ = false;
  bool parts_together_ = true;
  std::uint32_t own_calls_ = 0;
  std::uint32_t own_pending_ = 0;

  /// What we take for the cause, until the notices that came with it have been heard.
  std::optional<breakdown> suspicion_;
  std::optional<breakdown> broken_;
  timer suspicion_limit_{[this] { post<suspicion_due>(); }};
  deferred_task next_step_{[this] { post<resume>(); }};

  communicator_manager& staff_;
  /// Whether this is the world of a process that joined later.
  bool outsider_;
  agreements agreements_{*this};
  revocation revocation_{*this};
};

/// What the copies of a communicator's handle share.
struct tenancy {
  tenancy(std::shared_ptr<node_context> of, communicator_actor& held)
      : node(std::move(of)), actor(held) {}
  tenancy(const tenancy&) = delete;
  tenancy& operator=(const tenancy&) = delete;
  ~tenancy();

  std::shared_ptr<node_context> node;
  communicator_actor& actor;
};

} // namespace tutti::detail
