#pragma once

#include "simulation/operation_tracker.hpp"
#include "simulation/seeded_random.hpp"

#include <tutti/communicator.hpp>

#include <sstream>

namespace tutti::test {

/// One initial rank's part in a computation that recovers as applications do: allreduce, revoke if
/// that failed, agree, and shrink if anybody failed or has gone.
class recovery_loop {
public:
  static constexpr std::size_t rounds = 5;

  struct round_outcome {
    std::vector<rank> members;
    agreement agreed;
  };

  recovery_loop(operation_tracker& operations, communicator world)
      : operations_(operations), on_(std::move(world)) {
    shrink();
  }

  /// Starts the next round, if the last has ended.
  void go_on() {
    if (!std::exchange(ready_, false))
      return;
    const std::size_t count = outcomes_.size() % 2 == 0 ? 3 : 5000;
    int due = 0;
    for (const rank each : on_.job_ranks())
      due += 1 << each.value();
    const int own = 1 << on_.job_ranks()[on_.rank().value()].value();
    operations_.track("allreduce", on_.allreduce(std::vector(count, own), sum),
                      [=, this](const auto& total) {
                        if (total) {
                          EXPECT_TRUE(*total == std::vector(count, due)) << "a wrong sum";
                        } else {
                          on_.revoke();
                        }
                        agree(total.has_value());
                      });
  }

  bool busy() const { return ready_; }
  const std::vector<round_outcome>& outcomes() const { return outcomes_; }

  /// Its outcomes in words.
  std::string describe() const {
    std::ostringstream out;
    for (const round_outcome& each : outcomes_) {
      out << "\n  among";
      for (const rank member : each.members)
        out << ' ' << member.value();
      out << ", flags " << each.agreed.flags << ", absent";
      for (const rank absent : each.agreed.absent)
        out << ' ' << each.members[absent.value()].value();
    }
    if (failure_)
      out << "\n  " << *failure_;
    return out.str();
  }

private:
  void agree(bool succeeded) {
    operations_.track("agree", on_.agree(succeeded ? 1 : 0), [this](const auto& agreed) {
      if (!agreed)
        return void(failure_ = agreed.error());
      outcomes_.push_back({on_.job_ranks(), *agreed});
      if (outcomes_.size() == rounds)
        return;
      if (*agreed == agreement{1})
        ready_ = true;
      else
        shrink();
    });
  }

  void shrink() {
    operations_.track("shrink", on_.shrink(), [this](const auto& smaller) {
      if (!smaller)
        return void(failure_ = smaller.error());
      on_ = *smaller;
      ready_ = true;
    });
  }

  operation_tracker& operations_;
  communicator on_;
  bool ready_ = false;
  std::vector<round_outcome> outcomes_;
  /// Agreeing and shrinking fail only on a node that has stopped.
  std::optional<error> failure_;
};

} // namespace tutti::test
