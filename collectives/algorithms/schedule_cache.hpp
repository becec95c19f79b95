#pragma once

#include "collectives/algorithms/algorithms.hpp"

#include <list>
#include <memory>

namespace tutti::detail {

/// The schedules that a poller's communicators have used lately. Building one takes longer than
/// running it, and a new communicator mostly makes the calls that an earlier one made.
class schedule_cache {
public:
  /// `room` is the scratch memory that a schedule may use.
  explicit schedule_cache(std::uint64_t room) : room_(room) {}

  std::shared_ptr<const schedule> get(const collective_algorithm& how, const problem& task) {
    const auto found = std::ranges::find_if(
        kept_, [&](const entry& each) { return each.how == how && each.task == task; });
    if (found != kept_.end()) {
      kept_.splice(kept_.begin(), kept_, found);
      return found->made;
    }
    auto made = std::make_shared<const schedule>(how(task, room_));
    if (made->tasks.size() <= most_tasks)
      kept_.push_front({how, task, made});
    if (kept_.size() > most_kept)
      kept_.pop_back();
    return made;
  }

private:
  static constexpr std::size_t most_kept = 32;
  static constexpr std::size_t most_tasks = 128;

  struct entry {
    collective_algorithm how;
    problem task;
    std::shared_ptr<const schedule> made;
  };

  std::uint64_t room_;
  /// The most recently used comes first.
  std::list<entry> kept_;
};

} // namespace tutti::detail
