#include "collectives/engine/dispatcher.hpp"

#include "collectives/engine/call_runner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace tutti::detail {

namespace {

using phase = collective::phase;

collective& as_call(posted_entry& entry) {
  return static_cast<collective&>(entry);
}

std::uint64_t next_size(const collective& call) {
  if (call.route->steps_for_short_parts != 0 && call.fragments_made == 0) [[unlikely]]
    return 0;
  return std::min(call.shape.task.size - call.dispatched, call.route->fragment_size);
}

void give_turns(fragment& work, lane within) {
  const auto& steps = work.route->steps;
  for (const route_step* each = work.step; each != work.end_step; ++each)
    work.turns[each - steps.data()] = (*each->turns_given)[static_cast<std::size_t>(within)]++;
}

bool all_dispatched(const collective& call) {
  return call.dispatched == call.shape.task.size;
}

} // namespace

dispatcher::dispatcher(call_runner& runner, call_planner& planner)
    : runner_(runner), planner_(planner), bank_size_(runner.node().values().bank_size.value()),
      queues_{queue{runner.node().values()}, queue{runner.node().values()}},
      patience_(runner.node()) {}

// -- Starting ------------------------------------------------------------------------------------

[[gnu::flatten]] void dispatcher::start(collective& call) {
  ++pending_;
  if (call.keyed() || call.shape.direct || broken_ != nullptr) [[unlikely]]
    return start_slow(call);
  queue& lane = queue_of(lane::in_order);
  // A light call takes no bank, and uses only a spare fragment. So only calls that take a bank make
  // new fragments, and the number of fragments stays bounded.
  if (may_start(call) && lane.calls.empty() && !spare_.empty() && find_route(call) &&
      call.route->light) [[likely]]
    return send_light(call);
  lane.calls.push_back(call);
  send_queued(lane);
}

[[gnu::flatten]] void dispatcher::start_on(call_route& route, collective& call) {
  ++pending_;
  ++route.calls;
  call.route = &route;
  send_light(call);
}

inline void dispatcher::send_light(collective& call) {
  fragment& work = make_fragment(call, *call.route, call.shape.task.size);
  call.dispatched = work.size;
  give_turns(work, lane::in_order);
  send(work, nullptr);
}

/// Polls for the messages of an attempt: earlier ranks have sent theirs, and ranks that are level
/// with us soon will. Returns whether those have ended it.
inline bool dispatcher::poll_briefly(const call_attempt& attempt) {
  // A step would flush the sends of a run of one-way calls, which should share packets.
  if (flows_one_way(attempt.call.shape.task.kind) || !patience_.may_end_without_poll())
    return false;
  driver& threads = runner_.node().threads();
  for (int steps = patience_.steps(); steps != 0 && threads.step_within_post(); --steps)
    if (attempt.done())
      return true;
  patience_.note_miss();
  return false;
}

