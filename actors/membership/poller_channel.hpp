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
  poller_channel(node_context& node, receiver own, poller_channel* first);

  std::size_t others() const { return node_.pollers().size() - 1; }
  void tell_first(message content);
  void tell_others(const message& content);

  void flush();

private:
  node_context& node_;
  /// By poller index, and shared by all pollers.
  std::shared_ptr<std::vector<receiver>> receivers_;
  std::vector<std::pair<node_context*, message>> waiting_;
  deferred_task end_of_step_{[this] { flush(); }};
};

} // namespace tutti::detail
