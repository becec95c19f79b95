#pragma once

#include "runtime/progress/poller.hpp"
#include "transports/interface/channel.hpp"
#include "transports/join/join_messages.hpp"

#include <memory>

namespace tutti::detail {

/// Carries the messages of join_messages.hpp over a stranger's channel. Either handler may destroy
/// it. To the address record in a request, it adds the address that the request came from.
class join_session {
public:
  struct handlers {
    std::function<void(join_protocol::message)> on_message;
    /// The channel has closed, sent something invalid or stayed silent. No callback follows.
    std::function<void(const std::string& cause)> on_end;
  };

  /// `longest` limits the messages that come in.
  join_session(poller& owner, std::unique_ptr<channel> chan, std::size_t longest, handlers user);
  join_session(const join_session&) = delete;

  /// The channel closes after this step, and what has not left by then is lost. So the sender of
  /// the last message should wait for the other side to hang up.
  ~join_session();

  void send(const join_protocol::message& what);

  /// Sends a message that was encoded once for many sessions.
  void send(std::shared_ptr<const std::string> bytes);

  /// From now on, the session ends if nothing arrives or leaves for that long.
  void limit_silence(duration limit);

private:
  class state;

  poller& owner_;
  std::shared_ptr<state> state_;
};

} // namespace tutti::detail
