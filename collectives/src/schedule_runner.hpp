#pragma once

#include "operation.hpp"
#include "reduce.hpp"
#include "schedule.hpp"

namespace tutti::detail {

/// Runs one schedule at a time over real memory. Sends and receives become operations for the
/// endpoints and the pool; reductions and copies are done on the spot.
class schedule_runner {
public:
  struct job {
    const schedule* plan = nullptr;
    region input;
    region output;
    reduction kernel;
    /// The context and tag of all its messages, and their word.
    envelope address;
    std::uint64_t word = 0;
  };

  /// `listener` hears of each message that ends, and must pass it to `take`.
  schedule_runner(node_core& node, observer& listener) : node_(node), listener_(listener) {}

  void start(const job& next);

  /// Gives up a message that has ended.
  operation_ref take(operation& message);

  /// Whether a message was as the schedule expects it.
  bool as_planned(const operation& message) const {
    return message.kind == operation_kind::send ||
           (message.word == job_.word && message.found.size.value() == message.data.size);
  }

  /// Starts what waited for that message.
  void go_on_after(const operation& message);

  bool finished() const { return unfinished_ == 0; }
  bool quiet() const { return in_flight_ == 0; }

  void abandon_messages();

  /// The ranks that messages are under way with, and all that the schedule names.
  std::vector<rank> awaited_ranks() const;
  std::vector<rank> partners() const;

  std::uint64_t tasks_run() const { return tasks_run_; }

private:
  struct task_state {
    std::uint32_t dependencies;
    operation* message;
  };

  void launch(schedule::task_id id);
  void finish(schedule::task_id id);
  region memory(schedule::place at, std::uint64_t size);

  node_core& node_;
  observer& listener_;
  job job_;
  std::vector<task_state> states_;
  std::vector<std::byte> scratch_;
  std::size_t unfinished_ = 0;
  std::size_t in_flight_ = 0;
  std::uint64_t tasks_run_ = 0;
};

} // namespace tutti::detail
