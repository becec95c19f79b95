// Hosts, containers and host programs.

#include "support/child_process.hpp"
#include "support/fabric_under_test.hpp"
#include "system/deny.hpp"
#include "system/job.hpp"

#include <csignal>
#include <filesystem>
#include <fstream>

#include <malloc.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

/// Every rank swaps `size` bytes with every other.
void swap_with_all(const communicator& world, std::size_t size) {
  std::vector<request<bytes>> sends;
  for (int peer = 0; peer < world.size(); ++peer)
    sends.push_back(world.send(peer, label, pattern(size, world.rank().value())));
  for (int peer = 0; peer < world.size(); ++peer)
    EXPECT_TRUE(
        same(world.receive(peer, label, bytes(size)).wait().value().data, pattern(size, peer)));
  EXPECT_OK(wait_all(sends));
}

struct with_namespaces : testing::Test {
  void SetUp() override {
    if (const auto why = no_namespaces())
      GTEST_SKIP() << *why;
  }
};

// -- Hosts ---------------------------------------------------------------------------------------

using hosts = with_namespaces;

/// Even ranks on one host, odd ranks on the other.
job on_two_hosts(int ranks, const char* family) {
  return {.ranks = ranks,
          .around_launcher = {"unshare", "-rnm", TUTTI_SOURCE_DIR "/tests/system/hosts.sh", family},
          .around_rank = {"sh", "-c", R"(exec ip netns exec h$((TUTTI_RANK % 2)) "$@")", "sh"}};
}

