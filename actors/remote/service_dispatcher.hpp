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
  bool on_message(process_id peer, std::uint64_t call_id,
                  const tl::expected<caf::message, fault>& contents);
  bool dispatch(process_id peer, std::uint64_t call_id, const caf::message& contents);

private:
  service_sender& sender_;
  name_service& names_;
  group_service& groups_;
};

} // namespace tutti::detail
