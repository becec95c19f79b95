#pragma once

#include "runtime/base/clock.hpp"

#include <algorithm>

namespace tutti::detail {

/// Every time that membership uses, as a multiple of the beat, which is the interval between
/// heartbeats. The default `liveness_timeout` of 8 s makes a beat of 500 ms.
struct timing {
  static constexpr int beats_per_timeout = 16;

  /// After this many beats of silence, a connection is reported to the leader.
  static constexpr int beats_to_complaint = 2;

  /// A connection that is silent for this many is broken. It is more than a timeout, so that the
  /// connection has time to be made again after a cut that was just short enough.
  static constexpr int beats_to_broken = 19;

  static constexpr duration shortest_beat = std::chrono::milliseconds{1};
  static constexpr duration longest_beat = std::chrono::days{366} / beats_per_timeout;

  /// A timeout of 0 turns heartbeats off, but dials are still retried at each beat.
  static timing of(duration liveness_timeout) {
    if (liveness_timeout == duration::zero())
      return {std::chrono::milliseconds{500}};
    return {std::clamp(liveness_timeout / beats_per_timeout, shortest_beat, longest_beat)};
  }

  /// Counted from the start of a round. A cut may begin a beat later and last a whole timeout,
  /// which leaves three beats to connect again and to run a round.
  duration lease() const { return 20 * beat; }

  /// What a voter waits beyond a lease. It covers clocks that run 1% fast and slow.
  duration margin() const { return beat / 2; }

  /// How long a member waits for its neighbours' replies before it passes on those that it has.
  duration reply_timeout() const { return beat / 4; }

  /// How long members keep to a leader that has had a majority.
  duration leader_stickiness() const { return beat * 3 / 2; }

  /// After this long without a majority's round, members look for other neighbours and a leader.
  duration election() const { return beat * 5 / 2; }

  duration beat;
};

} // namespace tutti::detail
