#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::detail {

/// One entry of the setting `address`.
struct host_and_port {
  /// A name or a numeric address, without brackets.
  std::string host;
  std::uint16_t port = 0;

  static std::optional<host_and_port> parse(std::string_view text);

  /// The same for text that may lack the port, which is then 0.
  static std::optional<host_and_port> parse_with_any_port(std::string_view text);

  std::string text() const;

  bool numeric() const;

  /// Whether the address is a loopback one on every host. A host's own name does not count, though
  /// it may resolve to loopback on that host.
  bool loopback() const;
};

/// Resolves host names into numeric addresses, again and again, since a name may appear late or
/// move. One thread at a time may call it.
class resolver {
public:
  struct resolution {
    /// Such as "10.0.0.1:80" and "[::1]:80".
    std::vector<std::string> routes;
    std::vector<std::string> failures;
  };

  explicit resolver(std::vector<std::string> addresses);

  /// Resolves the names, and blocks meanwhile. Both calls do nothing within half a second of the
  /// last look-up.
  void look_up();

  /// Resolves the names on a thread that ends by itself. Numeric addresses need no thread.
  void look_up_in_background();

  resolution latest() const;

private:
  struct shared;

  bool due();

  std::shared_ptr<shared> shared_;
  bool has_names_ = false;
  std::chrono::steady_clock::time_point next_;
};

} // namespace tutti::detail
