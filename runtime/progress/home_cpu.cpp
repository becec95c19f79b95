#include "runtime/progress/home_cpu.hpp"

#include "runtime/topology/topology.hpp"

#include <algorithm>
#include <ctime>
#include <utility>

#include <sched.h>

namespace tutti::detail {

namespace {

duration cpu_time_of_this_thread() {
  timespec used{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds{used.tv_sec} + std::chrono::nanoseconds{used.tv_nsec};
}

} // namespace

bool share_meter::finds_cpu_overfull(const home_cpu& home, time_point now, duration cpu_time) {
  const duration passed = now - std::exchange(start_, now);
  const duration ran = cpu_time - std::exchange(cpu_time_, cpu_time);
  // A thread that has mostly slept gets little time too, but not for want of a CPU.
  const bool was_runnable = std::exchange(yielded_, {}) >= passed / 2;
  return was_runnable && passed > ran * home.ranks + ran / 2;
}

bool stacking_record::note_turn(time_point now) {
  constexpr int least_turns = 4;
  constexpr duration longest_pause = std::chrono::seconds{4};
  turns_ = std::min(turns_ + 1, least_turns);
  if (turns_ < least_turns || now - last_move_ < pause_)
    return false;
  const bool has_helped = now - std::exchange(last_move_, now) > 8 * pause_;
  pause_ = has_helped ? shortest_pause : std::min(2 * pause_, longest_pause);
  return true;
}

void go_home(const home_cpu& home) {
  if (home.number >= 0 && ::sched_getcpu() != home.number)
    move_this_thread(home.number);
}

void go_home_if_overfull(const home_cpu& home, time_point yield_start, time_point yield_end) {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local share_meter meter;
  if (home.number < 0 || ::sched_getcpu() == home.number)
    return;
  meter.note_yield(yield_end - yield_start);
  if (meter.is_due(yield_end) &&
      meter.finds_cpu_overfull(home, yield_end, cpu_time_of_this_thread()))
    move_this_thread(home.number);
}

} // namespace tutti::detail
