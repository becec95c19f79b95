// Where and when ordinary actors run.

#include "embedding/event_loop.hpp"
#include "remote/test_rank.hpp"
#include "remote/witness.hpp"

#include <future>
#include <latch>
#include <semaphore>

namespace tutti::test::scheduling_test {
namespace {

using adjustment = std::function<void(caf::actor_system_config&)>;

struct scheduling : between_processes {};

INSTANTIATE_TEST_SUITE_P(, scheduling, testing::ValuesIn(scheduling::routes()),
                         scheduling::name_of);

caf::behavior tell_if_found_here() {
  return {[](const witness& given) { return given.loaded_by == std::this_thread::get_id(); }};
}

adjustment with_witness(const adjustment& more = {}) {
  return [more](caf::actor_system_config& config) {
    prepare<caf::id_block::witness>(config);
    EXPECT_FALSE(config.parse(std::vector<std::string>{})) << "parsing must not choose a scheduler";
    config.add_actor_type("witness", tell_if_found_here);
    if (more)
      more(config);
  };
}

/// Asks until so many messages in a row have run on the thread that found them.
void ask_until_found_here(test_rank& at, const caf::actor& remote, int wanted) {
  const auto limit = std::chrono::steady_clock::now() + reply_timeout;
  for (int streak = 0; streak < wanted; streak = at.ask<bool>(remote, witness{}) ? streak + 1 : 0)
    ASSERT_LT(std::chrono::steady_clock::now(), limit);
}

std::uint64_t steps_of(const node& self) {
  const auto all = self.counters().wait().value();
  return std::ranges::find(all, "poller", &counter_set::part)->values.at("steps");
}

// Rank 1's main thread waits for a message all the while.
TEST_P(scheduling, an_ordinary_actor_runs_on_the_thread_that_found_its_message) {
  drive_from_rank_0(
      ranks(2),
      [](test_rank& at) {
        ask_until_found_here(at, at.node.spawn(1, "witness", {}).wait().value(), 50);
      },
      with_witness());
}

TEST(then_in_an_actor, goes_on_in_the_thread_that_ended_the_request) {
  const test_rank at;
  static std::thread::id finder;
  at.node.set_handler(handler_id{1}, [](rank, auto) { finder = std::this_thread::get_id(); });
  std::promise<void> reached;
  std::function<void(caf::event_based_actor*, int)> send = [&](auto* self, int streak) {
    if (streak == 50)
      return reached.set_value();
    at.node.send_active(0, handler_id{1}, std::vector{0})
        .then(
            self,
            [&, self, streak](auto&) {
              send(self, finder == std::this_thread::get_id() ? streak + 1 : 0);
            },
            [](const error& why) { ADD_FAILURE() << why; });
  };
  const auto sender = at.node.system().spawn([&](caf::event_based_actor* self) { send(self, 0); });
  EXPECT_EQ(reached.get_future().wait_for(reply_timeout), std::future_status::ready);
  const caf::scoped_actor waiter{at.node.system()};
  waiter->wait_for(sender);
}

TEST(an_ordinary_actor, may_block_for_20_seconds_while_its_node_goes_on) {
  static std::atomic<bool> blocks = false;
  const auto sleeper = []() -> caf::behavior {
    return {[](const witness& given) { return given.loaded_by == std::this_thread::get_id(); },
            [](caf::idle_atom) {
              blocks = true;
              std::this_thread::sleep_for(20s);
              blocks = false;
              return true;
            }};
  };
  const auto observer = []() -> caf::behavior {
    return {[](caf::get_atom) { return blocks.load(); }};
  };
  drive_from_rank_0(
      {.ranks = 2, .variables = {{"TUTTI_TRANSPORTS", "tcp"}}},
      [](test_rank& at) {
        const auto slow = at.node.spawn(1, "sleeper", {}).wait().value();
        const auto other = at.node.spawn(1, "observer", {}).wait().value();
        ask_until_found_here(at, slow, 50);
        const auto start = std::chrono::steady_clock::now();
        const caf::scoped_actor patient{at.system};
        patient->send(slow, caf::idle_atom_v);
        while (!at.ask<bool>(other, caf::get_atom_v)) {
        }
        // Nothing but heartbeats passes for longer than a silent process would last.
        EXPECT_FAILS(at.world.receive(1, tag{}, bytes{}, within(15s)).wait(), errc::timed_out);
        EXPECT_TRUE(at.ask<bool>(other, caf::get_atom_v));
        EXPECT_GT(at.node.lease_left(), 0s);
        patient->receive([](bool woken) { EXPECT_TRUE(woken); });
        EXPECT_GE(std::chrono::steady_clock::now() - start, 20s);
        EXPECT_EQ(at.node.members().size(), 2U);
      },
      with_witness([&](caf::actor_system_config& config) {
        config.add_actor_type("sleeper", sleeper);
        config.add_actor_type("observer", observer);
      }));
}

TEST(an_ordinary_actor, is_one_of_as_many_that_are_busy_at_once_as_there_are_workers) {
  constexpr int workers = 4;
  static std::latch all_busy{workers};
  const auto gatherer = []() -> caf::behavior {
    return {[](const witness& given) { return given.loaded_by == std::this_thread::get_id(); },
            [](caf::join_atom) { return all_busy.arrive_and_wait(), true; }};
  };
  drive_from_rank_0(
      {.ranks = 2},
      [](test_rank& at) {
        std::vector<caf::actor> all(workers);
        for (caf::actor& each : all)
          each = at.node.spawn(1, "gatherer", {}).wait().value();
        ask_until_found_here(at, all.front(), 50);
        for (const caf::actor& each : all)
          at.self->send(each, caf::join_atom_v);
        for (int i = 0; i < workers; ++i)
          EXPECT_TRUE(at.next<bool>());
      },
      with_witness(
          [&](caf::actor_system_config& config) { config.add_actor_type("gatherer", gatherer); }));
}

TEST(an_ordinary_actor, sleeps_between_the_requests_of_a_light_load) {
  run_processes({.ranks = 2}, [] {
    test_rank at;
    // The bursts that begin and end a round may rightly bring a few spins, so a round is long.
    constexpr int requests = 200;
    // Connecting takes steps too, and a busy machine bunches requests. So the best round counts.
    auto fewest_steps = UINT64_MAX;
    for (const std::string round : {"1", "2", "3"}) {
      if (at.node.rank() == 1) {
        const auto before = steps_of(at.node);
        const auto served = at.system.spawn<test_actor>();
        EXPECT_OK(at.node.publish(round, served));
        at.self->wait_for(served);
        fewest_steps = std::min(fewest_steps, steps_of(at.node) - before);
        continue;
      }
      const auto served = at.node.lookup(1, round).wait().value();
      for (int i = 0; i < requests; ++i, std::this_thread::sleep_for(2ms))
        EXPECT_EQ(at.ask<int>(served, caf::add_atom_v, i, 1), i + 1);
      at.self->send_exit(served, caf::exit_reason::user_shutdown);
    }
    // One spin is hundreds of steps or more, and tens in a build with sanitizers.
#if defined(TUTTI_SANITIZED)
    constexpr std::uint64_t most_steps_each = 30;
#else
    constexpr std::uint64_t most_steps_each = 100;
#endif
    EXPECT_TRUE(at.node.rank() == 0 || fewest_steps < most_steps_each * requests) << fewest_steps;
    EXPECT_OK(at.world.barrier().wait());
  });
}

#if TUTTI_CAF_1
const std::string policy = "caf.scheduler.policy";
const std::string max_threads = "caf.scheduler.max-threads";
constexpr auto sharing = "sharing";
#else
const std::string policy = "scheduler.policy";
const std::string max_threads = "scheduler.max-threads";
constexpr auto sharing = caf::atom("sharing");
#endif

TEST(a_configured_scheduler, keeps_its_actors_off_the_threads_that_poll) {
  drive_from_rank_0(
      {.ranks = 2},
      [](test_rank& at) {
        const auto remote = at.node.spawn(1, "witness", {}).wait().value();
        for (int i = 0; i < 500; ++i)
          ASSERT_FALSE(at.ask<bool>(remote, witness{}));
      },
      with_witness([](caf::actor_system_config& config) { config.set(policy, sharing); }));
}

TEST(a_configured_scheduler, of_one_thread_runs_all_actors_on_that) {
  const auto name_thread = []() -> caf::behavior {
    return {[](caf::get_atom) { return static_cast<int>(::gettid()); }};
  };
  drive_from_rank_0(
      {.ranks = 2},
      [](test_rank& at) {
        std::vector<caf::actor> all(20);
        for (caf::actor& each : all)
          each = at.node.spawn(1, "thread", {}).wait().value();
        std::set<int> threads;
        for (int round = 0; round < 20; ++round) {
          for (const caf::actor& each : all)
            at.self->send(each, caf::get_atom_v);
          for (std::size_t i = 0; i < all.size(); ++i)
            threads.insert(at.next<int>());
        }
        EXPECT_EQ(threads.size(), 1U);
      },
      [&](caf::actor_system_config& config) {
        config.set(max_threads, 1);
        config.add_actor_type("thread", name_thread);
      });
}

TEST(under_an_event_loop, an_actor_may_block_and_callbacks_stay_on_the_loop) {
  run_processes({.ranks = 2, .variables = without_a_thread()}, [] {
    std::binary_semaphore released{0};
    std::atomic<int> answers = 0;
    test_rank at;
    event_loop loop{at.node};
    const auto host = std::this_thread::get_id();
    if (at.node.rank() == 1) {
      const auto blocker = at.system.spawn([&]() -> caf::behavior {
        return {[&](caf::idle_atom) { return released.acquire(), 0; }};
      });
      const auto releaser = at.system.spawn([&]() -> caf::behavior {
        return {[&](int left) {
          EXPECT_NE(std::this_thread::get_id(), host);
          if (left == 0)
            released.release();
          return left;
        }};
      });
      EXPECT_OK(at.node.publish("blocker", blocker));
      EXPECT_OK(at.node.publish("releaser", releaser));
    } else {
      const auto blocker = at.node.lookup(1, "blocker").wait().value();
      const auto releaser = at.node.lookup(1, "releaser").wait().value();
      at.system.spawn([&, blocker, releaser](caf::event_based_actor* self) -> caf::behavior {
        self->send(blocker, caf::idle_atom_v);
        self->send(releaser, 200);
        return {[&, self, releaser](int left) {
          if (left > 0)
            self->send(releaser, left - 1);
          else if (++answers == 2)
            loop.nudge(), self->quit();
        }};
      });
      EXPECT_TRUE(loop.run_until([&] { return answers == 2; }));
    }
    bool ended = false;
    at.world.barrier().then([&] { ended = std::this_thread::get_id() == host; },
                            [](const error& why) { ADD_FAILURE() << why; });
    EXPECT_TRUE(loop.run_until([&] { return ended; }));
    EXPECT_OK(at.node.stop());
  });
}

TEST(under_an_event_loop, a_busy_actor_runs_where_its_message_was_found_but_no_handler_does) {
  if (::sysconf(_SC_NPROCESSORS_ONLN) < 2)
    GTEST_SKIP() << "with one CPU, no worker spins";
  run_processes({.ranks = 2, .variables = without_a_thread()}, [] {
    std::atomic<bool> done = false;
    test_rank at{with_witness()};
    event_loop loop{at.node};
    int handled = 0;
    at.node.set_handler(handler_id{1}, [&, host = std::this_thread::get_id()](rank, auto) {
      EXPECT_EQ(std::this_thread::get_id(), host);
      done = ++handled == 20;
    });
    if (at.node.rank() == 0) {
      const auto remote = at.node.spawn(1, "witness", {}).wait().value();
      at.system.spawn([&, remote](caf::event_based_actor* self) -> caf::behavior {
        // Several are in flight, so that the receiver is kept busy.
        for (int i = 0; i < 32; ++i)
          self->send(remote, witness{});
        return {[&, self, remote, found = 0](bool found_there) mutable {
          if (found_there && ++found % 10 == 0)
            static_cast<void>(at.node.send_active(1, handler_id{1}, std::vector{0}));
          if (found < 200)
            return self->send(remote, witness{});
          self->quit();
          done = true;
          loop.nudge();
        }};
      });
    }
    EXPECT_TRUE(loop.run_until([&] { return done.load(); }));
    EXPECT_OK(loop.finish(at.world.barrier()));
    EXPECT_OK(at.node.stop());
  });
}

TEST(timers, fire_in_the_order_of_their_times_and_a_timeout_ends_a_request) {
  test_rank at;
  for (const int delay : {60'000, 300, 1, 150})
    at.self->delayed_send(at.self, std::chrono::milliseconds{delay}, delay);
  for (const int delay : {1, 150, 300})
    EXPECT_EQ(at.next<int>(), delay);
  const caf::actor told{at.self};
  const auto silent = at.spawn_on(0);
  at.system.spawn([=](caf::event_based_actor* self) {
    self->request(silent, 1ms, caf::open_atom_v)
        .then([](int) { ADD_FAILURE() << "it was answered"; },
              [=](const caf::error& why) {
                EXPECT_EQ(why, caf::sec::request_timeout);
                self->become([](int) {}, caf::after(1ms) >>
                                             [=] {
                                               self->send(told, -1);
                                               self->quit();
                                             });
              });
  });
  EXPECT_EQ(at.next<int>(), -1);
  at.wake(silent);
}

TEST(timers, of_a_remote_request_that_was_answered_keep_no_actor_alive) {
  drive_from_rank_0({.ranks = 2}, [](test_rank& at) {
    auto asker =
        at.system.spawn([remote = at.spawn_on(1)](caf::event_based_actor* self) -> caf::behavior {
          self->request(remote, 3600s, caf::add_atom_v, 1, 2).then([](int) {});
          return {[](int) {}};
        });
    const auto address = asker.address();
    at.self->monitor(std::exchange(asker, nullptr));
    EXPECT_EQ(at.down_of(address), caf::exit_reason::unreachable);
  });
}

} // namespace
} // namespace tutti::test::scheduling_test
