// Real nodes with several pollers, and the threads that use them.

#include "actors/node/poller_assembly.hpp"
#include "joining/loopback_job.hpp"
#include "system/job.hpp"

#include <csignal>
#include <filesystem>
#include <latch>

namespace tutti::test {
namespace {

struct real_pollers : over_every_route {
  static job with_three(int count, environment more = {}) {
    more["TUTTI_POLLERS"] = "3";
    return ranks(count, std::move(more));
  }
};
INSTANTIATE_TEST_SUITE_P(, real_pollers,
                         testing::Values(route{"shm", {{"TUTTI_TRANSPORTS", "shm"}}},
                                         route{"tcp", {{"TUTTI_TRANSPORTS", "tcp"}}}),
                         real_pollers::name_of);

std::vector<communicator> on_each_poller(const node& self, const communicator& parent) {
  std::vector<communicator> made;
  for (std::uint32_t index = 0; index < self.pollers().size(); ++index)
    made.push_back(parent.duplicate(poller_id{index}).wait().value());
  return made;
}

/// A large message round the ring, and a reduction.
void work_on(const communicator& ours, int seed) {
  const int own = ours.rank().value();
  const int size = ours.size();
  auto out = ours.send((own + 1) % size, label, pattern(200'000, seed));
  const auto got = ours.receive((own + size - 1) % size, label, bytes(200'000)).wait();
  ASSERT_OK(got);
  EXPECT_TRUE(same(got->data, pattern(200'000, seed)));
  EXPECT_OK(out.wait());
  EXPECT_TRUE(ours.allreduce(std::vector(2000, seed), sum).wait() ==
              std::vector(2000, seed * size));
}

/// Keeps a poller inside a callback for as long as it lives.
class hold {
public:
  explicit hold(const communicator& on) {
    on.probe(any_source, tag{77}, within(1ms))
        .then([](const status&) {},
              [gates = gates_](const error&) {
                gates->entered.count_down();
                gates->released.wait();
              });
    gates_->entered.wait();
  }

  hold(const hold&) = delete;
  hold& operator=(const hold&) = delete;
  ~hold() { gates_->released.count_down(); }

private:
  struct gate_pair {
    std::latch entered{1};
    std::latch released{1};
  };

  std::shared_ptr<gate_pair> gates_ = std::make_shared<gate_pair>();
};

TEST_P(real_pollers, serve_a_thread_each) {
  run_ranks(with_three(3), [](node& self, const communicator& world) {
    const auto all = on_each_poller(self, world);
    ASSERT_EQ(all.size(), 3U);
    {
      std::vector<std::jthread> threads;
      for (int index = 0; index < 3; ++index)
        threads.emplace_back([&, index] {
          for (int round = 0; round < 5 * (index + 1); ++round)
            work_on(all[index], round);
          work_on(all[index].duplicate(static_cast<poller_id>((index + 1) % 3)).wait().value(), 1);
        });
    }
    std::map<std::string, std::uint64_t> received;
    for (const auto sets = self.counters().wait().value(); const counter_set& each : sets)
      if (each.part == "endpoint")
        received[each.labels.at("poller")] += each.values.at("bytes_received");
    EXPECT_EQ(received["0"] / 1'100'000, 1U);
    EXPECT_EQ(received["1"] / 1'100'000, 2U);
    EXPECT_GE(received["2"], 3'200'000U);
    EXPECT_OK(world.barrier().wait());
  });
}

TEST_P(real_pollers, go_on_while_another_is_held) {
  run_ranks(with_three(2), [](node& self, const communicator& world) {
    const auto all = on_each_poller(self, world);
    const int other = 1 - world.rank().value();
    for (int held = 0; held < 3; ++held) {
      const communicator& free = all[(held + 1) % 3];
      std::optional<hold> holding{std::in_place, all[held]};
      auto stuck = all[held].receive(other, tag{5}, bytes(1));
      work_on(free, held);
      auto late = free.probe(other, tag{6}, within(5ms));
      EXPECT_EQ(wait_any(stuck, late), 1U);
      // Only now may the message come: the standby thread would deliver it on a held poller too.
      EXPECT_OK(free.barrier().wait());
      (void)all[held].send(other, tag{5}, bytes(1));
      holding.reset();
      auto never = free.probe(other, tag{6});
      EXPECT_EQ(wait_any(never, stuck), 1U);
      EXPECT_OK(stuck.wait());
    }
    EXPECT_OK(world.barrier().wait());
  });
}

TEST_P(real_pollers, all_hear_of_a_killed_rank_and_of_a_frozen_one) {
  job plan = with_three(4, {{"TUTTI_LIVENESS_TIMEOUT", "1500ms"}});
  plan.victims = {2, 3};
  run_ranks(plan, [](node& self, const communicator& world) {
    const auto all = on_each_poller(self, world);
    const auto pids = world.allgather(std::vector{::getpid()}, std::vector<pid_t>(4)).wait();
    work_on(all[1], 1);
    if (world.rank() >= 2) {
      EXPECT_OK(world.send(0, label, bytes{}).wait());
      (void)world.probe(any_source, tag{404}).wait();
    }
    std::vector<request<received<bytes>>> waiting;
    for (const communicator& each : all)
      for (const int victim : {2, 3})
        waiting.push_back(each.receive(victim, label, bytes(1)));
    EXPECT_OK(all[2].subset(std::vector<rank>{0, 1}, key{1}).wait());
    if (world.rank() == 0) {
      for (const int victim : {2, 3})
        EXPECT_OK(world.receive(victim, label, bytes{}).wait());
      ::kill(pids->at(2), SIGKILL);
      freeze(pids->at(3));
    }
    for (auto& each : waiting)
      EXPECT_FAILS(each.wait(), errc::peer_died);
    EXPECT_EQ(self.members().size(), 2U);
    for (const communicator& each : all)
      work_on(each.shrink().wait().value(), 2);
    if (world.rank() == 0)
      ::kill(pids->at(3), SIGKILL);
  });
}

int sockets_open() {
  int count = 0;
  std::error_code gone;
  for (const auto& each : std::filesystem::directory_iterator{"/proc/self/fd"})
    count += std::filesystem::read_symlink(each, gone).string().starts_with("socket:") ? 1 : 0;
  return count;
}

TEST_P(real_pollers, have_no_socket_while_quiesced) {
  run_processes(with_three(2), [] {
    const int inherited = sockets_open();
    auto self = node::start().value();
    const auto all = on_each_poller(self, communicator::world(self));
    for (int round = 0; round < 3; ++round) {
      auto total = all[round].allreduce(std::vector(100'000, 1), sum);
      if (round == 2 || self.rank() == round) {
        ASSERT_OK(self.quiesce().wait());
        // The node keeps its socket to the launcher.
        EXPECT_LE(sockets_open(), inherited + 1);
        ASSERT_OK(self.resume().wait());
      }
      EXPECT_TRUE(total.wait() == std::vector(100'000, 2));
      for (const communicator& each : all)
        work_on(each, round);
    }
    EXPECT_OK(self.stop());
  });
}

/// Makes a communicator of `nodes` on poller 1, and uses it.
void regroup_on_second(const std::vector<node>& nodes, key name) {
  std::vector<process> listed;
  for (const node& each : nodes)
    listed.push_back({each.rank(), each.incarnation()});
  std::vector<std::jthread> threads;
  for (const node& each : nodes)
    threads.emplace_back([&] {
      const auto founded = communicator::of(each, listed, name).wait().value();
      work_on(founded.duplicate(poller_id{1}).wait().value(), 3);
    });
}

TEST(joining, takes_a_successor_and_a_newcomer_on_every_poller) {
  for (const char* transports : {"shm,tcp", "tcp"}) {
    const loopback_job place{2, {{"pollers", "2"}, {"transports", transports}}};
    auto nodes = place.start_all();
    regroup_on_second(nodes, key{1});
    ASSERT_OK(nodes[1].stop());
    nodes[1] = place.start(1).value();
    EXPECT_EQ(nodes[1].incarnation(), 1U);
    nodes.push_back(place.start(-1).value());
    regroup_on_second(nodes, key{2});
    EXPECT_FAILS(place.start(-1, {{"pollers", "3"}}), errc::incompatible, "pollers=3");
  }
}

TEST(joining, fails_on_all_ranks_that_differ_in_their_pollers) {
  const job plan{.around_rank = {"sh", "-c", R"(TUTTI_POLLERS=$((TUTTI_RANK + 1)) "$@")", "sh"}};
  run_processes(plan, [] {
    EXPECT_FAILS(node::start(), errc::incompatible,
                 "rank 0 has pollers=1, but rank 1 has pollers=2");
  });
}

TEST(joining, refuses_several_pollers_in_a_host_loop_or_without_ports) {
  settings values;
  EXPECT_FAILS(values.set("pollers", "0"), errc::invalid_setting, "a number, nic or numa");
  const loopback_job place{1, {{"pollers", "2"}}};
  EXPECT_FAILS(place.start(0, {{"background_progress", "off"}}), errc::invalid_setting,
               "pollers must be 1 while background_progress is off");
  EXPECT_FAILS(place.start(0, {{"ports", place.port()}}), errc::start_failed, "start poller 1");
}

TEST(resuming, fails_while_the_port_of_any_poller_is_taken_and_can_be_tried_again) {
  const loopback_job place{2, {{"pollers", "2"}, {"transports", "tcp"}}};
  const auto nodes = place.start_all();
  const detail::node_context& second = *detail::poller_assembly::of(nodes[0])->pollers()[1];
  sockaddr_in name{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  std::memcpy(&name.sin_port, second.peers().address(second.self(), "tcp")->data(), 2);
  ASSERT_OK(nodes[0].quiesce().wait());
  {
    const detail::unique_fd squatter{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    const int on = 1;
    ::setsockopt(squatter.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    ASSERT_EQ(::bind(squatter.get(), reinterpret_cast<sockaddr*>(&name), sizeof name), 0);
    ASSERT_EQ(::listen(squatter.get(), 1), 0);
    EXPECT_FAILS(nodes[0].resume().wait(), errc::system_error, "listen again");
    EXPECT_OK(nodes[0].quiesce().wait());
    EXPECT_FALSE(place.call()) << "the first poller still listens";
  }
  ASSERT_OK(nodes[0].resume().wait());
  regroup_on_second(nodes, key{1});
}

TEST(callbacks, of_two_pollers_may_drop_each_others_requests) {
  settings values;
  ASSERT_OK(values.set("pollers", "2"));
  std::latch inside{2};
  std::latch over{2};
  std::array<std::array<std::byte, 8>, 2> borrowed{};
  std::array<request<status>, 2> pending;
  auto self = node::start(values).value();
  const auto all = on_each_poller(self, communicator::world(self));
  for (int i = 0; i < 2; ++i)
    pending[i] = all[i].receive(0, label, borrowed[i]);
  for (int i = 0; i < 2; ++i)
    all[i]
        .probe(0, tag{2}, within(1ms))
        .then([](const status&) {},
              [&, i](const error&) {
                inside.arrive_and_wait();
                pending[1 - i] = {};
                over.count_down();
              });
  over.wait();
  EXPECT_OK(self.stop());
  EXPECT_FAILS(all[1].barrier().wait(), errc::stopped);
}

} // namespace
} // namespace tutti::test