void dispatcher::try_at_once(call_attempt& attempt) {
  if (pending_ != 0 || !open_ || broken_ != nullptr)
    return;
  call_route* const route = planner_.route_for(attempt.call);
  if (route == nullptr || !route->light)
    return;
  attempt.route = route;
  if (!route->may_end_at_once)
    return;
  const route_step& only = route->steps.front();
  attempt.step = &only;
  only.stage->try_at_once(attempt);
  if (!attempt.done() && !(attempt.by_messages && poll_briefly(attempt)))
    return;
  ++(*only.turns_given)[static_cast<std::size_t>(lane::in_order)];
  ++completed_;
  ++ended_at_once_;
  ++*route->served;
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

/// Starts a keyed or a direct call, or fails any call once the collectives have ended.
[[gnu::noinline]] void dispatcher::begin(collective& call) {
  if (broken_ != nullptr) {
    end(call, broken_);
  } else if (call.shape.direct) {
    find_route(call);
    send_next(call, nullptr, nullptr);
  } else {
    call.now = phase::announcing;
    send(make_fragment(call, planner_.admission(call.now), sizeof next_turn_), nullptr);
  }
}

void dispatcher::open() {
  open_ = true;
  resume();
}

void dispatcher::resume() {
  for (queue& each : queues_)
    send_queued(each);
}

inline bool dispatcher::find_route(collective& call) {
  call.route = planner_.route_for(call);
  if (call.route != nullptr) [[likely]]
    ++call.route->calls;
  return call.route != nullptr;
}

[[gnu::noinline, gnu::flatten]] void dispatcher::send_queued(queue& lane) {
  while (!lane.calls.empty() && may_start(as_call(lane.calls.front()))) {
    collective& call = as_call(lane.calls.front());
    if (call.route == nullptr && !find_route(call)) [[unlikely]] {
      refuse(call);
      continue;
    }
    // A fragment counts with its size even if it needs no staging: that bounds the work in flight.
    const auto staging = call.route->carry_size + call.route->scratch_size;
    banks::buffer bank_buffer;
    if (!lane.allocator.take(std::min(std::max(staging, next_size(call)), bank_size_),
                             bank_buffer)) {
      if (lane.allocator.recycled() == lane.allocator.drained()) {
        bank_waits_ += std::exchange(lane.starved, true) ? 0 : 1;
        return;
      }
      // Nobody else uses this memory, so a bank is free as soon as it has drained.
      lane.allocator.recycle(lane.allocator.drained());
      continue;
    }
    lane.starved = false;
    const bool in_bank = staging != 0 && staging <= bank_size_;
    if (in_bank && !lane.memory) [[unlikely]]
      lane.memory = runner_.node_banks().lend();
    ++lane.buffers_out;
    send_next(call, &bank_buffer,
              in_bank && lane.memory ? &lane.memory->bytes[bank_buffer.offset] : nullptr);
    if (all_dispatched(call))
      call.unlink();
  }
}

[[gnu::noinline]] void dispatcher::refuse(collective& call) {
  const collective_failure unserved{
      {errc::invalid_setting, "the setting `providers` leaves none for it"}, runner_.node().self()};
  call.unlink();
  end(call, &unserved);
}

inline fragment& dispatcher::make_fragment(collective& call, const call_route& route,
                                           std::uint64_t size) {
  if (spare_.empty()) [[unlikely]]
    spare_.push_back(*fragments_.emplace_back(std::make_unique<fragment>()));
  fragment& work = take_front(spare_);
  work.call = &call;
  work.route = &route;
  work.offset = call.dispatched;
  work.size = size;
  work.index = call.fragments_made++;
  work.step = work.first_step();
  work.end_step = route.steps.data() + (route.steps_for_short_parts != 0 && work.index == 0
                                            ? route.steps_for_short_parts
                                            : route.steps.size());
  work.tag = call.name.tag(work.index);
  work.seen_since.reset();
  ++call.fragments_out;
  return work;
}

inline void dispatcher::send_next(collective& call, const banks::buffer* bank_buffer,
                                  std::byte* staging) {
  fragment& work = make_fragment(call, *call.route, next_size(call));
  call.dispatched += work.size;
  if (bank_buffer != nullptr) {
    work.bank_buffer = *bank_buffer;
    work.has_bank_buffer = true;
    give_turns(work, work.in_lane());
  }
  send(work, staging);
}

/// Without `staging` from a bank, the fragment uses memory of its own.
inline void dispatcher::send(fragment& work, std::byte* staging) {
  const auto needed = work.route->carry_size + work.route->scratch_size;
  if (staging == nullptr && work.own_staging.size() < needed) [[unlikely]]
    return send_with_new_staging(work, needed);
  work.staging = staging != nullptr ? staging : work.own_staging.data();
  runner_.launch(work);
}

[[gnu::noinline]] void dispatcher::send_with_new_staging(fragment& work, std::uint64_t size) {
  try {
    work.own_staging.resize(size);
  } catch (const std::bad_alloc&) {
    const process_id self = runner_.node().self();
    runner_.faults().abandon(
        {{errc::out_of_resources,
          fmt::format("rank {} has no memory for {} bytes of scratch", rank_of(self), size)},
         self});
    return runner_.finish_later(work);
  }
  work.staging = work.own_staging.data();
  runner_.launch(work);
}

// -- Finishing -----------------------------------------------------------------------------------

[[gnu::flatten]] void dispatcher::finish(fragment& work) {
  if (std::exchange(work.has_bank_buffer, false)) {
    queue& lane = queue_of(work.in_lane());
    lane.allocator.release(work.bank_buffer);
    if (--lane.buffers_out == 0 && lane.memory)
      runner_.node_banks().take_back(std::move(lane.memory));
    // The queue resumes in the poller's next step, so that a large call cannot hold up this step.
    if (!lane.calls.empty())
      runner_.resume_soon();
  }
  collective& call = *std::exchange(work.call, nullptr);
  spare_.push_front(work);
  --call.fragments_out;
  if (call.route != nullptr && call.route->light && broken_ == nullptr && !call.keyed()) [[likely]]
    conclude(call);
  else
    finish_slow(call, work);
}

[[gnu::noinline]] void dispatcher::finish_slow(collective& call, fragment& work) {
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
  const bool from_user = call.name.of() != call_id::series::internal;
  --pending_;
  --call.route->calls;
  completed_ += from_user ? 1 : 0;
  *call.route->served += from_user ? 1 : 0;
  call.conclude();
}

/// Takes a keyed call through the steps of its admission. `turn` is what its fragment brought.
[[gnu::noinline]] void dispatcher::admit(collective& call, std::uint64_t turn) {
  if (call.now == phase::announcing) {
    // Rank 0 now knows that all ranks have made the call. It broadcasts the turn, which overwrites
    // the other ranks' numbers.
    call.now = phase::awaiting_turn;
    fragment& work = make_fragment(call, planner_.admission(call.now), sizeof turn);
    work.own_staging.resize(std::max(work.own_staging.size(), sizeof turn));
    std::memcpy(work.own_staging.data(), &turns_given_, sizeof turn);
    ++turns_given_;
    return send(work, nullptr);
  }
  call.now = phase::running;
  if (turn < next_turn_ || admitted_.try_insert(turn, &call) != nullptr) {
    runner_.faults().abandon(loss_of(runner_.node(), runner_.ranks().members[0].id,
                                     {errc::protocol_error, "", "it gave one turn twice"}));
    return end(call, broken_);
  }
  for (; collective* next = admitted_.take(next_turn_); ++next_turn_)
    queue_of(lane::by_key).calls.push_back(*next);
  runner_.resume_soon();
}

[[gnu::noinline]] void dispatcher::end(collective& first, const collective_failure* reason) {
  for (collective* call = &first; call != nullptr;) {
    posted_entry* next = nullptr;
    if (call->keyed()) [[unlikely]] {
      by_key_.remove(call->address, *call, 0);
      next = by_key_.first(call->address);
    }
    if (reason == nullptr) {
      conclude(*call);
    } else {
      --pending_;
      if (call->route != nullptr)
        --call->route->calls;
      call->give_up();
      call->fail(reason->why, rank_of(reason->culprit));
    }
    if (next != nullptr && broken_ == nullptr) [[unlikely]]
      return begin(as_call(*next));
    call = next != nullptr ? &as_call(*next) : nullptr;
  }
}

void dispatcher::abandon(const collective_failure& reason) {
  broken_ = &reason;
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
  out["ended_at_once"] = ended_at_once_;
  out["bank_waits"] = bank_waits_;
  out["banks_recycled"] = queues_[0].allocator.recycled() + queues_[1].allocator.recycled();
}

} // namespace tutti::detail
