#include "actors/remote/service_sender.hpp"

#include <fmt/format.h>

namespace tutti::detail {

fault wrong_interface(const actor_interface& offered, const actor_interface& wanted) {
  const auto words = [](const actor_interface& of) {
    return of.empty() ? "dynamically typed" : fmt::format("typed as {}", fmt::join(of, "; "));
  };
  return {errc::wrong_interface,
          fmt::format("the actor is {}, but the handle is {}", words(offered), words(wanted))};
}

std::optional<fault> service_sender::send(process_id peer, std::uint64_t call_id,
                                          const caf::message& contents) {
  if (peer != self_)
    return outgoing_.send_internal(peer, letter_kind::service, call_id, contents);
  context_.later([this, call_id, contents] { on_local_(call_id, contents); });
  return std::nullopt;
}

void service_sender::refuse(process_id peer, std::uint64_t call_id, const fault& why) {
  send(peer, call_id,
       service_message(service_verb::failed, static_cast<std::uint8_t>(why.code), why.cause));
}

} // namespace tutti::detail
