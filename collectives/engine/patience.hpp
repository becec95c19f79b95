#pragma once

#include "actors/core/node_context.hpp"

namespace tutti::detail {

/// How long an attempt looks for the other ranks' data, if all must write before any can finish.
///
/// Ranks that are level need about one cache line's journey. To look for that long costs less than
/// an operation and a fragment do, so it pays even for a caller that has other work.
class patience {
public:
  explicit patience(const node_context& node)
      : has_progress_thread_(node.values().background_progress),
        most_looks_(node.threads().idle().spin > duration::zero() ? 32 : 0) {}

  /// A program whose calls all end at once never polls, so another thread has to.
  bool may_end_without_poll() const { return has_progress_thread_; }

  /// How many pauses the next attempt may make.
  int looks() {
    hasty_calls_ -= hasty_calls_ != 0 ? 1 : 0;
    return hasty_calls_ == 0 ? most_looks_ : 0;
  }

  /// The same in steps of the poller, for data that comes as messages.
  int steps() { return 1 + looks() / 4; }

  /// The others were late. They are likely to be so again, so the next calls look only once.
  void note_miss() {
    if (hasty_calls_ == 0)
      hasty_calls_ = 8;
  }

private:
  bool has_progress_thread_;
  int most_looks_;
  int hasty_calls_ = 0;
};

} // namespace tutti::detail
