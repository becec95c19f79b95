#include "actors/caf/clock.hpp"

#include "actors/caf/compat.hpp"

#if TUTTI_CAF_1
#include <caf/action.hpp>
#else
#include <caf/detail/unique_function.hpp>
#include <caf/group.hpp>
#include <caf/system_messages.hpp>
#endif

#include <condition_variable>
#include <map>
#include <mutex>

namespace tutti::detail {

namespace {

/// Keeps timers in order. Firing or destroying one may run users' code, and so never happens with
/// the mutex held.
template <class Timer>
class timer_list : public clock_loop {
public:
  void run() final {
    std::unique_lock lock{mutex_};
    while (!stopping_) {
      wakes_at_ = timers_.empty() ? time_point::max() : timers_.begin()->first;
      if (wakes_at_ > now()) {
        changed_.wait_until(lock, time_point{wakes_at_});
        continue;
      }
      auto due = take(timers_.begin());
      lock.unlock();
      due.mapped().run();
      due = {};
      lock.lock();
    }
    lock.unlock();
    drop_all();
  }

  void stop() final {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
    changed_.notify_one();
  }

protected:
  using by_time = std::multimap<time_point, Timer>;
  using taken = std::vector<typename by_time::node_type>;

  typename by_time::iterator add(time_point due, Timer added) {
    if (due < wakes_at_) {
      wakes_at_ = due;
      changed_.notify_one();
    }
    return timers_.emplace_hint(timers_.end(), due, std::move(added));
  }

  virtual typename by_time::node_type take(typename by_time::iterator place) {
    return timers_.extract(place);
  }

  void drop_all() {
    taken dropped;
    const std::lock_guard lock{mutex_};
    while (!timers_.empty())
      dropped.push_back(take(timers_.begin()));
  }

  std::mutex mutex_;
  by_time timers_;

private:
  std::condition_variable changed_;
  time_point wakes_at_ = time_point::max();
  bool stopping_ = false;
};

#if TUTTI_CAF_1

/// CAF 1 cancels a timer by marking it, so the marked ones are swept when the list has doubled.
class actors_clock final : public timer_list<caf::action> {
public:
  caf::disposable schedule(time_point due, caf::action what) override {
    taken cancelled;
    const std::lock_guard lock{mutex_};
    if (timers_.size() >= sweep_at_) {
      for (auto next = timers_.begin(); next != timers_.end();)
        if (const auto each = next++; each->second.disposed())
          cancelled.push_back(take(each));
      sweep_at_ = 2 * timers_.size() + least_between_sweeps;
    }
    return add(due, std::move(what))->second.as_disposable();
  }

private:
  static constexpr std::size_t least_between_sweeps = 32;

  std::size_t sweep_at_ = least_between_sweeps;
};

#else

/// What an actor can cancel a timeout by.
struct timeout_key {
  enum class kind : std::uint8_t { ordinary, multiple, request };

  caf::actor_id actor = 0;
  kind what{};
  caf::atom_value type{};
  std::uint64_t number = 0;

  friend auto operator<=>(const timeout_key&, const timeout_key&) = default;
};

struct caf_timer {
  caf::detail::unique_function<void()> run;
  /// Its actor is 0 for a delayed message.
  timeout_key key;
};

class actors_clock final : public timer_list<caf_timer> {
  using enum timeout_key::kind;

public:
  void set_ordinary_timeout(time_point due, caf::abstract_actor* self, caf::atom_value type,
                            std::uint64_t id) override {
    set(due, {timeout_for(self, type, id), {self->id(), ordinary, type}});
  }

  void set_multi_timeout(time_point due, caf::abstract_actor* self, caf::atom_value type,
                         std::uint64_t id) override {
    set(due, {timeout_for(self, type, id), {self->id(), multiple, type, id}});
  }

  void set_request_timeout(time_point due, caf::abstract_actor* self, caf::message_id id) override {
    set(due, {action{[actor = actor_ptr{self->ctrl()}, id] {
                actor->get()->eq_impl(id, actor, nullptr, caf::sec::request_timeout);
              }},
              key_of(self, id)});
  }

  void cancel_ordinary_timeout(caf::abstract_actor* self, caf::atom_value type) override {
    cancel({self->id(), ordinary, type});
  }

  void cancel_request_timeout(caf::abstract_actor* self, caf::message_id id) override {
    cancel(key_of(self, id));
  }

  void cancel_timeouts(caf::abstract_actor* self) override {
    taken cancelled;
    const std::lock_guard lock{mutex_};
    for (auto next = by_key_.lower_bound({self->id()});
         next != by_key_.end() && next->first.actor == self->id();)
      cancelled.push_back(take(next++->second));
  }

  void schedule_message(time_point due, actor_ptr receiver,
                        caf::mailbox_element_ptr contents) override {
    set(due, {action{[receiver = std::move(receiver), contents = std::move(contents)]() mutable {
          receiver->enqueue(std::move(contents), nullptr);
        }}});
  }

  void schedule_message(time_point due, caf::group target, actor_ptr sender,
                        caf::message contents) override {
    set(due, {action{[=] { target->eq_impl(caf::make_message_id(), sender, nullptr, contents); }}});
  }

  void cancel_all() override { drop_all(); }

private:
  using action = decltype(caf_timer::run);

  static action timeout_for(caf::abstract_actor* self, caf::atom_value type, std::uint64_t id) {
    return action{[actor = actor_ptr{self->ctrl()}, type, id] {
      actor->get()->eq_impl(caf::make_message_id(), actor, nullptr, caf::timeout_msg{type, id});
    }};
  }

  static timeout_key key_of(const caf::abstract_actor* self, caf::message_id id) {
    return {self->id(), request, {}, id.request_id().integer_value()};
  }

  /// Replaces the timer that has the same key.
  void set(time_point due, caf_timer added) {
    const timeout_key key = added.key;
    by_time::node_type replaced;
    const std::lock_guard lock{mutex_};
    const auto place = add(due, std::move(added));
    if (key.actor == 0)
      return;
    if (const auto [known, fresh] = by_key_.try_emplace(key, place); !fresh)
      replaced = timers_.extract(std::exchange(known->second, place));
  }

  void cancel(const timeout_key& key) {
    by_time::node_type cancelled;
    const std::lock_guard lock{mutex_};
    if (const auto found = by_key_.extract(key))
      cancelled = timers_.extract(found.mapped());
  }

  by_time::node_type take(by_time::iterator place) override {
    by_key_.erase(place->second.key);
    return timers_.extract(place);
  }

  std::map<timeout_key, by_time::iterator> by_key_;
};

#endif

} // namespace

std::unique_ptr<clock_loop> clock_loop::make() {
  return std::make_unique<actors_clock>();
}

} // namespace tutti::detail
