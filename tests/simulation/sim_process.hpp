#pragma once

#include "actors/caf/stepped_system.hpp"
#include "actors/node/poller_assembly.hpp"
#include "simulation/entity_traffic.hpp"
#include "simulation/message_traffic.hpp"
#include "simulation/recovery_loop.hpp"
#include "simulation/remote_traffic.hpp"

#include <map>

namespace tutti::test {

/// One simulated process: a real node, and an application that uses it at random.
class sim_process {
public:
  using maker =
      std::function<std::shared_ptr<detail::poller_assembly>(std::shared_ptr<caf::actor_system>)>;

  /// Its node lives in `actors`, or if that is null in the `common` system, and then has no remote
  /// actors. `place` is its name in the simulated network. With a `ledger`, it serves entities in
  /// place of all other traffic.
  sim_process(std::unique_ptr<detail::stepped_system> actors,
              std::shared_ptr<caf::actor_system> common, const maker& make,
              detail::process_id place, entity_ledger* ledger);
  sim_process(const sim_process&) = delete;
  sim_process& operator=(const sim_process&) = delete;
  ~sim_process();

  bool is_initial() const { return place_ == core().self(); }
  process id() const { return id_; }
  detail::process_id place() const { return place_; }
  detail::poller_assembly& core() const { return *detail::poller_assembly::of(node_); }
  detail::host_id host() const { return core().peers().host_of(core().self()); }
  bool holds_a_lease() const { return node_.lease_left() > detail::duration::zero(); }
  const std::vector<membership_view>& views() const { return views_; }
  const std::optional<remote_traffic>& remote() const { return remote_; }
  std::optional<entity_traffic>& entities() { return entities_; }
  const operation_tracker& operations() const { return operations_; }
  const std::optional<recovery_loop>& recovery() const { return recovery_; }
  message_traffic& with(process peer);

  /// The members, as its subscription has told them.
  std::vector<process> view() const;
  std::vector<process> members() const { return node_.members(); }

  void step();
  void act(seeded_random& random);
  void finish_recovery();
  bool idle() const {
    return operations_.idle() && !(recovery_ && recovery_->busy()) &&
           (!remote_ || remote_->idle()) && (!entities_ || !survives() || entities_->idle());
  }
  void check_order() const;

  void quiesce(detail::duration leave);
  void resume();
  /// It may drain first.
  void leave(seeded_random& random);

  /// Whether it has neither crashed nor left, nor been expelled.
  bool survives() const { return !crashed && !leaving && !core().expelled(); }

  bool crashed = false;
  bool leaving = false;
  bool quiesced = false;
  bool has_quiesced = false;
  detail::time_point frozen_until{};

private:
  void on_change(const membership_change& change);
  void connect_to(process peer);

  std::unique_ptr<detail::stepped_system> actors_;
  operation_tracker operations_;
  std::vector<membership_view> views_;
  std::map<process, message_traffic> traffic_;
  std::optional<recovery_loop> recovery_;
  /// The last that was heard of each process.
  std::map<process, membership_change::kind> heard_;
  bool told_it_is_out_ = false;
  detail::process_id place_;
  node node_;
  process id_;
  std::optional<remote_traffic> remote_;
  std::optional<entity_traffic> entities_;
};

} // namespace tutti::test
