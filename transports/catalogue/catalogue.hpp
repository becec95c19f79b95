#pragma once

#include "runtime/settings/config.hpp"
#include "transports/interface/transport.hpp"

namespace tutti::detail {

/// How far the job's processes are spread, and so where transports have to listen.
enum class reach { this_host, other_hosts };

/// Opens the transports that `values` allow. Those that cannot work here are left out; if that is
/// all of them, or one cannot do as its own settings ask, the error says why. The setting `tls`
/// needs the job's `secret`.
result<std::vector<std::unique_ptr<transport>>>
open_transports(poller& owner, const config& values, reach extent, std::string_view secret = {});

/// A channel whose frames come back to this process.
std::unique_ptr<channel> open_self_channel(poller& owner);

struct transport_report {
  std::string name;
  bool usable;
  /// What it offers, or why it is not usable.
  std::string detail;
};

/// Tries every transport, listening on loopback only unless `interface` is set.
std::vector<transport_report> survey_transports(const config& values);

} // namespace tutti::detail
