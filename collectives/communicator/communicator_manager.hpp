#pragma once

#include "actors/core/actor_registry.hpp"
#include "actors/messaging/context_set.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/messaging/message_router.hpp"
#include "collectives/recovery/founding.hpp"

#include <set>

namespace tutti::detail {

class communicator_actor;
class membership;

/// The actor that carries the notices of all of a node's communicators. It also speaks for those
/// that have been freed, keeps the mail of those that are still being made, and founds those that
/// have no parent.
class communicator_manager final : public pinned<communicator_manager>, observer {
public:
  struct opened {};
  /// One of our receives has ended.
  struct ended {
    operation& op;
  };
  struct news_due {};
  struct founding_due {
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

  communicator_manager& on_poller(std::size_t index) const { return on_poller_(index); }
  communicator_actor& world() const { return *world_; }
  node_context& node() const { return node_; }
  actor_registry& actors() const { return actors_; }
  message_router& messages() const { return messages_; }
  const endpoint_table& endpoints() const { return endpoints_; }

  // -- The mailbox --------------------------------------------------------------------------------

  void run() override { drain(); }

  void handle(start& message);
  void handle(interrupted& message);
  void handle(stop& message);
  void handle(opened& message);
  void handle(ended& message);
  void handle(news_due& message);
  void handle(founding_due& message);

  // -- With the progress lock
  // -----------------------------------------------------------------------------

  /// Makes a communicator, and gives it to `call` as its result. The progress lock is that of
  /// `call`, which may be on another poller.
  void deliver(operation& call, std::shared_ptr<node_context> core, rank_table ranks);

  /// For a communicator that has been freed, or will never be made.
  void close(context_id context);

  /// What a communicator that has been freed does about a notice.
  void answer_for_freed(process_id from, const notice& text);

  void send(process_id to, const notice& text);

  /// Connects, and tells all communicators when that process has gone.
  void watch(process_id peer);

  /// Why that process has gone, if the node knows that it has.
  std::optional<breakdown> loss(process_id peer) const;

private:
  struct letter {
    process_id from;
    notice text;
  };

  void on_ended(operation& op) override { post<ended>(op); }
  void report(state_report& out) const override;
  void list_pending(pending_list& out) override { founding_.list_pending(out); }

  operation& make_receive(operation_kind kind, process_id from, std::uint64_t tag);
  void listen();
  void fetch(const operation& probe);
  void forward(process_id from, notice text);
  void enter(communicator_actor& made);
  void forward_early_mail(context_id context);

  node_context& node_;
  actor_registry& actors_;
  message_router& messages_;
  const endpoint_table& endpoints_;
  membership& members_;
  std::function<communicator_manager&(std::size_t)> on_poller_;
  std::once_flag has_world_;
  communicator_actor* world_ = nullptr;
  bool stopped_ = false;
  bool members_changed_ = false;
  std::map<context_id, communicator_actor*> open_;
  context_set closed_;
  /// For communicators that the senders have finished making, and we have not.
  std::multimap<context_id, letter> early_;
  std::set<process_id> watched_;
  /// These two wait for the next step.
  std::vector<letter> fresh_;
  std::vector<breakdown> losses_;
  deferred_task next_step_{[this] { post<news_due>(); }};
  founding founding_{*this};
  std::uint64_t dropped_ = 0;
};

} // namespace tutti::detail
