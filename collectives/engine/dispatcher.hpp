#pragma once

#include "collectives/engine/bank_pool.hpp"
#include "collectives/engine/call_planner.hpp"
#include "collectives/engine/patience.hpp"
#include "runtime/settings/config.hpp"

namespace tutti::detail {

/// Cuts a communicator's calls into fragments, and sends those on their routes as memory allows.
/// The fragments of a lane start in the same order on all ranks, so none can wait for the memory
/// of a later one.
class dispatcher {
public:
  dispatcher(call_runner& runner, call_planner& planner);

  void start(collective& call);

  /// Hands the attempt to its route's stage, unless another call is pending.
  void try_at_once(call_attempt& attempt);

  /// `start` for a call whose attempt has just found `route`.
  void start_on(call_route& route, collective& call);

  /// A fragment has come back, finished unless the calls have been abandoned.
  void finish(fragment& work);

  /// The providers are ready: starts the calls that have waited for them.
  void open();

  /// Starts the fragments that have waited for memory.
  void resume();

  /// Fails each call, now or when its last fragment is back.
  void abandon(const collective_failure& reason);

  bool is_open() const { return open_; }
  std::size_t pending() const { return pending_; }

  /// Calls `visit(fragment&)` for each fragment that is on its route.
  void for_each_fragment(auto visit) const {
    for (const auto& each : fragments_)
      if (each->call != nullptr)
        visit(*each);
  }

  /// The oldest call without a key that has fragments left to send, or null.
  operation* first_queued() {
    auto& calls = queue_of(lane::in_order).calls;
    return calls.empty() ? nullptr : &calls.front();
  }

  /// The oldest pending call with that key.
  const collective* find_keyed(call_id name) const;

  /// All pending calls, sorted by name.
  std::vector<const collective*> list_calls() const;
  void report(state_report& out) const;

private:
  struct queue {
    explicit queue(const config& values) : allocator(values.bank_count, values.bank_size.value()) {}

    linked_list<operation> calls;
    banks allocator;
    /// The private banks, borrowed when needed. If that fails, each fragment allocates its own.
    bank_pool::memory memory;
    std::size_t buffers_out = 0;
    bool starved = false;
  };

  queue& queue_of(lane which) { return queues_[static_cast<std::size_t>(which)]; }

  bool may_start(const collective& call) const { return open_ || call.shape.early; }
  bool poll_briefly(const call_attempt& attempt);
  void start_slow(collective& call);
  void begin(collective& call);
  void send_light(collective& call);
  void send_queued(queue& lane);
  bool find_route(collective& call);
  fragment& make_fragment(collective& call, const call_route& route, std::uint64_t size);
  void send_next(collective& call, const banks::buffer* bank_buffer, std::byte* staging);
  void send(fragment& work, std::byte* staging);
  void send_with_new_staging(fragment& work, std::uint64_t size);
  void finish_slow(collective& call, fragment& work);
  void admit(collective& call, std::uint64_t turn);
  void refuse(collective& call);
  void conclude(collective& call);
  /// Ends a call, with `reason` if that is not null, and starts the next call with the same key.
  void end(collective& call, const collective_failure* reason);

  call_runner& runner_;
  call_planner& planner_;
  std::uint64_t bank_size_;
  std::array<queue, lane_count> queues_;
  std::vector<std::unique_ptr<fragment>> fragments_;
  linked_list<fragment> spare_;
  patience patience_;
  std::size_t pending_ = 0;
  bool open_ = false;
  /// Why every call fails, once the calls have been abandoned.
  const collective_failure* broken_ = nullptr;

  /// Of the calls with one key, only the oldest runs.
  queues_by_key<posted_entry> by_key_;
  /// Keyed calls that have got their turn, and wait here until all earlier turns have been queued.
  pointer_map<std::uint64_t, collective> admitted_;
  std::uint64_t turns_given_ = 0;
  std::uint64_t next_turn_ = 0;

  std::uint64_t completed_ = 0;
  std::uint64_t ended_at_once_ = 0;
  std::uint64_t bank_waits_ = 0;
};

} // namespace tutti::detail
