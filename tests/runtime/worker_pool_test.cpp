// The workers that run ordinary actors, with plain functions as their jobs.

#include "runtime/progress/driver.hpp"
#include "runtime/progress/worker_pool.hpp"

#include <gtest/gtest.h>

#include <future>
#include <latch>
#include <random>
#include <semaphore>

namespace tutti::detail::worker_pool_test {
namespace {

using namespace std::chrono_literals;

class running_pool final : worker_pool::host {
public:
  explicit running_pool(std::size_t workers) { EXPECT_EQ(pool->start(workers), 0); }
  running_pool(const running_pool&) = delete;
  ~running_pool() {
    pool->stop();
    while (worker_pool::job left = pool->take_leftover())
      delete static_cast<task*>(left);
  }

  /// `turn` runs until it returns false.
  void repeat(std::function<bool()> turn) const { pool->schedule(new task{std::move(turn)}); }

  void once(std::function<void()> turn) const {
    repeat([turn = std::move(turn)] { return turn(), false; });
  }

  /// Makes a worker expect short turns, so that it keeps the jobs that it makes. Then runs `last`.
  void after_short_turns(std::function<void()> last) const {
    repeat(
        [last = std::move(last), left = 200]() mutable { return --left > 0 || (last(), false); });
  }

  std::atomic<int> threads = 0;
  const std::shared_ptr<worker_pool> pool =
      std::make_shared<worker_pool>(static_cast<host&>(*this));

private:
  using task = std::function<bool()>;

  bool run(worker_pool::job next) override {
    auto* const turn = static_cast<task*>(next);
    if ((*turn)())
      return true;
    delete turn;
    return false;
  }

  std::thread start_worker(std::function<void()> body) override {
    ++threads;
    return std::thread{std::move(body)};
  }
};

TEST(a_worker_pool, runs_each_job_once_on_no_more_threads_than_it_may) {
  constexpr int jobs = 3000;
  std::vector<int> runs(2 * jobs);
  std::latch ended{2 * jobs};
  const running_pool workers{3};
  const auto post = [&](int first) {
    for (int i = first; i < jobs; i += 2)
      workers.once([&, i] {
        ++runs[i];
        workers.once([&, i] { ++runs[jobs + i], ended.count_down(); });
        ended.count_down();
      });
  };
  const std::jthread other{post, 0};
  post(1);
  ended.wait();
  EXPECT_EQ(runs, std::vector(2 * jobs, 1));
  EXPECT_LE(workers.threads, 3);
}

TEST(a_worker_pool, starts_one_thread_until_it_needs_more) {
  std::latch ran{1};
  const running_pool workers{192};
  workers.once([&] { ran.count_down(); });
  ran.wait();
  EXPECT_EQ(workers.threads, 1);
}

TEST(a_worker_pool, frees_the_jobs_behind_a_turn_that_blocks_until_all_workers_are_busy) {
  std::latch all_running{8 + 1};
  const running_pool workers{8};
  workers.after_short_turns([&] {
    for (int i = 1; i < 8; ++i)
      workers.once([&] { all_running.arrive_and_wait(); });
    all_running.arrive_and_wait();
  });
  all_running.arrive_and_wait();
  EXPECT_EQ(workers.threads, 8);
}

TEST(a_worker_pool, spreads_short_turns_that_never_end_over_its_workers) {
  std::atomic<int> running = 0;
  std::atomic<int> overlaps = 0;
  std::latch ended{4};
  const running_pool workers{2};
  const auto busy = [&] {
    overlaps += ++running > 1 ? 1 : 0;
    for (const auto end = real_clock{}.now() + 10us; real_clock{}.now() < end;) {
    }
    --running;
    return overlaps < 100 || (ended.count_down(), false);
  };
  workers.after_short_turns([&] {
    for (int i = 0; i < 4; ++i)
      workers.repeat(busy);
  });
  ended.wait();
  EXPECT_EQ(workers.threads, 2);
}

TEST(a_worker_pool, lets_no_chain_of_jobs_starve_another_or_hold_up_its_stop) {
  std::latch others_ran{2};
  std::function<void()> endless;
  const running_pool workers{1};
  endless = [&] { workers.once(endless); };
  workers.once([&] {
    workers.once([&] { others_ran.count_down(); });
    endless();
  });
  workers.once([&] { others_ran.count_down(); });
  others_ran.wait();
}

/// A poller whose callbacks stand for the arrival of messages.
struct polled_pool {
  polled_pool() {
    EXPECT_TRUE(threads->start_progress_thread());
    EXPECT_TRUE(threads->lend_polling_to(workers.pool));
  }

