#pragma once

#include "runtime/base/process_id.hpp"
#include "transports/interface/transport.hpp"

namespace tutti::detail::sim {

/// How badly a simulated network behaves.
struct conditions {
  std::uint64_t seed = 1;
  /// Each frame takes `min_delay` and up to this much more. Those of a channel keep their order.
  duration max_delay = std::chrono::microseconds{20};
  /// The share of sends that are refused although there is room.
  double no_resource = 0.05;
  /// How many frames a channel holds.
  std::size_t depth = 32;
  duration min_delay{};
  /// Unless it is 0, each send is `posted`, and reported as sent this much later.
  duration completion_delay{};
  /// Whether channels read and write registered memory, which each takes a delay and no order.
  /// They then stand for a fabric's, which close as `peer_gone` or `broken`.
  bool native_access = false;
  /// When a connection and a dial first repeat what got no answer. Each further pause is twice as
  /// long. As on Linux, they give up after 15 and 6 retries, and close as `reset`.
  duration first_retry = std::chrono::milliseconds{200};
  duration first_dial_retry = std::chrono::seconds{1};
  /// By what share each of `network::clock_of` may be fast or slow. Less than 1.
  double max_drift = 0;
};

/// What a cut does to the packets that meet it.
enum class cut_kind : std::uint8_t {
  /// They are lost. Their sender tries again ever more rarely, and so stays silent for a while
  /// after the healing. Acknowledgements are packets too: if only the way back is cut, no dial
  /// succeeds, and a connection delivers a few frames and then stalls.
  drop,
  /// A firewall answers them: a dial is `refused`, and a connection is `reset` at each end when
  /// that end next sends or acknowledges something.
  reject,
  /// They wait, and arrive at the moment of the healing. No real network is so kind, but it stops a
  /// protocol at a chosen point.
  hold,
};

/// A clock that is fast or slow by a fixed share.
class drifting_clock final : public clock {
public:
  drifting_clock(const clock& true_time, std::int64_t parts_per_million)
      : true_time_(true_time), drift_(parts_per_million) {}

  time_point now() const override { return reading_at(true_time_.now()); }

  /// The true time at which it first shows `reading`, or `time_point::max()`.
  time_point true_time_of(time_point reading) const {
    if (drift_ == 0)
      return reading;
    const duration shown = reading.time_since_epoch();
    const std::int64_t rate = million + drift_;
    if (shown / rate >= duration::max() / million / 2)
      return time_point::max();
    // Rounding may leave this off by a little, to either side.
    time_point found{shown / rate * million + shown % rate * million / rate};
    while (reading_at(found) < reading)
      found += duration{1};
    while (reading_at(found - duration{1}) >= reading)
      found -= duration{1};
    return found;
  }

private:
  static constexpr std::int64_t million = 1'000'000;

  time_point reading_at(time_point true_time) const {
    // In two parts, as the product would overflow.
    const duration since = true_time.time_since_epoch();
    return true_time + since / million * drift_ + since % million * drift_ / million;
  }

  const clock& true_time_;
  std::int64_t drift_;
};

struct network_state;

/// Transports in memory, for many nodes on one thread. One seed gives one history. The memory that
/// nodes share through them knows no delay, cut or crash.
///
/// A place is the address of one poller. A process that is merely not stepped is frozen: its kernel
/// still completes dials, takes frames up to the depth, and repeats what was lost.
class network {
public:
  /// `time` is the true time.
  network(const clock& time, conditions behaviour);

  /// The transport "sim", which behaves like TCP. If the process at that place has died, this is
  /// its successor at the same address.
  std::unique_ptr<transport> open(poller& owner, process_id place);

  /// The transport "sim_local", which behaves like shared memory: it reaches only its own host, no
  /// fault of a link touches it, and its channels close as `peer_gone`.
  std::unique_ptr<transport> open_local(poller& owner, process_id place);

  /// A clock for the node at that place. It lives as long as the network.
  const drifting_clock& clock_of(process_id place);

  /// When something next happens that an ordinary frame's flight does not cover, such as a retry.
  /// Whoever skips time must stop there.
  time_point next_event() const;

  /// The bytes of all frames that the process at that place has sent, handshakes included.
  std::uint64_t bytes_sent(process_id place) const;

  // -- Faults of the link between the ranks of two places -----------------------------------------

  /// Frames on their way meet a new cut too.
  void cut(process_id a, process_id b, cut_kind kind = cut_kind::hold);
  void cut_one_way(process_id from, process_id to, cut_kind kind);

  /// Cuts the link for `down` and heals it for `up`, over and over.
  void flap(process_id a, process_id b, duration down, duration up, cut_kind kind);

  /// Ends the link's cuts and its flapping.
  void heal(process_id a, process_id b);

  /// From now on, packets that way take `extra` longer, and up to `jitter` more.
  void delay(process_id from, process_id to, duration extra, duration jitter = {});

  /// Resets the link's connections. Frames on their way are lost. One end hears of it after a
  /// frame's flight, and the other up to `lag` later.
  void reset(process_id a, process_id b, duration lag = {});

  /// Ends the cuts, flapping and delays of all links.
  void heal_all();

  // -- Faults of a process. No sign of a death crosses a cut. -------------------------------------

  /// As SIGKILL does. A connection on which it had something unread is `reset`, the others are
  /// `hung_up`, and dials are `refused`.
  void kill(process_id victim);

  /// A death with proof, like one that a launcher reports: peers get what the victim had sent, and
  /// then its connections and all dials to it close as `peer_gone`.
  void crash(process_id victim);

  /// The victim's host disappears, and answers nothing.
  void vanish(process_id victim);

  /// While it is starved, its dials fail as `out_of_resources` and it accepts nothing.
  void starve(process_id place, bool starved);

  /// Calls `then` right after these places together have sent or received `count` further frames,
  /// in the middle of a poller's step. It may cause any fault. If that is a death, nothing that the
  /// rest of the step sends arrives. It replaces an earlier countdown of these places.
  void after_frames(const std::vector<process_id>& places, std::uint64_t count,
                    std::function<void()> then);

private:
  std::shared_ptr<network_state> state_;
};

} // namespace tutti::detail::sim
