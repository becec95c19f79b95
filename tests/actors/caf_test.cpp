// The node's actors as CAF sees them, and requests as CAF's actors use them.

#include "support/sim_cluster.hpp"

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/scoped_actor.hpp>

#include <future>

namespace tutti::test {
namespace {

struct prepared_config : caf::actor_system_config {
  prepared_config() { prepare(*this); }
};

struct with_caf : testing::Test {
  caf::settings ask(const caf::actor& whom) {
    caf::settings state;
    observer->request(whom, caf::infinite, caf::get_atom_v)
        .receive([&](const caf::settings& answer) { state = answer; },
                 [&](const caf::error& why) { ADD_FAILURE() << caf::to_string(why); });
    return state;
  }

  std::int64_t counter(const caf::actor& whom, const std::string& name) {
    return caf::get<std::int64_t>(ask(whom), name);
  }

  prepared_config config;
  caf::actor_system system{config};
  node self = node::start(system, settings{}).value();
  communicator world = communicator::world(self);
  caf::scoped_actor observer{system};
};

TEST_F(with_caf, endpoint_pool_and_communicator_answer_a_request_for_their_state) {
  EXPECT_FALSE(self.endpoint_actor(0));
  ASSERT_OK(world.send(0, label, bytes(100)).wait());
  ASSERT_OK(world.flush(0).wait());
  const auto endpoint = self.endpoint_actor(0);
  EXPECT_EQ(caf::get<std::string>(ask(endpoint), "actor"), "tutti.endpoint");
  EXPECT_EQ(caf::get<std::string>(ask(endpoint), "transport"), "self");
  EXPECT_EQ(counter(endpoint, "eager_sent"), 1);
  EXPECT_EQ(counter(self.pool_actor(), "unexpected_bytes"), 100);
  EXPECT_EQ(counter(self.pool_actor(), "mailbox_handled"), 4)
      << "it, the probe for notices, and two words about the ranks of the world";
  ASSERT_OK(world.barrier().wait());
  EXPECT_EQ(counter(world.actor(), "completed"), 1);
}

TEST_F(with_caf, a_message_that_they_do_not_know_is_refused_and_does_no_harm) {
  caf::error refusal;
  observer->request(self.pool_actor(), caf::infinite, 42)
      .receive([](int) {}, [&](const caf::error& why) { refusal = why; });
  EXPECT_EQ(refusal, caf::sec::unexpected_message);
  EXPECT_EQ(counter(self.pool_actor(), "posted"), 0);
}

TEST_F(with_caf, monitors_fire_when_the_node_stops_and_old_handles_are_refused) {
  ASSERT_OK(world.flush(0).wait());
  const std::vector actors{self.pool_actor(), self.endpoint_actor(0), world.actor()};
  for (const auto& each : actors)
    observer->monitor(each);
  self = node::start(system, settings{}).value();
  world = communicator::world(self);
  for (const auto& each : actors) {
    observer->receive([](const caf::down_msg& down) { EXPECT_FALSE(down.reason); });
    observer->request(each, caf::infinite, caf::get_atom_v)
        .receive([](const caf::settings&) { ADD_FAILURE(); }, [](const caf::error&) {});
  }
}

TEST_F(with_caf, an_exit_message_closes_an_endpoint) {
  ASSERT_OK(world.flush(0).wait());
  auto receive = world.receive(0, label, bytes(1));
  observer->send_exit(self.endpoint_actor(0), caf::exit_reason::user_shutdown);
  EXPECT_FAILS(receive.wait(), errc::peer_left);
}

TEST(caf, an_endpoints_monitor_hears_why_the_peer_is_gone) {
  sim_cluster job{2};
  EXPECT_OK(job.finish(job[0].flush(1)));
  caf::scoped_actor observer{job.node(0).system()};
  observer->monitor(job.node(0).endpoint_actor(1));
  job.network().crash(detail::process_id{1});
  job.settle();
  observer->receive([](const caf::down_msg& down) {
    EXPECT_NE(caf::to_string(down.reason).find("peer died"), std::string::npos);
  });
}

TEST_F(with_caf, then_runs_in_the_actors_context_and_keeps_it_alive) {
  std::promise<std::vector<int>> value;
  std::promise<errc> failure;
  const auto body = [&](caf::event_based_actor* actor, const communicator& world) {
    const auto in_context = [actor] { return actor->current_mailbox_element() != nullptr; };
    world.allreduce(std::vector{1, 2}, sum)
        .then(
            actor,
            [&, in_context](std::vector<int>& total) {
              EXPECT_TRUE(in_context());
              EXPECT_FALSE(detail::driver::in_any_callback());
              value.set_value(total);
            },
            [](const error& why) { ADD_FAILURE() << why; });
    world.receive(0, label, bytes(1), within(std::chrono::milliseconds{1}))
        .then(
            actor, [](auto&) { ADD_FAILURE(); },
            [&](const error& why) { failure.set_value(why.code()); });
  };
  system.spawn(body, world);
  EXPECT_EQ(value.get_future().get(), (std::vector{1, 2}));
  EXPECT_EQ(failure.get_future().get(), errc::timed_out);
}

TEST_F(with_caf, an_actor_may_die_before_its_request_ends) {
  const auto body = [](caf::event_based_actor* actor, const communicator& world) {
    world.receive(0, label, bytes(100'000))
        .then(actor, [](auto&) { ADD_FAILURE(); }, [](const error&) { ADD_FAILURE(); });
  };
  const auto doomed = observer->spawn(body, world);
  observer->send_exit(doomed, caf::exit_reason::kill);
  observer->wait_for(doomed);
  EXPECT_OK(world.send(0, label, bytes(100'000)).wait());
}

TEST(caf, a_system_that_was_not_prepared_is_refused) {
  // CAF 1 makes no system before its types are registered, which this does for the process.
  const prepared_config other;
  caf::actor_system_config config;
  caf::actor_system system{config};
  EXPECT_FAILS(node::start(system, settings{}), errc::invalid_argument, "tutti::prepare");
}

} // namespace
} // namespace tutti::test
