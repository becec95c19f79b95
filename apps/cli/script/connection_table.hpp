#pragma once

#include "apps/cli/script/scenario.hpp"
#include "runtime/base/os.hpp"

#include <functional>

#include <linux/inet_diag.h>

namespace tutti::cli::script {

/// The TCP connections that one host had to some others at one moment. Each method throws an
/// `obstacle` if the kernel will not do it.
class connection_table {
public:
  /// Of the host that the calling thread is on.
  explicit connection_table(const numbers& peers);

  /// Aborts those that are still there, which sends each peer a reset.
  void abort_all() const;

private:
  void list(std::uint8_t family, const std::set<std::string>& peers);
  void ask(std::uint16_t type, std::uint16_t flags, const inet_diag_req_v2& about) const;

  /// Reads the kernel's answer to its end, and returns its `errno` value or 0.
  int hear(const std::function<void(const inet_diag_msg&)>& found) const;

  detail::unique_fd netlink_;
  std::vector<inet_diag_req_v2> connections_;
};

} // namespace tutti::cli::script
