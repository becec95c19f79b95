#pragma once

#include "directory.hpp"
#include "handshake.hpp"
#include "transport.hpp"

namespace tutti::detail {

/// Who this process is, and what it proves that with.
struct credentials {
  greeting hello;
  std::string secret;
};

/// Makes at most one proven connection to each peer, over the best transport that reaches it.
class switchboard {
public:
  /// For each peer, at most one of these is called, once.
  struct client {
    virtual ~client() = default;

    /// Also comes for a peer that called us. The client must give `line` its sink at once.
    virtual void on_connected(slot peer, std::unique_ptr<channel> line) = 0;

    virtual void on_unreachable(slot peer, errc code, std::string cause) = 0;
  };

  struct setup {
    poller& owner;
    const directory& peers;
    credentials self;
    duration timeout;
    std::vector<std::unique_ptr<transport>> transports;
  };

  static std::unique_ptr<switchboard> make(setup parts, client& user);

  virtual ~switchboard() = default;

  /// Starts to connect, unless that has begun before. The answer may come at once.
  virtual void connect(slot peer) = 0;

  /// That of the first transport that has one, or null.
  virtual memory_exchange* sharing() const = 0;
};

} // namespace tutti::detail
