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
  bootstrap(int rank, int size, std::string secret)
      : rank_(rank), size_(size), secret_(std::move(secret)) {}
  virtual ~bootstrap() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Random bytes that only the job's processes know.
  const std::string& secret() const { return secret_; }

  /// Blocks until every rank has given its address record, and returns all of them in rank order.
  virtual result<std::vector<std::string>> exchange(const std::string& record) = 0;

  /// A number that tells this job from the others that its launcher has started. Valid after the
  /// last exchange.
  virtual std::uint64_t number() const { return 0; }

  /// For a process that was restarted or expelled and has not joined since: the latest address
  /// record of each rank, empty if that rank is not in the job. Other processes get no records.
  virtual result<std::vector<std::string>> running() { return {}; }

  /// Gives the launcher this rank's new address record, for `running`.
  virtual void tell_rejoined(const std::string& /*record*/) {}

private:
  int rank_;
  int size_;
  std::string secret_;
};

/// Removes from `values` the rank and the launcher that this process has only inherited from a
/// parent in a job, so that it runs alone. Every start calls it first.
void drop_inherited_rank(config& values);

/// The bootstrap of the job that `values` describe: that of `tutti run` or another launcher, or a
/// job of one.
result<std::unique_ptr<bootstrap>> make_bootstrap(const config& values);

} // namespace tutti::detail
