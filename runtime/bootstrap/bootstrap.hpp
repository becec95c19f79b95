#pragma once

#include "runtime/settings/config.hpp"

#include <tutti/error.hpp>

#include <memory>
#include <string>
#include <vector>

namespace tutti::detail {

/// How the processes of a job first find each other. A node uses it only while it starts.
class bootstrap {
public:
  virtual ~bootstrap() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Random bytes that only the job's processes know.
  virtual const std::string& secret() const = 0;

  /// Blocks until every rank has given its `card`, and returns all of them in rank order.
  virtual result<std::vector<std::string>> exchange(const std::string& card) = 0;

  /// After the last exchange: what tells this job from the others that its launcher has started.
  virtual std::uint64_t number() const { return 0; }

  /// For a process that was restarted or expelled and has not joined since, the last card of each
  /// rank that is in the job. All other cards are empty, or there are none.
  virtual result<std::vector<std::string>> running() { return {}; }

  /// Makes `card` the one that `running` gives for this rank.
  virtual void tell_rejoined(const std::string& /*card*/) {}
};

/// Takes out of `values` the place in a job that this process has only inherited from a rank, so
/// that it runs alone. Every start begins with it.
void leave_parents_place(config& values);

/// The bootstrap of the job that `values` describe: that of `tutti run` or another launcher, or a
/// job of one.
result<std::unique_ptr<bootstrap>> make_bootstrap(const config& values);

} // namespace tutti::detail
