#include "cluster/services.hpp"

namespace tutti::test {
namespace {

using entities = with_entities;

constexpr int keys = 60;

TEST_F(entities, start_on_first_use_spread_over_the_members_and_are_one_from_everywhere) {
  auto& job = start_offering(3);
  EXPECT_TRUE(log->starts.empty());
  for (int from = 0; from < 3; ++from)
    for (int key = 0; key < keys; ++key)
      EXPECT_EQ(job.ask<int>(from, sets[from][std::to_string(key)], caf::add_atom_v, 1).value(),
                from + 1);
  EXPECT_EQ(log->starts.size(), keys);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(counter_of(job.node(i), "placement", "shards"), 4U);
    EXPECT_EQ(counter_of(job.node(i), "placement", "running"),
              std::ranges::count(log->starts, i, &journal::start::rank));
  }
}

TEST_F(entities, stop_when_idle_and_come_back_with_a_higher_token) {
  auto& job = start_offering(2, {.shards = 4, .idle = 1s, .tokens_above = 1ULL << 50});
  for (int i = 1; i <= 6; ++i, job.run_for(900ms))
    EXPECT_EQ(job.ask<int>(0, sets[0]["a"], caf::add_atom_v, 1).value(), i);
  job.run_for(400ms);
  EXPECT_EQ(log->alive["a"], 0);
  EXPECT_EQ(job.ask<int>(1, sets[1]["a"], caf::add_atom_v, 1).value(), 1) << "nothing is stored";
  caf::anon_send(sets[1]["a"], caf::close_atom_v);
  EXPECT_EQ(job.ask<int>(1, retrying(sets[1]["a"], 1s), caf::add_atom_v, 1).value(), 1);
  ASSERT_EQ(log->starts.size(), 3U);
  EXPECT_GT(log->starts[0].token, 1ULL << 50);
  EXPECT_LT(log->starts[0].token, log->starts[1].token);
  EXPECT_LT(log->starts[1].token, log->starts[2].token);
}

TEST_F(entities, keep_their_state_and_their_messages_order_while_members_come_and_go) {
  auto& job = start_offering(3);
  for (int key = 0; key < keys; ++key)
    ASSERT_TRUE(job.ask<int>(1, sets[1][std::to_string(key)], caf::add_atom_v, key));
  int sent = 0;
  bool goes_on = true;
  const auto sender =
      job.system(1).spawn([&, all = sets[1]](caf::event_based_actor* self) -> caf::behavior {
        return {[&, self, all](caf::tick_atom) {
          for (int key = 0; key < keys; key += 6)
            self->send(all[std::to_string(key)], sent);
          ++sent;
          if (goes_on)
            self->delayed_send(self, 300us, caf::tick_atom_v);
        }};
      });
  caf::anon_send(sender, caf::tick_atom_v);
  offer(job.add());
  job.run_for(10ms);
  EXPECT_OK(job.drain(0));
  EXPECT_OK(job.drain(2));
  goes_on = false;
  job.run_for(100ms);
  for (int key = 0; key < keys; ++key) {
    const auto name = std::to_string(key);
    EXPECT_EQ(log->heard[name], numbers_up_to(key % 6 == 0 ? sent : 0)) << key;
    EXPECT_EQ(job.ask<int>(1, sets[1][name], caf::add_atom_v, 0).value(), key);
    EXPECT_EQ(log->alive[name], 1);
  }
  EXPECT_EQ(counter_of(job.node(3), "placement", "shards"), 6U);
}

TEST_F(entities, move_away_from_a_killed_member_even_if_that_was_the_coordinator) {
  auto& job = start_offering(4);
  for (const int victim : {2, 0}) {
    std::map<std::string, std::uint64_t> tokens;
    for (int key = 0; key < keys; ++key)
      ASSERT_TRUE(job.ask<int>(3, sets[3][std::to_string(key)], caf::get_atom_v));
    for (const auto& each : std::exchange(log->starts, {}))
      tokens[each.key] = each.token;
    job.kill(victim);
    const auto killed = job.now();
    for (int key = 0; key < keys; ++key)
      EXPECT_NE(
          job.ask<int>(3, retrying(sets[3][std::to_string(key)], 1s), caf::get_atom_v).value(),
          victim);
    EXPECT_LT(job.now() - killed, 50ms);
    EXPECT_FALSE(log->starts.empty());
    for (const auto& each : log->starts)
      EXPECT_GT(each.token, tokens[each.key]);
  }
}

TEST_F(entities, of_a_frozen_member_move_only_when_its_lease_has_run_out) {
  auto& job = start_offering(3);
  int key = 0;
  while (job.ask<int>(0, sets[0][std::to_string(key)], caf::get_atom_v).value() != 2)
    ++key;
  const auto name = std::to_string(key);
  const auto lease_end = job.now() + job.node(2).lease_left();
  job.pause(2);
  caf::anon_send(sets[0][name], 7);
  EXPECT_NE(job.ask<int>(0, retrying(sets[0][name], 1min), caf::get_atom_v).value(), 2);
  EXPECT_GT(job.now(), lease_end);
  job.resume(2);
  job.run_for(20s);
  EXPECT_EQ(log->alive[name], 1);
  EXPECT_THAT(log->heard[name], ElementsAre()) << "a member without a lease delivers nothing";
}

TEST_F(entities, finish_the_requests_that_they_wait_for_before_they_move) {
  auto& job = start(2);
  const auto slow = job.system(0).spawn([](caf::event_based_actor* self) -> caf::behavior {
    return {[self, kept = caf::response_promise{}](int number) mutable {
      if (number == 0)
        return kept.deliver(5);
      kept = self->make_response_promise();
      self->delayed_send(self, 300ms, 0);
    }};
  });
  ASSERT_OK(job.node(0).publish("slow", slow));
  const auto relay = [far = job.node(1).lookup(0, "slow").wait().value()](
                         caf::event_based_actor* self, const activation&) -> caf::behavior {
    return {[=](caf::get_atom) {
      auto promise = self->make_response_promise();
      self->request(far, 1s, 1).then([promise](int got) mutable { promise.deliver(got); });
      return promise;
    }};
  };
  ASSERT_OK(cluster::of(job.node(1)).singleton("relay", relay).wait());
  const auto handle =
      cluster::of(job.node(0)).singleton("relay", journalled(log, 0)).wait().value();
  int answer = 0;
  job.system(0).spawn([&](caf::event_based_actor* self) {
    self->request(handle, 10s, caf::get_atom_v)
        .then([&](int got) { answer = got; }, [&](const caf::error&) { answer = -1; });
  });
  job.run_for(10ms);
  EXPECT_OK(job.drain(1));
  EXPECT_TRUE(job.run_until([&] { return answer != 0; }));
  EXPECT_EQ(answer, 5);
}

TEST_F(entities, hand_over_more_than_the_budget_of_a_remote_actor) {
  tutti::settings small;
  ASSERT_OK(small.set("actor_window", "4KiB").and_then([&] {
    return small.set("actor_budget", "16KiB");
  }));
  auto& job = start(3, {.settings = small});
  const auto heavy = [](const activation& given) -> caf::behavior {
    const std::shared_ptr<void> on_exit{
        nullptr, [given](void*) { given.hand_over(std::string(20'000, 's')); }};
    return {[on_exit, moved = given.state.has_value()](caf::get_atom) { return moved; }};
  };
  const auto all = cluster::of(job.node(1)).entities("heavy", heavy).wait().value();
  const auto seen = cluster::of(job.node(2)).find_entities("heavy").wait().value();
  for (int key = 0; key < keys; ++key)
    EXPECT_FALSE(job.ask<bool>(1, all[std::to_string(key)], caf::get_atom_v).value());
  ASSERT_OK(cluster::of(job.node(2)).entities("heavy", heavy).wait());
  EXPECT_OK(job.drain(1));
  for (int key = 0; key < keys; ++key)
    EXPECT_TRUE(job.ask<bool>(2, seen[std::to_string(key)], caf::get_atom_v).value());
}

TEST_F(entities, keep_their_state_when_the_coordinator_and_another_member_drain_at_once) {
  for (const auto lag : {0us, 60us, 120us, 240us}) {
    sets.clear();
    auto& job = start_offering(4);
    for (int key = 0; key < 24; ++key)
      ASSERT_TRUE(job.ask<int>(3, sets[3][std::to_string(key)], caf::add_atom_v, key));
    auto first = cluster::of(job.node(0)).drain();
    job.run_for(lag);
    EXPECT_OK(job.drain(1));
    EXPECT_OK(first.wait());
    for (int key = 0; key < 24; ++key)
      EXPECT_EQ(job.ask<int>(3, sets[3][std::to_string(key)], caf::add_atom_v, 0).value(), key);
  }
}

TEST_F(entities, spread_over_64_members_and_connect_only_those_that_talk) {
  SKIP_UNDER_SANITIZERS();
  auto& job = start(64);
  std::vector<request<entity_set<>>> offers;
  for (int i = 0; i < job.size(); ++i)
    offers.push_back(cluster::of(job.node(i)).entities("counter", journalled(log, i)));
  for (auto& each : offers)
    sets.push_back(each.wait().value());
  job.run_for(100ms);
  job.kill(0);
  EXPECT_TRUE(job.ask<int>(40, retrying(sets[40]["a"], 1s), caf::get_atom_v));
  job.run_for(100ms);
  for (int i = 1; i < job.size(); ++i)
    EXPECT_THAT(counter_of(job.node(i), "placement", "shards"), ::testing::AnyOf(4U, 5U)) << i;
  EXPECT_LT(
      std::ranges::count(job.node(40).counters().wait().value(), "endpoint", &counter_set::part),
      12);
}

TEST_F(entities, run_only_on_members_with_their_role_and_fail_by_its_name_without_any) {
  auto& job = start(3);
  const placement_options options{.role = "store", .shards = 4};
  sets.push_back(offer(job.node(0), options));
  EXPECT_THAT(failure_of(job.ask<int>(0, sets[0]["a"], caf::get_atom_v)),
              HasSubstr("no member with the role 'store' offers to run it"));
  cluster::of(job.node(2), {"store"});
  offer(job.node(1), options);
  offer(job.node(2), options);
  for (int key = 0; key < 20; ++key)
    EXPECT_EQ(job.ask<int>(0, sets[0][std::to_string(key)], caf::get_atom_v).value(), 2);
}

TEST_F(entities, wait_for_an_owner_within_max_waiting) {
  auto& job = start(2);
  const placement_options options{.role = "store", .shards = 1, .max_waiting = 5};
  sets.push_back(offer(job.node(0), options));
  std::uint64_t lost = 0;
  job.node(0).on_dead_letters([&](const error&, std::uint64_t count) { lost += count; });
  for (int i = 0; i < 8; ++i)
    caf::anon_send(sets[0]["a"], i);
  EXPECT_THAT(failure_of(job.ask<int>(0, sets[0]["a"], caf::get_atom_v)),
              HasSubstr("max_waiting (5)"));
  auto room = job.node(0).when_room(sets[0]["a"]);
  job.run_for(100ms);
  EXPECT_FALSE(room.ended());
  cluster::of(job.node(1), {"store"});
  offer(job.node(1), options);
  EXPECT_OK(room.wait());
  job.run_for(10ms);
  EXPECT_EQ(log->heard["a"], numbers_up_to(5));
  EXPECT_EQ(lost, 3U);
}

TEST_F(entities, are_typed_and_may_gain_messages_in_a_newer_build) {
  auto& job = start(3);
  auto found = cluster::of(job.node(2)).find_entities<counter>("typed");
  ASSERT_OK(cluster::of(job.node(0)).entities<counter>("typed", make_counter).wait());
  const counter one = found.wait().value()["a"];
  EXPECT_EQ(job.ask<int>(2, one, caf::add_atom_v, 4).value(), 4);
  const auto newer = [](const activation&) -> newer_counter::behavior_type {
    return {[](caf::add_atom, int) { return 0; }, [](caf::get_atom) { return 42; }};
  };
  const auto all = cluster::of(job.node(1)).entities<newer_counter>("typed", newer).wait().value();
  EXPECT_OK(job.drain(0));
  EXPECT_EQ(job.ask<int>(1, all["a"], caf::get_atom_v).value(), 42);
  EXPECT_EQ(job.ask<int>(2, one, caf::add_atom_v, 4).value(), 0);
}

TEST_F(entities, name_the_cause_of_bad_use) {
  auto& job = start_offering(2);
  const auto services = cluster::of(job.node(1));
  EXPECT_FAILS(services.find_entities<greeter>("counter").wait(), errc::wrong_interface,
               "the job has that name dynamically typed, but the handle is typed as");
  EXPECT_FAILS(services.singleton("counter", journalled(log, 1)).wait(), errc::wrong_interface,
               "the job has that name for entities");
  EXPECT_FAILS(services.topic<int>("counter").wait(), errc::wrong_interface, "for entities");
  EXPECT_FAILS(services.entities("counter", journalled(log, 1)).wait(), errc::wrong_interface,
               "with 12 shards, and not 256");
  EXPECT_FAILS(services.entities("other", journalled(log, 1), {.shards = 0}).wait(),
               errc::invalid_argument, "shards must be from 1");
  EXPECT_FAILS(services.find_entities("absent", within(1s)).wait(), errc::timed_out,
               "find 'absent'");
  EXPECT_TRUE(job.ask<int>(0, sets[0][std::string(longest_key, 'k')], caf::get_atom_v));
  EXPECT_THAT(
      failure_of(job.ask<int>(0, sets[0][std::string(longest_key + 1, 'k')], caf::get_atom_v)),
      HasSubstr("the key has 1025 bytes, and the limit is 1024"));
  auto open = services.find_entities("absent");
  EXPECT_OK(job.drain(1));
  EXPECT_FAILS(open.wait(), errc::stopped, "find 'absent'");
  EXPECT_FAILS(services.topic<int>("late").wait(), errc::stopped, "the node has stopped");
}

using singletons = with_entities;

TEST_F(singletons, run_in_one_member_and_their_handles_follow_them) {
  auto& job = start(4);
  const auto seen = cluster::of(job.node(3))
                        .singleton("leader", journalled(log, 3), {.role = "leader"})
                        .wait()
                        .value();
  for (int i = 0; i < 3; ++i)
    ASSERT_OK(cluster::of(job.node(i)).singleton("leader", journalled(log, i)).wait());
  job.run_for(10ms);
  ASSERT_EQ(log->starts.size(), 1U) << "it starts without a message";
  EXPECT_EQ(job.ask<int>(3, seen, caf::add_atom_v, 5).value(), 5);
  EXPECT_OK(job.drain(log->starts.back().rank));
  EXPECT_EQ(job.ask<int>(3, seen, caf::add_atom_v, 1).value(), 6) << "it has handed its state over";
  job.kill(log->starts.back().rank);
  EXPECT_TRUE(job.run_until([&] { return log->starts.size() == 3; }, 50ms));
  EXPECT_EQ(job.ask<int>(3, retrying(seen, 1s), caf::get_atom_v).value(), log->starts.back().rank);
  caf::anon_send(seen, caf::close_atom_v);
  EXPECT_TRUE(job.run_until([&] { return log->starts.size() == 4; }, 2s)) << "it starts again";
  EXPECT_TRUE(std::ranges::is_sorted(log->starts, std::less_equal{}, &journal::start::token));
}

TEST(applied_requests, apply_each_once_and_refuse_what_they_may_have_forgotten) {
  applied_requests<int> applied{.capacity = 3};
  std::vector<std::string> ids(5);
  std::ranges::generate(ids, new_request_id);
  std::ranges::sort(ids);
  int total = 0;
  const auto add = [&](int which) { return applied.once(ids[which], [&] { return ++total; }); };
  EXPECT_EQ(add(1), 1);
  EXPECT_EQ(add(0), 2);
  EXPECT_EQ(add(1), 1);
  EXPECT_EQ(add(2), 3);
  EXPECT_EQ(add(4), 4);
  EXPECT_EQ(add(0), std::nullopt);
  EXPECT_EQ(add(3), 5);
  EXPECT_EQ(add(1), std::nullopt);
  EXPECT_EQ(applied.answers.size(), 3U);
}

} // namespace
} // namespace tutti::test
