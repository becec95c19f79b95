#pragma once

#include "runtime/base/clock.hpp"

#include <algorithm>
#include <set>
#include <vector>

namespace tutti::test {

class sim_process;

/// The faults that have struck a job, and who may be expelled for them.
class fault_log {
public:
  using group = std::set<const sim_process*>;

  struct fault {
    /// For how long it may keep a lease from being renewed.
    detail::duration outage;
    /// Those whose links it has touched, or that it has struck themselves.
    group touched;
    /// Those that may go if it is the only fault, and a majority decides.
    group culprits;
  };

  /// Outages do no harm while they add up to `tolerated` at most, and each that is `brief` does
  /// none in any case.
  fault_log(detail::duration tolerated, detail::duration brief)
      : tolerated_(tolerated), brief_(brief) {}

  void add(fault struck) { faults_.push_back(std::move(struck)); }

  /// Those that may be expelled. The others have sound links to each other.
  group blamed(bool by_a_majority) const {
    detail::duration total{};
    for (const fault& each : faults_)
      total += each.outage + brief_;
    group all;
    for (const fault& each : faults_)
      if (const group& those = by_a_majority && faults_.size() == 1 ? each.culprits : each.touched;
          total > tolerated_ && each.outage > brief_)
        all.insert(those.begin(), those.end());
    return all;
  }

private:
  detail::duration tolerated_;
  detail::duration brief_;
  std::vector<fault> faults_;
};

} // namespace tutti::test
