#pragma once

#include "collectives/engine/in_memory.hpp"
#include "collectives/engine/stage_actor.hpp"
#include "collectives/engine/users_reduction.hpp"

namespace tutti::detail {

/// Moves fragments among the ranks of one host through banks that they share. All ranks take the
/// fragments of a lane in the same order, and so agree on their buffers without a word.
class memory_stage final : public stage_actor<memory_stage> {
  struct track;

public:
  /// From the poller: a word that the lane waited for has been written.
  struct changed {
    track& lane;
  };

  struct reduction_ended {
    track& lane;
  };

  /// `memory` holds a board for `members`, who are at least two.
  memory_stage(const char* name, communicator_actor& home, std::vector<process_id> members,
               int self, std::shared_ptr<std::byte> memory);

  /// Adds a leg through this stage. It numbers the ranks of `task` itself.
  void add_leg(route& way, problem task, area from = area::input, area to = area::output);

  void run() override;
  void list_awaited(const fragment& work, std::vector<process_id>& awaited) const override;

  using stage_actor::handle;
  void handle(arrived& message);
  void handle(changed& message);
  void handle(reduction_ended& message);
  void handle(abandoned& message);

private:
  /// A fragment's `progress`. The last two are also what its stamp says.
  enum phase : std::uint8_t { elsewhere, waiting, written, reduced };

  struct sentry final : flag_watcher {
    void on_change() override { stage->post<changed>(*lane); }
    memory_stage* stage = nullptr;
    track* lane = nullptr;
  };

  /// Fragments in one phase, oldest first, and what watches for the first to be able to go on.
  struct queue {
    linked_list<fragment> fragments;
    sentry guard;
  };

  struct track {
    explicit track(const config& values) : books(values.bank_count, values.bank_size.value()) {}

    banks books;
    std::vector<board::desk> desks;
    std::uint64_t next_turn = 0;
    std::uint64_t drained_told = 0;
    /// How many fragments the three queues hold.
    std::size_t present = 0;
    queue for_memory;
    queue to_read;
    queue to_collect;
    /// The first fragment to read, while `reducer` has it. That is made on first use.
    fragment* reducing = nullptr;
    std::unique_ptr<users_reduction_task> reducer;
  };

  static std::uint64_t stamp_of(const fragment& work, std::uint8_t reached) {
    return work.shared.round * 4 + reached;
  }

  void advance(track& lane);
  bool write(track& lane, fragment& work);
  bool read(track& lane, fragment& work);
  void start_users_reduction(track& lane, fragment& work);
  void finish_reading(track& lane, fragment& work);
  bool collect_next(track& lane);
  bool take_buffer(track& lane, fragment& work);
  bool recycle_bank(track& lane);
  bool have_come(track& lane, fragment& work, sentry& guard, rank_range ranks);
  void publish(track& lane, fragment& work, phase reached, queue& next);
  void prepare_next(const track& lane, const fragment& last) const;
  void finish(track& lane, fragment& work);
  void tell_drained(track& lane);
  void look_next_step(track& lane, const fragment& work);
  void wake_sleepers();
  void ring_sleepers();
  bool tolerate(int rank, signature theirs, signature ours);
  void ring(process_id sleeper);
  void watch(sentry& guard, const std::atomic<std::uint64_t>& word, std::uint64_t seen, int writer);
  void report(state_report& out) const override;

  std::vector<process_id> members_;
  int self_;
  std::shared_ptr<std::byte> memory_;
  std::span<std::atomic<std::uint32_t>> wishes_;
  memory_exchange& exchange_;
  std::array<track, lane_count> tracks_;
  std::uint32_t cell_count_;
  handover handover_;
  bool spoilt_ = false;
  std::uint64_t bank_waits_ = 0;
  std::uint64_t rings_ = 0;
};

} // namespace tutti::detail
