#pragma once

#include "apps/mpi/base/errors.hpp"

#include <tutti/communicator.hpp>

#include <algorithm>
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
  ranks known(const ranks& absent = {}) {
    const ranks lost = must(comm_.lost_ranks().wait());
    const std::scoped_lock lock{mutex_};
    add(lost);
    add(absent);
    return gone_;
  }

  ranks acknowledged() const {
    const std::scoped_lock lock{mutex_};
    return {gone_.begin(), gone_.begin() + static_cast<std::ptrdiff_t>(acknowledged_)};
  }

  /// Acknowledges up to the first `count`, and returns how many are acknowledged in all.
  std::size_t acknowledge(std::size_t count) {
    count = std::min(count, known().size());
    const std::scoped_lock lock{mutex_};
    return acknowledged_ = std::max(acknowledged_, count);
  }

  wildcard_state check_wildcard() {
    const std::scoped_lock lock{mutex_};
    if (!dead_) {
      dead_.emplace();
      note_deaths(comm_.dead_ranks().wait());
    }
    while (next_death_ && next_death_->ended())
      note_deaths(next_death_->wait());
    const rank first_sender = comm_.remote_size() == 0 ? 0 : comm_.size();
    for (const rank each : std::span{gone_}.subspan(acknowledged_))
      if (each >= first_sender && std::ranges::count(*dead_, each) != 0)
        return {each, next_death_};
    return {std::nullopt, next_death_};
  }

private:
  void add(const ranks& gone) {
    for (const rank each : gone)
      if (std::ranges::count(gone_, each) == 0)
        gone_.push_back(each);
  }

  // `dead` is an error if no rank is left to die, or if this rank is out of the communicator.
  void note_deaths(result<ranks> dead) {
    next_death_.reset();
    if (!dead)
      return;
    add(*dead);
    next_death_ = std::make_shared<request<ranks>>(comm_.dead_ranks(dead->size() + 1));
    dead_ = std::move(*dead);
  }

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
