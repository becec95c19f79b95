#pragma once

#include "config.hpp"
#include "os.hpp"
#include "record.hpp"

#include <vector>

namespace tutti::detail {

/// What lets a process's owner visit its job without being told the secret. The node keeps it in a
/// memory file with no name, which others can open only through /proc/PID/fd. So the kernel checks
/// the user, and a frozen process is found like any other.
struct owners_pass {
  std::string secret;
  std::uint64_t job = 0;
  std::uint32_t founders = 0;
  tls_mode tls = tls_mode::between_hosts;
  record who;

  /// Empty if the system has no such files.
  unique_fd deposit() const;

  /// Those of that process's nodes, if we may see them.
  static std::vector<owners_pass> held_by(int pid);
};

} // namespace tutti::detail
