#include "apps/mpi/core/failure_log.hpp"

#include "apps/mpi/core/errors.hpp"

#include <algorithm>

namespace tutti::detail::mpi {

failure_log::ranks failure_log::known(const ranks& absent) {
  const ranks lost = must(of_.lost_ranks().wait());
  const std::scoped_lock lock{guard_};
  add(lost);
  add(absent);
  return gone_;
}

failure_log::ranks failure_log::acknowledged() const {
  const std::scoped_lock lock{guard_};
  return {gone_.begin(), gone_.begin() + static_cast<std::ptrdiff_t>(acknowledged_)};
}

std::size_t failure_log::acknowledge(std::size_t count) {
  count = std::min(count, known().size());
  const std::scoped_lock lock{guard_};
  return acknowledged_ = std::max(acknowledged_, count);
}

failure_log::outlook failure_log::look_ahead() {
  const std::scoped_lock lock{guard_};
  if (!dead_) {
    dead_.emplace();
    note_deaths(of_.dead_ranks().wait());
  }
  while (next_death_ && next_death_->ended())
    note_deaths(next_death_->wait());
  const rank first_sender = of_.remote_size() == 0 ? 0 : of_.size();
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

// The request fails if no rank is left to die, or if this one is out.
void failure_log::note_deaths(result<ranks> dead) {
  next_death_.reset();
  if (!dead)
    return;
  add(*dead);
  next_death_ = std::make_shared<request<ranks>>(of_.dead_ranks(dead->size() + 1));
  dead_ = std::move(*dead);
}

} // namespace tutti::detail::mpi
