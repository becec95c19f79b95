#pragma once

#include "actors/core/node_context.hpp"
#include "actors/membership/round_messages.hpp"

#include <variant>

namespace tutti::detail {

class membership;

/// Carries words between the membership actors of one node's pollers, each pair's in order. They
/// leave at the end of a step, since the thread that brings one may run the other poller's actors.
class poller_channel {
public:
  struct news {
    record what;
    /// For the endpoint of one that has died.
    fault verdict;
  };
  struct expelled {
    std::string cause;
  };
  struct stopping {};

  /// To the first poller: all the connections of another that are silent.
  struct silences {
    std::size_t poller;
    std::vector<complaint> complaints;
  };

  // From the first poller, which leads a quiesce and stops first.
  struct part {
    std::uint32_t round;
  };
  struct listen {
    std::uint32_t round;
  };
  struct stopped {};

  /// The answer to `part` or `listen`.
  struct done {
    std::uint32_t round;
    std::optional<fault> failure;
  };

  using word = std::variant<news, expelled, stopping, silences, part, listen, stopped, done>;

  /// `first` is the channel of the first poller, or null if this is that one.
  poller_channel(node_context& node, membership& owner, poller_channel* first);

  /// How many other pollers there are.
  std::size_t others() const;

  void tell_first(word said);
  void tell_others(const word& said);

  /// Sends what is waiting now.
  void flush();

private:
  node_context& node_;
  /// The membership actors of all pollers, by index.
  std::shared_ptr<std::vector<membership*>> actors_;
  std::vector<std::pair<node_context*, word>> waiting_;
  deferred_task end_of_step_{[this] { flush(); }};
};

} // namespace tutti::detail
