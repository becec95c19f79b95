#include "runtime/progress/idle_policy.hpp"

#include "runtime/base/waiting.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <span>
#include <utility>

namespace tutti::detail {

namespace {

constexpr int yields_when_crowded = 16;
constexpr duration yield_time_when_crowded = std::chrono::microseconds{500};
constexpr duration takeover_for_each_rival = std::chrono::milliseconds{2};

constexpr duration costly_yield = std::chrono::milliseconds{1};
constexpr duration longest_yield_ban = std::chrono::milliseconds{100};
constexpr int ban_per_lost_time = 24;

// Where ranks outnumber CPUs, a spin takes time from another rank. So it gets only a small share of
// the time for which the thread has had the CPU to itself.
constexpr duration longest_crowded_spin = std::chrono::microseconds{8};
constexpr int time_alone_per_spin = 16;

// Two processes that both sleep answer each other well within this, and so get to spin again.
constexpr duration short_sleep = std::chrono::microseconds{200};

/// A process has a home only if all its competitors may use the same CPUs, and there are several.
/// Consecutive ranks share a home, since they tend to exchange the most data.
home_cpu home_among(const std::vector<int>& mine, const std::vector<std::vector<int>>& on_host,
                    std::size_t place, std::size_t competitors) {
  if (mine.size() < 2 || std::cmp_not_equal(std::ranges::count(on_host, mine), competitors))
    return {};
  const std::size_t before = std::ranges::count(std::span{on_host}.first(place), mine);
  return {mine[before * mine.size() / competitors],
          static_cast<int>((competitors - 1) / mine.size() + 1)};
}

} // namespace

void yield_record::note(time_point start, time_point end) {
  takes_turns_ = end - start < costly_yield;
  if (takes_turns_)
    return;
  const duration ban = std::min((end - start) * ban_per_lost_time, longest_yield_ban);
  if (start < suspicious_until_)
    banned_until_ = end + ban;
  suspicious_until_ = std::max(end, banned_until_) + ban;
}

idle_policy idle_policy::choose(duration spin, const std::vector<int>& mine,
                                const std::vector<std::vector<int>>& on_host,
                                std::optional<double> quota, std::size_t place) {
  // A yield with nobody to yield to would burn the quota just as spinning does.
  if (spin == duration::zero() || (quota && *quota < static_cast<double>(on_host.size())))
    return {};
  // Ranks that are each bound to a core of their own do not crowd each other.
  std::size_t competitors = 0;
  std::set<int> shared;
  for (const auto& theirs : on_host) {
    if (std::ranges::find_first_of(theirs, mine) != theirs.end()) {
      ++competitors;
      shared.insert(theirs.begin(), theirs.end());
    }
  }
  if (competitors > shared.size())
    return {.yields = yields_when_crowded,
            .yield_time = yield_time_when_crowded,
            .home = home_among(mine, on_host, place, competitors),
            .takeover =
                std::min(takeover_for_each_rival * static_cast<int>(competitors / shared.size()),
                         longest_takeover)};
  // With CPUs to spare, the kernel finds a free one by itself.
  const std::size_t share = shared.size() / std::max<std::size_t>(competitors, 1);
  return {.spin = spin,
          .home = share == 1 ? home_among(mine, on_host, place, competitors) : home_cpu{},
          .cpu_share = share};
}

duration takeover_delay::pause_from(time_point now) const {
  constexpr duration unit = std::chrono::milliseconds{1};
  const auto units = static_cast<std::uint32_t>(std::max(current_, unit) / unit);
  const duration period = unit * std::bit_floor(units);
  // A check right after the last would say nothing about the application.
  const duration least = period / 8;
  return least + period - (now + least).time_since_epoch() % period;
}

// Here a long yield only means that the others have work, and bans nothing.
inline bool idler::linger_in_a_crowd() {
  struct history {
    time_point alone_since;
    spin_record spins;
    /// Still set at the next wait if work came during the spin.
    bool spinning = false;
  };
  [[gnu::tls_model("initial-exec")]] static constinit thread_local history past{};
  const auto now = std::chrono::steady_clock::now();
  if (rounds_ == 1) {
    since_ = now;
    yields_left_ = policy_.yields;
    next_yield_ =
        now + std::min((now - past.alone_since) / time_alone_per_spin, longest_crowded_spin);
    if (past.spinning)
      past.spins.note_success();
    past.spinning = past.spins.take_chance();
  }
  if (past.spinning && now < next_yield_)
    return true;
  if (std::exchange(past.spinning, false))
    past.spins.note_miss();
  if (yields_left_ == 0 && now - since_ >= policy_.yield_time)
    return false;
  yields_left_ = std::max(yields_left_ - 1, 0);
  if (const auto back = yield_near(policy_.home, now))
    past.alone_since = *back;
  return true;
}

[[gnu::hot]] bool idler::linger_longer() {
  if (policy_.spin == duration::zero())
    return policy_.yields != 0 && linger_in_a_crowd();
  const auto now = std::chrono::steady_clock::now();
  [[gnu::tls_model("initial-exec")]] static constinit thread_local yield_record record;
  [[gnu::tls_model("initial-exec")]] static constinit thread_local stacking_record stacking;
  if (rounds_ == rounds_per_clock_read) {
    since_ = now;
    next_yield_ = record.takes_turns() ? now : now + policy_.yield_after;
  }
  spun_enough_ = now >= next_yield_;
  if (now - since_ >= policy_.spin || !spun_enough_)
    return now - since_ < policy_.spin;
  if (!record.worthwhile(now))
    return false;
  // A message that comes during a yield has to wait for it, so idle yields are kept rare.
  if (const auto back = yield_to_others(now)) {
    record.note(now, *back);
    if (stacking.note_turn(*back))
      go_home(policy_.home);
  } else {
    stacking.note_alone();
    record.note_alone();
    next_yield_ = now + policy_.yield_after;
  }
  return true;
}

// While others want this CPU, the rank that is polled for is likely among them. The kernel may turn
// down a yield even then, so one in vain only doubles the polls until the next.
void yield_between_polls(const idle_policy& policy) {
  if (policy.yields != 0)
    return yield_near(policy.home);
  constexpr int most_polls_per_yield = 128;
  [[gnu::tls_model("initial-exec")]] static constinit thread_local int polls_per_yield =
      most_polls_per_yield;
  [[gnu::tls_model("initial-exec")]] static constinit thread_local int polls = 0;
  if (++polls < polls_per_yield)
    return;
  polls = 0;
  polls_per_yield = yield_to_others(std::chrono::steady_clock::now())
                        ? 1
                        : std::min(2 * polls_per_yield, most_polls_per_yield);
}

void adaptive_idler::begin_gap() {
  if (last_gap_was_short_ && spins_.take_chance()) {
    phase_ = phase::spinning;
    return spinning_.reset();
  }
  phase_ = phase::sleeping;
  asleep_since_ = std::chrono::steady_clock::now();
}

void adaptive_idler::give_up() {
  spins_.note_miss();
  phase_ = phase::sleeping;
  asleep_since_ = std::chrono::steady_clock::now();
}

void adaptive_idler::end_gap() {
  if (std::exchange(phase_, phase::working) == phase::spinning)
    spins_.note_success();
  else
    last_gap_was_short_ = std::chrono::steady_clock::now() - asleep_since_ < short_sleep;
}

} // namespace tutti::detail
