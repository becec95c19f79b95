#pragma once

#include "collectives/engine/call_runner.hpp"
#include "collectives/recovery/notice_sender.hpp"
#include "runtime/progress/poller.hpp"

namespace tutti::detail {

/// Takes a revoke to every rank. It spreads quickly, as a failure does. To make that reliable, each
/// rank that has heard also makes sure that the next living rank round the ring has.
class revocation {
public:
  revocation(call_runner& runner, notice_sender& sender, const manager_services& manager)
      : runner_(runner), sender_(sender), manager_(manager), reply_timer_([this] {
          runner_.enqueue([this] {
            if (runner_.takes_part())
              pass_over();
          });
        }) {}

  bool begun() const { return by_.has_value(); }

  /// Whether the revoke could be lost if this rank went now.
  bool under_way() const { return begun() && !handed_on_; }

  void begin(process_id by) {
    by_ = by;
    next_ = runner_.ranks().self;
    sender_.spread(notice::revocation{by});
    pass_over();
  }

  /// That rank has sent us a revocation.
  void on_revocation(int from, bool wants_ours) {
    if (wants_ours)
      sender_.send(from, notice::revocation{*by_});
    if (from == next_) {
      handed_on_ = true;
      reply_timer_.stop();
    }
  }

  void on_gone(int index) {
    if (begun() && index == next_ && index != runner_.ranks().self)
      pass_over();
  }

  void stop() {
    next_ = runner_.ranks().self;
    handed_on_ = true;
    reply_timer_.stop();
  }

private:
  /// After this time the next rank is passed over: it may be frozen, or have no communicator yet.
  static constexpr duration reply_timeout = std::chrono::seconds{1};

  /// Moves on to the next rank round the ring that has not gone.
  void pass_over() {
    const rank_table& ranks = runner_.ranks();
    do
      next_ = (next_ + 1) % ranks.everybody();
    while (next_ != ranks.self && manager_.loss(ranks.members[next_].id));
    if (next_ == ranks.self)
      return stop();
    sender_.watch(ranks.members[next_].id);
    sender_.send(next_, notice::revocation{*by_, true});
    runner_.node().loop().start(reply_timer_, reply_timeout);
  }

  call_runner& runner_;
  notice_sender& sender_;
  const manager_services& manager_;
  std::optional<process_id> by_;
  /// The rank that we must make sure of.
  int next_ = 0;
  bool handed_on_ = false;
  timer reply_timer_;
};

} // namespace tutti::detail
