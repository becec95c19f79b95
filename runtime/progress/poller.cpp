#include "runtime/progress/poller.hpp"

#include "runtime/progress/working_set.hpp"

#include <algorithm>
#include <array>

#include <poll.h>
#include <sys/epoll.h>

namespace tutti::detail {

namespace {

// Reading the clock costs as much as several idle steps, and a system call as much as fifty.
constexpr int steps_between_checks = 256;
constexpr int bulk_steps_between_checks = 8;
constexpr duration descriptor_interval = std::chrono::microseconds{100};
constexpr duration longest_descriptor_interval = std::chrono::milliseconds{20};
constexpr duration sample_interval = std::chrono::microseconds{100};

constexpr duration shortest_refused_interval = descriptor_interval;
constexpr duration longest_refused_interval = std::chrono::milliseconds{20};

constexpr int events_per_step = 64;
constexpr int timers_per_step = 64;

// The kernel's tick takes a few nanoseconds to read, which is cheap enough for all callbacks.
duration last_tick() {
  timespec tick{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &tick);
  return std::chrono::seconds{tick.tv_sec} + duration{tick.tv_nsec};
}

/// A lower bound for the time that has passed on `time` while the kernel's ticks advanced by
/// `ticked`.
duration surely_passed(const clock& time, duration ticked) {
  timespec period{};
  ::clock_getres(CLOCK_MONOTONIC_COARSE, &period);
  const bool is_real = dynamic_cast<const real_clock*>(&time) != nullptr;
  return is_real ? ticked - duration{period.tv_nsec} : duration::zero();
}

} // namespace

watch::watch(poller& owner, unique_fd fd, std::function<void(std::uint32_t)> action)
    : owner_(owner), fd_(std::move(fd)), action_(std::move(action)) {
  ++owner_.watches_;
}

watch::~watch() {
  // Closing is not enough: a forked child may still hold the file open.
  await(0);
  --owner_.watches_;
}

void watch::await(std::uint32_t events) {
  if (events == events_)
    return;
  const bool registered = std::exchange(events_, events) != 0 && !is_linked();
  unlink();
  if (events != 0 && update_epoll(registered ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, events))
    return;
  if (registered)
    update_epoll(EPOLL_CTL_DEL, 0);
  if (events != 0)
    owner_.poll_by_timer(*this);
}

bool watch::update_epoll(int change, std::uint32_t events) {
  epoll_event interest{.events = events, .data = {.ptr = this}};
  return ::epoll_ctl(owner_.descriptor(), change, fd(), &interest) == 0;
}

result<std::unique_ptr<poller>> poller::make(const clock& time) {
  unique_fd epoll{::epoll_create1(EPOLL_CLOEXEC)};
  if (!epoll)
    return os_failure("create the poller");
  return std::unique_ptr<poller>{new poller{time, std::move(epoll)}};
}

poller::poller(const clock& time, unique_fd epoll) : clock_(time), epoll_(std::move(epoll)) {}

// Descriptors and timers come before the sources, since they bring connections, deaths and
// deadlines. The clock is read for them anyway, so these are the steps that get timed.
bool poller::step_with_event_check() {
  const auto start = now();
  bool worked = check_events(start);
  worked |= poll_and_run();
  if (start >= next_sample_ && (worked || has_callbacks())) {
    next_sample_ = start + sample_interval;
    const duration took = now() - start;
    note_step(took);
    if (has_callbacks())
      sampled_ = took;
  }
  return worked;
}

bool poller::check_events(time_point time) {
  check_events_after(steps_between_checks);
  bool worked = false;
  // A thread that comes back from computing mostly waits for a moment only. The system call would
  // be most of that, so it is put off a little, unless it was asked for or is long overdue.
  const bool was_away = time - std::exchange(last_check_, time) > descriptor_interval;
  if (was_away && next_descriptor_check_ != time_point{} &&
      time - last_descriptor_check_ < longest_descriptor_interval)
    next_descriptor_check_ = time + descriptor_interval / 4;
  if (time >= next_descriptor_check_) {
    last_descriptor_check_ = time;
    next_descriptor_check_ = time + descriptor_interval;
    worked = watches_ > 0 && dispatch_events();
  }
  for (int fired = 0; fired < timers_per_step && next_timer() <= time; ++fired) {
    timer& due = *timers_.begin();
    due.stop();
    due.action_();
    run_actors();
    check_events_after(0);
    worked = true;
  }
  return worked;
}

bool poller::dispatch_events() {
  std::array<epoll_event, events_per_step> events;
  const int count = ::epoll_wait(descriptor(), events.data(), events_per_step, 0);
  for (int i = 0; i < count; ++i) {
    auto& watched = *static_cast<watch*>(events[i].data.ptr);
    if (watched.events_ != 0)
      watched.action_(events[i].events);
  }
  if (count == events_per_step)
    check_events_soon();
  return count > 0;
}

void poller::poll_by_timer(watch& refused) {
  refused_.push_back(refused);
  // Restarting the timer for each refused watch could put it off for ever.
  if (std::exchange(refused_interval_, shortest_refused_interval) != shortest_refused_interval ||
      !next_refused_poll_.is_linked())
    start(next_refused_poll_, refused_interval_);
}

// `poll` has the same bits for its events as `epoll`, and needs no room in the kernel.
void poller::poll_refused() {
  while (!refused_.empty() &&
         refused_.front().update_epoll(EPOLL_CTL_ADD, refused_.front().events_))
    refused_.pop_front();
  std::vector<watch*> watches;
  std::vector<pollfd> fds;
  for (watch& each : refused_) {
    watches.push_back(&each);
    fds.push_back({.fd = each.fd(), .events = static_cast<short>(each.events_)});
  }
  const bool any_ready = ::poll(fds.data(), fds.size(), 0) > 0;
  for (std::size_t i = 0; any_ready && i < fds.size(); ++i)
    if (fds[i].revents != 0 && watches[i]->events_ != 0)
      watches[i]->action_(static_cast<std::uint16_t>(fds[i].revents));
  refused_interval_ = any_ready ? shortest_refused_interval
                                : std::min(2 * refused_interval_, longest_refused_interval);
  if (!refused_.empty())
    start(next_refused_poll_, refused_interval_);
}

void poller::run_deferred_tasks() {
  linked_list<deferred_task> due;
  due.swap(deferred_tasks_);
  while (!due.empty()) {
    take_front(due).action();
    run_actors();
  }
  settle(false);
  collect_garbage();
  // A step with a slice of bulk work is long, and deadlines must not wait for hundreds of those.
  if (!deferred_tasks_.empty() && steps_to_check_ > bulk_steps_between_checks)
    check_events_after(bulk_steps_between_checks);
}

void poller::forget(flushable& channel) {
  for (flushable** link = &dirty_; *link != nullptr; link = &(*link)->next_) {
    if (*link == &channel) {
      *link = channel.next_;
      return;
    }
  }
}

void poller::collect_garbage() {
  std::exchange(garbage_, {}).clear();
}

void poller::run_callbacks() {
  linked_list<callback> due;
  due.swap(callbacks_);
  call(due);
}

void poller::run_workers_callbacks() {
  linked_list<callback> due;
  while (!callbacks_.empty() && next_callback_suits_a_worker())
    due.push_back(take_front(callbacks_));
  call(due);
}

void poller::call(linked_list<callback>& due) {
  const auto before = std::exchange(sampled_, std::nullopt);
  const auto start = before ? now() - *before : time_point{};
  const duration tick = last_tick();
  in_callbacks_ = true;
  while (!due.empty())
    take_front(due).call();
  in_callbacks_ = false;
  if (before) [[unlikely]]
    note_step(now() - start);
  else if (const duration ticked = last_tick() - tick; ticked != duration::zero()) [[unlikely]]
    note_step(surely_passed(clock_, ticked));
}

bool poller::arm() {
  if (!deferred_tasks_.empty() || has_callbacks() || !garbage_.empty())
    return false;
  return std::ranges::all_of(sources_, [](source* each) { return each->arm(); });
}

void poller::disarm() {
  for (source* each : sources_)
    each->disarm();
}

void poller::list_working_set(working_set& out) const {
  out.add_range(this, &garbage_ + 1);
  out.add_range(sources_.data(), sources_.data() + sources_.size());
  for (const source* each : sources_)
    each->wants_polling ? each->list_working_set(out) : out.add(each->wants_polling);
}

time_point poller::next_timer() const {
  return timers_.empty() ? time_point::max() : timers_.begin()->due_;
}

void poller::start(timer& started, duration delay) {
  started.stop();
  const auto time = now();
  started.due_ = time + std::clamp(delay, duration::zero(), time_point::max() - time);
  timers_.insert(started);
}

void poller::dispose(std::shared_ptr<void> garbage) {
  garbage_.push_back(std::move(garbage));
}

} // namespace tutti::detail
