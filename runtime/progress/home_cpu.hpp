#pragma once

#include "runtime/base/clock.hpp"

#include <optional>

namespace tutti::detail {

/// Where a rank belongs if the ranks of a host are dealt out to their CPUs.
struct home_cpu {
  /// -1 if the rank has none.
  int number = -1;
  /// How many ranks the fullest CPU then has.
  int ranks = 0;
};

/// Finds out whether a thread that yields shares its CPU with more ranks than it would at home.
class share_meter {
public:
  static constexpr duration window = std::chrono::milliseconds{2};

  void note_yield(duration took) { yielded_ += took; }
  bool is_due(time_point now) const { return now - start_ >= window; }

  /// Ends a window and begins the next. `cpu_time` is all that the thread has had so far.
  bool finds_cpu_overfull(const home_cpu& home, time_point now, duration cpu_time);

private:
  time_point start_;
  duration cpu_time_{};
  duration yielded_{};
};

/// Decides when a thread that should have a CPU to itself leaves one that it has to share. A
/// wake-up can put two ranks on one CPU, where Linux leaves them for tens of milliseconds.
class stacking_record {
public:
  /// After a yield that let another thread run. Returns whether it is time to move.
  bool note_turn(time_point now);
  void note_alone() { turns_ = 0; }

private:
  static constexpr duration shortest_pause = std::chrono::milliseconds{4};

  int turns_ = 0;
  time_point last_move_;
  /// Grows while moves do not help, as when another program computes on the home CPU.
  duration pause_ = shortest_pause;
};

void go_home(const home_cpu& home);

/// `yield_to_others` at the time `now`, for a crowded thread.
///
/// Linux is slow to move threads that yield, and leaves seven on one CPU and one on the next for
/// tenths of a second. So a thread that gets less than its share moves home. It is not bound there,
/// since ranks whose work differs are better placed by the kernel.
std::optional<time_point> yield_near(const home_cpu& home, time_point now);

/// The same for a caller that needs no times. At home it reads no clock.
void yield_near(const home_cpu& home);

} // namespace tutti::detail
