// The cluster services with threads, sockets and processes. tests/cluster/ has their rules.

#include "remote/test_rank.hpp"

#include <tutti/tutti.hpp>

#include <csignal>
#include <future>
#include <thread>

namespace tutti::test {
namespace {

const std::string secret_of_clients = "a secret of the clients";

/// Expects each sender's numbers in order, and hands over how far each has got.
caf::behavior sequence_checker(const activation& given) {
  struct counts {
    ~counts() { given.hand_over(next); }
    activation given;
    std::string next = given.state.value_or(std::string(4, '\0'));
  };
  const auto kept = std::make_shared<counts>(given);
  return {[kept](int sender, int number) {
            EXPECT_EQ(static_cast<char>(number), kept->next[sender]++);
          },
          [kept](caf::get_atom, int sender) {
            return int{static_cast<unsigned char>(kept->next[sender])};
          },
          [](caf::ping_atom) { return int{::getpid()}; }};
}

TEST(entities, take_many_threads_messages_in_order_while_two_members_drain) {
  run_processes({.ranks = 3}, [] {
    test_rank at;
    const auto services = cluster::of(at.node);
    const auto all = services.entities("checker", sequence_checker, {.shards = 16}).wait().value();
    ASSERT_OK(at.world.barrier().wait());
    if (at.node.rank() != 1) {
      ASSERT_OK(at.world.receive(1, label, bytes{}).wait());
      EXPECT_OK(services.drain().wait());
      return;
    }
    const auto send_until_alone = [&](int sender) {
      const caf::scoped_actor self{at.system};
      for (int number = 0, left = 3; left > 0; left -= at.node.members().size() == 1 ? 1 : 0) {
        for (int i = 0; i < 8 * 20; ++i)
          self->send(all[std::to_string(i % 8)], sender, number + i / 8);
        number += 20;
        for (int key = 0; key < 8; ++key)
          self->request(all[std::to_string(key)], reply_timeout, caf::get_atom_v, sender)
              .receive([&](int got) { EXPECT_EQ(got, number % 256); },
                       [](const caf::error& why) { ADD_FAILURE() << to_string(why); });
      }
    };
    const std::array senders{std::jthread{send_until_alone, 0}, std::jthread{send_until_alone, 1}};
    for (const int leaver : {0, 2}) {
      at.ask<int>(all["0"], caf::ping_atom_v);
      ASSERT_OK(at.world.send(leaver, label, bytes{}).wait());
    }
  });
}

TEST(a_singleton, answers_from_another_process_after_a_kill) {
  run_processes({.ranks = 3, .victims = {0}}, [] {
    test_rank at;
    const auto services = cluster::of(at.node);
    const auto offer = [&] {
      return retrying(services.singleton("one", sequence_checker).wait().value(), reply_timeout);
    };
    if (at.node.rank() == 0)
      at.ask<int>(offer(), caf::ping_atom_v);
    ASSERT_OK(at.world.barrier().wait());
    const auto one = offer();
    const int first = at.ask<int>(one, caf::ping_atom_v);
    static_cast<void>(at.world.barrier().wait());
    if (at.node.rank() == 0)
      ::raise(SIGKILL);
    while (at.ask<int>(one, caf::ping_atom_v) == first) {
    }
    EXPECT_OK(at.world.shrink().wait().value().barrier().wait());
  });
}

TEST(a_topic, brings_all_subscribers_all_messages_of_all_publishers_in_order) {
  run_processes({.ranks = 2}, [] {
    test_rank at;
    constexpr int each = 3000;
    const auto news = cluster::of(at.node).topic<int>("news").wait().value();
    const auto subscriber = [](caf::event_based_actor* self) -> caf::behavior {
      return {[self, next = std::array{0, each}](int number) mutable {
                EXPECT_EQ(number, next.at(number / each)++);
                if (next[0] + next[1] == 3 * each)
                  self->quit();
              },
              [](const topic_notice&) { ADD_FAILURE(); }};
    };
    const std::vector<caf::actor> all{at.system.spawn(subscriber), at.system.spawn(subscriber)};
    ASSERT_OK(news.subscribe(all[0], when_slow::hold_back, 16).wait());
    ASSERT_OK(news.subscribe(all[1], when_slow::drop_oldest).wait());
    ASSERT_OK(at.world.barrier().wait());
    for (int i = 0; i < each; ++i)
      ASSERT_OK(news.publish(at.node.rank().value() * each + i).wait());
    at.self->wait_for(all);
    EXPECT_OK(at.world.barrier().wait());
  });
}

/// An actor system for clients.
struct outsider {
  struct configuration : caf::actor_system_config {
    configuration() { prepare(*this); }
  };

  configuration config;
  caf::actor_system system{config};
};

TEST(a_client, connects_by_any_address_or_name_and_only_with_its_own_secret) {
  const std::string job_secret = "the secret of the members";
  run_processes(
      {.ranks = 1, .variables = {{"TUTTI_SECRET", job_secret}, {"TUTTI_INTERFACE", "lo"}}}, [&] {
        test_rank at;
        const auto services = cluster::of(at.node);
        services.offer("adder", at.system.spawn<test_actor>());
        EXPECT_FAILS(services.serve_clients({.interface = "lo", .secret = job_secret}).wait(),
                     errc::invalid_setting, "the job's own");
        const auto port =
            services.serve_clients({.interface = "lo", .secret = secret_of_clients}).wait().value();
        const auto address = "localhost:" + std::to_string(port);
        outsider out;
        EXPECT_FAILS(client::connect(out.system, {address, job_secret}), errc::incompatible,
                     "the client's secret is wrong");
        EXPECT_FAILS(client::connect(out.system, {at.node.address(), secret_of_clients}),
                     errc::incompatible, "no port for clients");
        EXPECT_FAILS(client::connect(out.system, {"localhost", secret_of_clients}),
                     errc::invalid_setting, "address");

        const auto one =
            client::connect(out.system, {at.node.address() + ',' + address, secret_of_clients})
                .value();
        const auto adder = one.lookup("adder").wait().value();
        const caf::scoped_actor self{out.system};
        for (int i = 0; i < 100; ++i)
          self->request(adder, reply_timeout, caf::add_atom_v, i, 1)
              .receive([i](int sum) { EXPECT_EQ(sum, i + 1); },
                       [](const caf::error& why) { ADD_FAILURE() << to_string(why); });
        EXPECT_OK(one.close());
        EXPECT_OK(services.drain().wait());
      });
}

} // namespace
} // namespace tutti::test
