#pragma once

#include "actors/core/engine.hpp"
#include "actors/node/further_pollers.hpp"
#include "transports/join/join_client.hpp"

// The two ways into a job. Both block, and drive the engine meanwhile.

namespace tutti::detail {

/// As a rank of a launcher, or as a job of one.
result<entry_pass> enter_by_launcher(engine& context, const config& values,
                                     further_pollers& further);

/// Through the setting `address`.
result<entry_pass> enter_by_address(engine& context, const config& values,
                                    further_pollers& further);

/// Fills in `values.addresses`, but for `home`.
void note_addresses(config& values, const entry_pass& pass);

// -- What both use -------------------------------------------------------------------------------

/// Where a process runs.
struct residence {
  /// Processes on one kernel share its CPUs.
  std::string kernel;
  /// Those that also share a network namespace are on one host.
  std::string network;
  std::string host_name;
  /// The settings that must be equal on all ranks, as words.
  std::string terms;
  std::vector<int> cpus;

  static residence ours(const config& values);

  std::string card() const;
  static residence from(const std::string& card);

  host_id host() const { return host_id_of(kernel + network); }
  admission::seat seat() const { return admission::seat::of(host_id_of(kernel), cpus); }
};

/// Where the TCP transport among `ways` is reached, or another's with that `address`, as HOST:PORT.
/// Loopback only if there is no more, or `from_this_host`.
std::vector<std::string> tcp_routes(const transport_list& ways,
                                    std::optional<std::string_view> address = {},
                                    bool from_this_host = false);

/// Runs a join client to its end.
result<entry_pass> apply_for_entry(engine& context, join_client::setup parts);

} // namespace tutti::detail
