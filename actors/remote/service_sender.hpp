#pragma once

#include "actors/remote/outgoing.hpp"

#include <tutti/detail/actor_slot.hpp>

#include <fmt/format.h>

namespace tutti::detail {

/// The first element of a service message. The comments give the others. The caller chooses the
/// call ID, and the answers carry it.
enum class service_verb : std::uint8_t {
  look_up,   ///< A name, an interface, and whether to wait.
  spawn,     ///< A type, an interface, and the arguments.
  subscribe, ///< A group, and an interface.
  withdraw,  ///< Ends a look-up that waits, or a subscription.

  found,     ///< An actor.
  failed,    ///< An `errc` and the cause.
  joined,    ///< A slot in the group, and an actor.
  left,      ///< A slot.
  listed,    ///< All current members have been listed.
  withdrawn, ///< The answer to a `withdraw`.
};

template <class... Ts>
caf::message service_message(service_verb verb, Ts&&... rest) {
  return caf::make_message(static_cast<std::uint8_t>(verb), std::forward<Ts>(rest)...);
}

/// Why an actor that offers one interface cannot be used through a handle with the other.
inline fault wrong_interface(const actor_interface& offered, const actor_interface& wanted) {
  const auto words = [](const actor_interface& of) {
    return of.empty() ? "dynamically typed" : fmt::format("typed as {}", fmt::join(of, "; "));
  };
  return {errc::wrong_interface,
          fmt::format("the actor is {}, but the handle is {}", words(offered), words(wanted))};
}

/// Sends the messages of the name and group services, also to this process. It needs the progress
/// lock, and sends only in callbacks.
class service_sender {
public:
  using local_handler = std::function<void(std::uint64_t call_id, const caf::message& contents)>;

  /// `on_local` gets, in a later callback, each message that is sent to `self`.
  service_sender(remote_context& context, process_id self, outgoing& sending,
                 local_handler on_local)
      : context_(context), self_(self), outgoing_(sending), on_local_(std::move(on_local)) {}

  std::uint64_t new_call_id() { return ++last_call_id_; }

  /// Returns why it could not.
  std::optional<fault> send(process_id peer, std::uint64_t call_id, const caf::message& contents) {
    if (peer != self_)
      return outgoing_.send_internal(peer, letter_kind::service, call_id, contents);
    context_.later([this, call_id, contents] { on_local_(call_id, contents); });
    return std::nullopt;
  }

  void refuse(process_id peer, std::uint64_t call_id, const fault& why) {
    send(peer, call_id,
         service_message(service_verb::failed, static_cast<std::uint8_t>(why.code), why.cause));
  }

private:
  remote_context& context_;
  process_id self_;
  outgoing& outgoing_;
  local_handler on_local_;
  std::uint64_t last_call_id_ = 0;
};

} // namespace tutti::detail
