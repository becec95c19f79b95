#pragma once

#include "collectives/engine/in_memory.hpp"
#include "collectives/engine/patience.hpp"
#include "collectives/engine/shared_banks.hpp"
#include "collectives/engine/stage_actor.hpp"
#include "collectives/engine/user_reduction.hpp"

namespace tutti::detail {

/// Moves fragments among the ranks of one host through banks that they share. All ranks take the
/// fragments of a lane in the same order, and so agree on their buffers without any message.
class memory_stage final : public stage_actor<memory_stage> {
  struct lane_state;

public:
  /// From the poller: a word that the lane waited for has been written.
  struct changed {
    lane_state& lane;
  };

  struct reduction_ended {
    lane_state& lane;
  };

  enum counter : std::uint8_t { wakes, bank_waits, banks_recycled, lines_read };
  static constexpr std::array counter_names{"rings", "bank_waits", "banks_recycled", "lines_read"};

  /// `memory` is a segment, laid out by `segment_layout` for `members`. The stage uses `bank_size`
  /// bytes of each bank that it borrows from `lender`.
  memory_stage(const char* name, call_runner& runner, std::vector<process_id> members, int self,
               std::shared_ptr<std::byte> memory, std::shared_ptr<shared_banks> lender,
               std::uint64_t bank_size);

  /// Adds a step through this stage. The stage fills in the rank and the size of `task` itself.
  void add_step(call_route& route, problem task, area from = area::input, area to = area::output);
  void add_step(call_route& route, route_step step);

  void run() override;
  void try_at_once(call_attempt& attempt) override;
  void list_awaited(wait_list& out) const;

  using stage_actor::handle;
  void handle(arrived& message);
  void handle(attempted& message);
  void handle(changed& message);
  void handle(reduction_ended& message);
  void handle(abandoned& message);

private:
  /// A fragment's `progress`. The last two are also what its stamp says.
  enum phase : std::uint8_t { waiting = 1, written, reduced };

  struct lane_watcher final : flag_watcher {
    void on_change() override { stage->post<changed>(*lane); }
    memory_stage* stage = nullptr;
    lane_state* lane = nullptr;
  };

  /// The fragments in one phase, oldest first, and the watcher of what the oldest waits for.
  struct queue {
    linked_list<fragment> fragments;
    lane_watcher watcher;
  };

  struct lane_state {
    lane_state(std::size_t bank_count, std::uint64_t bank_size)
        : allocator(bank_count, bank_size) {}

    banks allocator;
    std::vector<segment_layout::rank_slot> slots;
    std::uint64_t next_turn = 0;
    std::uint64_t drained_told = 0;
    shared_banks::loan loan;
    /// Made for the first loan.
    std::shared_ptr<shared_banks::readers> readers;
    /// The buffer that an attempt has filled for the next fragment.
    std::optional<banks::buffer> written_ahead;
    /// What the last write has used of its buffer.
    std::uint64_t last_filled = 0;
    /// How many fragments the three queues hold.
    std::size_t present = 0;
    queue for_memory;
    queue to_read;
    queue to_collect;
    /// The oldest fragment of `to_read`, while a user's reducer works on it.
    fragment* reducing = nullptr;
    std::unique_ptr<user_reduction_task> reducer;
  };

  static std::uint64_t stamp_of(const banks::buffer& taken, std::uint8_t reached) {
    return taken.round * 4 + reached;
  }

  void attempt_uneven(call_attempt& attempt);
  /// Both get the lane and the buffer. `write` returns what it has filled, and `read` false if
  /// something is wrong.
  void attempt_with(call_attempt& attempt, std::uint64_t footprint, auto write, auto read);
  bool look_briefly(lane_state& lane, const call_attempt& attempt, const banks::buffer& place,
                    bool in_banks);
  void advance(lane_state& lane);
  bool write(lane_state& lane, fragment& work);
  bool read(lane_state& lane, fragment& work);
  void start_user_reduction(lane_state& lane, fragment& work);
  void finish_reading(lane_state& lane, fragment& work);
  bool collect_next(lane_state& lane);
  bool keep_banks(lane_state& lane);
  bool borrow_banks(lane_state& lane);
  bool find_banks(segment_layout::rank_slot& of);
  bool locate_banks(segment_layout::rank_slot& of);
  void fail_without_banks(const error& why);
  void forget_padding(const lane_state& lane) const;
  void leave_banks(lane_state& lane) const;
  bool take_buffer(lane_state& lane, const memory_role& role, std::uint64_t footprint,
                   banks::buffer& place);
  bool take_buffer(lane_state& lane, fragment& work);
  bool recycle_bank(lane_state& lane);
  void count_lines_of(rank_range ranks);
  bool have_reached(lane_state& lane, fragment& work, lane_watcher& watcher, rank_range ranks);
  void publish(lane_state& lane, fragment& work, phase reached, queue& next);
  static void enter(fragment& work, phase reached, queue& next);
  void prepare_next(lane_state& lane, const memory_role& role, std::uint64_t footprint) const;
  void prepare_run(const lane_state& lane, const banks::buffer& next, rank_range sources) const;
  void finish(lane_state& lane, fragment& work);
  void tell_drained(lane_state& lane);
  void look_next_step(lane_state& lane, const fragment& work);
  void wake_sleepers();
  void send_wake_ups();
  void list_awaited(const lane_state& lane, const fragment& work, wait_list& out) const;
  bool passes_check(const fragment& work, const in_memory& steps);
  bool tolerate(int rank, signature theirs, signature ours);
  void watch(lane_watcher& watcher, const std::atomic<std::uint64_t>& word, std::uint64_t seen,
             int writer);

  std::vector<process_id> members_;
  int self_;
  std::shared_ptr<std::byte> memory_;
  std::shared_ptr<shared_banks> lender_;
  std::span<std::atomic<std::uint32_t>> wake_masks_;
  /// May be null if there is no other member.
  memory_exchange* exchange_;
  /// The bytes of all the banks of one rank in one lane.
  std::size_t banks_size_;
  std::array<lane_state, lane_count> lanes_;
  std::uint32_t cell_count_;
  /// How much of a bank calls in lockstep use. Each of P ranks takes a page fault for each page of
  /// the others' banks that it comes to, so this falls with the square of P.
  std::uint64_t lockstep_round_size_;
  bool failed_ = false;
  patience patience_;
};

} // namespace tutti::detail
