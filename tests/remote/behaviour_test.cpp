// What actors may rely on wherever they are. Each test runs unchanged in one process, where CAF
// alone does the work, and in three over shared memory and over TCP.

#include "remote/test_rank.hpp"

#include <future>

namespace tutti::test {
namespace {

using caf::exit_reason;
using testing::ElementsAre;

struct behaviour : over_every_route {
  static std::vector<route> routes() {
    auto all = between_processes::routes();
    all.push_back({"one_process", {}});
    return all;
  }

  static void anywhere(const std::function<void(test_rank&)>& body) {
    drive_from_rank_0(ranks(GetParam().variables.empty() ? 1 : 3), body);
  }
};

INSTANTIATE_TEST_SUITE_P(, behaviour, testing::ValuesIn(behaviour::routes()), behaviour::name_of);

TEST_P(behaviour, sends_keep_their_order_across_sizes) {
  anywhere([](test_rank& at) {
    const auto remote = at.spawn_on(1);
    const std::array sizes{0, 1, 8191, 8192, 100'000, 3, 5'000'000, 20'000};
    for (int i = 0; i < 64; ++i)
      i % 3 == 0 ? caf::anon_send(remote, i)
                 : at.self->send(remote, i, buffer{byte_count(sizes[i % 8])});
    EXPECT_EQ(at.ask<std::vector<int>>(remote, caf::get_atom_v), numbers(64));
  });
}

TEST_P(behaviour, requests_end_in_then_and_await) {
  anywhere([](test_rank& at) {
    const auto requester = [](caf::event_based_actor* self, const caf::actor& gate,
                              const caf::actor& remote, const caf::actor& listener) {
      const auto tell = [=](int answer) { self->send(listener, answer); };
      self->request(remote, reply_timeout, caf::add_atom_v, 1, 2).then(tell);
      self->request(gate, reply_timeout, caf::open_atom_v).await(tell);
    };
    const auto gate = at.spawn_on(1);
    at.system.spawn(requester, gate, at.spawn_on(1), caf::actor{at.self});
    at.await_promises(gate, 1);
    caf::anon_send(gate, caf::close_atom_v, 7);
    EXPECT_EQ(at.next<int>(), 7) << "what is awaited comes first";
    EXPECT_EQ(at.next<int>(), 3);
  });
}

TEST_P(behaviour, a_request_can_time_out_and_an_answer_to_a_send_is_a_message) {
  anywhere([](test_rank& at) {
    const auto remote = at.spawn_on(1);
    at.self->request(remote, 1ms, caf::open_atom_v)
        .receive([](int) { ADD_FAILURE(); },
                 [](const caf::error& why) { EXPECT_EQ(why, caf::sec::request_timeout); });
    at.wake(remote);
    at.self->send(remote, caf::add_atom_v, 2, 3);
    at.self->receive([&](int sum) {
      EXPECT_EQ(sum, 5);
      EXPECT_EQ(caf::actor_cast<caf::actor>(at.self->current_sender()), remote);
    });
  });
}

TEST_P(behaviour, typed_handles_come_from_lookup_and_spawn) {
  anywhere([](test_rank& at) {
    const auto spawned =
        at.node.spawn<calculator>(at.rank_for(1), "calculator", caf::make_message(100)).wait();
    ASSERT_OK(spawned);
    EXPECT_EQ(at.ask<int>(*spawned, caf::add_atom_v, 1, 2), 103);
    EXPECT_EQ(at.ask<int>(*spawned, caf::sub_atom_v, 1, 2), -1);
    const auto narrow =
        at.node.spawn<adder>(at.rank_for(2), "calculator", caf::make_message(0)).wait();
    EXPECT_EQ(at.ask<int>(narrow.value(), caf::add_atom_v, 1, 2), 3);
  });
}

TEST_P(behaviour, a_request_is_delegated_on_and_back) {
  anywhere([](test_rank& at) {
    const auto first = at.spawn_on(1);
    const auto sum = caf::make_message(caf::add_atom_v, 20, 22);
    for (const int last : {0, 1, 2})
      EXPECT_EQ(at.ask<int>(first, caf::forward_atom_v, at.spawn_on(last), sum), 42);
    const auto onward = caf::make_message(caf::forward_atom_v, at.spawn_on(1), sum);
    EXPECT_EQ(at.ask<int>(first, caf::forward_atom_v, at.spawn_on(2), onward), 42);
    EXPECT_EQ(at.counter("open_requests"), 0);
  });
}

TEST_P(behaviour, an_urgent_message_passes_those_that_wait) {
  anywhere([](test_rank& at) {
    // Busy, and not awaiting: CAF 1 puts aside what comes meanwhile, whatever its priority.
    std::promise<void> go;
    std::promise<void> busy;
    std::promise<std::vector<int>> noted;
    const auto slow = at.system.spawn<caf::detached>(
        [&](caf::event_based_actor* self, std::size_t count) -> caf::behavior {
          busy.set_value();
          go.get_future().wait();
          return {[&, self, count, seen = std::vector<int>{}](int number) mutable {
            seen.push_back(number);
            if (seen.size() == count) {
              noted.set_value(seen);
              self->quit();
            }
          }};
        },
        std::size_t{3});
    busy.get_future().wait();
    // Delegation keeps the priority, so these come from the other process.
    const auto relay = at.spawn_on(1);
    at.self->send(relay, caf::forward_atom_v, slow, caf::make_message(1));
    at.self->send(relay, caf::forward_atom_v, slow, caf::make_message(2));
    at.ask<int>(relay, caf::ping_atom_v);
    at.self->send<caf::message_priority::high>(relay, caf::forward_atom_v, slow,
                                               caf::make_message(3));
    at.ask<int>(relay, caf::ping_atom_v);
    go.set_value();
    EXPECT_THAT(noted.get_future().get(), ElementsAre(3, 1, 2));
  });
}

TEST_P(behaviour, monitors_get_the_exit_reason_also_when_they_come_late) {
  anywhere([](test_rank& at) {
    const auto remote = at.spawn_on(1);
    at.self->monitor(remote);
    caf::anon_send(remote, caf::leave_atom_v, reason("out of tune"));
    EXPECT_TRUE(says(at.down_of(remote.address()), caf::sec::runtime_error, "out of tune"));
    at.self->monitor(remote);
    EXPECT_TRUE(says(at.down_of(remote.address()), caf::sec::runtime_error, "out of tune"));
    EXPECT_EQ(at.error_of(remote, caf::make_message(caf::get_atom_v)),
              caf::sec::request_receiver_down);
  });
}

TEST_P(behaviour, a_monitor_can_be_taken_back_and_an_exit_sent) {
  anywhere([](test_rank& at) {
    const auto remote = at.spawn_on(1);
    const caf::scoped_actor watcher{at.system};
    watcher->monitor(remote);
    at.self->monitor(remote);
    at.self->demonitor(remote.address());
    at.self->send_exit(remote, exit_reason::user_shutdown);
    watcher->receive(
        [](const caf::down_msg& down) { EXPECT_EQ(down.reason, exit_reason::user_shutdown); });
    EXPECT_FALSE(at.has_message());
  });
}

TEST_P(behaviour, a_monitored_actor_sends_100000_messages_and_quits) {
  anywhere([](test_rank& at) {
    constexpr int count = 100'000;
    const auto remote = at.spawn_on(1);
    at.self->monitor(remote);
    at.self->send(remote, caf::publish_atom_v, caf::actor{at.self}, count, 100'000);
    std::vector<int> got;
    bool down = false;
    at.self
        ->do_receive([&](int number) { got.push_back(number); },
                     [&](int number, const buffer&) { got.push_back(number); },
                     [&](const caf::down_msg& end) {
                       EXPECT_FALSE(end.reason);
                       down = true;
                     })
        .until([&] { return down; });
    EXPECT_TRUE(got == numbers(count)) << got.size();
  });
}

TEST_P(behaviour, a_link_carries_an_exit_either_way_and_along_a_chain) {
  anywhere([](test_rank& at) {
    for (const int first_to_go : {0, 1, 2}) {
      const std::array chain{at.spawn_on(0), at.spawn_on(1), at.spawn_on(2)};
      at.ask(chain[0], caf::link_atom_v, chain[1]);
      at.ask(chain[1], caf::link_atom_v, chain[2]);
      for (const auto& each : chain)
        at.self->monitor(each);
      caf::anon_send(chain[first_to_go], caf::leave_atom_v, reason("wrong note"));
      for (std::size_t i = 0; i < chain.size(); ++i)
        EXPECT_TRUE(says(at.next<caf::down_msg>().reason, caf::sec::runtime_error, "wrong note"));
    }
  });
}

TEST_P(behaviour, a_link_made_from_both_sides_gives_one_exit_and_either_can_undo_it) {
  anywhere([](test_rank& at) {
    const auto linked = at.spawn_on(1);
    const auto unlinked = at.spawn_on(1);
    at.self->link_to(linked);
    at.ask(linked, caf::link_atom_v, caf::actor{at.self});
    at.self->link_to(unlinked);
    at.ask(unlinked, caf::unlink_atom_v, caf::actor{at.self});
    for (const auto& each : {unlinked, linked}) {
      const caf::scoped_actor watcher{at.system};
      watcher->monitor(each);
      caf::anon_send(each, caf::leave_atom_v, reason("over"));
      watcher->receive([](const caf::down_msg&) {});
    }
    EXPECT_EQ(at.next<caf::exit_msg>().source, linked.address());
    at.ask<int>(at.spawn_on(1), caf::ping_atom_v);
    EXPECT_FALSE(at.has_message());
  });
}

TEST_P(behaviour, a_normal_exit_ends_no_linked_actor) {
  anywhere([](test_rank& at) {
    const auto stays = at.spawn_on(1);
    const auto goes = at.spawn_on(0);
    at.ask(goes, caf::link_atom_v, stays);
    at.self->monitor(goes);
    caf::anon_send(goes, caf::leave_atom_v, caf::error{});
    EXPECT_FALSE(at.down_of(goes.address()));
    EXPECT_EQ(at.ask<int>(stays, caf::add_atom_v, 1, 1), 2);
  });
}

TEST_P(behaviour, any_inspectable_type_goes_there_and_back) {
  anywhere([](test_rank& at) {
    const auto remote = at.spawn_on(1);
    for (const std::size_t size : {0, 10, 9000, 3'000'000}) {
      const record sent{"tuba",
                        std::vector(size / 30, 0.25),
                        {{"valves", 4}},
                        {remote, caf::actor{}, caf::actor{at.self}, at.spawn_on(2)},
                        buffer{pattern(size, 1)},
                        caf::make_message(1, "two", buffer{pattern(size, 2)})};
      const auto back = at.ask<record>(remote, sent);
      EXPECT_TRUE(back == sent) << size;
      EXPECT_TRUE(back.nested.get_as<buffer>(2) == sent.nested.get_as<buffer>(2)) << size;
    }
    EXPECT_TRUE(at.ask<record>(remote, record{}) == record{});
  });
}

TEST_P(behaviour, handles_work_in_a_third_process_and_back_at_home) {
  anywhere([](test_rank& at) {
    const auto holder = at.spawn_on(2);
    record many;
    for (int i = 0; i < 1000; ++i)
      many.actors.push_back(at.spawn_on(i % 2));
    const auto back = at.ask<record>(holder, many);
    ASSERT_TRUE(back == many);
    EXPECT_EQ(at.ask<int>(back.actors.back(), caf::add_atom_v, 1, 1), 2);
    EXPECT_EQ(caf::actor_cast<caf::abstract_actor*>(back.actors[0]),
              caf::actor_cast<caf::abstract_actor*>(many.actors[0]));
  });
}

TEST_P(behaviour, the_handle_of_an_actor_that_has_exited_stays_what_it_was) {
  anywhere([](test_rank& at) {
    const auto holder = at.spawn_on(2);
    for (const int home : {0, 1}) {
      const auto gone = at.spawn_on(home);
      at.ask(holder, caf::put_atom_v, gone);
      at.self->monitor(gone);
      caf::anon_send(gone, caf::leave_atom_v, reason("retired"));
      std::ignore = at.down_of(gone.address());
      const auto back = at.ask<caf::actor>(holder, caf::receive_atom_v);
      ASSERT_EQ(back, gone);
      at.self->monitor(back);
      EXPECT_TRUE(says(at.down_of(gone.address()), caf::sec::runtime_error, "retired"));
    }
  });
}

TEST_P(behaviour, an_actor_lives_while_any_process_holds_it_and_a_monitor_does_not) {
  anywhere([](test_rank& at) {
    const auto holder = at.spawn_on(2);
    for (const int home : {0, 1}) {
      auto held = at.spawn_on(home);
      auto unheld = at.spawn_on(home);
      const auto addresses = std::array{held.address(), unheld.address()};
      at.self->monitor(held);
      at.self->monitor(unheld);
      caf::anon_send(holder, caf::put_atom_v, std::exchange(held, nullptr));
      unheld = nullptr;
      // By now we have let go of both.
      EXPECT_EQ(at.down_of(addresses[1]), exit_reason::unreachable);
      EXPECT_EQ(at.ask<int>(at.ask<caf::actor>(holder, caf::receive_atom_v), caf::add_atom_v, 1, 1),
                2);
      at.ask(holder, caf::put_atom_v, caf::actor{});
      EXPECT_EQ(at.down_of(addresses[0]), exit_reason::unreachable);
    }
  });
}

TEST_P(behaviour, try_send_and_when_room_pace_an_actor) {
  anywhere([](test_rank& at) {
    struct producer : caf::event_based_actor {
      producer(caf::actor_config& config, const tutti::node* home, caf::actor target)
          : event_based_actor(config), node(*home), to(std::move(target)) {}

      caf::behavior make_behavior() override {
        go_on();
        return {};
      }

      // Far more than the budget.
      void go_on() {
        while (next < 2000 && try_send(this, to, next, bulk))
          ++next;
        if (next < 2000)
          node.when_room(to).then(
              this, [this] { go_on(); }, [](const error& why) { ADD_FAILURE() << why; });
      }

      const tutti::node& node;
      caf::actor to;
      buffer bulk{byte_count{64 << 10}};
      int next = 0;
    };
    const auto remote = at.spawn_on(1);
    const auto sender = at.self->spawn<producer, caf::monitored>(&at.node, remote);
    EXPECT_FALSE(at.down_of(sender.address()));
    EXPECT_EQ(at.ask<std::vector<int>>(remote, caf::get_atom_v), numbers(2000));
  });
}

TEST_P(behaviour, pinned_actors_behave_like_others) {
  anywhere([](test_rank& at) {
    const auto pinned = at.node.spawn_pinned<test_actor>();
    const calculator typed = at.node.spawn_pinned(make_calculator, 1);
    EXPECT_EQ(at.ask<int>(typed, caf::add_atom_v, 1, 1), 3);
    const auto remote = at.spawn_on(1);
    EXPECT_EQ(
        at.ask<int>(pinned, caf::forward_atom_v, remote, caf::make_message(caf::add_atom_v, 1, 2)),
        3);
    at.self->monitor(remote);
    caf::anon_send(remote, caf::publish_atom_v, pinned, 20'000, 10'000);
    std::ignore = at.down_of(remote.address());
    EXPECT_EQ(at.ask<std::vector<int>>(pinned, caf::get_atom_v), numbers(20'000));
    ASSERT_OK(at.node.stop());
    EXPECT_EQ(at.ask<int>(pinned, caf::add_atom_v, 2, 2), 4) << "it outlives the node";
  });
}

} // namespace
} // namespace tutti::test
