#pragma once

#include "actors/remote/courier_call.hpp"
#include "actors/remote/name_book.hpp"

#include <tutti/detail/actor_slot.hpp>

#include <set>

namespace tutti::detail {

class pending_list;

/// The first element of a service message. The comments give the others. The asker makes up the
/// ticket, and the answers bear it.
enum class service_verb : std::uint8_t {
  look_up,   ///< A name, an interface, and whether to wait.
  spawn,     ///< A type, an interface, and the arguments.
  subscribe, ///< A group, and an interface.
  withdraw,  ///< Ends a look-up that waits, or a subscription.

  found,     ///< An actor.
  failed,    ///< An `errc` and the cause.
  joined,    ///< A seat in the group, and an actor.
  left,      ///< A seat.
  listed,    ///< All members so far have been told.
  withdrawn, ///< The answer to a `withdraw`.
};

template <class... Ts>
caf::message service_message(service_verb verb, Ts&&... rest) {
  return caf::make_message(static_cast<std::uint8_t>(verb), std::forward<Ts>(rest)...);
}

/// Why an actor that offers one interface does not do for a handle with the other.
fault wrong_interface(const actor_interface& offered, const actor_interface& wanted);

/// A look-up or a spawn, which one rank answers with an actor.
struct actor_query final : courier_call {
  actor_query(courier& mail, process_id peer, std::string text, caf::message asked,
              actor_slot into);

  void begin(mail_room& room) override;
  void withdraw(mail_room& room) override;

  caf::message question;
  decltype(actor_slot::fill) fill;
};

/// Asks other ranks for actors by name, and answers them. Apart from `ask` and `forget`, it runs in
/// errands.
class registrar {
public:
  explicit registrar(mail_room& room) : room_(room) {}

  std::uint64_t new_ticket() { return ++last_ticket_; }

  void ask(actor_query& op);
  void forget(actor_query& op);

  /// Returns why it could not.
  std::optional<fault> send(process_id peer, std::uint64_t ticket, const caf::message& contents);
  void refuse(process_id peer, std::uint64_t ticket, const fault& why);

  void on_message(process_id peer, std::uint64_t ticket,
                  const tl::expected<caf::message, fault>& contents);
  void on_published(const std::string& name);
  void on_peer_gone(process_id peer, const fault& why);
  void close(const fault& why);

  void list_pending(pending_list& out) const;

private:
  struct waiting_lookup {
    process_id peer;
    std::uint64_t ticket;
    actor_interface wanted;
  };

  /// A peer that has yet to answer since calls to it were given up.
  struct silent_peer {
    std::size_t withdrawals = 0;
    /// The tickets of the calls that wait for its answer before they are sent.
    std::set<std::uint64_t> held;
  };

  void send_question(actor_query& op);
  void on_heard_from(process_id peer);
  bool dispatch(process_id peer, std::uint64_t ticket, const caf::message& contents);
  void on_look_up(const std::string& name, waiting_lookup asker, bool waits);
  void on_spawn(process_id peer, std::uint64_t ticket, const caf::message& order);
  void on_withdraw(process_id peer, std::uint64_t ticket);
  void on_failed(std::uint64_t ticket, process_id peer, const fault& why);

  mail_room& room_;
  std::uint64_t last_ticket_ = 0;
  flat_map<std::uint64_t, actor_query> asked_;
  std::map<process_id, silent_peer> silent_;
  std::multimap<std::string, waiting_lookup> waiting_;
};

} // namespace tutti::detail
