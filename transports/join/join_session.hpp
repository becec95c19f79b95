#pragma once

#include "runtime/progress/poller.hpp"
#include "transports/interface/channel.hpp"
#include "transports/join/join_messages.hpp"

#include <memory>

namespace tutti::detail {

/// Carries the messages of `admission.hpp` over the line of a visit. Either handler may destroy it.
/// To the card of a visitor that it hears from, it adds the address that the visitor came from.
class join_session {
public:
  struct handlers {
    std::function<void(admission::message)> on_message;
    /// The line has closed, brought nonsense or stayed silent. Nothing comes after this.
    std::function<void(const std::string& cause)> on_end;
  };

  /// `longest` limits the messages that come in.
  join_session(poller& owner, std::unique_ptr<channel> chan, std::size_t longest, handlers user);
  join_session(const join_session&) = delete;
  join_session& operator=(const join_session&) = delete;

  /// The line closes with the poller's garbage, and what has not left by then is lost. So whoever
  /// has the last word waits for the other side to hang up.
  ~join_session();

  void send(const admission::message& what);

  /// For an encoded message that goes to many.
  void send(std::shared_ptr<const std::string> bytes);

  /// From now on it ends if nothing comes or leaves for that long.
  void limit_silence(duration limit);

private:
  class state;

  poller& owner_;
  std::shared_ptr<state> state_;
};

} // namespace tutti::detail
