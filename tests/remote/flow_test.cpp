// Back-pressure, and what remote actors cost in memory.

#include "remote/test_rank.hpp"

#include <caf/actor_registry.hpp>

#include <csignal>
#include <future>
#include <random>
#include <thread>

namespace tutti::test {
namespace {

struct flow : between_processes {
  /// A window of about 20 small messages, and a budget of about 300.
  static job narrow(int count) {
    return ranks(count, {{"TUTTI_ACTOR_WINDOW", "4KiB"}, {"TUTTI_ACTOR_BUDGET", "64KiB"}});
  }
};

INSTANTIATE_TEST_SUITE_P(, flow, testing::ValuesIn(flow::routes()), flow::name_of);

TEST_P(flow, a_slow_actor_gets_one_window_and_stalls_no_other) {
  drive_from_rank_0(narrow(2), [](test_rank& at) {
    const auto slow = at.spawn_on(1);
    const auto gate = at.put_to_sleep(slow, 1);
    int sent = 0;
    while (try_send(at.self, slow, sent))
      ++sent;
    EXPECT_THAT(sent, testing::AllOf(testing::Gt(10), testing::Lt(22)));
    auto room = at.node.when_room(slow);
    EXPECT_FAILS(at.node.when_room(slow, within(1ms)).wait(), errc::timed_out, "wait for room");
    for (int i = 0; i < 100; ++i)
      at.self->send(slow, sent++);

    const auto quick = at.spawn_on(1);
    for (int i = 0; i < 200; ++i)
      at.self->send(quick, i);
    EXPECT_EQ(at.ask<std::vector<int>>(quick, caf::get_atom_v), numbers(200));
    EXPECT_EQ(at.counter("backlog"), 100);
    EXPECT_FALSE(room.ended());

    at.wake(gate);
    EXPECT_OK(room.wait());
    EXPECT_EQ(at.ask<std::vector<int>>(slow, caf::get_atom_v), numbers(sent));
  });
}

TEST_P(flow, past_the_budget_sends_fail_visibly_and_leave_no_gap_until_reset) {
  drive_from_rank_0(narrow(2), [](test_rank& at) {
    std::atomic<std::uint64_t> lost = 0;
    at.node.on_dead_letters([&](const error& why, std::uint64_t count) {
      EXPECT_EQ(why.code(), errc::overflow);
      lost += count;
    });
    const auto slow = at.spawn_on(1);
    const auto gate = at.put_to_sleep(slow, 1);
    for (int i = 0; i < 1000; ++i)
      at.self->send(slow, i);
    at.self->receive([&](const caf::error& why) {
      EXPECT_TRUE(is_overflow(why));
      EXPECT_THAT(to_string(why), testing::HasSubstr("actor_budget"));
      EXPECT_EQ(caf::actor_cast<caf::actor>(at.self->current_sender()), slow);
    });
    EXPECT_FALSE(at.has_message()) << "a sender is told once";
    EXPECT_FALSE(is_overflow(reason("other")));
    for (int i = 0; i < 50; ++i)
      caf::anon_send(slow, -1);
    at.await_counter("dead_letters", 0, 50);
    EXPECT_EQ(lost, 50U);

    at.wake(gate);
    at.await_counter("backlog", 0, 0);
    EXPECT_TRUE(is_overflow(at.error_of(slow, caf::make_message(caf::get_atom_v))));
    EXPECT_FALSE(try_send(at.self, slow, -1));
    EXPECT_FAILS(at.node.when_room(slow).wait(), errc::overflow, "reset_flow");
    reset_flow(slow);
    const auto noted = at.ask<std::vector<int>>(slow, caf::get_atom_v);
    EXPECT_THAT(noted.size(), testing::AllOf(testing::Gt(250U), testing::Lt(350U)));
    EXPECT_EQ(noted, numbers(static_cast<int>(noted.size())));
  });
}

TEST_P(flow, a_loss_that_nobody_has_subscribed_to_is_printed_once_and_kept_for_the_log) {
  drive_from_rank_0(narrow(2), [](test_rank& at) {
    const auto slow = at.spawn_on(1);
    const auto gate = at.put_to_sleep(slow, 1);
    testing::internal::CaptureStderr();
    while (at.counter("dead_letters") < 3)
      caf::anon_send(slow, 0);
    EXPECT_THAT(
        testing::internal::GetCapturedStderr(),
        testing::MatchesRegex("tutti: rank 0: messages without a sender were lost[^\n]*\n"));
    // A second line would throw.
    const auto line = std::make_shared<std::promise<std::string>>();
    auto first = line->get_future();
    at.node.on_warning([line](const std::string& text) { line->set_value(text); });
    EXPECT_THAT(first.get(),
                testing::StartsWith("messages without a sender were lost: send to actor "));
    at.node.on_warning(nullptr);
    at.wake(gate);
  });
}

TEST_P(flow, responses_and_exits_need_no_credit_and_keep_their_order) {
  drive_from_rank_0(narrow(2), [](test_rank& at) {
    // What it awaits comes from here, behind more than it has room for.
    const auto awaiting = at.spawn_on(1);
    const auto gate = at.put_to_sleep(awaiting, 0);
    for (int i = 0; i < 200; ++i)
      at.self->send(awaiting, i);
    at.wake(gate);
    EXPECT_EQ(at.ask<std::vector<int>>(awaiting, caf::get_atom_v), numbers(200));

    const auto target = at.spawn_on(1);
    const auto other_gate = at.put_to_sleep(target, 1);
    for (int i = 0; i < 1000; ++i)
      at.self->send(target, i);
    EXPECT_TRUE(is_overflow(at.next<caf::error>()));
    at.self->monitor(target);
    at.self->send_exit(target, caf::exit_reason::kill);
    at.wake(other_gate);
    EXPECT_EQ(at.down_of(target.address()), caf::exit_reason::kill);
    EXPECT_FAILS(at.node.when_room(target).wait(), errc::actor_exited);
  });
}

TEST_P(flow, an_urgent_message_passes_the_backlog) {
  drive_from_rank_0(narrow(2), [](test_rank& at) {
    const caf::scoped_actor slow{at.system};
    const auto relay = at.spawn_on(1);
    for (int i = 0; i < 50; ++i)
      at.self->send(relay, caf::forward_atom_v, caf::actor{slow}, caf::make_message(1));
    at.ask<int>(relay, caf::ping_atom_v);
    at.self->send<caf::message_priority::high>(relay, caf::forward_atom_v, caf::actor{slow},
                                               caf::make_message(2));
    at.ask<int>(relay, caf::ping_atom_v);
    EXPECT_GT(at.counter("backlog", 1), 30);
    // In CAF 0.17, one receive takes a message of each priority.
    std::vector<int> got;
    slow->receive([&](int number) { got.push_back(number); });
    EXPECT_EQ(got.at(0), 2);
  });
}

TEST_P(flow, stopping_delivers_the_backlog) {
  run_processes(narrow(2), [] {
    test_rank at;
    ASSERT_OK(at.node.publish("main", caf::actor{at.self}));
    const auto other = at.node.lookup(1 - at.node.rank().value(), "main").wait().value();
    ASSERT_OK(at.world.barrier().wait());
    for (int i = 0; at.node.rank() == 0 && i < 200; ++i)
      at.self->send(other, i);
    if (at.node.rank() == 0) {
      at.self->send(other, buffer{pattern(1 << 20, 1)});
      return;
    }
    EXPECT_FAILS(at.world.receive(0, tag{}, bytes{}).wait(), errc::peer_left);
    for (int i = 0; i < 200; ++i)
      ASSERT_EQ(at.next<int>(), i);
    EXPECT_TRUE(at.next<buffer>() == buffer{pattern(1 << 20, 1)});
  });
}

TEST_P(flow, a_flood_of_a_slow_actor_or_a_paused_process_stays_in_budget_on_both_sides) {
  SKIP_UNDER_SANITIZERS();
  run_processes(ranks(3), [] {
    test_rank at;
    const auto pids =
        at.world.allreduce(std::vector{at.node.rank() == 1 ? ::getpid() : 0}, sum).wait().value();
    const auto before = process_status("VmRSS");
    for (const bool paused : {false, true}) {
      if (at.node.rank() != 0)
        break;
      const auto target = at.spawn_on(1);
      const auto bystander = at.spawn_on(2);
      const auto gate = paused ? caf::actor{} : at.put_to_sleep(target, 1);
      if (paused)
        freeze(pids[0]);
      const buffer kibibyte{byte_count{1024}};
      for (int i = 0; i < 1'000'000; ++i)
        at.self->send(target, i, kibibyte);
      EXPECT_TRUE(is_overflow(at.next<caf::error>()));
      EXPECT_EQ(at.ask<int>(bystander, caf::add_atom_v, 1, 2), 3);
      paused ? void(::kill(pids[0], SIGCONT)) : at.wake(gate);
      reset_flow(target);
      ASSERT_OK(at.node.when_room(target).wait());
      const auto noted = at.ask<std::vector<int>>(target, caf::get_atom_v);
      EXPECT_GT(noted.size(), 30'000U);
      EXPECT_TRUE(noted == numbers(static_cast<int>(noted.size())));
    }
    ASSERT_OK(at.world.barrier().wait());
    EXPECT_LT(process_status("VmHWM") - before, (at.node.rank() == 0 ? 64 : 8) << 10);
  });
}

TEST(bulk, a_buffer_goes_from_memory_to_memory_and_other_actors_mail_passes_it) {
  drive_from_rank_0({2}, [](test_rank& at) {
    const auto remote = at.spawn_on(1);
    const auto other = at.spawn_on(1);
    constexpr std::size_t size = 64 << 20;
    const buffer bulk{bytes(size, std::byte{1})};
    const auto before = process_status("VmHWM");
    at.self->send(remote, 0, bulk);
    at.self->send(other, caf::add_atom_v, 1, 1);
    at.self->send(remote, caf::add_atom_v, 2, 2);
    EXPECT_EQ(at.next<int>(), 2);
    EXPECT_EQ(at.next<int>(), 4);
    EXPECT_EQ(endpoint_state(at.node, 1, "announced"), "1");
    EXPECT_LT(process_status("VmHWM") - before, 32 << 10) << "KiB: no copy was made";
  });
}

TEST(bulk, a_buffer_shares_its_bytes_and_other_serialisers_get_them_all) {
  std::vector<int> values{1, 2, 3};
  const int* address = values.data();
  const buffer adopted{std::move(values)};
  EXPECT_EQ(buffer{adopted}.as<int>().data(), address);
  EXPECT_EQ(to_string(adopted), "buffer(12 bytes)");
  EXPECT_TRUE(buffer::copy_of(adopted.bytes()) == adopted);
  EXPECT_TRUE(buffer{byte_count{2}} == buffer{bytes(2)});

  test_rank at;
  buffer large{pattern(100'000, 3)};
  caf::binary_serializer::container_type written;
  caf::binary_serializer sink{at.system, written};
  std::ignore = sink.apply(large);
  buffer read;
  caf::binary_deserializer source{at.system, written};
  std::ignore = source.apply(read);
  EXPECT_TRUE(read == large);
}

// Handles go from holder to holder while their earlier holders let go, sweep after sweep.
TEST_P(flow, wandering_handles_keep_their_actors_and_in_the_end_all_is_released) {
  drive_from_rank_0(ranks(3), [](test_rank& at) {
    {
      std::mt19937 random{7};
      std::vector<caf::actor> holders;
      for (int i = 0; i < 9; ++i) {
        holders.push_back(at.spawn_on(i));
        at.ask(holders.back(), caf::put_atom_v, at.spawn_on(i / 3));
      }
      const auto limit = std::chrono::steady_clock::now() + 600ms;
      while (std::chrono::steady_clock::now() < limit && !testing::Test::HasFailure()) {
        const auto& from = holders[random() % holders.size()];
        const auto& to = holders[random() % holders.size()];
        auto moved = at.ask<caf::actor>(from, caf::receive_atom_v);
        ASSERT_EQ(at.ask<int>(moved, caf::add_atom_v, 1, 1), 2);
        caf::anon_send(from, caf::put_atom_v, at.spawn_on(static_cast<int>(random() % 3)));
        at.ask(holders[random() % holders.size()], caf::forward_atom_v, to,
               caf::make_message(caf::put_atom_v, std::move(moved)));
      }
    }
    // Asking a courier takes its handle and ours.
    at.await_counter("proxies", 0, 0);
    at.await_counter("exported", 0, 0);
    for (const int other : {1, 2}) {
      at.await_counter("exported", other, 1);
      at.await_counter("proxies", other, 1);
    }
    at.system.registry().await_running_count_equal(1);
  });
}

TEST(handles, exporting_an_actor_again_and_again_leaves_nothing_attached_to_it) {
  struct counter_of_attachments : caf::event_based_actor {
    using event_based_actor::event_based_actor;

    caf::behavior make_behavior() override {
      return {[this](caf::get_atom) {
        const std::lock_guard lock{mtx_};
        int count = 0;
        for (auto* each = attachables_head_.get(); each != nullptr; each = each->next.get())
          ++count;
        return count;
      }};
    }
  };
  drive_from_rank_0({2}, [](test_rank& at) {
    const auto exported = at.system.spawn<counter_of_attachments>();
    const auto holder = at.spawn_on(1);
    for (int round = 0; round < 3; ++round) {
      caf::anon_send(holder, caf::put_atom_v, exported);
      caf::anon_send(holder, caf::put_atom_v, caf::actor{});
      at.await_counter("exported", 0, 0);
      EXPECT_EQ(at.ask<int>(exported, caf::get_atom_v), 1) << "only the watch for its exit";
    }
  });
}

TEST(pinning, an_actor_with_state_runs_on_the_poller_and_those_that_it_sends_to_do_not) {
  drive_from_rank_0({1}, [](test_rank& at) {
    struct probe {
      caf::behavior make_behavior() {
        return {[](caf::get_atom) {
          std::array<char, 16> name{};
          ::pthread_getname_np(::pthread_self(), name.data(), name.size());
          return std::string{name.data()};
        }};
      }
    };
#if TUTTI_CAF_1
    const auto pinned = at.node.spawn_pinned(caf::actor_from_state<probe>);
    const auto scheduled = at.system.spawn(caf::actor_from_state<probe>);
#else
    const auto body = [](caf::stateful_actor<probe>* self, int) { return self->state.make_behavior(); };
    const auto pinned = at.node.spawn_pinned(body, 0);
    const auto scheduled = at.system.spawn(body, 0);
#endif
    EXPECT_EQ(at.ask<std::string>(pinned, caf::get_atom_v), "tutti-poller");
    EXPECT_NE(at.ask<std::string>(at.node.spawn_pinned<test_actor>(), caf::forward_atom_v,
                                  scheduled, caf::make_message(caf::get_atom_v)),
              "tutti-poller");
  });
}

TEST(pinning, a_handler_that_stalls_the_poller_is_counted_and_warned_of) {
  drive_from_rank_0({1, {{"TUTTI_STALL_LIMIT", "20ms"}}}, [](test_rank& at) {
    std::promise<std::string> warning;
    at.node.on_warning([&](const std::string& text) { warning.set_value(text); });
    const auto slow = at.node.spawn_pinned(
        [](caf::event_based_actor*, const communicator& world) -> caf::behavior {
          return {[world](caf::idle_atom) {
            EXPECT_FAILS(world.receive(0, tag{9}, bytes{}).wait(), errc::would_deadlock);
            std::this_thread::sleep_for(40ms);
            return caf::ok_atom_v;
          }};
        },
        at.world);
    at.ask(slow, caf::idle_atom_v);
    EXPECT_THAT(warning.get_future().get(),
                testing::ContainsRegex("pinned actor " + std::to_string(slow.id()) +
                                       " .*stall_limit .20ms"));
    at.node.on_warning([](const std::string&) {});
    EXPECT_GE(at.counter("stalls"), 1);
  });
}

} // namespace
} // namespace tutti::test
