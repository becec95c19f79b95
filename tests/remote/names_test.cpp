// Finding actors: names, spawning and groups.

#include "remote/test_rank.hpp"

#include <future>

namespace tutti::test {
namespace {

/// For tests in which every rank has a part.
void on_each_rank(int ranks, const std::function<void(test_rank&, int)>& body) {
  run_processes({ranks}, [&] {
    test_rank here;
    body(here, here.node.rank().value());
    EXPECT_OK(here.world.barrier().wait());
  });
}

TEST(names, a_lookup_waits_for_its_name_and_checks_the_interface) {
  on_each_rank(2, [](test_rank& at, int self) {
    auto early = at.node.lookup<calculator>(1, "calculator");
    EXPECT_FAILS(at.node.try_lookup(1, "calculator").wait(), errc::not_found,
                 "look up 'calculator' on rank 1");
    EXPECT_FAILS(at.node.lookup(1, "calculator", within(1ms)).wait(), errc::timed_out);
    auto cancelled = at.node.lookup(1, "calculator");
    cancelled.cancel();
    EXPECT_FAILS(cancelled.wait(), errc::cancelled);
    ASSERT_OK(at.world.barrier().wait());
    if (self == 1) {
      ASSERT_OK(at.node.publish("calculator", at.system.spawn(make_calculator, 0)));
    }
    EXPECT_EQ(at.ask<int>(early.wait().value(), caf::sub_atom_v, 5, 3), 2);
    EXPECT_OK(at.node.try_lookup<adder>(1, "calculator").wait());
    EXPECT_FAILS(at.node.lookup(1, "calculator").wait(), errc::wrong_interface,
                 "the handle is dynamically typed");
    EXPECT_FAILS(at.node.lookup<adder>(1, "courier").wait(), errc::wrong_interface,
                 "the actor is dynamically typed");
    EXPECT_FAILS(at.node.lookup(2, "calculator").wait(), errc::invalid_argument,
                 "the ranks are 0 to 1");
  });
}

TEST(names, a_name_is_held_until_its_actor_exits_or_it_is_unpublished) {
  drive_from_rank_0({2}, [](test_rank& at) {
    auto first = at.spawn_on(0);
    const auto second = at.spawn_on(0);
    EXPECT_OK(at.node.publish("solo", first));
    EXPECT_OK(at.node.publish("solo", first));
    EXPECT_FAILS(at.node.publish("solo", second), errc::invalid_argument,
                 "another actor has that name");
    EXPECT_FAILS(at.node.publish("none", caf::actor{}), errc::invalid_argument, "null");
    EXPECT_FAILS(at.node.publish("far", at.spawn_on(1)), errc::invalid_argument,
                 "not of this node");

    const auto address = first.address();
    at.self->monitor(std::exchange(first, nullptr));
    EXPECT_EQ(at.node.lookup(0, "solo").wait().value().address(), address);
    at.node.unpublish("solo");
    EXPECT_EQ(at.down_of(address), caf::exit_reason::unreachable);

    EXPECT_OK(at.node.publish("solo", second));
    at.self->monitor(second);
    at.self->send_exit(second, caf::exit_reason::kill);
    std::ignore = at.down_of(second.address());
    EXPECT_FAILS(at.node.try_lookup(0, "solo").wait(), errc::not_found);
    EXPECT_OK(at.node.publish("solo", at.spawn_on(0)));
  });
}

TEST(names, a_spawn_says_what_is_wrong) {
  drive_from_rank_0({2}, [](test_rank& at) {
    for (const int home : {0, 1}) {
      EXPECT_FAILS(at.node.spawn(home, "oboist", {}).wait(), errc::not_found,
                   "spawn 'oboist' on rank");
      EXPECT_FAILS(at.node.spawn<adder>(home, "calculator", caf::make_message("one")).wait(),
                   errc::invalid_argument, "one");
      EXPECT_FAILS(at.node.spawn<adder>(home, "test_actor", {}).wait(), errc::wrong_interface);
    }
  });
}

TEST(names, stopping_ends_lookups_and_refuses_later_calls) {
  drive_from_rank_0({2}, [](test_rank& at) {
    auto waiting = at.node.lookup(1, "never");
    auto opening = at.node.open_group("never", 1);
    const auto remote = at.spawn_on(1);
    at.self->monitor(remote);
    ASSERT_OK(at.node.stop());
    EXPECT_FAILS(waiting.wait(), errc::stopped);
    EXPECT_FAILS(opening.wait(), errc::stopped);
    EXPECT_FAILS(at.node.lookup(1, "courier").wait(), errc::stopped);
    EXPECT_FAILS(at.node.publish("late", caf::actor{at.self}), errc::stopped);
    EXPECT_EQ(at.down_of(remote.address()), caf::exit_reason::remote_link_unreachable);
    EXPECT_TRUE(says(at.error_of(remote, caf::make_message(1)), caf::sec::request_receiver_down,
                     "stopped"));
  });
}

TEST(groups, reach_all_members_the_next_in_turn_or_the_owner_of_a_key) {
  on_each_rank(3, [](test_rank& at, int self) {
    const std::array ours{at.spawn_on(self), at.spawn_on(self)};
    for (const auto& each : {ours[0], ours[1], ours[0]})
      ASSERT_OK(at.node.join_group("choir", each));
    const auto choir = at.node.open_group("choir", 6).wait().value();
    ASSERT_EQ(choir.members().size(), 6U);
    EXPECT_EQ(choir.members()[2 * self + 1], ours[1]);

    EXPECT_EQ(choir.send_all(at.self, -1), 6U);
    for (int i = 0; i < 12; ++i)
      at.self->send(choir.next(), -2);
    for (int key = 0; key < 600; ++key)
      at.self->send(choir.for_key(std::to_string(key)), key);
    for (const auto& each : choir.members())
      at.ask<int>(each, caf::ping_atom_v);
    ASSERT_OK(at.world.barrier().wait());

    for (const auto& each : ours) {
      std::map<int, int> times;
      for (const int number : at.ask<std::vector<int>>(each, caf::get_atom_v))
        ++times[number];
      EXPECT_EQ(times.extract(-1).mapped(), 3);
      EXPECT_EQ(times.extract(-2).mapped(), 6);
      EXPECT_GT(times.size(), 60U);
      EXPECT_THAT(times, testing::Each(testing::Pair(testing::_, 3)))
          << "all ranks agree on owners";
    }
  });
}

TEST(groups, only_the_keys_of_a_member_that_leaves_exits_or_dies_change_hands) {
  run_processes({.ranks = 3, .victims = {2}}, [] {
    test_rank at;
    const std::array ours{at.spawn_on(at.node.rank().value()), at.spawn_on(at.node.rank().value())};
    for (const auto& each : ours)
      ASSERT_OK(at.node.join_group("choir", each));
    if (at.node.rank() != 0) {
      at.world.receive(0, tag{}, bytes{}).wait();
      return;
    }
    const auto choir = at.node.open_group("choir", 6).wait().value();
    const auto owners = [&] {
      std::vector<caf::actor> all;
      for (int key = 0; key < 300; ++key)
        all.push_back(choir.for_key(std::to_string(key)));
      return all;
    };
    const auto expect_left = [&](std::size_t count, const std::vector<caf::actor>& before) {
      while (choir.members().size() != count)
        at.counter("sent", 1);
      const auto left = choir.members();
      const auto after = owners();
      for (std::size_t key = 0; key < after.size(); ++key)
        EXPECT_EQ(after[key] == before[key], std::ranges::count(left, before[key]) == 1);
    };
    const auto first = choir.members();
    const auto at_first = owners();
    at.node.leave_group("choir", ours[0]);
    expect_left(5, at_first);
    ASSERT_OK(at.node.join_group("choir", ours[0]));
    expect_left(6, at_first);
    at.self->send_exit(first[2], caf::exit_reason::kill);
    expect_left(5, at_first);
    caf::anon_send(first[4], caf::delete_atom_v);
    expect_left(3, at_first);
    EXPECT_EQ(at.node.open_group("choir").wait().value().members(), choir.members());
  });
}

TEST(groups, may_be_empty_and_check_the_interface) {
  on_each_rank(2, [](test_rank& at, int self) {
    std::promise<std::string> warning;
    at.node.on_warning([&](const std::string& text) { warning.set_value(text); });
    const auto adders = at.node.open_group<adder>("mixed").wait().value();
    EXPECT_FALSE(adders.next());
    EXPECT_FALSE(adders.for_key("a"));
    EXPECT_FAILS(at.node.open_group("mixed", 1, within(1ms)).wait(), errc::timed_out,
                 "open the group 'mixed'");
    ASSERT_OK(at.world.barrier().wait());
    if (self == 1) {
      ASSERT_OK(at.node.join_group("mixed", at.system.spawn(make_calculator, 0)));
      ASSERT_OK(at.node.join_group("mixed", at.spawn_on(1)));
    }
    EXPECT_THAT(warning.get_future().get(),
                testing::HasSubstr("the group 'mixed' leaves out a member"));
    EXPECT_EQ(at.ask<int>(adders.next(), caf::add_atom_v, 1, 2), 3);
    EXPECT_FAILS(at.node.open_group<adder>("mixed").wait(), errc::wrong_interface, "on rank 1");
  });
}

} // namespace
} // namespace tutti::test
