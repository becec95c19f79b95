#pragma once

#include "runtime/settings/collective_rules.hpp"

#include <tutti/settings.hpp>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace tutti::detail {

enum class binding { none, core, numa };

/// Which protocol a process speaks to a launcher other than `tutti run`.
enum class launcher_kind { automatic, none, pmix, pmi };

/// Which TCP connections are inside TLS.
enum class tls_mode : std::uint8_t { off, on, between_hosts };

/// From `first` to `last`. With 0, the system chooses.
struct port_range {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
};

/// The settings as typed values. The table in `settings_table.cpp` names and explains them.
struct config {
  /// The `rank` of a process that joins a running job, and takes what it is given.
  static constexpr int any_rank = -1;

  /// Values of `pollers` that a node replaces with a number as it starts.
  static constexpr int poller_per_nic = -1;
  static constexpr int poller_per_numa_node = -2;
  static constexpr int most_pollers = 16;

  int rank = 0;
  int size = 1;
  int launcher_fd = -1;
  int trace_fd = -1;
  std::string trace;
  launcher_kind launcher = launcher_kind::automatic;
  /// Not a setting: the names and values of those in `launcher_variables.hpp` that are set.
  std::vector<std::pair<std::string, std::string>> launcher_variables;
  std::vector<std::string> address;
  std::string secret;
  std::string secret_file;
  bool torch_variables = false;

  std::vector<std::string> transports = {"shm", "tcp", "hardware"};
  /// Names with commas between them.
  std::string adapters;
  std::string plugin_path;
  port_range ports;
  std::string interface;
  /// Each is HOST or HOST:PORT.
  std::vector<std::string> advertise;
  /// Not a setting: the NIC of the poller whose transports are being opened. May be empty.
  std::string near_interface;
  int rails = 8;
  tls_mode tls = tls_mode::between_hosts;
  bool single_copy = true;
  byte_count eager_limit{64 << 10};
  int slab_count = 32;
  byte_count slab_size{1 << 20};

  byte_count actor_window{1 << 20};
  byte_count actor_budget{48 << 20};
  byte_count buffer_budget{1 << 30};
  std::chrono::nanoseconds stall_limit = std::chrono::milliseconds{100};

  int bank_count = 2;
  byte_count bank_size{1 << 20};
  byte_count fragment_size{64 << 10};
  provider_rules providers;
  std::vector<algorithm_rule> algorithms;
  bool reproducible = false;
  bool offload = false;

  int pollers = 1;
  bool background_progress = true;
  std::chrono::nanoseconds spin = std::chrono::microseconds{500};
  binding bind = binding::none;

  std::chrono::nanoseconds start_timeout = std::chrono::seconds{60};
  std::chrono::nanoseconds connect_timeout = std::chrono::seconds{30};
  std::chrono::nanoseconds stop_timeout = std::chrono::seconds{30};
  std::chrono::nanoseconds liveness_timeout = std::chrono::seconds{8};
  bool require_majority = true;

  /// Not settings: the addresses that a node found as it started. Each may be empty.
  struct {
    /// Where this node listens for processes that join.
    std::string own;
    /// Where rank 0 listens whenever it starts.
    std::string rank_0;
    /// What `rank_0` resolved to, for a node that has no thread to look it up again.
    std::vector<std::string> rank_0_routes;
  } addresses;

  static const config& of(const settings& source) { return *source.values_; }
};

/// The settings that must be equal on all ranks, as words like "bank_count=2".
std::string job_wide_settings(const config& values);

/// The first pair of words in which two results of `job_wide_settings` differ, or nothing if they
/// agree.
std::optional<std::pair<std::string, std::string>> differing_settings(const std::string& one,
                                                                      const std::string& other);

/// What `secret` or `secret_file` gives. Empty if neither is set.
result<std::string> given_secret(const config& values);

/// Whether Kubernetes made this variable, for a service whose name starts like our variables.
bool is_service_variable(std::string_view name, std::string_view value);

/// One line of `tutti info`.
struct setting_report {
  std::string name;
  std::string variable;
  std::string value;
  std::string default_value;
  std::string help;
};

std::vector<setting_report> report_settings(const settings& source);

} // namespace tutti::detail
