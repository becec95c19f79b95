#pragma once

#include "apps/cli/script/scenario/scenario.hpp"
#include "runtime/base/os.hpp"

#include <functional>

#include <linux/inet_diag.h>

namespace tutti::cli::script {

/// The TCP connections that one host had to some others at one moment. Each method throws a
/// `setup_error` if the kernel will not do it.
class connection_table {
public:
  /// Lists the connections to `peers` of the host that the calling thread is on.
  explicit connection_table(const numbers& peers);

  /// Aborts those that are still there, which sends each peer a reset.
  void abort_all() const;

private:
  void list(std::uint8_t family, const std::set<std::string>& peers);
  void send_request(std::uint16_t type, std::uint16_t flags, const inet_diag_req_v2& about) const;

  /// Reads the kernel's answer to its end, and returns its `errno` value or 0.
  int read_reply(const std::function<void(const inet_diag_msg&)>& found) const;

  detail::unique_fd netlink_;
  std::vector<inet_diag_req_v2> connections_;
};

} // namespace tutti::cli::script
