#pragma once

#include "collectives/engine/call_runner.hpp"
#include "collectives/recovery/agreements.hpp"
#include "collectives/recovery/revocation.hpp"
#include "collectives/recovery/stall_detector.hpp"

namespace tutti::detail {

/// The half of a communicator's actor that handles faults. It decides when and why the collectives
/// fail, tells the other ranks, and passes their notices to the stall detector, the agreements and
/// the revocation. It shares the mailbox of the `call_runner`.
class fault_handler final : public fault_monitor {
public:
  /// `outsider` is for the world of a process that joined later, on which every operation fails.
  fault_handler(call_runner& runner, manager_services& manager, bool outsider);

  // -- Any thread ---------------------------------------------------------------------------------

  /// How many peers a message may name: all of them, or none for the reason `why_closed`.
  std::size_t open_peers() const { return open_peers_.load(std::memory_order_relaxed); }
  fault why_closed() const;

  void revoke();
  bool revoked() const { return open_peers() == 0 && !outsider_; }

  agreements& agreeing() { return agreements_; }

  // -- Messages from the communicator manager -----------------------------------------------------

  void post_notice(process_id from, notice text);
  void post_loss(collective_failure reason);
  void post_members_changed();

  // -- For the rest of the actor ------------------------------------------------------------------

  void suspect(collective_failure reason) override;
  void abandon(collective_failure reason) override;
  void watch(process_id peer) override { sender_.watch(peer); }
  std::optional<collective_failure> loss(process_id peer) const override;
  void on_interrupt(operation_ref call, interruption why) override;
  void on_launch() override { stall_detector_.on_launch(); }
  void on_idle() override { stall_detector_.rest(); }

  void watch_connected() { sender_.watch_connected(); }

  /// Why the collectives have ended for good, if they have.
  const std::optional<collective_failure>& broken() const { return broken_; }

  /// Whether other ranks still need this one for an agreement or a revocation.
  bool busy() const { return agreements_.pending() || revocation_.under_way(); }

  void on_stop();

  /// The communicator is freed and idle: tells the ranks that wait for this one that it departs.
  void release();

  /// Comes before the providers are torn down. Returns whether all ranks can do that together.
  bool begin_teardown();

  void on_dismissed() { suspicion_timer_.stop(); }

private:
  void on_notice(process_id sender, const notice& text);
  void route_notice(int from, const notice& text);
  void on_question(int from, call_id name);
  void on_gone(int index, const collective_failure& reason);
  void on_revoked(process_id by);
  void end_collectives(collective_failure reason);
  void skip_teardown();

  call_runner& runner_;
  manager_services& manager_;
  node_context& node_ = runner_.node();
  const rank_table& ranks_ = runner_.ranks();
  bool outsider_;
  std::atomic<std::size_t> open_peers_{outsider_ ? 0 : ranks_.peers().size()};

  notice_sender sender_{ranks_, runner_.endpoints(), manager_};
  agreements agreements_{runner_, sender_, manager_};
  revocation revocation_{runner_, sender_, manager_};
  stall_detector stall_detector_{runner_, sender_, agreements_};

  /// The likeliest cause so far. It becomes `broken_` unless a notice brings the true one in time.
  std::optional<collective_failure> suspicion_;
  timer suspicion_timer_;
  std::optional<collective_failure> broken_;
  bool tearing_down_ = false;
  bool teardown_together_ = true;
};

} // namespace tutti::detail
