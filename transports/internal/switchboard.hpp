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
  enum class answer { welcome, not_now, declared_dead };

  struct client {
    virtual ~client() = default;

    /// What to say to a caller that has proved who it is. One that has a line must not get another.
    virtual answer answer_to(process_id caller) const = 0;

    /// A `stranger` has proved the secret. The client must give `line` its sink at once.
    virtual void on_visitor(std::unique_ptr<channel> line) = 0;

    /// Also comes for a peer that called us. The client must give `line` its sink at once.
    virtual void on_connected(process_id peer, std::unique_ptr<channel> line) = 0;

    virtual void on_unreachable(process_id peer, errc code, std::string cause) = 0;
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

  /// Starts to connect, unless that is under way. `on_connected` or `on_unreachable` follows, maybe
  /// at once.
  virtual void connect(process_id peer) = 0;

  /// Ends the effort to connect, without an answer.
  virtual void cancel(process_id peer) = 0;

  /// Stops listening, and cancels every handshake but those that the peer may have finished.
  virtual void suspend() = 0;
  virtual bool dialing() const = 0;

  /// Listens again, at the same addresses.
  virtual result<void> resume() = 0;

  /// That of the first transport that has one, or null.
  virtual memory_exchange* sharing() const = 0;
};

} // namespace tutti::detail
