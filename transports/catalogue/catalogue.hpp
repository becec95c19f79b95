#pragma once

#include "runtime/settings/config.hpp"
#include "transports/interface/transport.hpp"
#include "transports/ring/self_channel.hpp"

namespace tutti::detail {

/// Opens the transports that `values` allow. Those that cannot work here are left out; if that is
/// all of them, or one cannot do as its own settings ask, the error says why. The setting `tls`
/// needs the job's `secret`. Adapters are looked for in /sys and /dev under `root`.
result<std::vector<std::unique_ptr<transport>>> open_transports(poller& owner, const config& values,
                                                                reach extent,
                                                                std::string_view secret = {},
                                                                const std::string& root = "");

struct transport_report {
  std::string name;
  bool usable;
  /// What the transport offers, or why it is not usable.
  std::string detail;
};

/// Tries every transport, listening on loopback only unless `interface` is set.
std::vector<transport_report> survey_transports(const config& values);

} // namespace tutti::detail
