#pragma once

#include "actors/caf/compat.hpp"
#include "actors/caf/credit_token.hpp"
#include "runtime/progress/poller.hpp"

namespace tutti::detail {

/// Puts messages into actors' mailboxes, and keeps each one's `credit_token` until it has been
/// consumed.
///
/// In CAF 0.17 the token goes into the mailbox with the message. CAF 1.x tells nobody when it is
/// done with one, so there this keeps a reference and polls whether that is the last. It needs the
/// progress lock.
class consumption_tracker final : callback {
public:
  explicit consumption_tracker(poller& loop);

  /// A message with a `key` is for a `keyed_actor`.
  void deliver(const actor_ptr& to, actor_ptr sender, caf::message_id id,
               std::vector<actor_ptr> stages, caf::message contents, credit_token token,
               std::optional<std::string_view> key = {});

  void clear();

private:
  struct kept {
    caf::message contents;
    credit_token token;
  };

  void call() noexcept override;

  poller& loop_;
  std::vector<kept> kept_;
  timer poll_timer_;
  [[maybe_unused]] duration pause_{};
};

} // namespace tutti::detail
