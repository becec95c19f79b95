#pragma once

#include "actors/caf/compat.hpp"
#include "actors/caf/receipt.hpp"
#include "runtime/progress/poller.hpp"

namespace tutti::detail {

/// Puts messages into actors' mailboxes, and keeps each one's receipt until it has been consumed.
///
/// In CAF 0.17 the receipt goes into the mailbox with the message. CAF 1.x tells nobody when it is
/// done with one, so there we keep a reference and look from time to time whether it is the last.
class mailbox_watch final : callback {
public:
  explicit mailbox_watch(poller& loop);

  void deliver(const actor_ptr& to, actor_ptr sender, caf::message_id id,
               std::vector<actor_ptr> stages, caf::message contents, receipt proof);

  void clear();

private:
  struct kept {
    caf::message contents;
    receipt proof;
  };

  void call() noexcept override;

  poller& loop_;
  std::vector<kept> kept_;
  timer next_look_;
  [[maybe_unused]] duration pause_{};
};

} // namespace tutti::detail
