#pragma once

#include "actors/messaging/match_queue.hpp"

namespace tutti::detail {

/// Fails the wildcard receives and probes of communicators whose other ranks have all gone.
///
/// The process itself can still send. So such a receive is given a moment, in which the program may
/// post the send that it is meant for, and it is kept while messages to self are on their way.
class wildcard_watch {
public:
  /// `alarm` must lead to `sweep`. `gone` has the peers from which nothing more can come.
  wildcard_watch(node_context& node, endpoint_table& endpoints, match_queue& queue,
                 const std::map<process_id, fault>& gone, std::function<void()> alarm)
      : node_(node), endpoints_(endpoints), queue_(queue), gone_(gone), alarm_(std::move(alarm)) {}

  /// `others` are the other processes that can send on `context`. If there are none, the context is
  /// not watched.
  void open(context_id context, std::vector<process_id> others);
  void close(context_id context);

  /// The directory shows more processes as gone.
  void on_losses();
  void on_peer_gone();

  /// Fails the receives that are due. `own_sends_arrived` says that no message to self is on its
  /// way.
  void sweep(bool own_sends_arrived);

  void stop() { alarm_.stop(); }

private:
  struct group {
    std::vector<process_id> others;
    /// How many at the front of `others` are known to have gone.
    std::size_t gone = 0;
    /// How many at the front have also delivered all that they ever will.
    std::size_t silent = 0;
    bool any_died = false;
  };

  void count_gone(context_id context, group& ranks);
  bool is_silent(process_id peer) const;
  bool all_silent(group& ranks);
  void on_wildcard(context_id context);
  void set_alarm();

  node_context& node_;
  endpoint_table& endpoints_;
  match_queue& queue_;
  const std::map<process_id, fault>& gone_;
  timer alarm_;
  std::map<context_id, group> groups_;
  /// The contexts whose other ranks have all gone.
  std::set<context_id> without_senders_;
  /// Freed communicators that are watched for the receives that have outlasted them.
  std::set<context_id> closed_;
  /// The last receive that had been posted when the alarm was set.
  std::uint64_t last_due_ = 0;
};

} // namespace tutti::detail
