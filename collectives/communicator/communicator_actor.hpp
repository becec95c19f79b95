#pragma once

#include "collectives/engine/call_runner.hpp"
#include "collectives/providers/provider_setup.hpp"
#include "collectives/recovery/fault_handler.hpp"

namespace tutti {
class communicator;
} // namespace tutti

namespace tutti::detail {

class communicator_manager;

/// The actor behind a communicator. `call_runner` runs its calls and `fault_handler` handles its
/// faults. This class joins the two, starts the providers, and takes the actor to its end. Any
/// thread may call the public methods.
class communicator_actor final : public call_runner, provider_setup::client, observer {
public:
  communicator_actor(communicator_manager& manager, rank_table table);

  static communicator_actor& of(const communicator& handle);

  communicator_manager& manager() const { return manager_; }
  std::span<const member> peers() const { return peers_; }
  fault_handler& faults() override { return faults_; }
  const fault_handler& faults() const { return faults_; }

  /// Makes the first handle, as a request's result.
  std::unique_ptr<holder> hand_out(std::shared_ptr<node_context> node_ref);

  /// Tells the actor that its last handle has been dropped.
  void free();

  /// Call it before the first collective, and on all ranks alike.
  void add_provider(scored_provider added) {
    planner_.add(std::move(added));
    early_allowance_ = 0;
  }

private:
  void start_providers() override;
  void start_internal(collective_kind kind, std::span<std::byte> data, reduction how) override;
  void on_ended(operation& op) override;
  bool may_go_on() const override { return internal_pending_ == 0 && !faults_.broken(); }
  void on_providers_ready() override;

  void on_stop() override;
  void wind_down() override;

  void report(state_report& out) const override;
  void list_pending(pending_list& out) override { faults_.agreeing().list_pending(out); }

  communicator_manager& manager_;
  std::span<const member> peers_ = ranks().peers();
  fault_handler faults_;
  provider_setup setup_{*this, planner_.providers(), *this};
  /// Of the collectives that set up and tear down the providers.
  std::uint32_t internal_started_ = 0;
  std::uint32_t internal_pending_ = 0;
};

/// What the copies of a communicator's handle share.
struct communicator_state {
  communicator_state(std::shared_ptr<node_context> of, communicator_actor& held)
      : node(std::move(of)), actor(held) {}
  communicator_state(const communicator_state&) = delete;
  ~communicator_state() { actor.free(); }

  std::shared_ptr<node_context> node;
  communicator_actor& actor;
};

} // namespace tutti::detail
