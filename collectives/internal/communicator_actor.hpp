#pragma once

#include "inquiry.hpp"
#include "node_core.hpp"
#include "provider_life.hpp"

namespace tutti {
class communicator;
} // namespace tutti

namespace tutti::detail {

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

  /// A receive for notices, or a collective of our own, has ended.
  struct ended {
    operation& op;
  };
  /// The last handle has been dropped.
  struct freed {};

  // From the poller.
  struct resume {};
  struct suspicion_due {};
  struct patrol_due {};
  struct answers_due {};

  /// Needs no baton.
  communicator_actor(node_core& node, rank_table ranks);

  static communicator_actor& of(const communicator& handle);

  // Any thread may call these four. The last two are on the path of every message.
  node_core& node() const { return node_; }
  const rank_table& ranks() const { return ranks_; }
  std::span<const member> peers() const { return peers_; }
  context_id context() const { return context_; }

  void run() override;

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

  /// Posts a fragment to the stage of its present leg, or back to us if it has been through all.
  void forward(fragment& work) {
    if (work.here == work.way->legs.data() + work.way->legs.size())
      post<returned>(work);
    else
      work.here->stop->take(work);
  }

  /// Adds a provider, before the first call and on all ranks alike.
  void offer(bid made) { routes_.add(std::move(made)); }

  const std::vector<station*>& stages() const { return stages_; }

  // -- For its parts and its providers ------------------------------------------------------------

  template <class Stage, class... Args>
  Stage& add_stage(const char* name, Args&&... args) {
    Stage& made = node_.adopt(std::make_unique<Stage>(name, *this, std::forward<Args>(args)...));
    stages_.push_back(&made);
    return made;
  }

  void remove_stage(station& idle);

  void launch(fragment& work) {
    forward(work);
    inquiry_.stay_alert();
  }

  void resume_soon() { loop().defer(next_step_); }
  void start_own(collective& call);
  void on_providers_ready();

  /// Ends all collectives for good, here and on the other ranks.
  void abandon(breakdown news);

private:
  void on_ended(operation& op) override { post<ended>(op); }
  void report(state_report& out) const override;

  void prepare_for(const collective& call);
  void on_notice(process_id from, const notice& text);
  void wind_down();

  node_core& node_;
  rank_table ranks_;
  std::span<const member> peers_ = ranks_.peers();
  context_id context_ = ranks_.context();
  router routes_;
  dispatcher calls_{*this, routes_};
  notices notices_{*this, *this};
  inquiry inquiry_{*this, calls_, notices_};
  provider_life life_{*this, routes_.bids()};
  std::vector<station*> stages_;

  bool listening_ = false;
  bool stopped_ = false;
  bool freed_ = false;
  bool dismissed_ = false;
  std::uint32_t own_calls_ = 0;
  std::uint32_t own_pending_ = 0;

  /// What we take for the cause, until the notices that came with it have been heard.
  std::optional<breakdown> suspicion_;
  std::optional<breakdown> broken_;
  timer suspicion_limit_{[this] { post<suspicion_due>(); }};
  chore next_step_{[this] { post<resume>(); }};
};

/// What the copies of a communicator's handle share.
struct tenancy {
  tenancy(std::shared_ptr<node_core> of, communicator_actor& held)
      : node(std::move(of)), actor(held) {}
  tenancy(const tenancy&) = delete;
  tenancy& operator=(const tenancy&) = delete;
  ~tenancy();

  std::shared_ptr<node_core> node;
  communicator_actor& actor;
};

} // namespace tutti::detail
