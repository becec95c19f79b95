#include "collectives/providers/offload/session.hpp"

#include "runtime/base/forks.hpp"
#include "runtime/base/os.hpp"
#include "runtime/base/signals_blocked.hpp"

#include <fmt/core.h>

#include <thread>

#include <sys/eventfd.h>

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr duration moment = 1ms;

// How long a failed group goes on making progress: a peer that closes its group in good order spins
// until ours has answered.
constexpr duration time_to_linger = 3s;

constexpr duration longest_wait_at_exit = 5s;

/// The sessions that have been closed. The process waits for them as it exits: the library may hold
/// data that peers need, and its own destructors come next.
class closing_sessions {
public:
  static closing_sessions& all() {
    static closing_sessions& only = []() -> closing_sessions& {
      std::atexit([] { all().await(); });
      return *new closing_sessions;
    }();
    return only;
  }

  void begin() {
    const std::lock_guard guard{lock_};
    ++under_way_;
  }

  /// `stranded` is a session whose group cannot be destroyed, or null. It is kept for good.
  void end(std::shared_ptr<void> stranded) {
    const std::lock_guard guard{lock_};
    if (stranded)
      stranded_.push_back(std::move(stranded));
    --under_way_;
    changed_.notify_all();
  }

  bool exiting_within(duration time) {
    std::unique_lock guard{lock_};
    return changed_.wait_for(guard, time, [&] { return exiting_; });
  }

private:
  void await() {
    // A forked child has none of the threads that it would wait for.
    if (generation_ != fork_generation())
      return;
    std::unique_lock guard{lock_};
    exiting_ = true;
    changed_.notify_all();
    changed_.wait_for(guard, longest_wait_at_exit, [&] { return under_way_ == 0; });
  }

  unsigned generation_ = fork_generation();
  std::mutex lock_;
  std::condition_variable changed_;
  int under_way_ = 0;
  bool exiting_ = false;
  std::vector<std::shared_ptr<void>> stranded_;
};

} // namespace

// -- For the poller ------------------------------------------------------------------------------

offload_session::offload_session(offload_params params, const config& values, int wake_fd)
    : params_(params), trial_limit_(values.connect_timeout), wake_fd_(wake_fd) {
  for (workspace& each : memory_)
    each.data = std::make_unique_for_overwrite<std::byte[]>(values.bank_size.value());
}

result<void> offload_session::launch(std::shared_ptr<offload_session> session,
                                     offload_opener open) {
  try {
    const signals_blocked guard;
    std::thread{[session = std::move(session), open = std::move(open)]() mutable {
      ::pthread_setname_np(::pthread_self(), "tutti-offload");
      if (session->run(std::exchange(open, {})))
        session.reset();
      closing_sessions::all().end(std::move(session));
    }}.detach();
    return {};
  } catch (const std::system_error& refused) {
    return thread_failure("start a thread", refused.code().value());
  }
}

std::optional<offload_session::setup_request> offload_session::take_request() {
  const std::lock_guard guard{lock_};
  return std::exchange(request_, {});
}

void offload_session::answer(bytes all) {
  const std::lock_guard guard{lock_};
  answer_ = std::move(all);
  changed_.notify_all();
}

void offload_session::close(bool orderly) {
  const std::lock_guard guard{lock_};
  if (std::exchange(closed_, true))
    return;
  closing_sessions::all().begin();
  orderly_ = orderly;
  changed_.notify_all();
}

// -- The thread ----------------------------------------------------------------------------------

bool offload_session::run(const offload_opener& open) {
  const auto ready = set_up(open);
  make_request(ready
                   ? *ready
                   : setup_request{.what = setup_request::kind::failed, .failure = ready.error()});
  std::unique_lock guard{lock_};
  changed_.wait(guard, [&] { return closed_; });
  guard.unlock();
  if (!used_ || (ready && orderly_)) {
    group_.reset();
    return true;
  }
  for (const auto until = steady_clock::now() + time_to_linger;
       steady_clock::now() < until && !closing_sessions::all().exiting_within(10 * moment);)
    group_->progress();
  return false;
}

offload_result<offload_session::setup_request> offload_session::set_up(const offload_opener& open) {
  auto made = open(params_, *this);
  if (!made)
    return tl::unexpected{made.error()};
  group_ = std::move(*made);
  auto tried = meet();
  for (int team = 0; tried && team < params_.teams; ++team)
    tried = try_out(team).and_then([&] { return meet(); });
  if (!tried)
    return tl::unexpected{tried.error()};
  using enum collective_kind;
  setup_request ready{setup_request::kind::ready};
  for (const auto kind : {allreduce, broadcast, reduce}) {
    const auto layer = group_->layer_for(kind);
    ready.serves[index_of(kind)] = layer.has_value();
    if (layer)
      ready.layers +=
          fmt::format("{}{}: {}", ready.layers.empty() ? "" : "; ", name_of(kind), *layer);
  }
  // A barrier is the allreduce that has just worked.
  ready.serves.set(index_of(barrier));
  return ready;
}

offload_result<void> offload_session::meet() {
  auto state = start({}, {}) ? offload_state::pending : offload_state::failed;
  for (; state == offload_state::pending; state = test())
    group_->progress();
  if (state == offload_state::failed)
    return tl::unexpected{std::string{"the set-up was called off"}};
  return {};
}

// Runs one allreduce, since a library that connects lazily has not yet shown that it works.
offload_result<void> offload_session::try_out(int team) {
  used_ = true;
  std::uint64_t& count = memory_[team].words[0];
  count = 1;
  const auto posted = group_->post({.team = team,
                                    .kind = collective_kind::allreduce,
                                    .data = std::as_writable_bytes(std::span{&count, 1}),
                                    .reducer = reducer_kind::sum,
                                    .type_code = type_code_of<std::uint64_t>(),
                                    .element_size = sizeof count});
  if (!posted)
    return tl::unexpected{posted.error()};
  for (const auto began = steady_clock::now(); steady_clock::now() - began < trial_limit_;) {
    group_->progress();
    const auto done = group_->test(**posted);
    if (!done)
      return tl::unexpected{done.error()};
    if (*done && std::cmp_not_equal(count, params_.ranks))
      return tl::unexpected{
          fmt::format("trial {} gave {} for the sum of {} ones", team, count, params_.ranks)};
    if (*done)
      return {};
    if (closed_within(moment / 10))
      break;
  }
  return tl::unexpected{std::string{"a trial did not end within connect_timeout"}};
}

bool offload_session::make_request(setup_request next) {
  const std::lock_guard guard{lock_};
  if (closed_)
    return false;
  request_ = std::move(next);
  ::eventfd_write(wake_fd_, 1);
  return true;
}

bool offload_session::closed_within(duration time) {
  std::unique_lock guard{lock_};
  return changed_.wait_for(guard, time, [&] { return closed_; });
}

bool offload_session::start(byte_view ours, std::span<std::byte> all) {
  gathered_ = all;
  return make_request({.what = setup_request::kind::allgather, .ours = {ours.begin(), ours.end()}});
}

offload_state offload_session::test() {
  std::unique_lock guard{lock_};
  if (!changed_.wait_for(guard, moment, [&] { return closed_ || answer_; }))
    return offload_state::pending;
  const auto all = std::exchange(answer_, {});
  if (!all || all->size() != gathered_.size())
    return offload_state::failed;
  std::ranges::copy(*all, gathered_.begin());
  return offload_state::done;
}

} // namespace tutti::detail
