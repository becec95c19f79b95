// A poller goes on while users' code holds up the thread that had it.

#include "runtime/progress/driver.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <future>
#include <thread>

using namespace tutti::detail;
using namespace std::chrono_literals;

namespace {

void await(const std::atomic<int>& counter, int least) {
  for (int seen = counter; seen < least; seen = counter)
    counter.wait(seen);
}

/// A poller with a periodic timer, like that of the heartbeats.
struct ticking_poller {
  ticking_poller() { loop->start(tick, 0s); }

  /// Runs `work` with the progress lock.
  void post(std::function<void()> work) const {
    const auto run = [](void* subject) {
      const std::unique_ptr<std::function<void()>> owned{
          static_cast<std::function<void()>*>(subject)};
      (*owned)();
    };
    threads->submit({run, new std::function{std::move(work)}});
  }

  /// Queues `code` as users' code. It needs the progress lock.
  void queue(std::function<void()> code) const {
    struct once final : callback {
      void call() noexcept override {
        const std::unique_ptr<once> self{this};
        const user_code scope{"the test"};
        code();
      }
      std::function<void()> code;
    };
    auto* made = new once;
    made->code = std::move(code);
    loop->call_later(*made);
  }

  void call_back(std::function<void()> code) const {
    post([this, code = std::move(code)] { queue(code); });
  }

  void await_ticks(int count) const { await(ticks, ticks + count); }

  real_clock time;
  std::unique_ptr<poller> loop = poller::make(time).value();
  std::atomic<int> ticks = 0;
  timer tick{[this] {
    ++ticks;
    ticks.notify_all();
    loop->start(tick, 2ms);
  }};
  std::unique_ptr<driver> threads = driver::make(*loop, {}).value();
};

void start_threads(std::vector<driver*> drivers) {
  ASSERT_TRUE(driver::start_standby_thread(drivers));
  for (driver* each : drivers)
    ASSERT_TRUE(each->start_progress_thread());
}

TEST(standby, polls_while_a_waiter_or_a_tester_is_held_up_and_keeps_callbacks_in_order) {
  for (const bool waits : {true, false}) {
    ticking_poller rig;
    // Without the progress thread, it is this one that runs the callbacks.
    ASSERT_TRUE(driver::start_standby_thread(std::vector{rig.threads.get()}));
    std::string order;
    int reports = 0;
    rig.threads->on_slow_code([&](const char*, duration) { ++reports; });
    std::atomic<bool> over = false;
    rig.call_back([&] {
      order += '(';
      rig.await_ticks(3);
      rig.call_back([&] {
        order += 'c';
        over = true;
      });
      rig.await_ticks(3);
      order += ')';
    });
    rig.call_back([&] { order += 'b'; });
    if (waits)
      rig.threads->wait_until([&] { return over.load(); });
    while (!over)
      rig.threads->try_step();
    rig.threads->retire();
    EXPECT_EQ(order, "()bc");
    EXPECT_GE(reports, 1);
  }
}

TEST(standby, serves_several_progress_threads_that_are_held_up_at_once_and_ends_waits_meanwhile) {
  std::array<ticking_poller, 3> rigs;
  start_threads({rigs[0].threads.get(), rigs[1].threads.get(), rigs[2].threads.get()});
  std::atomic<int> held_up = 0;
  std::promise<void> release;
  const auto released = release.get_future().share();
  for (auto& rig : rigs)
    rig.call_back([&held_up, released] {
      ++held_up;
      held_up.notify_all();
      released.wait();
    });
  await(held_up, 3);
  for (auto& rig : rigs) {
    const int enough = rig.ticks + 5;
    rig.threads->wait_until([&] { return rig.ticks >= enough; });
  }
  release.set_value();
  for (auto& rig : rigs) {
    rig.await_ticks(5);
    rig.threads->retire();
  }
}

TEST(standby, polls_during_a_long_round_of_short_callbacks) {
  ticking_poller rig;
  start_threads({rig.threads.get()});
  std::promise<bool> has_ticked;
  int enough = 0;
  rig.post([&] {
    enough = rig.ticks + 3;
    for (int i = 0; i < 10'000; ++i)
      rig.queue([&] {
        if (rig.ticks < enough)
          std::this_thread::sleep_for(2ms);
      });
    rig.queue([&] { has_ticked.set_value(rig.ticks >= enough); });
  });
  EXPECT_TRUE(has_ticked.get_future().get());
  rig.threads->retire();
}

// The totals are plain integers, so TSan sees any two threads that have the poller at once.
TEST(standby, loses_nothing_among_posters_waiters_and_slow_callbacks) {
  ticking_poller rig;
  start_threads({rig.threads.get()});
  constexpr int rounds = 300;
  int commands = 0;
  int callbacks = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      for (int round = 0; round < rounds; ++round) {
        std::atomic<bool> done = false;
        rig.call_back([&] {
          ++callbacks;
          rig.post([&] { ++commands; });
          if (round % 50 == 10 * i)
            rig.await_ticks(2);
          rig.post([&] {
            ++commands;
            done = true;
          });
        });
        if (i % 2 == 0)
          rig.threads->wait_until([&] { return done.load(); });
        for (; !done; std::this_thread::yield())
          rig.threads->try_step();
      }
    });
  }
  threads.clear();
  rig.threads->retire();
  EXPECT_EQ(callbacks, 4 * rounds);
  EXPECT_EQ(commands, 2 * 4 * rounds);
}

} // namespace
