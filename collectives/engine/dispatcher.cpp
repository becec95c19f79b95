#include "collectives/engine/dispatcher.hpp"

#include "collectives/communicator/communicator_actor.hpp"

#include <fmt/core.h>

#include <cstring>

namespace tutti::detail {

namespace {

using phase = collective::phase;

collective& as_call(posted_entry& entry) {
  return static_cast<collective&>(entry);
}

std::uint64_t next_size(const collective& call) {
  return std::min(call.shape.task.size - call.dispatched, call.way->fragment_size);
}

void give_turns(fragment& work, lane within) {
  for (auto* turn = work.turns.data(); const leg& each : work.way->legs)
    *turn++ = each.stop->turns_given[static_cast<std::size_t>(within)]++;
}

bool all_dispatched(const collective& call) {
  return call.dispatched == call.shape.task.size;
}

} // namespace

dispatcher::dispatcher(communicator_actor& home, router& routes)
    : home_(home), routes_(routes), bank_size_(home.node().values().bank_size.value()),
      queues_{queue{home.node().values()}, queue{home.node().values()}} {}

// -- Starting ------------------------------------------------------------------------------------

[[gnu::flatten]] void dispatcher::start(collective& call) {
  ++pending_;
  if (call.keyed() || call.shape.direct || broken_ != nullptr) [[unlikely]]
    return start_slow(call);
  queue& lane = queue_of(lane::in_order);
  // Only those that do take a bank make new fragments, so their number stays bounded.
  if (open_ && lane.calls.empty() && !spare_.empty() && find_route(call) && call.way->light)
      [[likely]] {
    fragment& work = make_fragment(call, *call.way, call.shape.task.size);
    call.dispatched = work.size;
    give_turns(work, lane::in_order);
    return home_.launch(work);
  }
  lane.calls.push_back(call);
  pump(lane);
}

[[gnu::noinline]] void dispatcher::start_slow(collective& call) {
  if (call.keyed()) {
    call.address.tag = call.name.number();
    by_key_.append(call.address, call, 0);
    if (by_key_.first(call.address) != &call)
      return;
  }
  begin(call);
}

/// For all but the calls that only queue up in order.
[[gnu::noinline]] void dispatcher::begin(collective& call) {
  if (broken_ != nullptr) {
    end(call, broken_);
  } else if (call.shape.direct) {
    find_route(call);
    send_next(call, nullptr, nullptr);
  } else {
    call.now = phase::announcing;
    send(make_fragment(call, routes_.admission(call.now), sizeof next_turn_), nullptr);
  }
}

void dispatcher::open() {
  open_ = true;
  resume();
}

void dispatcher::resume() {
  for (queue& each : queues_)
    pump(each);
}

inline bool dispatcher::find_route(collective& call) {
  call.way = routes_.route_for(call);
  if (call.way != nullptr) [[likely]]
    ++call.way->calls;
  return call.way != nullptr;
}

[[gnu::noinline, gnu::flatten]] void dispatcher::pump(queue& lane) {
  while (open_ && !lane.calls.empty()) {
    collective& call = as_call(lane.calls.front());
    if (call.way == nullptr && !find_route(call)) [[unlikely]] {
      refuse(call);
      continue;
    }
    // A fragment counts with its size even if it needs no staging: that bounds the work in flight.
    const auto staging = call.way->carry_size + call.way->scratch_size;
    banks::buffer lease;
    if (!lane.books.take(std::min(std::max(staging, next_size(call)), bank_size_), lease)) {
      if (lane.books.recycled() == lane.books.drained()) {
        bank_waits_ += std::exchange(lane.starved, true) ? 0 : 1;
        return;
      }
      // Nobody else uses this memory, so a bank is free as soon as it has drained.
      lane.books.recycle(lane.books.drained());
      continue;
    }
    lane.starved = false;
    const bool in_bank = staging != 0 && staging <= bank_size_;
    if (in_bank && !lane.memory) [[unlikely]]
      lane.memory.reset(new (std::nothrow)
                            std::byte[bank_size_ * home_.node().values().bank_count]);
    send_next(call, &lease, in_bank && lane.memory ? &lane.memory[lease.offset] : nullptr);
    if (all_dispatched(call))
      call.unlink();
  }
}

[[gnu::noinline]] void dispatcher::refuse(collective& call) {
  const breakdown unserved{{errc::invalid_setting, "the setting `providers` leaves none for it"},
                           home_.node().self()};
  call.unlink();
  end(call, &unserved);
}

inline fragment& dispatcher::make_fragment(collective& call, const route& way, std::uint64_t size) {
  if (spare_.empty()) [[unlikely]]
    spare_.push_back(*fragments_.emplace_back(std::make_unique<fragment>()));
  fragment& work = take_front(spare_);
  work.call = &call;
  work.way = &way;
  work.here = way.legs.data();
  work.offset = call.dispatched;
  work.size = size;
  work.index = call.fragments_made++;
  work.tag = call.name.tag(work.index);
  work.seen_since.reset();
  ++call.fragments_out;
  return work;
}

inline void dispatcher::send_next(collective& call, const banks::buffer* lease,
                                  std::byte* staging) {
  fragment& work = make_fragment(call, *call.way, next_size(call));
  call.dispatched += work.size;
  if (lease != nullptr) {
    work.lease = *lease;
    work.leased = true;
    give_turns(work, work.in_lane());
  }
  send(work, staging);
}

/// Without `staging` from a bank, the fragment uses memory of its own.
inline void dispatcher::send(fragment& work, std::byte* staging) {
  const auto needed = work.way->carry_size + work.way->scratch_size;
  if (staging == nullptr && work.own_staging.size() < needed) [[unlikely]]
    return send_with_new_staging(work, needed);
  work.staging = staging != nullptr ? staging : work.own_staging.data();
  home_.launch(work);
}

[[gnu::noinline]] void dispatcher::send_with_new_staging(fragment& work, std::uint64_t size) {
  try {
    work.own_staging.resize(size);
  } catch (const std::bad_alloc&) {
    const process_id self = home_.node().self();
    home_.abandon(
        {{errc::out_of_resources,
          fmt::format("rank {} has no memory for {} bytes of scratch", rank_of(self), size)},
         self});
    return home_.post<communicator_actor::returned>(work);
  }
  work.staging = work.own_staging.data();
  home_.launch(work);
}

// -- Finishing -----------------------------------------------------------------------------------

[[gnu::flatten]] void dispatcher::finish(fragment& work) {
  if (std::exchange(work.leased, false)) {
    queue& lane = queue_of(work.in_lane());
    lane.books.release(work.lease);
    // In the next step, so that a large call does not keep this one from ending.
    if (!lane.calls.empty())
      home_.resume_soon();
  }
  collective& call = *std::exchange(work.call, nullptr);
  spare_.push_front(work);
  --call.fragments_out;
  if (call.way != nullptr && call.way->light && broken_ == nullptr && !call.keyed()) [[likely]]
    conclude(call);
  else
    go_on(call, work);
}

[[gnu::noinline]] void dispatcher::go_on(collective& call, fragment& work) {
  constexpr std::size_t most_kept = 64 << 10;
  if (broken_ == nullptr && call.now != phase::running) [[unlikely]] {
    std::uint64_t turn = 0;
    std::memcpy(&turn, work.staging, sizeof turn);
    return admit(call, turn);
  }
  if (broken_ == nullptr && call.shape.direct && !all_dispatched(call)) [[unlikely]]
    return send_next(call, nullptr, nullptr);
  if (work.own_staging.size() > most_kept) [[unlikely]]
    work.own_staging = {};
  if (call.fragments_out == 0 && (all_dispatched(call) || broken_ != nullptr))
    end(call, broken_);
}

inline void dispatcher::conclude(collective& call) {
  const bool users = call.name.of() != call_id::series::internal;
  --pending_;
  --call.way->calls;
  completed_ += users ? 1 : 0;
  *call.way->served += users ? 1 : 0;
  call.conclude();
}

/// Takes a keyed call through the steps of its admission. `turn` is what its fragment brought.
[[gnu::noinline]] void dispatcher::admit(collective& call, std::uint64_t turn) {
  if (call.now == phase::announcing) {
    // Rank 0 now knows that all have posted the call. Only its number counts.
    call.now = phase::awaiting_turn;
    fragment& work = make_fragment(call, routes_.admission(call.now), sizeof turn);
    work.own_staging.resize(std::max(work.own_staging.size(), sizeof turn));
    std::memcpy(work.own_staging.data(), &turns_given_, sizeof turn);
    ++turns_given_;
    return send(work, nullptr);
  }
  call.now = phase::running;
  if (turn < next_turn_ || admitted_.try_insert(turn, &call) != nullptr) {
    home_.abandon(loss_of(home_.node(), home_.ranks().members[0].place,
                          {errc::protocol_error, "", "it gave one turn twice"}));
    return end(call, broken_);
  }
  for (; collective* next = admitted_.take(next_turn_); ++next_turn_)
    queue_of(lane::by_key).calls.push_back(*next);
  home_.resume_soon();
}

[[gnu::noinline]] void dispatcher::end(collective& first, const breakdown* news) {
  for (collective* call = &first; call != nullptr;) {
    posted_entry* next = nullptr;
    if (call->keyed()) [[unlikely]] {
      by_key_.remove(call->address, *call, 0);
      next = by_key_.first(call->address);
    }
    if (news == nullptr) {
      conclude(*call);
    } else {
      --pending_;
      if (call->way != nullptr)
        --call->way->calls;
      call->give_up();
      call->fail(news->why, rank_of(news->culprit));
    }
    if (next != nullptr && broken_ == nullptr) [[unlikely]]
      return begin(as_call(*next));
    call = next != nullptr ? &as_call(*next) : nullptr;
  }
}

void dispatcher::abandon(const breakdown& news) {
  broken_ = &news;
  for (collective* call : std::exchange(admitted_, {}).values())
    end(*call, broken_);
  for (queue& lane : queues_)
    while (!lane.calls.empty())
      if (collective& call = as_call(take_front(lane.calls)); call.fragments_out == 0)
        end(call, broken_);
}

const collective* dispatcher::find_keyed(call_id name) const {
  return static_cast<collective*>(
      by_key_.first({.peer = envelope::any_peer, .tag = name.number()}));
}

void dispatcher::report(state_report& out) const {
  out["pending"] = pending_;
  out["fragments_out"] = fragments_.size() - spare_.size();
  out["completed"] = completed_;
  out["bank_waits"] = bank_waits_;
  out["banks_recycled"] = queues_[0].books.recycled() + queues_[1].books.recycled();
}

} // namespace tutti::detail
