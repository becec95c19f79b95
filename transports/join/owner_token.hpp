#pragma once

#include "runtime/base/os.hpp"
#include "runtime/settings/config.hpp"
#include "transports/interface/member_record.hpp"

#include <vector>

namespace tutti::detail {

/// What lets a process's owner visit its job without being told the secret. The node keeps it in a
/// memory file with no name, which others can open only through /proc/PID/fd. So the kernel checks
/// the user, and a frozen process is found like any other.
struct owner_token {
  std::string secret;
  std::uint64_t job = 0;
  std::uint32_t initial_ranks = 0;
  tls_mode tls = tls_mode::between_hosts;
  record who;

  /// Empty if the system has no such files.
  unique_fd deposit() const;

  /// Those of that process's nodes, if we may see them.
  static std::vector<owner_token> held_by(int pid);
};

} // namespace tutti::detail
