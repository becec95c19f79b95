#pragma once

#include "actors/remote/courier_call.hpp"
#include "actors/remote/name_registry.hpp"
#include "actors/remote/service_sender.hpp"

#include <set>

namespace tutti::detail {

class pending_list;

/// Looks up actors by name and spawns them on other ranks, and answers such calls. It runs in
/// callbacks, except for `registry` and what a `query` does in the courier's handlers.
class name_service {
public:
  /// A look-up or a spawn, which one rank answers with an actor.
  struct query final : courier_call {
    query(node_context& node, name_service& service, process_id peer, std::string text,
          caf::message asked, actor_slot into);

    void begin() override { names.ask(*this); }
    void withdraw() override { names.forget(*this); }

    name_service& names;
    caf::message question;
    decltype(actor_slot::fill) fill;
  };

  /// A peer's look-up of one of our names.
  struct lookup {
    process_id peer;
    std::uint64_t call_id;
    actor_interface wanted;
  };

  name_service(remote_context& context, exports& exported, service_sender& sender)
      : context_(context), exports_(exported), sender_(sender) {}

  name_registry& registry() { return registry_; }

  /// Hears of each look-up first, and may publish the name. It is set before the node runs.
  std::function<void(const std::string& name)> before_look_up;

  /// Answers the look-ups that wait for a name which has been added to the registry.
  void on_published(const std::string& name, const actor_ptr& actor);

  // Peers' calls.
  void on_look_up(const std::string& name, lookup call, bool waits);
  void on_spawn(process_id peer, std::uint64_t call_id, const caf::message& order);
  void on_withdraw(process_id peer, std::uint64_t call_id);

  // The answers to our calls. `on_failed` returns false if the call is not one of this service's.
  void on_found(std::uint64_t call_id, actor_ptr actor);
  bool on_failed(std::uint64_t call_id, const fault& why);

  void on_heard_from(process_id peer);
  void on_peer_gone(process_id peer, const fault& why);
  void close(const fault& why);

  void list_pending(pending_list& out) const;

private:
  /// A peer from which nothing has come since calls to it were withdrawn.
  struct silent_peer {
    std::size_t withdrawals = 0;
    /// The IDs of the calls that are not sent until it answers.
    std::set<std::uint64_t> held;
  };

  void ask(query& op);
  void forget(query& op);
  void send_question(query& op);

  remote_context& context_;
  exports& exports_;
  service_sender& sender_;
  name_registry registry_;
  pointer_map<std::uint64_t, query> asked_;
  std::map<process_id, silent_peer> silent_;
  std::multimap<std::string, lookup> waiting_;
};

} // namespace tutti::detail
