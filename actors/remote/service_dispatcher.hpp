#pragma once

#include "actors/remote/group_service.hpp"
#include "actors/remote/name_service.hpp"

namespace tutti::detail {

/// Checks each service message, and passes it to the name or the group service. It runs in
/// callbacks.
class service_dispatcher {
public:
  service_dispatcher(service_sender& sender, name_service& names, group_service& groups)
      : sender_(sender), names_(names), groups_(groups) {}

  // Both return false if the message is malformed.
  // Only a spawn holds users' types, so a message that cannot be decoded is a spawn to be refused.
  bool on_message(process_id peer, std::uint64_t call_id,
                  const tl::expected<caf::message, fault>& contents) {
    if (contents)
      return dispatch(peer, call_id, *contents);
    sender_.refuse(peer, call_id, contents.error());
    return true;
  }

  bool dispatch(process_id peer, std::uint64_t call_id, const caf::message& contents) {
    using enum service_verb;
    using std::string;
    if (contents.empty() || !contents.match_element<std::uint8_t>(0))
      return false;
    names_.on_heard_from(peer);
    const service_verb verb{contents.get_as<std::uint8_t>(0)};
    if (verb == look_up && has_form<string, actor_interface, bool>(contents)) {
      names_.on_look_up(contents.get_as<string>(1),
                        {peer, call_id, contents.get_as<actor_interface>(2)},
                        contents.get_as<bool>(3));
    } else if (verb == spawn && has_form<string, actor_interface, caf::message>(contents)) {
      names_.on_spawn(peer, call_id, contents);
    } else if (verb == subscribe && has_form<string, actor_interface>(contents)) {
      groups_.on_subscribe(contents.get_as<string>(1), {peer, call_id},
                           contents.get_as<actor_interface>(2));
    } else if (verb == withdraw) {
      names_.on_withdraw(peer, call_id);
      groups_.on_unsubscribe({peer, call_id});
      sender_.send(peer, call_id, service_message(withdrawn));
    } else if (verb == found && has_form<actor_ptr>(contents)) {
      names_.on_found(call_id, contents.get_as<actor_ptr>(1));
    } else if (verb == failed && has_form<std::uint8_t, string>(contents)) {
      const fault why{errc{contents.get_as<std::uint8_t>(1)}, contents.get_as<string>(2)};
      if (!names_.on_failed(call_id, why))
        groups_.on_refused(call_id, peer, why);
    } else if (verb == joined && has_form<std::uint32_t, actor_ptr>(contents)) {
      groups_.on_slot(call_id, {peer, contents.get_as<std::uint32_t>(1)},
                      contents.get_as<actor_ptr>(2));
    } else if (verb == left && has_form<std::uint32_t>(contents)) {
      groups_.on_slot(call_id, {peer, contents.get_as<std::uint32_t>(1)}, nullptr);
    } else if (verb == listed) {
      groups_.on_listed(call_id, peer);
    } else {
      return verb == withdrawn;
    }
    return true;
  }

private:
  template <class... Ts>
  static bool has_form(const caf::message& contents) {
    return contents.match_elements<std::uint8_t, Ts...>();
  }

  service_sender& sender_;
  name_service& names_;
  group_service& groups_;
};

} // namespace tutti::detail
