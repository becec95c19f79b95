#pragma once

#include "runtime/progress/home_cpu.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace tutti::detail {

/// What a thread does between finding no work and going to sleep.
struct idle_policy {
  static constexpr duration spin_before_yielding = std::chrono::microseconds{30};

  static constexpr duration longest_takeover = std::chrono::milliseconds{8};

  /// How long it keeps polling.
  duration spin{};

  /// After this a thread still polls but yields in between, in case its peer waits for this CPU.
  duration yield_after = spin_before_yielding;

  /// How often a thread that does not spin lets other processes run first. One of them may be about
  /// to send, and a yield is cheaper than a sleep and a wake-up.
  int yields = 0;
  /// The least time for which it yields. If its rivals are idle too, each yield returns at once.
  duration yield_time{};
  home_cpu home{};

  /// The least `takeover_delay`. Where processes share CPUs, their checks interrupt each other.
  duration takeover = std::chrono::milliseconds{1};

  /// How many of its CPUs are left to the process if the others on them take as many.
  std::size_t cpu_share = 1;

  /// The policy for a process that may use the CPUs `mine`. `on_host` has the CPUs of each of the
  /// job's processes on this host, this one included, at the index `place`.
  static idle_policy choose(duration spin, const std::vector<int>& mine,
                            const std::vector<std::vector<int>>& on_host,
                            std::optional<double> quota, std::size_t place = 0);
};

/// Decides whether a thread should yield or sleep. A yield to a process that computes costs a whole
/// time slice, whereas a sleeper that is woken runs at once. So after two such yields the
/// thread avoids yielding for a while.
class yield_record {
public:
  bool worthwhile(time_point now) const { return now >= banned_until_; }

  /// Whether the last yield let another thread run briefly. That thread may be the one to answer,
  /// as when a program has more threads than CPUs, so the next wait should not spin first.
  bool takes_turns() const { return takes_turns_; }

  /// After a yield that has let another thread run, and after one that has not.
  void note(time_point start, time_point end);
  void note_alone() { takes_turns_ = false; }

private:
  bool takes_turns_ = false;
  time_point banned_until_{};
  /// One lost slice bans nothing, since it mostly went to a daemon that is done by now.
  time_point suspicious_until_{};
};

/// Decides whether a thread should spin. After each spin in vain it lets more chances pass.
class spin_record {
public:
  bool take_chance() { return std::exchange(to_skip_, std::max(to_skip_ - 1, 0)) == 0; }
  void note_success() { penalty_ = 0; }
  void note_miss() {
    to_skip_ = std::exchange(penalty_, std::min(2 * penalty_ + 1, largest_penalty));
  }

private:
  static constexpr int largest_penalty = 63;

  /// How many chances pass after the next miss, and how many are still to pass.
  int penalty_ = 0;
  int to_skip_ = 0;
};

/// How long the progress thread sleeps between its checks of whether it is needed. Each check
/// interrupts the application, which in a virtual machine costs 10 µs or more, and takes the
/// poller out of its cache. So the delay grows for as long as the checks are in vain.
class takeover_delay {
public:
  explicit takeover_delay(const idle_policy& policy = {}) : shortest_(policy.takeover) {}

  duration current() const { return current_; }

  /// The pause from `now` to the next check. Checks fall on the multiples of a round period, so the
  /// ranks of a host are interrupted together. Else some rank would be late at every exchange.
  duration pause_from(time_point now) const;

  void lengthen() { current_ = std::min(current_ + current_ / 16, idle_policy::longest_takeover); }
  void reset() { current_ = shortest_; }

private:
  duration shortest_;
  duration current_ = shortest_;
};

/// How long the application must have been away before the progress thread arms the poller. That
/// costs the application's next message tens of microseconds, so the delay learns how long it
/// computes, for as long as background progress is of no use to it.
class arming_delay {
public:
  duration current() const { return current_; }

  /// The application has come back after `away`, and no work had been waiting for it.
  void note_return(duration away) {
    current_ = away < longest ? std::clamp(2 * away, current_, longest) : shortest;
  }
  void reset() { current_ = shortest; }

private:
  static constexpr duration shortest = std::chrono::milliseconds{16};
  static constexpr duration longest = std::chrono::milliseconds{256};

  duration current_ = shortest;
};

/// For a program that polls in a loop of its own, and has found nothing. It never sleeps.
void yield_between_polls(const idle_policy& policy);

/// Applies an `idle_policy` in a polling loop: call `reset` after work, and `linger` after none.
class idler {
public:
  explicit idler(idle_policy policy) : policy_(policy) {}

  void reset() { rounds_ = 0; }

  /// Spins or yields once. Returns false when it is time to sleep instead.
  bool linger() {
    if (++rounds_ % rounds_per_clock_read != 0 && !yielding() && policy_.spin > duration::zero()) {
      // A pause lasts longer than a step, and so would hold up an answer that comes promptly.
      if (rounds_ > rounds_without_pause)
        relax();
      return true;
    }
    return linger_longer();
  }

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

private:
  static constexpr long rounds_without_pause = 48;
  static constexpr long rounds_per_clock_read = 64;

  bool yielding() const { return rounds_ > rounds_per_clock_read && spun_enough_; }
  bool linger_longer();
  bool linger_in_a_crowd();

  idle_policy policy_;
  long rounds_ = 0;
  int yields_left_ = 0;
  bool spun_enough_ = false;
  time_point since_;
  time_point next_yield_;
};

/// An `idler` for a thread that serves others, and so cannot know whether more work is coming. It
/// spins only while work comes in close succession, and less often after each spin in vain.
class adaptive_idler {
public:
  /// About what it takes to wake a peer and get its answer.
  static constexpr duration longest_spin = std::chrono::microseconds{60};

  explicit adaptive_idler(idle_policy policy) : spinning_(limited(policy)) {}

  void reset() {
    if (phase_ != phase::working)
      end_gap();
  }

  bool linger() {
    if (phase_ == phase::working)
      begin_gap();
    if (phase_ == phase::spinning && !spinning_.linger())
      give_up();
    return phase_ == phase::spinning;
  }

private:
  enum class phase : std::uint8_t { working, spinning, sleeping };

  static idle_policy limited(idle_policy policy) {
    policy.spin = std::min(policy.spin, longest_spin);
    policy.yield_time = {};
    policy.home = {};
    return policy;
  }

  void begin_gap();
  void give_up();
  void end_gap();

  idler spinning_;
  phase phase_ = phase::working;
  bool last_gap_was_short_ = false;
  spin_record spins_;
  time_point asleep_since_;
};

} // namespace tutti::detail
