#include "collectives/engine/memory_stage.hpp"

#include "runtime/base/prefetch.hpp"

namespace tutti::detail {

memory_stage::memory_stage(const char* name, call_runner& runner, std::vector<process_id> members,
                           int self, std::shared_ptr<std::byte> memory,
                           std::shared_ptr<shared_banks> lender, std::uint64_t bank_size)
    : stage_actor(name, runner), members_(std::move(members)), self_(self),
      memory_(std::move(memory)), lender_(std::move(lender)),
      exchange_(runner.endpoints().sharing()),
      banks_size_(runner.node().values().bank_count * bank_size),
      lanes_{lane_state(runner.node().values().bank_count, bank_size),
             lane_state(runner.node().values().bank_count, bank_size)},
      cell_count_(runner.node().values().bank_count * banks::buffers_per_bank),
      lockstep_round_size_(std::clamp<std::size_t>((4 << 20) / members_.size() / members_.size(),
                                                   8 << 10, 256 << 10)),
      patience_(runner.node()) {
  const int ranks = static_cast<int>(members_.size());
  const segment_layout plan(ranks, runner.node().values().bank_count);
  wake_masks_ = {plan.wake_masks(memory_.get()), members_.size()};
  for (std::size_t index = 0; index < lane_count; ++index) {
    lane_state& lane = lanes_[index];
    for (int rank = 0; rank < ranks; ++rank)
      lane.slots.push_back(plan.slot_of(memory_.get(), index, rank));
    for (queue* each : {&lane.for_memory, &lane.to_read, &lane.to_collect}) {
      each->watcher.stage = this;
      each->watcher.lane = &lane;
    }
  }
}

void memory_stage::add_step(call_route& route, problem task, area from, area to) {
  task.self = self_;
  task.ranks = static_cast<int>(members_.size());
  add_step(route,
           {.task = task, .from = from, .to = to, .role = in_memory::role_in(task, from, to)});
}

void memory_stage::add_step(call_route& route, route_step step) {
  step.stage = this;
  step.task.self = self_;
  step.task.ranks = static_cast<int>(members_.size());
  const problem& whole = route.shape.task;
  step.role.in_lockstep = !parts_vary(whole.kind) && whole.size <= route.fragment_size &&
                          (!flows_one_way(whole.kind) || whole.size >= step.role.in_shares);
  route.steps.push_back(std::move(step));
}

[[gnu::flatten]] void memory_stage::run() {
  drain<changed, arrived>();
  loop().run_if_next(runner_);
}

void memory_stage::handle(arrived& message) {
  fragment& work = message.work;
  if (abandoned_) [[unlikely]]
    return hand_back(work);
  lane_state& lane = lanes_[static_cast<std::size_t>(work.in_lane())];
  work.progress = waiting;
  work.next_peer = 0;
  // A fragment that has the lane to itself skips the queue for memory.
  if (lane.present++ == 0 && !failed_ && write(lane, work)) [[likely]] {
    if (segment_layout::fits_cell(work.size) && !work.step->role.one_way &&
        in_memory{work, lane.slots.data()}.reads_from_others())
      look_next_step(lane, work);
    else if (read(lane, work) && lane.present != 0)
      advance(lane);
    return;
  }
  // Earlier stages may finish fragments in another order than they got them.
  auto& waiting_ones = lane.for_memory.fragments;
  auto place = waiting_ones.end();
  while (place != waiting_ones.begin() && std::prev(place)->turn() > work.turn())
    --place;
  waiting_ones.insert(place, work);
  advance(lane);
}

[[gnu::flatten]] void memory_stage::try_at_once(call_attempt& attempt) {
  post_if_idle<attempted>(attempt);
}

void memory_stage::handle(attempted& message) {
  call_attempt& attempt = message.attempt;
  if (attempt.step->role.longest_part != 0)
    return attempt_uneven(attempt);
  const auto size = attempt.call.shape.task.size;
  const auto footprint = size * attempt.step->role.parts;
  const auto data = [&](const lane_state& lane, const banks::buffer& place) {
    return small_step{attempt.call, *attempt.step, lane.slots.data(), place, 0, size};
  };
  attempt_with(
      attempt, footprint,
      [&](const auto&... where) {
        data(where...).write();
        return footprint;
      },
      [&](const auto&... where) {
        if (size != 0)
          data(where...).read();
        return true;
      });
}

[[gnu::noinline, gnu::flatten]] void memory_stage::attempt_uneven(call_attempt& attempt) {
  const auto data = [&](const lane_state& lane, const banks::buffer& place) {
    return uneven_step{attempt.call, *attempt.step, lane.slots.data(), place};
  };
  attempt_with(
      attempt, attempt.step->role.fixed_footprint,
      [&](const auto&... where) { return data(where...).write(); },
      [&](const auto&... where) {
        const uneven_step parts = data(where...);
        if (parts.check())
          return false;
        parts.read();
        return true;
      });
}

// It leaves the shared memory as a fragment would. No call is pending, so the lane is empty. If
// anything is late or wrong, the call's fragment comes next, and goes on from there.
inline void memory_stage::attempt_with(call_attempt& attempt, std::uint64_t footprint, auto write,
                                       auto read) {
  const memory_role& role = attempt.step->role;
  lane_state& lane = lanes_[static_cast<std::size_t>(lane::in_order)];
  const bool in_banks = !segment_layout::fits_cell(footprint);
  // Borrowing may start a timer, and an attempt wakes no thread to wait for it.
  banks::buffer place;
  if (failed_ || (in_banks && !lane.loan.lasts()) || !take_buffer(lane, role, footprint, place))
      [[unlikely]]
    return;
  const auto filled = write(lane, place);
  const auto tag = attempt.name.tag(0);
  segment_layout::cell& ours = lane.slots[self_].cell_for(place.number);
  ours.label(attempt.call.shape.agreed, tag);
  ours.stamp.store(stamp_of(place, written), std::memory_order_release);
  if (role.has_readers)
    wake_sleepers();
  if (!look_briefly(lane, attempt, place, in_banks) || !read(lane, place)) {
    lane.written_ahead = place;
    lane.last_filled = filled;
    return;
  }
  count_lines_of(role.sources);
  lane.slots[self_].idle_at->store(++lane.next_turn, std::memory_order_release);
  lane.allocator.release(place);
  prepare_next(lane, role, filled);
  end_at_once(attempt);
}

/// Whether the sources have written for the same call, or do so within the stage's `patience`.
inline bool memory_stage::look_briefly(lane_state& lane, const call_attempt& attempt,
                                       const banks::buffer& place, bool in_banks) {
  const memory_role& role = attempt.step->role;
  if (!role.one_way && !patience_.may_end_without_poll())
    return false;
  // A reader that spins takes the line from a writer that should get ahead of it.
  int looks = role.one_way ? 0 : patience_.looks();
  for (auto [rank, end] = role.sources; rank < end; ++rank) {
    if (rank == self_)
      continue;
    const segment_layout::cell& theirs = lane.slots[rank].cell_for(place.number);
    for (; theirs.stamp.load(std::memory_order_acquire) < stamp_of(place, written);
         idler::relax()) {
      if (looks-- == 0) {
        if (!role.one_way)
          patience_.note_miss();
        return false;
      }
    }
    if (theirs.tag != attempt.name.tag(0) || theirs.signature != attempt.call.shape.agreed.word() ||
        (in_banks && !find_banks(lane.slots[rank])))
      return false;
  }
  return true;
}

void memory_stage::handle(changed& message) {
  lane_state& lane = message.lane;
  const bool lone = lane.present == 1 && !failed_ && !lane.to_read.fragments.empty();
  if (!lone || (read(lane, lane.to_read.fragments.front()) && lane.present != 0)) [[unlikely]]
    advance(lane);
}

[[gnu::noinline]] void memory_stage::handle(reduction_ended& message) {
  lane_state& lane = message.lane;
  fragment& work = *std::exchange(lane.reducing, nullptr);
  if (abandoned_) {
    leave_banks(lane);
    return hand_back(work);
  }
  finish_reading(lane, work);
  advance(lane);
}

// Older fragments come first, while their data is in the cache.
[[gnu::flatten, gnu::noinline]] void memory_stage::advance(lane_state& lane) {
  bool moved = true;
  while (moved && !failed_)
    moved = (!lane.to_collect.fragments.empty() && collect_next(lane)) ||
            (!lane.to_read.fragments.empty() && read(lane, lane.to_read.fragments.front())) ||
            (!lane.for_memory.fragments.empty() && write(lane, lane.for_memory.fragments.front()));
}

// -- The phases ----------------------------------------------------------------------------------

inline bool memory_stage::write(lane_state& lane, fragment& work) {
  if (lane.written_ahead) {
    work.shared = *std::exchange(lane.written_ahead, std::nullopt);
    ++lane.next_turn;
    enter(work, written, lane.to_read);
    return true;
  }
  if (work.turn() != lane.next_turn || !take_buffer(lane, work))
    return false;
  ++lane.next_turn;
  const in_memory steps{work, lane.slots.data()};
  lane.last_filled = steps.footprint() != 0 ? steps.write() : 0;
  lane.slots[self_].cell_for(work.shared.number).label(work.call->shape.agreed, work.tag);
  publish(lane, work, written, lane.to_read);
  return true;
}

inline bool memory_stage::read(lane_state& lane, fragment& work) {
  const in_memory steps{work, lane.slots.data()};
  if (!have_reached(lane, work, lane.to_read.watcher, steps.read_from()))
    return false;
  if ((work.step->custom || steps.is_uneven()) && !passes_check(work, steps)) [[unlikely]]
    return false;
  if (work.call->how.is_users() && steps.reduces()) [[unlikely]] {
    start_user_reduction(lane, work);
    return false;
  }
  if (steps.footprint() != 0)
    steps.read();
  finish_reading(lane, work);
  return true;
}

[[gnu::noinline]] void memory_stage::start_user_reduction(lane_state& lane, fragment& work) {
  if (lane.reducing != nullptr)
    return;
  if (!lane.reducer)
    lane.reducer = std::make_unique<user_reduction_task>(
        runner_.node(), [&lane] { in_memory{*lane.reducing, lane.slots.data()}.read(); },
        [this, &lane] { post<reduction_ended>(lane); });
  lane.reducing = &work;
  lane.reducer->start(work.call->how);
}

inline void memory_stage::finish_reading(lane_state& lane, fragment& work) {
  if (in_memory{work, lane.slots.data()}.in_shares())
    publish(lane, work, reduced, lane.to_collect);
  else
    finish(lane, work);
}

[[gnu::noinline]] bool memory_stage::collect_next(lane_state& lane) {
  fragment& work = lane.to_collect.fragments.front();
  const in_memory steps{work, lane.slots.data()};
  if (!have_reached(lane, work, lane.to_collect.watcher, steps.collected_from()))
    return false;
  steps.collect();
  finish(lane, work);
  return true;
}

inline void memory_stage::count_lines_of(rank_range ranks) {
  counts_.own[lines_read] += ranks.end - ranks.first - (ranks.first <= self_ && self_ < ranks.end);
}

/// Whether `ranks` have brought the fragment to our phase. If not, watches the first that lags.
inline bool memory_stage::have_reached(lane_state& lane, fragment& work, lane_watcher& watcher,
                                       rank_range ranks) {
  const signature ours = work.call->shape.agreed;
  const bool in_banks = !segment_layout::fits_cell(in_memory{work, lane.slots.data()}.footprint());
  for (int rank = std::max(work.next_peer, ranks.first); rank < ranks.end; ++rank) {
    if (rank == self_)
      continue;
    const segment_layout::cell& theirs = lane.slots[rank].cell_for(work.shared.number);
    const auto stamp = theirs.stamp.load(std::memory_order_acquire);
    // Another tag means that the rank is at a different call. The stall detector will find out why.
    if (stamp < stamp_of(work.shared, work.progress) || theirs.tag != work.tag) {
      work.next_peer = rank;
      watch(watcher, theirs.stamp, stamp, rank);
      return false;
    }
    if (signature{theirs.signature} != ours && !tolerate(rank, signature{theirs.signature}, ours))
        [[unlikely]]
      return false;
    if (in_banks && !find_banks(lane.slots[rank])) [[unlikely]]
      return false;
  }
  count_lines_of(ranks);
  watcher.unlink();
  return true;
}

inline void memory_stage::publish(lane_state& lane, fragment& work, phase reached, queue& next) {
  lane.slots[self_]
      .cell_for(work.shared.number)
      .stamp.store(stamp_of(work.shared, reached), std::memory_order_release);
  enter(work, reached, next);
  if (work.step->role.has_readers)
    wake_sleepers();
}

inline void memory_stage::enter(fragment& work, phase reached, queue& next) {
  work.progress = reached;
  work.next_peer = 0;
  work.unlink();
  next.fragments.push_back(work);
}

// The cache lines that we write next are in the caches of other ranks. Prefetched now, they are
// ours when the next call comes, which is likely to have the size of the last.
inline void memory_stage::prepare_next(lane_state& lane, const memory_role& role,
                                       std::uint64_t footprint) const {
  constexpr std::uint64_t line = segment_layout::line_pair / 2;
  constexpr std::uint64_t most_ahead = 1 << 10;
  const segment_layout::rank_slot& ours = lane.slots[self_];
  const banks::buffer next = lane.allocator.next();
  if (role.one_way)
    prepare_run(lane, next, role.sources);
  const segment_layout::cell& cell = ours.cell_for(next.number < cell_count_ ? next.number : 0);
  prefetch_for_writing(&cell);
  if (footprint <= line - offsetof(segment_layout::cell, data) || footprint > most_ahead)
    return;
  if (segment_layout::fits_cell(footprint))
    return prefetch_for_writing(&cell.data.back());
  for (std::uint64_t done = 0; done < footprint; done += line)
    prefetch_for_writing(ours.banks + next.offset + done);
}

// In a run of one-way calls nobody waits, and a call takes less time than a cache line does to
// travel. So the lines of several calls must be on their way at once. A cell is asked for only if
// its writer has left that bank: else the writer would have to take it back, and fall behind.
inline void memory_stage::prepare_run(const lane_state& lane, const banks::buffer& next,
                                      rank_range sources) const {
  constexpr std::uint32_t distance = 4;
  const auto later = next.number + distance;
  prefetch_for_writing(
      &lane.slots[self_].cell_for(later - (later < cell_count_ ? 0 : cell_count_)));
  if (later / banks::buffers_per_bank != next.bank)
    return;
  for (auto [rank, end] = sources; rank < end; ++rank)
    if (rank != self_ && lane.slots[rank].drained->load(std::memory_order_relaxed) > next.round)
      prefetch_for_reading(&lane.slots[rank].cell_for(later));
}

inline void memory_stage::finish(lane_state& lane, fragment& work) {
  prepare_next(lane, work.step->role, lane.last_filled);
  // Without a loan, this rank has no banks to prefetch.
  if (const auto& custom = work.step->custom; custom && lane.loan.lasts()) [[unlikely]]
    custom->prepare_write(work, lane.slots[self_].banks + lane.allocator.next().offset);
  work.unlink();
  if (--lane.present == 0)
    lane.slots[self_].idle_at->store(lane.next_turn, std::memory_order_release);
  lane.allocator.release(work.shared);
  tell_drained(lane);
  pass_on(work);
}

// -- Banks ---------------------------------------------------------------------------------------

inline bool memory_stage::keep_banks(lane_state& lane) {
  if (!lane.loan.lasts()) [[unlikely]]
    return borrow_banks(lane);
  lane.loan.extend(lane.next_turn + 1);
  return true;
}

/// Comes after the stamp of a fragment that lies in the rank's banks.
inline bool memory_stage::find_banks(segment_layout::rank_slot& of) {
  return (of.set->load(std::memory_order_relaxed) == of.banks_of && of.banks != nullptr) ||
         locate_banks(of);
}

inline bool memory_stage::take_buffer(lane_state& lane, const memory_role& role,
                                      std::uint64_t footprint, banks::buffer& place) {
  const auto size = segment_layout::fits_cell(footprint) ? 0 : footprint;
  if (size != 0 && !keep_banks(lane))
    return false;
  const bool taken = lane.allocator.take(size, place);
  tell_drained(lane);
  if (!taken && !(recycle_bank(lane) && lane.allocator.take(size, place)))
    return false;
  if (size != 0 && role.in_lockstep)
    lane.allocator.end_round_after(lockstep_round_size_);
  return true;
}

inline bool memory_stage::take_buffer(lane_state& lane, fragment& work) {
  if (take_buffer(lane, work.step->role, in_memory{work, lane.slots.data()}.footprint(),
                  work.shared)) [[likely]]
    return true;
  // A fragment that waits for memory has no use for `next_peer`, so that marks it as counted.
  if (std::exchange(work.next_peer, 1) == 0) {
    ++counts_.own[bank_waits];
    send_counts();
  }
  return false;
}

/// Enters the barrier for each bank whose last buffer has been released.
inline void memory_stage::tell_drained(lane_state& lane) {
  if (lane.allocator.drained() == lane.drained_told) [[likely]]
    return;
  lane.drained_told = lane.allocator.drained();
  lane.slots[self_].drained->store(lane.drained_told, std::memory_order_release);
  wake_sleepers();
}

/// Tests the barrier of the bank that is needed next.
[[gnu::noinline]] bool memory_stage::recycle_bank(lane_state& lane) {
  auto least = lane.allocator.drained();
  for (int rank = 0; rank < std::ssize(members_) && least >= lane.allocator.awaited(); ++rank) {
    const auto& counter = *lane.slots[rank].drained;
    least = std::min(least, counter.load(std::memory_order_acquire));
    if (least < lane.allocator.awaited())
      watch(lane.for_memory.watcher, counter, least, rank);
  }
  if (least < lane.allocator.awaited())
    return false;
  counts_.own[lines_read] += members_.size() - 1;
  forget_padding(lane);
  counts_.own[banks_recycled] += least - lane.allocator.recycled();
  lane.allocator.recycle(least);
  lane.for_memory.watcher.unlink();
  return true;
}

// -- Sleeping ------------------------------------------------------------------------------------

inline void memory_stage::watch(lane_watcher& watcher, const std::atomic<std::uint64_t>& word,
                                std::uint64_t seen, int writer) {
  watcher.word = &word;
  watcher.seen = seen;
  watcher.wake_bits = &wake_masks_[self_];
  watcher.bit = segment_layout::bit_of(writer);
  exchange_->watch(watcher);
}

// Reads the fragment in the poller's next step. A rank that is level with us has written by now,
// but waiting here for its cache line would hold up the caller. So that line is only prefetched.
inline void memory_stage::look_next_step(lane_state& lane, const fragment& work) {
  static const std::atomic<std::uint64_t> changed_already{1};
  watch(lane.to_read.watcher, changed_already, 0, self_);
  const auto [first, end] = work.step->role.sources;
  if (const int rank = first == self_ ? first + 1 : first; rank < end)
    prefetch_for_reading(&lane.slots[rank].cell_for(work.shared.number));
}

// We write our data and then read the wake masks; a sleeper writes its mask and then reads our
// data. With a fence on each side, one of us sees the other.
inline void memory_stage::wake_sleepers() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  std::uint32_t awaited = 0;
  for (const auto& mask : wake_masks_)
    awaited |= mask.load(std::memory_order_relaxed);
  counts_.own[lines_read] += (wake_masks_.size_bytes() + 63) / 64;
  if (awaited != 0) [[unlikely]]
    send_wake_ups();
}

[[gnu::noinline]] void memory_stage::send_wake_ups() {
  const auto ours = segment_layout::bit_of(self_);
  for (std::size_t rank = 0; rank < members_.size(); ++rank) {
    if ((wake_masks_[rank].load(std::memory_order_relaxed) & ours) != 0 &&
        wake_masks_[rank].exchange(0) != 0) {
      ++counts_.own[wakes];
      const auto address =
          runner_.node().peers().address(members_[rank], exchange_->transport_name());
      exchange_->wake(address.value_or(""));
    }
  }
}

} // namespace tutti::detail
