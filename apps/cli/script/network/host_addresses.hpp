#pragma once

// What the parts of a scenario's network are called.

#include <fmt/format.h>

namespace tutti::cli::script {

inline std::string address_of(int host) {
  return fmt::format("10.77.0.{}", host + 1);
}

/// Its last byte is the host's number plus one, on which `delay_line` relies.
inline std::string hardware_address_of(int host) {
  return fmt::format("02:00:00:00:00:{:02x}", host + 1);
}

/// The bridge's link to that host.
inline std::string port_of(int host) {
  return fmt::format("port{}", host);
}

} // namespace tutti::cli::script
