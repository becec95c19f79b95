#include "has_membarrier.hpp"
#include "runtime/base/pointer_map.hpp"
#include "runtime/progress/driver.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <random>
#include <thread>

#include <sys/epoll.h>
#include <sys/eventfd.h>

using namespace tutti::detail;
using namespace std::chrono_literals;

namespace {

TEST(poller, fires_timers_in_order_and_not_early) {
  manual_clock time;
  const auto loop = poller::make(time).value();
  std::string fired;
  timer late{[&] { fired += 'b'; }};
  timer early{[&] { fired += 'a'; }};
  timer stopped{[&] { fired += 'x'; }};
  loop->start(late, 2s);
  loop->start(early, 1s);
  loop->start(stopped, 1s);
  stopped.stop();
  time.advance(999ms);
  EXPECT_FALSE(loop->step());
  time.advance(2s);
  loop->check_events_soon();
  EXPECT_TRUE(loop->step());
  EXPECT_EQ(fired, "ab");
}

TEST(poller, a_step_ends_although_work_never_does) {
  const manual_clock time;
  const auto loop = poller::make(time).value();
  int slices = 0;
  deferred_task endless{[&] {
    ++slices;
    loop->defer(endless);
  }};
  loop->defer(endless);
  loop->step();
  loop->step();
  EXPECT_EQ(slices, 2);
  EXPECT_FALSE(loop->arm());
}

struct driven {
  explicit driven(idle_policy idle = {}) : threads(driver::make(*loop, idle).value()) {}

  real_clock time;
  std::unique_ptr<poller> loop = poller::make(time).value();
  std::unique_ptr<driver> threads;
};

// Each command is put off to a step, so only a thread that really drives can finish it. There is no
// progress thread and no spinning, which would hide a lost wake-up.
TEST(driver, loses_no_wake_up_among_many_waiters) {
  driven rig;
  int total = 0;
  struct job {
    poller& loop;
    int& total;
    std::atomic<bool> done{false};
    deferred_task work{[this] {
      ++total;
      done = true;
    }};
  };
  constexpr int rounds = 3000;
  std::deque<job> jobs;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 6; ++i) {
    threads.emplace_back([&rig, &mine = jobs.emplace_back(*rig.loop, total)] {
      for (int round = 0; round < rounds; ++round) {
        mine.done = false;
        const auto put_off = [](void* it) {
          static_cast<job*>(it)->loop.defer(static_cast<job*>(it)->work);
        };
        rig.threads->submit({put_off, &mine});
        rig.threads->wait_until([&] { return mine.done.load(); });
      }
    });
  }
  threads.clear();
  EXPECT_EQ(total, 6 * rounds);
}

TEST(driver, biases_its_lock_towards_a_busy_thread_and_still_runs_the_commands_of_others) {
  if (!has_membarrier())
    GTEST_SKIP() << "membarrier is refused here";
  driven rig;
  ASSERT_OK(rig.threads->start_progress_thread());
  std::uint64_t total = 0;
  const command add_one{[](void* sum) { ++*static_cast<std::uint64_t*>(sum); }, &total};
  std::uint64_t posted = 0;
  const auto limit = std::chrono::steady_clock::now() + 20s;
  for (int round = 0; round < 3; ++round, ++posted) {
    while (!rig.threads->is_biased()) {
      ASSERT_LT(std::chrono::steady_clock::now(), limit);
      for (int i = 0; i < 1000; ++i, ++posted)
        rig.threads->submit(add_one);
      rig.threads->try_step();
    }
    std::jthread{[&] { rig.threads->submit(add_one); }}.join();
  }
  rig.threads->retire();
  EXPECT_EQ(total, posted);
}

TEST(driver, lets_a_thread_that_only_posts_take_steps_but_run_no_callback) {
  driven rig;
  ASSERT_OK(rig.threads->start_progress_thread());
  struct : callback {
    void call() noexcept override { called_by = std::this_thread::get_id(); }
    std::atomic<std::thread::id> called_by;
  } code;
  struct job {
    poller& loop;
    callback& code;
    std::thread::id poster = std::this_thread::get_id();
    deferred_task work{[this] {
      if (std::this_thread::get_id() == poster)
        loop.call_later(code);
    }};
  } mine{*rig.loop, code};
  const auto put_off = [](void* it) {
    static_cast<job*>(it)->loop.defer(static_cast<job*>(it)->work);
  };
  const auto limit = std::chrono::steady_clock::now() + 20s;
  while (code.called_by.load() == std::thread::id{} && std::chrono::steady_clock::now() < limit)
    for (int i = 0; i < 1000; ++i)
      rig.threads->submit({put_off, &mine});
  const std::thread::id caller = code.called_by;
  rig.threads->retire();
  EXPECT_NE(caller, std::thread::id{}) << "no post has taken a step";
  EXPECT_NE(caller, mine.poster);
}

