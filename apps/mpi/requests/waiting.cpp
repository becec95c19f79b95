#include "apps/mpi/requests/waiting.hpp"

namespace tutti::detail::mpi {

namespace {

// How long to wait before a step that opens new connections, or that could overtake a message which
// is still on its way.
constexpr std::chrono::milliseconds long_pause{500};

/// Cancels a request and waits for it. Returns false if it has ended in another way.
bool withdraw(request_view posted) {
  posted.cancel();
  const auto outcome = wait_all(std::array{posted});
  return !outcome && outcome.error().code() == errc::cancelled;
}

bool depends_on_peer(const wait_entry& one) {
  // Another thread may yet send what a wildcard waits for.
  if (one.peer == MPI_ANY_SOURCE)
    return one.ranks->remote_size() != 0 || !is_multithreaded();
  return one.peer != MPI_PROC_NULL;
}

/// Finds out whether the peers of all requests have gone, by waiting for one after the other.
class departure_watch {
public:
  explicit departure_watch(std::span<const wait_entry> all) : rest_(all) {
    if (std::ranges::all_of(all, depends_on_peer))
      ask();
  }

  /// The request to wait for next. It is empty if the peers can never all have gone.
  const request<void>& next_step() const { return step_; }

  /// Call it when `next_step` has ended. Returns whether all peers have gone.
  bool advance() {
    const bool gone = std::exchange(step_, {}).wait().has_value();
    if (gone)
      rest_ = rest_.subspan(1);
    if (!rest_.empty() && (std::exchange(pausing_, false) || gone))
      ask();
    return rest_.empty();
  }

private:
  void ask() {
    const wait_entry& first = rest_.front();
    const bool wildcard = first.peer == MPI_ANY_SOURCE;
    pausing_ = wildcard && !std::exchange(has_paused_, true);
    step_ = pausing_ ? timer_for(long_pause)
                     : first.ranks->until_gone(wildcard ? any_source : source_filter{first.peer});
  }

  std::span<const wait_entry> rest_;
  request<void> step_;
  bool pausing_ = false;
  bool has_paused_ = false;
};

/// `views` has the requests of `all`.
wait_result await_any_slow(std::span<const wait_entry> all, std::vector<request_view> views) {
  for (departure_watch watch{all};; views.resize(all.size(), views.front())) {
    std::vector<std::shared_ptr<const request<failure_log::ranks>>> deaths;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (all[i].peer != MPI_ANY_SOURCE)
        continue;
      auto [unacknowledged, next_death] = all[i].failures->check_wildcard();
      if (unacknowledged && !all[i].posted.test())
        return {i, wait_outcome::interrupted};
      if (next_death && std::ranges::count(deaths, next_death) == 0)
        views.emplace_back(*deaths.emplace_back(std::move(next_death)));
    }
    views.emplace_back(watch.next_step());
    const std::size_t index = must(wait_any(views));
    if (index < all.size())
      return {index, wait_outcome::ended};
    if (index + 1 == views.size() && watch.advance())
      return {0, withdraw(all.front().posted) ? wait_outcome::peer_gone : wait_outcome::ended};
  }
}

} // namespace

wait_result await_any(std::span<const wait_entry> all) {
  const auto tick = never_destroyed<shared_timer>().current_for_any_thread();
  std::vector<request_view> views;
  views.reserve(all.size() + 1);
  for (const wait_entry& each : all)
    views.push_back(each.posted);
  views.emplace_back(*tick);
  if (const std::size_t index = must(wait_any(views)); index < all.size())
    return {index, wait_outcome::ended};
  views.pop_back();
  return await_any_slow(all, std::move(views));
}

[[gnu::noinline]] void await_slow(const wait_entry& one) {
  const wait_outcome why = await_any_slow({&one, 1}, {one.posted}).why;
  if (why == wait_outcome::peer_gone)
    fail_peer_gone(one.peer);
  if (why == wait_outcome::ended)
    return;
  // Another thread may have acknowledged the death meanwhile.
  const auto text = interruption_of(one).value_or("a rank has died");
  if (withdraw(one.posted))
    throw mpi_error{MPIX_ERR_PROC_FAILED, text};
}

void await_all_of(request_view posted, const communicator& ranks, const members& needed) {
  const auto ends_within_a_pause = [posted] {
    const auto pause = timer_for(long_pause);
    return must(wait_any(std::array<request_view, 2>{posted, pause})) == 0;
  };
  if (ends_within_a_pause())
    return;
  std::vector<request<void>> departures;
  for (const int each : needed)
    departures.push_back(ranks.until_gone(each));
  std::vector<request_view> views{posted};
  views.insert(views.end(), departures.begin(), departures.end());
  if (must(wait_any(views)) != 0 && !ends_within_a_pause())
    withdraw(posted);
}

std::optional<std::string> interruption_of(const wait_entry& one) {
  if (one.peer != MPI_ANY_SOURCE)
    return {};
  const auto dead = one.failures->check_wildcard().unacknowledged;
  if (!dead)
    return {};
  return fmt::format("rank {} of the job has died, and may have been the sender",
                     one.ranks->job_ranks()[dead->value()].value());
}

void fail_peer_gone(int peer) {
  if (peer == MPI_ANY_SOURCE)
    fail(MPIX_ERR_PROC_FAILED,
         "every possible sender has finalised, died or freed the communicator");
  fail(MPIX_ERR_PROC_FAILED, "rank {} has finalised, or has freed the communicator", peer);
}

} // namespace tutti::detail::mpi
