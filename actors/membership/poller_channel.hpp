#pragma once

#include "actors/core/node_context.hpp"
#include "actors/membership/failure_detection/complaint.hpp"

#include <variant>

namespace tutti::detail {

/// Carries messages between the membership actors of one node's pollers, in order for each pair.
/// They leave at the end of a step, since the thread that delivers one may run the other poller's
/// actors.
class poller_channel {
public:
  struct record_update {
    record what;
    /// If the process has died, the error with which its endpoint ends.
    fault death_cause;
  };
  struct expelled {
    std::string cause;
  };
  struct stopping {};

  /// To the first poller: all the silent channels of another.
  struct silences {
    std::size_t poller;
    std::vector<complaint> complaints;
  };

  // From the first poller, which leads a quiesce and stops first.
  struct disconnect {
    std::uint32_t round;
  };
  struct listen {
    std::uint32_t round;
  };
  struct stopped {};

  /// The answer to `disconnect` or `listen`.
  struct done {
    std::uint32_t round;
    std::optional<fault> failure;
  };

  using message =
      std::variant<record_update, expelled, stopping, silences, disconnect, listen, stopped, done>;
  using receiver = std::function<void(const message& content)>;

  /// `first` is the channel of the first poller, or null if this is that one.
  poller_channel(node_context& node, receiver own, poller_channel* first)
      : node_(node), receivers_(first != nullptr ? first->receivers_
                                                 : std::make_shared<std::vector<receiver>>()) {
    receivers_->push_back(std::move(own));
  }

  std::size_t others() const { return node_.pollers().size() - 1; }
  void tell_first(message content) {
    waiting_.emplace_back(&node_.first(), std::move(content));
    node_.loop().defer(end_of_step_);
  }

  void tell_others(const message& content) {
    for (node_context* each : node_.pollers()) {
      if (each != &node_) {
        waiting_.emplace_back(each, content);
        node_.loop().defer(end_of_step_);
      }
    }
  }

  void flush() {
    end_of_step_.unlink();
    for (auto& [poller_context, content] : std::exchange(waiting_, {}))
      poller_context->run_locked([to = (*receivers_)[poller_context->index()],
                                  content = std::move(content)] { to(content); });
  }

private:
  node_context& node_;
  /// By poller index, and shared by all pollers.
  std::shared_ptr<std::vector<receiver>> receivers_;
  std::vector<std::pair<node_context*, message>> waiting_;
  deferred_task end_of_step_{[this] { flush(); }};
};

} // namespace tutti::detail
