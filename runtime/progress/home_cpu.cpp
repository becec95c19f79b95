#include "runtime/progress/home_cpu.hpp"

#include "runtime/base/waiting.hpp"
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

bool is_away_from(const home_cpu& home) {
  return home.number >= 0 && ::sched_getcpu() != home.number;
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
  if (is_away_from(home))
    move_this_thread(home.number);
}

std::optional<time_point> yield_near(const home_cpu& home, time_point now) {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local share_meter meter;
  const auto back = yield_to_others(now);
  if (!back || !is_away_from(home))
    return back;
  meter.note_yield(*back - now);
  if (meter.is_due(*back) && meter.finds_cpu_overfull(home, *back, cpu_time_of_this_thread()))
    move_this_thread(home.number);
  return back;
}

void yield_near(const home_cpu& home) {
  if (is_away_from(home))
    yield_near(home, std::chrono::steady_clock::now());
  else
    std::this_thread::yield();
}

} // namespace tutti::detail
