#pragma once

#include "runtime/base/os.hpp"
#include "runtime/settings/config.hpp"
#include "transports/directory/member_record.hpp"

#include <vector>

namespace tutti::detail {

/// Lets a process's owner connect to its job without being told the secret. The node keeps the
/// token in a memory file with no name, which others can open only through /proc/PID/fd. So the
/// kernel checks the user, and a frozen process is found like any other.
struct owner_token {
  std::string secret;
  std::uint64_t job = 0;
  std::uint32_t initial_ranks = 0;
  tls_mode tls = tls_mode::between_hosts;
  record who;

  /// Returns the memory file, which is empty if the system cannot make one.
  unique_fd store_in_memfd() const;

  /// The tokens of that process's nodes, if this user may read them.
  static std::vector<owner_token> held_by(int pid);
};

} // namespace tutti::detail