TEST(driver, steps_within_a_post_only_until_a_callback_is_due_and_leaves_that_to_a_wait) {
  driven rig;
  struct : callback {
    void call() noexcept override { called = true; }
    bool called = false;
  } code;
  deferred_task work{[&] { rig.loop->call_later(code); }};
  rig.threads->run_quietly_if_free([&] {
    rig.loop->defer(work);
    EXPECT_TRUE(rig.threads->step_within_post());
    EXPECT_FALSE(rig.threads->step_within_post());
    return false;
  });
  EXPECT_TRUE(rig.loop->has_callbacks());
  rig.threads->wait_until([&] { return code.called; });
}

TEST(driver, the_progress_thread_takes_over_after_a_wait_and_wakes_for_a_descriptor) {
  driven rig;
  std::atomic<int> wakeups = 0;
  std::thread::id served_by;
  watch wakeup_fd{*rig.loop, unique_fd{::eventfd(0, 0)}, [&](std::uint32_t) {
                    eventfd_t count = 0;
                    ::eventfd_read(wakeup_fd.fd(), &count);
                    served_by = std::this_thread::get_id();
                    ++wakeups;
                    wakeups.notify_all();
                  }};
  wakeup_fd.await(EPOLLIN);
  ASSERT_TRUE(rig.threads->start_progress_thread());
  for (int round = 0; round < 40; round += 2) {
    ::eventfd_write(wakeup_fd.fd(), 1);
    rig.threads->wait_until([&] { return wakeups == round + 1; });
    ::eventfd_write(wakeup_fd.fd(), 1);
    wakeups.wait(round + 1);
    EXPECT_NE(served_by, std::this_thread::get_id());
  }
  rig.threads->retire();
}

TEST(driver, arms_nothing_while_the_application_may_only_be_computing) {
  struct counting final : source {
    bool poll() override {
      ++polls;
      return false;
    }
    bool arm() override {
      polls_until_armed = polls.load();
      polls_until_armed.notify_all();
      return true;
    }
    std::atomic<int> polls = 0;
    std::atomic<int> polls_until_armed = 0;
  } peer;
  const real_clock time;
  const auto loop = poller::make(time).value();
  loop->add(peer);
  // A timer that fires meanwhile changes nothing.
  timer heartbeat{[] {}};
  const auto threads = driver::make(*loop, {}).value();
  ASSERT_TRUE(threads->start_progress_thread());
  peer.polls_until_armed.wait(0);
  int before = 0;
  threads->wait_until([&] {
    // A waiter that is done before it gets the progress lock does not count as polling.
    if (!threads->has_waiter())
      return false;
    peer.polls_until_armed = before = peer.polls;
    loop->start(heartbeat, 4ms);
    return true;
  });
  peer.polls_until_armed.wait(before);
  // It steps for 16 ms, at intervals that grow from 1 ms.
  EXPECT_GE(peer.polls_until_armed - before, 10);
  threads->retire();
}

TEST(a_working_set, is_listed_while_the_program_is_away_and_fetched_once_after_a_wait) {
  driven rig;
  working_set& hot = rig.threads->message_working_set();
  const auto wait = [&] { rig.threads->wait_until([&] { return rig.threads->has_waiter(); }); };
  wait();
  EXPECT_FALSE(hot.fetch_all());
  std::atomic<bool> listed = false;
  rig.threads->on_listing([&](working_set& out) {
    // More than it has room for, and stale by the time that it is fetched.
    for (const auto& each : std::vector<std::array<char, 5000>>(100))
      out.add(each);
    out.end_part_for_sending();
    listed = true;
    listed.notify_all();
  });
  ASSERT_TRUE(rig.threads->start_progress_thread());
  wait();
  listed.wait(false);
  rig.threads->retire();
  wait();
  EXPECT_TRUE(hot.fetch_for_sending());
  EXPECT_FALSE(hot.fetch_for_sending());
  EXPECT_TRUE(hot.fetch_all());
  EXPECT_FALSE(hot.fetch_all());
}

TEST(pointer_map, agrees_with_std_map) {
  std::mt19937 random{1};
  std::array<int, 500> values{};
  pointer_map<std::uint64_t, int> ours;
  std::map<std::uint64_t, int*> model;
  for (int i = 0; i < 50'000; ++i) {
    const auto index = random() % values.size();
    const std::uint64_t key = index * index << index % 40;
    int* const expected = model.contains(key) ? model[key] : nullptr;
    ASSERT_EQ(ours.find(key), expected);
    if (random() % 2 == 0) {
      ASSERT_EQ(ours.try_insert(key, &values[index]), expected);
      model.emplace(key, &values[index]);
    } else {
      ASSERT_EQ(ours.take(key), expected);
      model.erase(key);
    }
    ASSERT_EQ(ours.size(), model.size());
  }
}

// Without mixing, these keys would share one bucket, and the table would grow without end.
TEST(pointer_map, takes_keys_that_differ_in_high_bits_only_and_repeats_its_order) {
  std::vector<int> values(20'000);
  std::array<pointer_map<std::uint64_t, int>, 2> maps;
  for (auto& map : maps)
    for (std::uint64_t i = 0; i < values.size(); ++i)
      ASSERT_EQ(map.try_insert(i << 48, &values[i]), nullptr);
  EXPECT_EQ(maps[0].values(), maps[1].values());
  maps[0].replace(0, &values[1]);
  EXPECT_EQ(maps[0].find(0), &values[1]);
}

} // namespace
