#pragma once

#include <tutti/communicator.hpp>

#include <mutex>

namespace tutti::detail::mpi {

/// The ranks of a communicator that are known to have gone, in the order in which this rank learnt
/// of them, and how many the program has acknowledged. The ranks of a remote group are numbered
/// after the local ones. Any thread may use it.
class failure_log {
public:
  using ranks = std::vector<rank>;

  /// The deaths that concern a receive from `MPI_ANY_SOURCE`.
  struct wildcard_state {
    /// A possible sender whose death the program has not acknowledged.
    std::optional<rank> unacknowledged;
    /// Ends at the next death. Null if none can follow.
    std::shared_ptr<const request<ranks>> next_death;
  };

  explicit failure_log(const communicator& comm) : comm_(comm) {}

  /// All ranks that have gone. Those that an agreement has found `absent` are added for good,
  /// whether or not this rank has noticed their loss yet.
  ranks known(const ranks& absent = {});

  ranks acknowledged() const;

  /// Acknowledges up to the first `count`, and returns how many are acknowledged in all.
  std::size_t acknowledge(std::size_t count);

  wildcard_state check_wildcard();

private:
  void add(const ranks& gone);
  void note_deaths(result<ranks> dead);

  const communicator& comm_;
  mutable std::mutex mutex_;
  ranks gone_;
  std::size_t acknowledged_ = 0;
  /// The dead among `gone_`. One that has only left or freed the communicator interrupts no
  /// receive.
  std::optional<ranks> dead_;
  std::shared_ptr<request<ranks>> next_death_;
};

} // namespace tutti::detail::mpi