  /// Has a callback make a job, which is told whether it runs on the callback's thread.
  void arrive(std::function<void(bool)> handler) const {
    struct arrival final : callback {
      void call() noexcept override {
        at->workers.once([handler = handler, finder = std::this_thread::get_id()] {
          handler(finder == std::this_thread::get_id());
        });
        delete this;
      }
      const polled_pool* at = nullptr;
      std::function<void(bool)> handler;
    };
    auto* made = new arrival;
    made->at = this;
    made->handler = std::move(handler);
    threads->submit({[](void* subject) {
                       auto& next = *static_cast<arrival*>(subject);
                       next.at->loop->call_later(next);
                     },
                     made});
  }

  /// Lets messages arrive until fifty in a row have run where they were found, and then runs `last`
  /// in such a turn.
  void once_workers_poll(std::function<void()> last, int streak = 0) const {
    arrive([this, last = std::move(last), streak](bool same_thread) {
      streak == 50 && same_thread ? last() : once_workers_poll(last, same_thread ? streak + 1 : 0);
    });
  }

  /// The driver checks its waiters' conditions after each command.
  void finish_waits() {
    threads->submit({[](void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; }, &finished});
  }

  void wait_until_finished() const {
    threads->wait_until([this] { return finished.load(); });
  }

  real_clock time;
  std::atomic<bool> finished = false;
  std::unique_ptr<poller> loop = poller::make(time).value();
  std::unique_ptr<driver> threads = driver::make(*loop, {.spin = 100us}).value();
  running_pool workers{4};
};

TEST(a_polling_worker, takes_over_from_a_thread_that_waits_and_wakes_that_at_the_end) {
  polled_pool node;
  std::latch waiting{1};
  const std::jthread starter{[&] {
    waiting.wait();
    node.once_workers_poll([&] {
      // The waiter parks a moment after it has let go of the polling.
      while (!node.threads->has_waiter())
        std::this_thread::yield();
      node.finish_waits();
    });
  }};
  std::once_flag told;
  node.threads->wait_until([&] {
    std::call_once(told, [&] { waiting.count_down(); });
    return node.finished.load();
  });
  EXPECT_TRUE(node.finished);
}

TEST(a_polling_worker, is_replaced_while_it_blocks_and_so_is_every_other) {
  std::latch all_blocked{4 + 1};
  std::function<void(int)> block;
  polled_pool node;
  block = [&](int left) {
    if (left > 1)
      node.arrive([&, left](bool) { block(left - 1); });
    else
      node.finish_waits();
    all_blocked.arrive_and_wait();
  };
  node.once_workers_poll([&] { block(4); });
  node.wait_until_finished();
  std::promise<void> fired;
  timer alarm{[&] { fired.set_value(); }};
  std::pair subject{node.loop.get(), &alarm};
  node.threads->submit({[](void* given) {
                          const auto [loop, due] = *static_cast<decltype(subject)*>(given);
                          loop->start(*due, 1ms);
                        },
                        &subject});
  fired.get_future().wait();
  all_blocked.arrive_and_wait();
  node.threads->retire();
}

TEST(a_polling_worker, loses_no_wake_up_to_an_application_that_comes_and_goes) {
  std::counting_semaphore<> handled{0};
  polled_pool node;
  std::mt19937 random{18};
  for (int round = 0; round < 3000; ++round) {
    const auto busy = std::chrono::microseconds{random() % 16 == 0 ? 400 : 0};
    const auto choice = random() % 8;
    node.finished = false;
    node.arrive([&, busy, choice](bool) {
      for (const auto start = node.time.now(); node.time.now() - start < busy;) {
      }
      if (choice == 0)
        node.finish_waits();
      handled.release();
    });
    if (choice == 0)
      node.wait_until_finished();
    else if (choice == 1)
      node.threads->try_step();
    ASSERT_TRUE(handled.try_acquire_for(30s)) << "round " << round;
  }
}

TEST(an_adaptive_idler, does_not_spin_after_a_long_gap_and_rarely_once_spins_are_in_vain) {
  adaptive_idler idle{{.spin = 500us}};
  const auto spins_in_gap = [&] {
    const bool spins = idle.linger();
    while (idle.linger()) {
    }
    return spins;
  };
  for (int i = 0; i < 10; ++i) {
    EXPECT_FALSE(spins_in_gap());
    // This is the light load, and no wait for an event.
    std::this_thread::sleep_for(1ms);
    idle.reset();
  }
  int spins = 0;
  for (int i = 0; i < 1000; ++i) {
    spins += spins_in_gap() ? 1 : 0;
    idle.reset();
  }
  EXPECT_GT(spins, 0);
  EXPECT_LT(spins, 30);
}

} // namespace
} // namespace tutti::detail::worker_pool_test
