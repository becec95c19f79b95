#pragma once

#include "actors/messaging/endpoint_table.hpp"
#include "collectives/engine/collective.hpp"
#include "collectives/recovery/notice.hpp"

#include <map>
#include <set>

namespace tutti::detail {

inline notice::failure notice_of(const collective_failure& reason) {
  return {reason.why.code, reason.culprit, reason.why.cause};
}

/// What the communicator manager does for the recovery of its communicators.
class manager_services {
public:
  virtual ~manager_services() = default;

  virtual void send(process_id to, const notice& text) = 0;

  /// Connects to `peer`, and tells all communicators when it has gone.
  virtual void watch(process_id peer) = 0;

  /// Why `peer` has gone, if the node knows that it has.
  virtual std::optional<collective_failure> loss(process_id peer) const = 0;

  /// Makes a communicator, and gives it to `call` as its result. The caller holds the progress lock
  /// of `call`, which may be that of another poller.
  virtual void deliver(operation& call, std::shared_ptr<node_context> node_ref,
                       rank_table ranks) = 0;

  /// Retires the context of a communicator that has been freed, or will never be made.
  virtual void close(context_id context) = 0;

  /// Answers a notice for a communicator that has been freed.
  virtual void answer_for_freed(process_id from, const notice& text) = 0;
};

/// Sends one communicator's notices, and remembers which of its ranks have gone. An index is a
/// position in the communicator's `rank_table`.
class notice_sender {
public:
  notice_sender(const rank_table& ranks, const endpoint_table& endpoints, manager_services& manager)
      : ranks_(ranks), endpoints_(endpoints), manager_(manager) {}

  bool is_connected(int index) const {
    return endpoints_.find(ranks_.members[index].id) != nullptr;
  }

  void send(int index, notice::body text) {
    const member to = ranks_.members[index];
    manager_.send(to.id, {to.context, ranks_.context(), std::move(text)});
  }

  /// Does nothing unless the process is one of our ranks.
  void send(process_id to, notice::body text) {
    if (const auto index = ranks_.index_of(to))
      send(*index, std::move(text));
  }

  /// Sends to the ranks at a power-of-two distance, each of which does the same once. So the notice
  /// gets round dead ranks in a logarithmic number of hops.
  void spread(const notice::body& text) {
    const int all = ranks_.everybody();
    std::set<int> told;
    for (int distance = 1; distance < all; distance *= 2) {
      told.insert((ranks_.self + distance) % all);
      told.insert((ranks_.self - distance + all) % all);
    }
    // Connected ranks are told too, so that they hear the cause before they can find this rank
    // gone.
    for (int i = 0; i < all; ++i)
      if (i != ranks_.self && is_connected(i))
        told.insert(i);
    for (const int index : told)
      send(index, text);
  }

  /// Has the manager tell the communicator when `peer` has gone. That needs a connection to it.
  void watch(process_id peer) {
    if (!lost_.contains(peer))
      manager_.watch(peer);
  }

  /// Watches the ranks to which there is a connection anyway.
  void watch_connected() {
    for (int i = 0; i < ranks_.everybody(); ++i)
      if (i != ranks_.self && is_connected(i))
        watch(ranks_.members[i].id);
  }

  void note_loss(const collective_failure& reason) { lost_.emplace(reason.culprit, reason); }

  /// Null unless the loss of `peer` was noted.
  const collective_failure* loss(process_id peer) const {
    const auto found = lost_.find(peer);
    return found != lost_.end() ? &found->second : nullptr;
  }

  /// That rank may wait for us, and so has to hear when we depart.
  void note_dependant(int index) { dependants_.insert(index); }
  /// Tells those ranks that this one takes no more part.
  void depart() {
    for (const int index : std::exchange(dependants_, {}))
      send(index, notice::departure{});
  }

private:
  const rank_table& ranks_;
  const endpoint_table& endpoints_;
  manager_services& manager_;
  std::map<process_id, collective_failure> lost_;
  std::set<int> dependants_;
};

} // namespace tutti::detail
