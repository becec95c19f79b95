#include "collectives/engine/memory_stage.hpp"

#include "runtime/base/memcheck.hpp"
#include "transports/interface/prefetch.hpp"

namespace tutti::detail {

memory_stage::memory_stage(const char* name, communicator_actor& home,
                           std::vector<process_id> members, int self,
                           std::shared_ptr<std::byte> memory)
    : stage_actor(name, home), members_(std::move(members)), self_(self),
      memory_(std::move(memory)), exchange_(*home.endpoints().sharing()),
      tracks_{track{home.node().values()}, track{home.node().values()}},
      cell_count_(home.node().values().bank_count * banks::buffers_per_bank) {
  const int ranks = static_cast<int>(members_.size());
  const board plan{ranks, home.node().values()};
  wishes_ = {plan.wishes(memory_.get()), members_.size()};
  for (std::size_t index = 0; index < lane_count; ++index) {
    track& lane = tracks_[index];
    for (int rank = 0; rank < ranks; ++rank)
      lane.desks.push_back(plan.desk_of(memory_.get(), index, rank));
    for (queue* each : {&lane.for_memory, &lane.to_read, &lane.to_collect}) {
      each->guard.stage = this;
      each->guard.lane = &lane;
    }
  }
}

void memory_stage::add_leg(route& way, problem task, area from, area to) {
  task.self = self_;
  task.ranks = static_cast<int>(members_.size());
  way.legs.push_back({.stop = this,
                      .task = task,
                      .from = from,
                      .to = to,
                      .role = in_memory::role_in(task, from, to)});
}

[[gnu::flatten]] void memory_stage::run() {
  drain<changed, arrived>();
  loop().run_if_next(home_);
}

void memory_stage::handle(arrived& message) {
  fragment& work = message.work;
  if (abandoned_) [[unlikely]]
    return hand_back(work);
  track& lane = tracks_[static_cast<std::size_t>(work.in_lane())];
  work.progress = waiting;
  work.next_peer = 0;
  // A fragment that has the lane to itself need not queue for memory, or look out for others.
  if (lane.present++ == 0 && !spoilt_ && write(lane, work)) [[likely]] {
    if (in_memory::fits_cell(work.size) && in_memory{work, lane.desks.data()}.reads_from_others())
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

void memory_stage::handle(changed& message) {
  track& lane = message.lane;
  const bool lone = lane.present == 1 && !spoilt_ && !lane.to_read.fragments.empty();
  if (!lone || (read(lane, lane.to_read.fragments.front()) && lane.present != 0)) [[unlikely]]
    advance(lane);
}

[[gnu::noinline]] void memory_stage::handle(reduction_ended& message) {
  track& lane = message.lane;
  fragment& work = *std::exchange(lane.reducing, nullptr);
  if (abandoned_)
    return hand_back(work);
  finish_reading(lane, work);
  advance(lane);
}

// Older fragments come first, while their data is in the cache.
[[gnu::flatten, gnu::noinline]] void memory_stage::advance(track& lane) {
  bool moved = true;
  while (moved && !spoilt_)
    moved = (!lane.to_collect.fragments.empty() && collect_next(lane)) ||
            (!lane.to_read.fragments.empty() && read(lane, lane.to_read.fragments.front())) ||
            (!lane.for_memory.fragments.empty() && write(lane, lane.for_memory.fragments.front()));
}

// -- The phases ----------------------------------------------------------------------------------

inline bool memory_stage::write(track& lane, fragment& work) {
  if (work.turn() != lane.next_turn || !take_buffer(lane, work))
    return false;
  ++lane.next_turn;
  if (work.size != 0)
    in_memory{work, lane.desks.data()}.write(handover_);
  board::cell& ours = lane.desks[self_].cell_for(work.shared.number);
  ours.signature = work.call->shape.agreed.word();
  ours.tag = work.tag;
  publish(lane, work, written, lane.to_read);
  return true;
}

inline bool memory_stage::read(track& lane, fragment& work) {
  const in_memory steps{work, lane.desks.data()};
  if (!have_come(lane, work, lane.to_read.guard, steps.read_from()))
    return false;
  if (work.call->how.is_users() && steps.reduces()) [[unlikely]] {
    start_users_reduction(lane, work);
    return false;
  }
  if (work.size != 0)
    steps.read();
  finish_reading(lane, work);
  return true;
}

[[gnu::noinline]] void memory_stage::start_users_reduction(track& lane, fragment& work) {
  if (lane.reducing != nullptr)
    return;
  if (!lane.reducer)
    lane.reducer = std::make_unique<users_reduction_task>(
        home_.node(), [&lane] { in_memory{*lane.reducing, lane.desks.data()}.read(); },
        [this, &lane] { post<reduction_ended>(lane); });
  lane.reducing = &work;
  lane.reducer->start(work.call->how);
}

inline void memory_stage::finish_reading(track& lane, fragment& work) {
  if (in_memory{work, lane.desks.data()}.in_shares())
    publish(lane, work, reduced, lane.to_collect);
  else
    finish(lane, work);
}

[[gnu::noinline]] bool memory_stage::collect_next(track& lane) {
  fragment& work = lane.to_collect.fragments.front();
  const in_memory steps{work, lane.desks.data()};
  if (!have_come(lane, work, lane.to_collect.guard, steps.collected_from()))
    return false;
  steps.collect();
  finish(lane, work);
  return true;
}

/// Whether those ranks have brought the fragment as far as we have.
inline bool memory_stage::have_come(track& lane, fragment& work, sentry& guard, rank_range ranks) {
  const signature ours = work.call->shape.agreed;
  for (int rank = std::max(work.next_peer, ranks.first); rank < ranks.end; ++rank) {
    if (rank == self_)
      continue;
    const board::cell& theirs = lane.desks[rank].cell_for(work.shared.number);
    const auto stamp = theirs.stamp.load(std::memory_order_acquire);
    // A rank that is at another call here has taken ours elsewhere. An stall detector will find out
    // why.
    if (stamp < stamp_of(work, work.progress) || theirs.tag != work.tag) {
      work.next_peer = rank;
      watch(guard, theirs.stamp, stamp, rank);
      return false;
    }
    if (signature{theirs.signature} != ours && !tolerate(rank, signature{theirs.signature}, ours))
        [[unlikely]]
      return false;
  }
  guard.unlink();
  return true;
}

inline void memory_stage::publish(track& lane, fragment& work, phase reached, queue& next) {
  lane.desks[self_]
      .cell_for(work.shared.number)
      .stamp.store(stamp_of(work, reached), std::memory_order_release);
  work.progress = reached;
  work.next_peer = 0;
  work.unlink();
  next.fragments.push_back(work);
  wake_sleepers();
}

// The lines that we write next are in the caches of others. Asked for now, they are ours when the
// next call comes, which is likely to have the size of the last.
inline void memory_stage::prepare_next(const track& lane, const fragment& last) const {
  constexpr std::uint64_t line = board::line_pair / 2;
  constexpr std::uint64_t most_ahead = 1 << 10;
  const board::desk& ours = lane.desks[self_];
  const auto next = last.shared.number + 1;
  const board::cell& cell = ours.cell_for(next < cell_count_ ? next : 0);
  prefetch_for_writing(&cell);
  const auto size = in_memory{last, lane.desks.data()}.footprint();
  if (size <= line - offsetof(board::cell, data) || size > most_ahead)
    return;
  if (in_memory::fits_cell(size))
    return prefetch_for_writing(&cell.data.back());
  for (std::uint64_t done = 0; done < size; done += line)
    prefetch_for_writing(ours.banks + lane.books.next_offset() + done);
}

inline void memory_stage::finish(track& lane, fragment& work) {
  prepare_next(lane, work);
  work.unlink();
  --lane.present;
  lane.books.release(work.shared);
  tell_drained(lane);
  pass_on(work);
}

// -- Banks ---------------------------------------------------------------------------------------

inline bool memory_stage::take_buffer(track& lane, fragment& work) {
  auto size = in_memory{work, lane.desks.data()}.footprint();
  if (in_memory::fits_cell(size))
    size = 0;
  const bool taken = lane.books.take(size, work.shared);
  tell_drained(lane);
  if (taken || (recycle_bank(lane) && lane.books.take(size, work.shared))) [[likely]]
    return true;
  bank_waits_ += std::exchange(work.next_peer, 1) == 0 ? 1 : 0;
  return false;
}

/// Enters the barrier for each bank whose last buffer has been released.
inline void memory_stage::tell_drained(track& lane) {
  if (lane.books.drained() == lane.drained_told) [[likely]]
    return;
  lane.drained_told = lane.books.drained();
  lane.desks[self_].drained->store(lane.drained_told, std::memory_order_release);
  wake_sleepers();
}

/// Tests the barrier of the bank that is needed next.
[[gnu::noinline]] bool memory_stage::recycle_bank(track& lane) {
  auto least = lane.books.drained();
  for (int rank = 0; rank < std::ssize(members_) && least >= lane.books.awaited(); ++rank) {
    const auto& counter = *lane.desks[rank].drained;
    least = std::min(least, counter.load(std::memory_order_acquire));
    if (least < lane.books.awaited())
      watch(lane.for_memory.guard, counter, least, rank);
  }
  if (least < lane.books.awaited())
    return false;
  // Where we wrote padding in this round, a peer may write in the next.
  if (memcheck::running()) [[unlikely]] {
    const config& values = home_.node().values();
    for (const board::desk& each : lane.desks)
      memcheck::written_from_outside({each.banks, values.bank_count * values.bank_size.value()});
  }
  lane.books.recycle(least);
  lane.for_memory.guard.unlink();
  return true;
}

// -- Sleeping ------------------------------------------------------------------------------------

inline void memory_stage::watch(sentry& guard, const std::atomic<std::uint64_t>& word,
                                std::uint64_t seen, int writer) {
  guard.word = &word;
  guard.seen = seen;
  guard.wish = &wishes_[self_];
  guard.bit = board::bit_of(writer);
  exchange_.watch(guard);
}

// A rank that is level with us has written by now, but waiting for its line here would hold up the
// rest of the post. So the first one that we need travels meanwhile.
inline void memory_stage::look_next_step(track& lane, const fragment& work) {
  static const std::atomic<std::uint64_t> changed_already{1};
  watch(lane.to_read.guard, changed_already, 0, self_);
  const auto [first, end] = work.here->role.sources;
  if (const int rank = first == self_ ? first + 1 : first; rank < end)
    prefetch_for_reading(&lane.desks[rank].cell_for(work.shared.number));
}

// We write and then read the wishes; a sleeper writes its wish and then reads what we write. With a
// fence on each side, one of us sees the other.
inline void memory_stage::wake_sleepers() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  std::uint32_t wished = 0;
  for (const auto& wish : wishes_)
    wished |= wish.load(std::memory_order_relaxed);
  if (wished != 0) [[unlikely]]
    ring_sleepers();
}

[[gnu::noinline]] void memory_stage::ring_sleepers() {
  const auto ours = board::bit_of(self_);
  for (std::size_t rank = 0; rank < members_.size(); ++rank)
    if ((wishes_[rank].load(std::memory_order_relaxed) & ours) != 0 &&
        wishes_[rank].exchange(0) != 0)
      ring(members_[rank]);
}

void memory_stage::ring(process_id sleeper) {
  ++rings_;
  exchange_.ring(home_.node().peers().address(sleeper, exchange_.transport_name()).value_or(""));
}

// -- Failing -------------------------------------------------------------------------------------

[[gnu::noinline]] bool memory_stage::tolerate(int rank, signature theirs, signature ours) {
  spoilt_ = !theirs.agrees_with(ours);
  if (spoilt_)
    complain(mismatch_with(home_.node(), members_[rank], theirs, ours));
  return !spoilt_;
}

[[gnu::noinline]] void memory_stage::handle(abandoned&) {
  abandoned_ = true;
  for (track& lane : tracks_) {
    lane.present = 0;
    // A fragment that is being reduced is handed back when that is over.
    if (lane.reducing != nullptr && lane.reducer->cancel())
      lane.reducing = nullptr;
    else if (lane.reducing != nullptr)
      lane.reducing->unlink();
    for (queue* each : {&lane.for_memory, &lane.to_read, &lane.to_collect}) {
      each->guard.unlink();
      while (!each->fragments.empty())
        hand_back(take_front(each->fragments));
    }
  }
}

void memory_stage::list_awaited(const fragment& work, std::vector<process_id>& awaited) const {
  const track& lane = tracks_[static_cast<std::size_t>(work.in_lane())];
  const in_memory steps{work, lane.desks.data()};
  if (work.progress == waiting && work.turn() != lane.next_turn)
    return;
  const auto ranks = work.progress == waiting   ? rank_range{0, work.here->task.ranks}
                     : work.progress == written ? steps.read_from()
                                                : steps.collected_from();
  const auto lags = [&](const board::desk& desk) {
    if (work.progress == waiting)
      return *desk.drained < lane.books.awaited();
    const board::cell& theirs = desk.cell_for(work.shared.number);
    return theirs.stamp < stamp_of(work, work.progress) || theirs.tag != work.tag;
  };
  for (int rank = ranks.first; rank < ranks.end; ++rank)
    if (rank != self_ && lags(lane.desks[rank]))
      awaited.push_back(members_[rank]);
}

void memory_stage::report(state_report& out) const {
  out["fragments"] = fragments_;
  out["rings"] = rings_;
  out["bank_waits"] = bank_waits_;
  out["banks_recycled"] = tracks_[0].books.recycled() + tracks_[1].books.recycled();
}

} // namespace tutti::detail
