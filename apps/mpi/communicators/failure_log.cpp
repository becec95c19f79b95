#include "apps/mpi/communicators/failure_log.hpp"

#include "apps/mpi/base/errors.hpp"

#include <algorithm>

namespace tutti::detail::mpi {

failure_log::ranks failure_log::known(const ranks& absent) {
  const ranks lost = must(comm_.lost_ranks().wait());
  const std::scoped_lock lock{mutex_};
  add(lost);
  add(absent);
  return gone_;
}

failure_log::ranks failure_log::acknowledged() const {
  const std::scoped_lock lock{mutex_};
  return {gone_.begin(), gone_.begin() + static_cast<std::ptrdiff_t>(acknowledged_)};
}

std::size_t failure_log::acknowledge(std::size_t count) {
  count = std::min(count, known().size());
  const std::scoped_lock lock{mutex_};
  return acknowledged_ = std::max(acknowledged_, count);
}

failure_log::wildcard_state failure_log::check_wildcard() {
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

void failure_log::add(const ranks& gone) {
  for (const rank each : gone)
    if (std::ranges::count(gone_, each) == 0)
      gone_.push_back(each);
}

// `dead` is an error if no rank is left to die, or if this rank is out of the communicator.
void failure_log::note_deaths(result<ranks> dead) {
  next_death_.reset();
  if (!dead)
    return;
  add(*dead);
  next_death_ = std::make_shared<request<ranks>>(comm_.dead_ranks(dead->size() + 1));
  dead_ = std::move(*dead);
}

} // namespace tutti::detail::mpi
