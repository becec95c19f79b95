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
  void open(context_id context, std::vector<process_id> others) {
    groups_.erase(context);
    without_senders_.erase(context);
    if (!others.empty())
      count_gone(context, groups_[context] = {std::move(others)});
  }

  void close(context_id context) {
    if (!groups_.contains(context))
      return;
    closed_.insert(context);
    const auto waiting = queue_.contexts_with_wildcards();
    std::erase_if(closed_, [&](context_id each) {
      if (waiting.contains(each))
        return false;
      groups_.erase(each);
      without_senders_.erase(each);
      return true;
    });
  }

  /// The directory shows more processes as gone.
  void on_losses() {
    for (auto& [context, ranks] : groups_)
      count_gone(context, ranks);
  }

  void on_peer_gone() {
    if (alarm_.is_linked())
      for (const context_id context : queue_.contexts_with_wildcards())
        on_wildcard(context);
  }

  /// Fails the receives that are due. `own_sends_arrived` says that no message to self is on its
  /// way.
  void sweep(bool own_sends_arrived) {
    bool any_left = false;
    for (const context_id context : queue_.contexts_with_wildcards()) {
      if (!without_senders_.contains(context))
        continue;
      any_left = true;
      if (group& ranks = groups_.at(context); all_silent(ranks) && own_sends_arrived)
        queue_.fail_wildcards(
            context, last_due_,
            ranks.any_died ? fault{errc::peer_died, "every other rank has died or left the job"}
                           : fault{errc::peer_left, "every other rank has left the job"});
    }
    if (any_left)
      set_alarm();
  }

  void stop() { alarm_.stop(); }

private:
  static constexpr duration time_to_send_to_self = std::chrono::milliseconds{100};

  // Limits the dials, so that the last rank of a large job does not run out of descriptors.
  static constexpr std::size_t dials_at_once = 32;

  struct group {
    std::vector<process_id> others;
    /// How many at the front of `others` are known to have gone.
    std::size_t gone = 0;
    /// How many at the front have also delivered all that they ever will.
    std::size_t silent = 0;
    bool any_died = false;
  };

  // Nobody comes back, so the count only grows, and a loss costs each group little.
  void count_gone(context_id context, group& ranks) {
    for (; ranks.gone < ranks.others.size(); ++ranks.gone) {
      const auto state = node_.peers().state_of(ranks.others[ranks.gone]);
      if (state != member_state::died && state != member_state::left)
        return;
      ranks.any_died |= state == member_state::died;
    }
    if (!without_senders_.insert(context).second)
      return;
    queue_.report_wildcards([this](context_id of) { on_wildcard(of); });
    if (queue_.contexts_with_wildcards().contains(context))
      on_wildcard(context);
  }

  bool is_silent(process_id peer) const {
    return gone_.contains(peer) ||
           (endpoints_.find(peer) == nullptr && node_.peers().state_of(peer) == member_state::died);
  }

  // A rank that has left may still be delivering, or even dialling. Only an endpoint finds that
  // out.
  bool all_silent(group& ranks) {
    while (ranks.silent < ranks.others.size() && is_silent(ranks.others[ranks.silent]))
      ++ranks.silent;
    const auto rest = std::span{ranks.others}.subspan(ranks.silent);
    for (const process_id peer : rest.first(std::min(rest.size(), dials_at_once)))
      if (!is_silent(peer) && !node_.stopping())
        endpoints_.find_or_open(peer);
    return rest.empty();
  }

  void on_wildcard(context_id context) {
    if (!without_senders_.contains(context))
      return;
    all_silent(groups_.at(context));
    set_alarm();
  }

  void set_alarm() {
    if (alarm_.is_linked() || node_.stopping())
      return;
    last_due_ = queue_.last_posted();
    node_.loop().start(alarm_, time_to_send_to_self);
  }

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
