#include "cluster/services.hpp"

CAF_BEGIN_TYPE_ID_BLOCK(newer_build, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(newer_build, (std::vector<double>))
CAF_END_TYPE_ID_BLOCK(newer_build)

namespace tutti::test {
namespace {

const std::string clients_secret = "a secret of the clients";

/// Three members, which offer entities, a singleton, a topic and an actor of their own.
struct clients : with_entities {
  clients() {
    for (int i = 0; i < job.size(); ++i)
      serve(job.node(i));
    job.run_for(100ms);
  }

  void serve(node& member, std::size_t max_clients = 1024) {
    const auto services = cluster::of(member);
    member.on_warning([said = warnings](const std::string& text) { said->push_back(text); });
    services.offer("counter", offer(member));
    services.offer("leader", services.singleton<counter>("leader", make_counter).wait().value());
    services.offer("news", services.topic<int>("news").wait().value());
    services.offer(
        "local", member.system().spawn([rank = member.rank().value()](
                                           caf::event_based_actor* self) -> caf::behavior {
          return {[rank](caf::get_atom) { return rank; }, [](const buffer& data) { return data; },
                  [self](caf::connect_atom) { return caf::actor_cast<caf::actor>(self); },
                  [self](caf::forward_atom, const caf::actor& to, int number) {
                    self->send(to, number);
                  },
                  [self](caf::put_atom, const caf::actor& to, int count) {
                    while (count-- > 0)
                      self->send(to, buffer{byte_count{1 << 20}});
                  }};
        }));
    ASSERT_OK(
        services.serve_clients({.secret = clients_secret, .max_clients = max_clients}).wait());
  }

  client connect() {
    auto made = job.connect({.secret = clients_secret}).value();
    made.on_warning([](const std::string&) {});
    return made;
  }

  int member_of(const client& who) {
    return job.ask<int>(who, who.lookup("local").wait().value(), caf::get_atom_v).value();
  }

  topic<int> news_at(int rank) {
    return cluster::of(job.node(rank)).topic<int>("news").wait().value();
  }

  /// Whether the nodes that start from now on know a further type.
  bool upgrades = false;
  testing::cluster& job = start(3, {.configure = [this](caf::actor_system_config& config) {
                                  if (upgrades)
                                    prepare<caf::id_block::newer_build>(config);
                                }});
  std::shared_ptr<std::vector<std::string>> warnings = std::make_shared<std::vector<std::string>>();
};

TEST_F(clients, reach_what_is_offered_and_are_no_members) {
  const client one = connect();
  const client other = connect();
  EXPECT_NE(member_of(one), member_of(other));
  for (int turn = 1; const client& each : {one, other}) {
    EXPECT_EQ(job.ask<int>(each, each.lookup<counter>("leader").wait().value(), caf::add_atom_v, 1)
                  .value(),
              turn);
    const auto all = each.entities("counter").wait().value();
    for (int key = 0; key < 20; ++key)
      EXPECT_EQ(job.ask<int>(each, all[std::to_string(key)], caf::add_atom_v, 1).value(), turn);
    ++turn;
  }
  const auto large = job.ask<buffer>(one, one.lookup("local").wait().value(),
                                     buffer{std::vector<int>(500'000, 7)});
  EXPECT_EQ(large.value().as<int>().back(), 7);
  EXPECT_EQ(job.node(0).view().wait().value().number, 1U);
  EXPECT_EQ(job.node(0).members().size(), 3U);
}

TEST_F(clients, reach_nothing_else_and_are_told_why) {
  EXPECT_FAILS(job.connect({.secret = "not the secret of the clients"}), errc::incompatible,
               "the client's secret is wrong");
  EXPECT_FAILS(job.connect({.secret = "short"}), errc::invalid_setting, "16");
  EXPECT_FAILS(cluster::of(job.node(0)).serve_clients({}).wait(), errc::invalid_setting,
               "give either secret or secret_file");
  const client one = connect();
  const auto hidden = job.system(member_of(one)).spawn(make_counter, activation{});
  ASSERT_OK(job.node(member_of(one)).publish("hidden", hidden));
  EXPECT_FAILS(one.lookup("hidden").wait(), errc::not_found, "nothing is offered to clients");
  EXPECT_FAILS(one.lookup("counter").wait(), errc::wrong_interface, "offered for entities");
  EXPECT_FAILS(one.lookup<greeter>("leader").wait(), errc::wrong_interface,
               "but the handle is typed as");
  EXPECT_FAILS(one.topic<std::string>("news").wait(), errc::wrong_interface);
  const auto local = one.lookup("local").wait().value();
  const auto refusal = [&](const auto&... question) {
    return failure_of(job.ask(one, local, question...));
  };
  EXPECT_THAT(refusal(caf::exit_msg{{}, caf::exit_reason::kill}), HasSubstr("may not send exits"));
  EXPECT_THAT(refusal(caf::connect_atom_v), HasSubstr("it holds an actor's handle"));
  EXPECT_THAT(refusal(caf::forward_atom_v, caf::actor_cast<caf::actor>(hidden), 1),
              HasSubstr("only to actors of its own"));
  EXPECT_THAT(refusal(buffer{byte_count{5 << 20}}),
              HasSubstr("the limit between a client and a job is"));
  EXPECT_THAT(
      failure_of(job.ask(one, one.entities("counter").wait().value()[std::string(2000, 'k')], 1)),
      HasSubstr("the key has 2000 bytes"));
  EXPECT_TRUE(job.ask<int>(one, local, caf::get_atom_v));
}

TEST_F(clients, can_have_their_own_actors_called_back_which_live_no_longer_than_that) {
  const client one = connect();
  const auto got = std::make_shared<inbox>();
  const auto local = one.lookup("local").wait().value();
  caf::actor_addr callback;
  {
    const auto actor = one.system().spawn(listener, got);
    callback = actor.address();
    caf::anon_send(local, caf::forward_atom_v, actor, 9);
  }
  job.run_for(1s);
  EXPECT_THAT(got->numbers, ElementsAre(9));
  EXPECT_FALSE(caf::actor_cast<caf::actor>(callback));
}

TEST_F(clients, keep_their_handles_when_their_member_is_killed_or_frozen) {
  const client one = connect();
  const auto entity = retrying(one.entities("counter").wait().value()["a"], 1min);
  const auto leader = retrying(one.lookup<counter>("leader").wait().value(), 1min);
  const auto got = std::make_shared<inbox>();
  ASSERT_OK(one.topic<int>("news")
                .wait()
                .value()
                .subscribe(one.system().spawn(listener, got), when_slow::drop_oldest)
                .wait());
  for (int round = 0; round < 2; ++round) {
    const int lost = member_of(one);
    round == 0 ? job.pause(lost) : job.kill(lost);
    EXPECT_NE(job.ask<int>(one, entity, caf::get_atom_v).value(), lost);
    EXPECT_TRUE(job.ask<int>(one, leader, caf::add_atom_v, 1));
    job.run_for(10s);
    ASSERT_OK(news_at(member_of(one)).publish(round).wait());
    job.run_for(100ms);
  }
  EXPECT_THAT(got->numbers, ElementsAre(0, 1));
  EXPECT_THAT(got->notices, ElementsAre(topic_notice{"news"}, topic_notice{"news"}));
}

TEST_F(clients, have_no_request_fail_in_a_rolling_upgrade_even_without_retries) {
  const client one = connect();
  const auto all = one.entities("counter").wait().value();
  constexpr int askers = 8;
  std::array<int, askers> answers{};
  std::vector<std::string> failures;
  bool goes_on = true;
  for (int key = 0; key < askers; ++key) {
    const auto asker = one.system().spawn([&, key](caf::event_based_actor* self) -> caf::behavior {
      return {[&, key, self](caf::tick_atom) {
        self->request(all[std::to_string(key)], 30s, caf::add_atom_v, 1)
            .then(
                [&, key, self](int total) {
                  EXPECT_EQ(total, ++answers[key]);
                  if (goes_on)
                    self->delayed_send(self, 300us, caf::tick_atom_v);
                },
                [&](const caf::error& why) { failures.push_back(to_string(why)); });
      }};
    });
    caf::anon_send(asker, caf::tick_atom_v);
  }
  upgrades = true;
  for (const int rank : {0, 1, 2, 1, 0}) {
    const auto before = answers;
    EXPECT_OK(job.drain(rank));
    serve(job.restart(rank));
    EXPECT_TRUE(
        job.run_until([&] { return std::ranges::equal(before, answers, std::less{}); }, 5s));
  }
  goes_on = false;
  job.run_for(1s);
  EXPECT_THAT(failures, ElementsAre());
}

TEST_F(clients, publish_and_subscribe_but_hold_nobody_back) {
  const client one = connect();
  const client other = connect();
  const auto got = std::make_shared<inbox>();
  const auto news = one.topic<int>("news").wait().value();
  const auto actor = one.system().spawn(listener, got);
  EXPECT_FAILS(news.subscribe(actor, when_slow::hold_back).wait(), errc::invalid_argument,
               "a client cannot hold");
  ASSERT_OK(news.subscribe(actor, when_slow::drop_oldest, 100'000).wait());
  ASSERT_OK(other.topic<int>("news").wait().value().publish(0).wait());
  ASSERT_TRUE(job.run_until([&] { return !got->numbers.empty(); }));
  const auto source = news_at(member_of(one));
  job.pause(one);
  constexpr int count = 16'000;
  for (int i = 1; i < count; ++i)
    ASSERT_OK(source.publish(i).wait());
  EXPECT_LT(job.now(), 2s);
  job.resume(one);
  ASSERT_TRUE(job.run_until([&] { return got->numbers.back() == count - 1; }));
  ASSERT_FALSE(got->notices.empty());
  std::size_t told = got->numbers.size();
  for (const topic_notice& each : got->notices)
    told += each.dropped;
  EXPECT_EQ(told, count);
}

TEST_F(clients, that_freeze_or_take_nothing_are_hung_up_on) {
  const client frozen = connect();
  const client glutted = connect();
  const client sound = connect();
  const int member = member_of(glutted);
  caf::anon_send(glutted.lookup("local").wait().value(), caf::put_atom_v,
                 glutted.system().spawn(late_listener, std::make_shared<inbox>(), 60'000ms), 60);
  job.run_for(1s);
  job.pause(frozen);
  job.run_for(11s);
  EXPECT_THAT(*warnings, ::testing::Contains(::testing::ContainsRegex(
                             "hung up on the client.*no sign of life for 8000ms")));
  EXPECT_THAT(*warnings,
              ::testing::Contains(::testing::ContainsRegex("hung up on the client.*actor_budget")));
  EXPECT_EQ(counter_of(job.node(member), "clients", "dropped"), 1U);
  EXPECT_EQ(counter_of(job.node(member_of(sound)), "clients", "dropped"), 0U);
  job.resume(frozen);
  EXPECT_TRUE(
      job.ask<int>(frozen, retrying(frozen.lookup("local").wait().value(), 1s), caf::get_atom_v));
}

TEST_F(clients, that_flood_are_held_within_their_window_while_others_are_served) {
  const client flooder = connect();
  const int member = member_of(flooder);
  const auto got = std::make_shared<inbox>();
  const int far = (member + 1) % 3;
  ASSERT_OK(job.node(far).publish("slow", job.system(far).spawn(late_listener, got, 3000ms)));
  cluster::of(job.node(member)).offer("slow", job.node(member).lookup(far, "slow").wait().value());
  const auto slow = flooder.lookup("slow").wait().value();
  constexpr int count = 14'000;
  for (int i = 0; i < count; ++i)
    caf::anon_send(slow, i);
  job.run_for(1s);
  EXPECT_LT(counter_of(job.node(member), "clients", "received"), 6000U);
  connect();
  connect();
  const client quiet = connect();
  ASSERT_EQ(member_of(quiet), member);
  caf::anon_send(quiet.lookup("slow").wait().value(), -1);
  EXPECT_TRUE(
      job.ask<int>(quiet, quiet.lookup<counter>("leader").wait().value(), caf::add_atom_v, 1));
  EXPECT_LT(job.now(), 2s);
  ASSERT_TRUE(job.run_until([&] { return got->numbers.size() == count + 1; }));
  std::erase(got->numbers, -1);
  EXPECT_EQ(got->numbers, numbers_up_to(count));
}

TEST_F(clients, past_the_limit_go_to_another_member_and_fail_by_name_without_any) {
  for (int rank = 0; rank < 3; ++rank)
    serve(job.restart(rank), 1);
  std::vector<client> all{connect(), connect()};
  job.kill(all[0]);
  all.push_back(connect());
  all.push_back(connect());
  EXPECT_EQ((std::set{member_of(all[1]), member_of(all[2]), member_of(all[3])}.size()), 3U);
  EXPECT_FAILS(job.connect({.secret = clients_secret, .connect_timeout = 1s}), errc::unreachable,
               "max_clients (1)");
  const auto local = all[1].lookup("local").wait().value();
  for (int rank = 0; rank < 3; ++rank)
    job.kill(rank);
  job.run_for(1s);
  EXPECT_THAT(failure_of(job.ask<int>(all[1], local, caf::get_atom_v)),
              HasSubstr("no member has let the client in within connect_timeout"));
}

TEST_F(clients, deliver_what_they_have_sent_before_they_close) {
  const client one = connect();
  const auto entity = one.entities("counter").wait().value()["a"];
  for (int i = 0; i < 6000; ++i)
    caf::anon_send(entity, i);
  EXPECT_OK(one.close());
  job.run_for(1s);
  EXPECT_EQ(log->heard["a"], numbers_up_to(6000));
  EXPECT_THAT(failure_of(job.ask<int>(one, entity, caf::get_atom_v)),
              HasSubstr("the client is closed"));
  EXPECT_THAT(*warnings, ElementsAre());
}

} // namespace
} // namespace tutti::test
