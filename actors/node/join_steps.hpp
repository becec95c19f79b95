#pragma once

#include "actors/core/progress_engine.hpp"
#include "actors/node/extra_pollers.hpp"
#include "transports/join/join_client.hpp"

// The two ways into a job. Both block, and drive the first poller meanwhile.

namespace tutti::detail {

/// Joins as a rank of a launcher, or starts a job of one.
result<join_result> join_by_launcher(progress_engine& progress, const config& values,
                                     extra_pollers& extra);

/// Joins through the setting `address`.
result<join_result> join_by_address(progress_engine& progress, const config& values,
                                    extra_pollers& extra);

/// Fills in `values.addresses`, except the address of rank 0.
void note_addresses(config& values, const join_result& joined);

// -- What both use -------------------------------------------------------------------------------

/// Where a process runs.
struct locality {
  /// Processes on one kernel share its CPUs.
  std::string kernel;
  /// Processes that also share a network namespace count as on one host.
  std::string network;
  std::string host_name;
  /// The settings that must be equal on all ranks, as words.
  std::string job_settings;
  std::vector<int> cpus;

  static locality ours(const config& values);

  std::string encode() const;
  static locality decode(const std::string& text);

  host_id host() const { return host_id_of(kernel + network); }
  join_protocol::cpu_affinity cpu_affinity() const {
    return join_protocol::cpu_affinity::of(host_id_of(kernel), cpus);
  }
};

/// Lists, as HOST:PORT, where the TCP transport among `transports` is reached, or another process's
/// with that `address`. Loopback is listed only if there is nothing else, or if `from_this_host`.
std::vector<std::string> tcp_routes(const transport_list& transports,
                                    std::optional<std::string_view> address = {},
                                    bool from_this_host = false);

/// Runs a join client to its end.
result<join_result> run_join_client(progress_engine& progress, join_client::setup parts);

} // namespace tutti::detail
