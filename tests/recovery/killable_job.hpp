#pragma once

#include "collectives/communicator/communicator_manager.hpp"
#include "collectives/sim_job.hpp"

namespace tutti::test {

/// A simulated job whose ranks can be killed.
struct killable_job : sim_job {
  using sim_job::sim_job;

  void kill(int victim) {
    if (dead.insert(victim).second)
      network().crash(core(victim).self());
  }

  void steps(std::uint64_t count) {
    for (; count > 0; --count)
      step();
  }

  ranks duplicates() {
    ranks all;
    for (auto& each : on_all([](auto& on, int) { return on.duplicate(); }))
      all.push_back(each.value());
    return all;
  }

  /// Whether those that live can sum their ranks in the job on these handles.
  testing::AssertionResult can_sum(const ranks& handles) {
    std::vector<request<std::vector<int>>> sums;
    int due = 0;
    for (const communicator& each : handles) {
      const int own = each.job_ranks()[each.rank().value()].value();
      sums.push_back(each.allreduce(std::vector{own}, sum));
      due += own;
    }
    for (auto& each : sums)
      if (const auto got = finish(each); !got || got->front() != due)
        return got ? testing::AssertionFailure() << "a wrong sum" : succeeded(got);
    return testing::AssertionSuccess();
  }

  std::uint64_t manager_counter(int index, const char* name) {
    return std::get<std::uint64_t>(detail::communicator_manager::of(node(index))->state().at(name));
  }

  std::set<int> dead;
};

/// Drops a handle.
inline void drop(communicator& handle) {
  const communicator last = std::move(handle);
}

} // namespace tutti::test
