#include "apps/mpi/core/waiting.hpp"

namespace tutti::detail::mpi {

namespace {

using cause = awakening::cause;

constexpr std::chrono::milliseconds time_between_ticks{100};

// For what takes new connections, or may pass a message on its way.
constexpr std::chrono::milliseconds long_pause{500};

/// A request that only its deadline ends.
request<void> timer_for(std::chrono::milliseconds time) {
  return comm_of(MPI_COMM_SELF).ranks.until_gone(0, within(time));
}

/// All waits share a timer, since one for each would cost more than a small message.
struct ticker {
  const std::shared_ptr<const request<void>>& current() {
    if (!next || next->ended()) [[unlikely]]
      next = std::make_shared<request<void>>(timer_for(time_between_ticks));
    return next;
  }

  std::shared_ptr<const request<void>> current_for_any_thread() {
    const std::scoped_lock lock{guard};
    return current();
  }

  const bool shared = is_multithreaded();
  std::mutex guard;
  std::shared_ptr<const request<void>> next;
};

/// Returns false if the request has ended in another way.
bool withdraw(request_view posted) {
  posted.cancel();
  const auto outcome = wait_all(std::array{posted});
  return !outcome && outcome.error().code() == errc::cancelled;
}

bool can_be_deserted(const awaited& one) {
  // Another thread may yet send what a wildcard waits for.
  if (one.partner == MPI_ANY_SOURCE)
    return one.ranks->remote_size() != 0 || !is_multithreaded();
  return one.partner != MPI_PROC_NULL;
}

/// Finds out whether the partners of all requests have gone, one request after the other.
class desertion_watch {
public:
  explicit desertion_watch(std::span<const awaited> all) : rest_(all) {
    if (std::ranges::all_of(all, can_be_deserted))
      ask();
  }

  /// Empty if they will never all have gone.
  const request<void>& next_step() const { return step_; }

  /// For when that has ended. Returns whether all have gone.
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
    const awaited& first = rest_.front();
    const bool wildcard = first.partner == MPI_ANY_SOURCE;
    pausing_ = wildcard && !std::exchange(has_paused_, true);
    step_ = pausing_
                ? timer_for(long_pause)
                : first.ranks->until_gone(wildcard ? any_source : source_filter{first.partner});
  }

  std::span<const awaited> rest_;
  request<void> step_;
  bool pausing_ = false;
  bool has_paused_ = false;
};

/// `views` has the requests of `all`.
awakening await_any_at_length(std::span<const awaited> all, std::vector<request_view> views) {
  for (desertion_watch watch{all};; views.resize(all.size(), views.front())) {
    std::vector<std::shared_ptr<const request<failure_log::ranks>>> deaths;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (all[i].partner != MPI_ANY_SOURCE)
        continue;
      auto [unacknowledged, next_death] = all[i].failures->look_ahead();
      if (unacknowledged && !all[i].posted.test())
        return {i, cause::interrupted};
      if (next_death && std::ranges::count(deaths, next_death) == 0)
        views.emplace_back(*deaths.emplace_back(std::move(next_death)));
    }
    views.emplace_back(watch.next_step());
    const std::size_t index = must(wait_any(views));
    if (index < all.size())
      return {index, cause::ended};
    if (index + 1 == views.size() && watch.advance())
      return {0, withdraw(all.front().posted) ? cause::deserted : cause::ended};
  }
}

} // namespace

[[gnu::noinline]] bool ends_soon(request_view posted) {
  auto& ticks = lasting<ticker>();
  if (ticks.shared) [[unlikely]]
    return must(wait_any(std::array<request_view, 2>{posted, *ticks.current_for_any_thread()})) ==
           0;
  const std::array both{request_access::base(posted), request_access::base(*ticks.current())};
  return must(request_base::wait_any(both)) == 0;
}

awakening await_any(std::span<const awaited> all) {
  const auto tick = lasting<ticker>().current_for_any_thread();
  std::vector<request_view> views;
  views.reserve(all.size() + 1);
  for (const awaited& each : all)
    views.push_back(each.posted);
  views.emplace_back(*tick);
  if (const std::size_t index = must(wait_any(views)); index < all.size())
    return {index, cause::ended};
  views.pop_back();
  return await_any_at_length(all, std::move(views));
}

[[gnu::noinline]] void await_at_length(const awaited& one) {
  const cause why = await_any_at_length({&one, 1}, {one.posted}).why;
  if (why == cause::deserted)
    fail_deserted(one.partner);
  if (why == cause::ended)
    return;
  // Another thread may have acknowledged the death meanwhile.
  const auto text = interruption_of(one).value_or("a rank has died");
  if (withdraw(one.posted))
    throw problem{MPIX_ERR_PROC_FAILED, text};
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

std::optional<std::string> interruption_of(const awaited& one) {
  if (one.partner != MPI_ANY_SOURCE)
    return {};
  const auto dead = one.failures->look_ahead().unacknowledged;
  if (!dead)
    return {};
  return fmt::format("rank {} of the job has died, and may have been the sender",
                     one.ranks->job_ranks()[dead->value()].value());
}

void fail_deserted(int partner) {
  if (partner == MPI_ANY_SOURCE)
    fail(MPIX_ERR_PROC_FAILED,
         "every possible sender has finalised, died or freed the communicator");
  fail(MPIX_ERR_PROC_FAILED, "rank {} has finalised, or has freed the communicator", partner);
}

} // namespace tutti::detail::mpi
