#pragma once

#include <tutti/communicator.hpp>

#include <mutex>

namespace tutti::detail::mpi {

/// The ranks of a communicator that are known to have gone, in the order of learning, and how many
/// of them the program has acknowledged. Those of another group count on from ours.
class failure_log {
public:
  using ranks = std::vector<rank>;

  /// What a receive from `MPI_ANY_SOURCE` has to reckon with.
  struct outlook {
    /// A possible sender whose death the program has not acknowledged.
    std::optional<rank> unacknowledged;
    /// Ends at the next death. Null if none can follow.
    std::shared_ptr<const request<ranks>> next_death;
  };

  explicit failure_log(const communicator& of) : of_(of) {}

  /// Those that an agreement has found `absent` stay so, whether or not this rank has noticed yet.
  ranks known(const ranks& absent = {});

  ranks acknowledged() const;

  /// Acknowledges up to the first `count`, and returns how many are acknowledged in all.
  std::size_t acknowledge(std::size_t count);

  outlook look_ahead();

private:
  void add(const ranks& gone);
  void note_deaths(result<ranks> dead);

  const communicator& of_;
  mutable std::mutex guard_;
  ranks gone_;
  std::size_t acknowledged_ = 0;
  /// A rank that has only left or freed the communicator interrupts no receive.
  std::optional<ranks> dead_;
  std::shared_ptr<request<ranks>> next_death_;
};

} // namespace tutti::detail::mpi
