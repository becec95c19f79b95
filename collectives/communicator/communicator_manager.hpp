#pragma once

#include "actors/core/actor_registry.hpp"
#include "actors/core/context_set.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/messaging/message_router.hpp"
#include "collectives/algorithms/schedule_cache.hpp"
#include "collectives/communicator/create_from_group.hpp"
#include "collectives/engine/bank_pool.hpp"
#include "collectives/recovery/notice_sender.hpp"

#include <set>

namespace tutti::detail {

class communicator_actor;
class membership;

/// The actor that sends and receives the notices of all communicators of one poller. It also
/// answers for those that have been freed, keeps the notices of those that are still being made,
/// and runs `communicator::of`. Users see it as "tutti.steward".
class communicator_manager final : public pinned<communicator_manager>,
                                   public manager_services,
                                   observer {
public:
  struct opened {};
  /// One of our receives has ended.
  struct ended {
    operation& op;
  };
  struct forwarding_due {};
  /// The timer of a `communicator::of` call has fired.
  struct creation_due {
    operation_ref call;
  };

  /// What communicators use of their poller.
  struct parts {
    actor_registry& actors;
    message_router& messages;
    const endpoint_table& endpoints;
    membership& members;
    /// Finds the manager of the poller with that index.
    std::function<communicator_manager&(std::size_t)> on_poller;
  };

  /// Needs no progress lock.
  explicit communicator_manager(parts given);

  // -- Any thread ---------------------------------------------------------------------------------

  /// The manager of the node's first poller, which is made on first use.
  static std::shared_ptr<communicator_manager> of(const tutti::node& owner);

  /// The manager that `given.actors` has, or else a new one.
  static communicator_manager& find_or_make(const parts& given);

  communicator_manager& on_poller(std::size_t index) const { return parts_.on_poller(index); }
  communicator_actor& world() const { return *world_; }
  node_context& node() const { return node_; }
  actor_registry& actors() const { return parts_.actors; }
  message_router& messages() const { return parts_.messages; }
  const endpoint_table& endpoints() const { return parts_.endpoints; }

  // -- The mailbox --------------------------------------------------------------------------------

  void run() override { drain(); }

  void handle(start& message) { from_group_.start(message.op); }
  void handle(interrupted& message);
  void handle(stop& message);
  void handle(opened& message);
  void handle(ended& message);
  void handle(forwarding_due& message);
  void handle(creation_due& message);

  // -- With the progress lock ---------------------------------------------------------------------

  bank_pool& node_banks() { return node_banks_; }
  schedule_cache& schedules() { return schedules_; }
  void send(process_id to, const notice& text) override;
  void watch(process_id peer) override;
  std::optional<collective_failure> loss(process_id peer) const override;
  void deliver(operation& call, std::shared_ptr<node_context> node_ref, rank_table ranks) override;
  void close(context_id context) override;
  void answer_for_freed(process_id from, const notice& text) override;

private:
  struct received_notice {
    process_id from;
    notice text;
  };

  void on_ended(operation& op) override { post<ended>(op); }
  void report(state_report& out) const override;
  void list_pending(pending_list& out) override { from_group_.list_pending(out); }

  operation& make_receive(operation_kind kind, process_id from, std::uint64_t tag);
  void listen();
  void fetch(const operation& probe);
  void forward(process_id from, notice text);
  void enter(communicator_actor& made);
  void forward_early_notices(context_id context);

  node_context& node_;
  parts parts_;
  bank_pool node_banks_{node_.values(), node_.loop().lasting_ranges()};
  schedule_cache schedules_{node_.values().bank_size.value()};
  std::once_flag has_world_;
  communicator_actor* world_ = nullptr;
  bool stopped_ = false;
  bool members_changed_ = false;
  std::map<context_id, communicator_actor*> open_;
  context_set closed_;
  /// Notices for communicators that their senders have finished making, and this node has not.
  std::multimap<context_id, received_notice> early_;
  std::set<process_id> watched_;
  /// Notices and losses that are forwarded in the poller's next step.
  std::vector<received_notice> fresh_;
  std::vector<collective_failure> losses_;
  deferred_task next_step_{[this] { post<forwarding_due>(); }};
  group_creation from_group_{*this};
  std::uint64_t dropped_ = 0;
};

} // namespace tutti::detail
