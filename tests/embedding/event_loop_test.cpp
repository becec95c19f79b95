#include "embedding/event_loop.hpp"
#include "support/child_process.hpp"

#include <tutti/remote.hpp>

#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/send.hpp>

#include <csignal>
#include <future>
#include <thread>

namespace tutti::test {
namespace {

struct in_a_loop : over_every_route {
  static void run(const std::function<void(node&, const communicator&, event_loop&)>& body) {
    run_ranks(ranks(2, without_a_thread()), [&](node& self, const communicator& world) {
      event_loop loop{self};
      body(self, world, loop);
      EXPECT_OK(loop.finish(world.barrier()));
    });
  }
};

INSTANTIATE_TEST_SUITE_P(
    , in_a_loop,
    testing::Values(route{"shm", {{"TUTTI_TRANSPORTS", "shm"}}},
                    route{"tcp", {{"TUTTI_TRANSPORTS", "tcp"}}},
                    route{"tls", {{"TUTTI_TRANSPORTS", "tcp"}, {"TUTTI_TLS", "true"}}}),
    in_a_loop::name_of);

rank other(const communicator& world) {
  return 1 - world.rank().value();
}

TEST_P(in_a_loop, what_is_posted_between_steps_arrives_whatever_its_size) {
  run([](node&, const communicator& world, event_loop& loop) {
    for (const std::size_t size : {0, 8, 5000, 100'000, 8 << 20, 8}) {
      bytes got(size);
      for (const int sender : {0, 1})
        ASSERT_OK(world.rank() == sender
                      ? loop.finish(world.send(other(world), label, pattern(size, 1)))
                      : loop.finish(world.receive(sender, label, got)));
      EXPECT_TRUE(same(got, pattern(size, 1)));
    }
    for (int i = 0; i < 200; ++i)
      ASSERT_OK(loop.finish(world.allreduce(std::vector(i * 50 + 1, i), sum)));
  });
}

TEST_P(in_a_loop, a_burst_leaves_although_nobody_waits_for_it) {
  run([](node&, const communicator& world, event_loop& loop) {
    constexpr int count = 3000;
    ASSERT_OK(loop.finish(world.barrier()));
    for (int i = 0; i < count; ++i) {
      if (world.rank() == 0)
        (void)world.send(1, label, std::vector{i});
      else
        ASSERT_OK(loop.finish(world.receive(0, label, std::vector{0})));
    }
  });
}

TEST_P(in_a_loop, a_deadline_that_is_set_between_steps_is_kept) {
  run([](node&, const communicator& world, event_loop& loop) {
    for (int i = 0; i < 3; ++i) {
      loop.run_for(5ms);
      auto probe = world.probe(any_source, label, within(5ms));
      ASSERT_TRUE(loop.run_until([&] { return probe.ended(); }));
      EXPECT_FAILS(probe.wait(), errc::timed_out);
    }
  });
}

TEST_P(in_a_loop, other_threads_may_post_test_and_wait) {
  run([](node&, const communicator& world, event_loop& loop) {
    constexpr int threads = 3;
    std::atomic<int> running = threads;
    const auto exchange_messages = [&](std::uint32_t style) {
      for (int i = 0; i < 150; ++i) {
        (void)world.send(other(world), tag{style}, std::vector{i});
        auto answer = world.receive(other(world), tag{style}, std::vector{-1});
        if (style == 0 || (style == 1 && answer.test())) {
          EXPECT_EQ(answer.wait().value().data[0], i);
          continue;
        }
        const auto seen = std::make_shared<std::promise<int>>();
        std::move(answer).then([=](auto& got) { seen->set_value(got.data[0]); },
                               [=](const error&) { seen->set_value(-1); });
        EXPECT_EQ(seen->get_future().get(), i);
      }
      --running;
      loop.nudge();
    };
    std::vector<std::jthread> workers;
    for (std::uint32_t style = 0; style < threads; ++style)
      workers.emplace_back(exchange_messages, style);
    if (!loop.run_until([&] { return running == 0; }))
      std::abort();
  });
}

TEST_P(in_a_loop, the_loop_takes_over_again_after_its_own_thread_has_waited) {
  run([](node&, const communicator& world, event_loop& loop) {
    for (int i = 0; i < 50; ++i) {
      ASSERT_OK(world.barrier().wait());
      auto next = world.barrier();
      ASSERT_TRUE(loop.run_until([&] { return next.ended(); }));
    }
  });
}

TEST_P(in_a_loop, scheduled_actors_talk_across_processes) {
  run([](node& self, const communicator& world, event_loop& loop) {
    const auto echo = self.system().spawn(
        []() -> caf::behavior { return {[](int number) { return number + 1; }}; });
    ASSERT_OK(self.publish("echo", echo));
    auto found = self.lookup(other(world), "echo");
    ASSERT_TRUE(loop.run_until([&] { return found.ended(); }));
    std::atomic<bool> done = false;
    self.system().spawn([&, remote = found.wait().value()](caf::event_based_actor* asker) {
      caf::anon_send(caf::actor{asker}, 0);
      return caf::behavior{[&, asker, remote](int number) {
        if (number < 300)
          return asker->send(remote, number);
        asker->quit();
        done = true;
        loop.nudge();
      }};
    });
    EXPECT_TRUE(loop.run_until([&] { return done.load(); }));
  });
}

TEST_P(in_a_loop, a_quiesce_and_a_resume_lose_nothing) {
  run([](node& self, const communicator& world, event_loop& loop) {
    ASSERT_OK(loop.finish(world.barrier()));
    bytes got(1 << 20);
    auto sent = world.send(other(world), label, pattern(got.size(), 1));
    if (world.rank() == 0) {
      ASSERT_OK(loop.finish(self.quiesce()));
      loop.run_for(10ms);
      ASSERT_OK(loop.finish(self.resume()));
    }
    ASSERT_OK(loop.finish(world.receive(other(world), label, got)));
    EXPECT_OK(loop.finish(std::move(sent)));
    EXPECT_TRUE(same(got, pattern(got.size(), 1)));
  });
}

TEST_P(in_a_loop, an_idle_node_is_not_stepped) {
  run_ranks(ranks(2, without_a_thread()), [](node& self, const communicator& world) {
    event_loop loop{self, 0};
    ASSERT_OK(loop.finish(world.barrier()));
    const auto pending = world.probe(other(world), label);
    loop.steps = 0;
    loop.run_for(100ms);
    EXPECT_LT(loop.steps, 20);
    EXPECT_OK(loop.finish(world.barrier()));
  });
}

TEST_P(in_a_loop, the_loop_rests_while_a_waiter_is_held_up_in_a_callback) {
  run_ranks(ranks(2, without_a_thread()), [](node& self, const communicator& world) {
    event_loop loop{self, 0};
    ASSERT_OK(world.barrier().wait());
    if (world.rank() == 1) {
      ASSERT_OK(world.receive(0, label, bytes{}).wait());
      ASSERT_OK(world.send(0, label, bytes{}).wait());
      return;
    }
    std::promise<void> inside;
    std::promise<void> go_on;
    world.probe(any_source, label, within(1ms))
        .then([](status&) {},
              [&](const error&) {
                (void)world.send(1, label, bytes{});
                inside.set_value();
                go_on.get_future().get();
              });
    const std::jthread waiter{[&] { EXPECT_OK(world.receive(1, label, bytes{}).wait()); }};
    inside.get_future().get();
    loop.run_for(100ms);
    EXPECT_LT(loop.steps, 20);
    go_on.set_value();
  });
}

TEST(a_node_in_a_loop, starts_no_thread_and_calls_back_on_the_hosts) {
  run_processes({.variables = without_a_thread()}, [] {
    caf::actor_system_config config;
    prepare(config);
    caf::actor_system system{config};
    const auto threads = process_status("Threads");
    const auto self = node::start(system).value();
    event_loop loop{self};
    std::optional<std::thread::id> caller;
    communicator::world(self).barrier().then([&] { caller = std::this_thread::get_id(); },
                                             [](const error& why) { ADD_FAILURE() << why; });
    ASSERT_TRUE(loop.run_until([&] { return caller.has_value(); }));
    EXPECT_EQ(caller, std::this_thread::get_id());
    EXPECT_LE(process_status("Threads"), threads);
  });
}

TEST(a_node_in_a_loop, may_be_stepped_in_a_callback_and_after_it_has_stopped) {
  settings values;
  ASSERT_OK(values.set("background_progress", "false"));
  auto self = node::start(values).value();
  event_loop loop{self, 0};
  bool called = false;
  communicator::world(self).barrier().then(
      [&] {
        self.step();
        called = true;
      },
      [](const error&) {});
  ASSERT_TRUE(loop.run_until([&] { return called; }));
  EXPECT_OK(self.stop());
  loop.steps = 0;
  loop.run_for(20ms);
  EXPECT_LT(loop.steps, 5);
}

TEST(a_node_with_its_thread, has_no_descriptor_to_give) {
  EXPECT_FAILS(node::start(settings{})->descriptor(), errc::invalid_setting, "background_progress");
}

TEST(the_asio_example, adds_up_the_load_of_three_ranks) {
  const std::string program = TUTTI_BIN_DIR "/tutti-asio";
  for (const char* transport : {"shm", "tcp"}) {
    const auto ended = run({tutti_command, "run", "-n", "3", program},
                           {.environment = without_a_thread({{"TUTTI_TRANSPORTS", transport}})});
    EXPECT_EQ(ended.status, 0);
    EXPECT_EQ(ended.err, "");
    EXPECT_EQ(ended.out,
              "round 1: the load is 6\nround 2: the load is 12\nround 3: the load is 18\n");
  }
}

} // namespace
} // namespace tutti::test