void talk_across_hosts(node& self, const communicator& world) {
  swap_with_all(world, 8);
  swap_with_all(world, 3 << 20);
  const int own = world.rank().value();
  EXPECT_EQ(endpoint_state(self, (own + 1) % 4, "transport"), "tcp");
  EXPECT_EQ(endpoint_state(self, (own + 2) % 4, "transport"), "shm");
  EXPECT_TRUE(world.allreduce(std::vector(100'000, own), sum).wait().value() ==
              std::vector(100'000, 6));
}

TEST_F(hosts, connect_over_ipv4_past_decoy_addresses_with_no_settings) {
  run_ranks(on_two_hosts(4, "4"), talk_across_hosts);
}

TEST_F(hosts, connect_over_ipv6) {
  run_ranks(on_two_hosts(4, "6"), talk_across_hosts);
}

TEST_F(hosts, connect_over_a_fabric) {
  if (fabric_under_test().empty())
    GTEST_SKIP() << "tests/fabrics runs it, for each plug-in";
  job plan = on_two_hosts(2, "4");
  plan.variables = {{"TUTTI_TRANSPORTS", "tcp," + std::string{fabric_under_test()}},
                    {"TUTTI_ADAPTERS", "eth0"}};
  // UCX takes only a link that the kernel has marked as running, which it does a little late.
  plan.around_rank.insert(
      plan.around_rank.end(),
      {"sh", "-c",
       R"(until grep -q up /sys/class/net/eth0/operstate; do sleep 0.05; done; exec "$@")", "sh"});
  run_ranks(plan, [](node& self, const communicator& world) {
    swap_with_all(world, 3 << 20);
    EXPECT_EQ(endpoint_state(self, 1 - world.rank().value(), "transport"), fabric_under_test());
    EXPECT_OK(world.barrier().wait());
  });
}

TEST_F(hosts, that_have_no_route_list_the_addresses_tried) {
  auto plan = on_two_hosts(2, "none");
  plan.variables["TUTTI_LIVENESS_TIMEOUT"] = "1s";
  plan.expelled = 1;
  run_processes(plan, [] {
    const auto self = node::start().value();
    const auto world = communicator::world(self);
    const auto sent = world.send(1 - world.rank().value(), label, bytes(1)).wait();
    const errc code = world.rank() == 0 ? errc::peer_died : errc::expelled;
    EXPECT_FAILS(sent, code, "tcp 172.17.0.1:");
    EXPECT_FAILS(sent, code, "shm: does not reach that host");
  });
}

TEST_F(hosts, a_job_on_one_listens_on_loopback_only) {
  auto plan = on_two_hosts(2, "4");
  plan.around_rank = {"ip", "netns", "exec", "h0"};
  run_ranks(plan, [](node&, const communicator& world) {
    const auto sockets = lines_of(run({"ss", "--no-header", "--listening", "--tcp", "-n"}).out);
    EXPECT_EQ(sockets.size(), 2U);
    for (const auto& line : sockets)
      EXPECT_NE(line.find(" 127.0.0.1:"), std::string::npos) << line;
    EXPECT_OK(world.barrier().wait());
  });
}

// -- Containers ----------------------------------------------------------------------------------

using containers = with_namespaces;

TEST_F(containers, shared_memory_needs_no_room_in_dev_shm_or_on_disk) {
  const job plan{.ranks = 4,
                 .around_launcher = {"unshare", "-rm", "sh", "-c",
                                     R"(mount -t tmpfs -o ro,size=1m none /dev/shm && exec "$@")",
                                     "sh"}};
  run_ranks(plan, [](node& self, const communicator& world) {
    swap_with_all(world, 4 << 20);
    EXPECT_EQ(endpoint_state(self, (world.rank().value() + 1) % 4, "transport"), "shm");
    // What has no name cannot be left behind, whenever the job is killed.
    std::ifstream maps{"/proc/self/maps"};
    int shared = 0;
    for (std::string line; std::getline(maps, line);)
      if (line.find(" rw-s ") != std::string::npos && ++shared > 0) {
        EXPECT_NE(line.find("/memfd:"), std::string::npos) << line;
      }
    EXPECT_GE(shared, 3);
    EXPECT_OK(world.barrier().wait());
  });
}

TEST_F(containers, a_job_that_is_killed_at_any_moment_leaves_no_file) {
  // When the first process of a PID namespace exits, the kernel kills all the others at once.
  const auto* script = R"(
    mount -t tmpfs none /dev/shm && cd /dev/shm || exit
    export HOME=$PWD TMPDIR=$PWD
    for moment in 0.005 0.02 0.04 0.1 0.3; do
      unshare -pf --mount-proc sh -c '"$0" bench -n 3 --json & sleep $1; kill -0 $! && echo running' \
        "$0" $moment
    done
    ls -A)";
  EXPECT_EQ(lines_of(run({"unshare", "-rm", "sh", "-c", script, tutti_command}).out),
            std::vector<std::string>(5, "running"));
}

TEST_F(containers, ranks_that_cannot_see_each_others_process_ids_copy_twice) {
  run_ranks({.around_rank = {"unshare", "-rpf", "--mount-proc"}},
            [](node& self, const communicator& world) {
              swap_with_all(world, 1 << 20);
              EXPECT_EQ(endpoint_state(self, 1 - world.rank().value(), "single_copy_bytes"), "0");
              EXPECT_OK(world.barrier().wait());
            });
}

TEST(single_copy, is_left_to_messages_that_are_large_or_do_not_cross) {
  if (std::thread::hardware_concurrency() < 2)
    GTEST_SKIP() << "two ranks on one CPU always copy once";
  run_ranks({}, [](node& self, const communicator& world) {
    const int own = world.rank().value();
    const int peer = 1 - own;
    // A message is matched only when its receive is posted, and both have come by then. Rank 0
    // posts first, so its own message is surely still under way.
    const auto copied_after_swapping = [&](std::size_t size) {
      auto sent = world.send(peer, tag{1}, pattern(size, own));
      EXPECT_OK(world.probe(peer, tag{1}).wait());
      if (own == 1) {
        EXPECT_OK(world.barrier().wait());
      }
      EXPECT_TRUE(same(world.receive(peer, tag{1}, bytes(size)).wait()->data, pattern(size, peer)));
      auto copied = endpoint_state(self, peer, "single_copy_bytes");
      if (own == 0) {
        EXPECT_OK(world.barrier().wait());
      }
      EXPECT_OK(sent.wait());
      return copied;
    };
    EXPECT_TRUE(copied_after_swapping(256 << 10) == "0" || own == 1);
    const auto before = endpoint_state(self, peer, "single_copy_bytes");
    EXPECT_TRUE(copied_after_swapping((256 << 10) + 1) != before || own == 1);
    EXPECT_OK(world.barrier().wait());
  });
}

TEST(single_copy, denied_from_the_start_gives_the_right_data) {
  run_processes({}, [] {
    deny(SYS_process_vm_readv);
    deny(SYS_process_vm_writev);
    const auto self = node::start().value();
    for (int i = 0; i < 3; ++i)
      swap_with_all(communicator::world(self), 5 << 20);
  });
}

TEST(single_copy, denied_later_on_one_side_and_then_the_other_gives_the_right_data) {
  const job as_messages{.variables = {{"TUTTI_PROVIDERS", "shared:off:broadcast"}}};
  run_ranks(as_messages, [](node& self, const communicator& world) {
    const auto one_way = [&] {
      const auto got = world.broadcast(0, pattern(16 << 20, world.rank().value())).wait();
      EXPECT_TRUE(same(got.value(), pattern(16 << 20, 0)));
    };
    one_way();
    deny(SYS_process_vm_writev);
    one_way();
    deny(SYS_process_vm_readv);
    one_way();
    const auto copied = endpoint_state(self, 1 - world.rank().value(), "single_copy_bytes");
    one_way();
    EXPECT_EQ(endpoint_state(self, 1 - world.rank().value(), "single_copy_bytes"), copied);
    EXPECT_TRUE(world.rank() == 0 || copied != "0");
    EXPECT_OK(world.barrier().wait());
  });
}

TEST(shared_memory, that_cannot_be_made_gives_way_to_tcp) {
  run_processes({}, [] {
    deny(SYS_memfd_create);
    const auto self = node::start().value();
    const auto world = communicator::world(self);
    swap_with_all(world, 100);
    EXPECT_EQ(endpoint_state(self, 1 - world.rank().value(), "transport"), "tcp");
    EXPECT_OK(world.barrier().wait());
  });
}

long times_slept() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nvcsw;
}

TEST(crowding, ranks_on_one_cpu_sleep_however_long_they_may_spin) {
  const job plan{.variables = {{"TUTTI_SPIN", "3600s"}, {"TUTTI_BACKGROUND_PROGRESS", "false"}},
                 .around_launcher = {"taskset", "-c", std::to_string(::sched_getcpu())}};
  run_ranks(plan, [](node&, const communicator& world) {
    ASSERT_OK(world.barrier().wait());
    const long before = times_slept();
    for (int i = 0; i < 10; ++i)
      EXPECT_FAILS(world.probe(any_source, label, within(20ms)).wait(), errc::timed_out);
    EXPECT_GE(times_slept() - before, 5);
    for (int i = 0; i < 1000; ++i)
      ASSERT_OK(world.barrier().wait());
  });
}

TEST(crowding, a_rank_that_is_sending_takes_two_copies_and_one_that_only_receives_takes_one) {
  constexpr std::size_t size = 100'000;
  const job plan{.ranks = 3,
                 .around_launcher = {"taskset", "-c", std::to_string(::sched_getcpu())}};
  run_ranks(plan, [](node& self, const communicator& world) {
    const auto bytes_copied_for_one = [&] {
      EXPECT_TRUE(same(world.receive(1, label, bytes(size)).wait().value().data, pattern(size, 1)));
      return endpoint_state(self, 1, "single_copy_bytes");
    };
    if (world.rank() == 0) {
      auto outgoing = world.send(2, label, pattern(size, 2));
      EXPECT_OK(world.receive(2, label, bytes{}).wait());
      EXPECT_EQ(bytes_copied_for_one(), "0");
      EXPECT_OK(world.send(2, tag{99}, bytes{}).wait());
      EXPECT_OK(outgoing.wait());
      EXPECT_EQ(bytes_copied_for_one(), std::to_string(size));
    } else if (world.rank() == 1) {
      for (int i = 0; i < 2; ++i)
        EXPECT_OK(world.send(0, label, pattern(size, 1)).wait());
    } else {
      EXPECT_OK(world.probe(0, label).wait());
      EXPECT_OK(world.send(0, label, bytes{}).wait());
      EXPECT_OK(world.receive(0, tag{99}, bytes{}).wait());
      EXPECT_OK(world.receive(0, label, bytes(size)).wait());
    }
    EXPECT_OK(world.barrier().wait());
  });
}

TEST(idleness, a_process_that_waits_is_not_woken) {
  run_ranks({}, [](node&, const communicator& world) {
    ASSERT_OK(world.barrier().wait());
    const long before = times_slept();
    EXPECT_FAILS(world.probe(any_source, label, within(500ms)).wait(), errc::timed_out);
    // Ticking every millisecond would make this hundreds.
    EXPECT_LT(times_slept() - before, 50);
    EXPECT_OK(world.barrier().wait());
  });
}

TEST(binding, gives_each_rank_of_a_host_one_core) {
  run_ranks({.variables = {{"TUTTI_BIND", "core"}}}, [](node&, const communicator& world) {
    cpu_set_t own;
    ASSERT_EQ(::sched_getaffinity(0, sizeof own, &own), 0);
    cpu_set_t launchers;
    ASSERT_EQ(::sched_getaffinity(::getppid(), sizeof launchers, &launchers), 0);
    std::vector<int> users(CPU_SETSIZE);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
      users[cpu] = CPU_ISSET(cpu, &own) ? 1 : 0;
    ASSERT_OK(world.allreduce(users, sum).wait());
    EXPECT_EQ(std::ranges::max(users), CPU_COUNT(&own) < CPU_COUNT(&launchers) ? 1 : 2);
  });
}

// -- Host programs -------------------------------------------------------------------------------

TEST(embedding, leaves_signal_handlers_alone_and_raises_no_sigpipe) {
  for (const std::string& transport : fabric_or({"shm", "tcp"})) {
    run_processes({.variables = {{"TUTTI_TRANSPORTS", transport}}, .victims = {1}}, [] {
      const auto dispositions = [] {
        std::vector<void (*)(int)> handlers;
        for (int number = 1; number < SIGSYS; ++number) {
          struct sigaction current{};
          ::sigaction(number, nullptr, &current);
          handlers.push_back(current.sa_handler);
        }
        return handlers;
      };
      std::signal(SIGPIPE, [](int) { std::abort(); });
      std::signal(SIGUSR1, [](int) {});
      const auto before = dispositions();
      const auto self = node::start().value();
      const auto world = communicator::world(self);
      ASSERT_OK(world.barrier().wait());
      if (world.rank() == 1)
        ::raise(SIGKILL);
      while (world.send(1, label, bytes(10'000)).wait())
        ::raise(SIGUSR1);
      EXPECT_EQ(dispositions(), before);
    });
    if (in_rank())
      break;
  }
}

// A sanitizer makes each start slow, and finds a leak in the first.
#ifdef TUTTI_SANITIZED
constexpr int starts = 100;
#else
constexpr int starts = 1000;
#endif

TEST(embedding, a_thousand_starts_and_stops_leave_nothing_behind) {
  run_processes({}, [] {
    const auto cycle = [](int times) {
      for (int i = 0; i < times && !testing::Test::HasFailure(); ++i) {
        const auto self = node::start().value();
        swap_with_all(communicator::world(self), 100);
      }
      const std::filesystem::directory_iterator descriptors{"/proc/self/fd"};
      return std::tuple{std::distance(begin(descriptors), end(descriptors)),
                        process_status("Threads"), ::mallinfo2().uordblks};
    };
    const auto [descriptors, threads, heap] = cycle(50);
    const auto [descriptors_after, threads_after, heap_after] = cycle(starts - 50);
    EXPECT_EQ(descriptors_after, descriptors);
    EXPECT_LE(threads_after, threads + 1) << "one that was joined may still be listed";
    EXPECT_LT(heap_after, heap + (64 << 10));
  });
}

TEST(embedding, no_message_crosses_between_two_nodes_in_one_process) {
  run_processes({}, [] {
    const auto first = node::start().value();
    const auto second = node::start().value();
    const std::array worlds{communicator::world(first), communicator::world(second)};
    const rank peer = 1 - first.rank().value();
    for (const int i : {0, 1})
      ASSERT_OK(worlds[i].send(peer, label, std::vector{i}).wait());
    for (const int i : {1, 0})
      EXPECT_EQ(worlds[i].receive(any_source, any_tag, std::vector{-1}).wait().value().data[0], i);
    EXPECT_FAILS(wait_any(worlds[0].probe(0, label), worlds[1].probe(0, label)),
                 errc::invalid_argument, "different nodes");
    for (const auto& world : worlds)
      EXPECT_OK(world.barrier().wait());
  });
}

} // namespace
} // namespace tutti::test
