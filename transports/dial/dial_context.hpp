#pragma once

#include "transports/directory/directory.hpp"
#include "transports/handshake/handshake.hpp"

namespace tutti::detail {

struct rail_settings {
  /// The most links that one channel may use.
  std::size_t most;
  /// The setting `liveness_timeout`. A rail that falls silent is given up well within it.
  duration liveness;
};

/// What every part that dials or accepts connections needs. The connection manager owns it.
struct dial_context {
  poller& owner;
  const directory& peers;
  credentials self;
  /// The setting `connect_timeout`.
  duration timeout;
  std::vector<std::unique_ptr<transport>> transports;
  rail_settings rails{1, {}};

  bool is_local(process_id peer) const { return peers.same_host(self.hello.from, peer); }
};

} // namespace tutti::detail
