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

  /// Whether it means this host wherever it is read. A host's own name may resolve to a loopback
  /// address too, but only on that host.
  bool loopback() const;
};

/// Turns addresses into numeric ones. Names may come to resolve late, and may move.
class resolver {
public:
  struct findings {
    /// Such as "10.0.0.1:80" and "[::1]:80".
    std::vector<std::string> routes;
    std::vector<std::string> failures;
  };

  explicit resolver(std::vector<std::string> addresses);

  /// Blocks. Like `look_up_aside`, it does nothing if the last look-up was only just now.
  void look_up();

  /// Leaves it to a thread, which ends by itself. Numeric addresses need none.
  void look_up_aside();

  findings latest() const;

private:
  struct shared;

  bool due();

  std::shared_ptr<shared> shared_;
  bool has_names_ = false;
  std::chrono::steady_clock::time_point next_;
};

} // namespace tutti::detail
