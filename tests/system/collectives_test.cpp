#include "support/child_process.hpp"
#include "support/collective_trial.hpp"
#include "support/fabric_under_test.hpp"
#include "system/job.hpp"

#include <tutti/detail/caf_version.hpp>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/scoped_actor.hpp>
#include <caf/settings.hpp>
#include <gmock/gmock.h>

#include <csignal>
#include <future>
#include <list>
#include <random>
#include <thread>

#include <sys/mman.h>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

const environment tiny_banks{{"TUTTI_BANK_SIZE", "4KiB"}, {"TUTTI_FRAGMENT_SIZE", "1KiB"}};

std::string state_of(const node& self, const communicator& ranks, const std::string& key) {
  std::string found;
  const caf::scoped_actor asker{self.system()};
  asker->request(ranks.actor(), caf::infinite, caf::get_atom_v)
      .receive([&](caf::settings& answer) { found = caf::to_string(answer[key]); },
               [](const caf::error& why) { ADD_FAILURE() << caf::to_string(why); });
  std::erase(found, '"');
  return found;
}

// Under a sanitizer, the reference takes twenty times as long.
#ifdef TUTTI_SANITIZED
constexpr int most_elements = 4201;
constexpr int most_ranks = 4;
#else
constexpr int most_elements = 17'001;
constexpr int most_ranks = 9;
#endif

/// Every collective in several forms and sizes, many at once.
void try_everything(const communicator& ranks, int root_among) {
  for (int turn = 0; turn < 4; ++turn) {
    std::list<attempt> attempts;
    for (trial each :
         assorted_trials(std::array{0, 5, 1100, most_elements}[turn], root_among, turn)) {
      if (attempts.size() % 5 == 0)
        each.options = key{static_cast<std::uint32_t>(attempts.size() % 3)};
      attempts.emplace_back(ranks, each);
    }
    for (attempt& each : attempts)
      EXPECT_TRUE(each.right());
  }
}

// Between them, these two and the defaults have every algorithm.
const char* const rings_and_trees =
    "broadcast:ring,allreduce:ring,gather:binomial,scatter:binomial,"
    "allgather:bruck,alltoall:bruck,reduce_scatter:ring";
const char* const direct_ones = "gather:linear,scatter:linear,alltoall:pairwise";

struct real_ranks : testing::TestWithParam<int> {};

TEST_P(real_ranks, agree_with_the_reference_under_every_provider_and_algorithm) {
  for (const environment& variables :
       {GetParam() % 2 == 0 ? environment{} : tiny_banks,
        {{"TUTTI_PROVIDERS", "shared:off"}, {"TUTTI_ALGORITHMS", rings_and_trees}},
        {{"TUTTI_TRANSPORTS", "tcp"}, {"TUTTI_ALGORITHMS", direct_ones}}}) {
    run_ranks({GetParam(), variables}, [](node& self, const communicator& world) {
      const bool shares = world.size() > 1 && std::getenv("TUTTI_ALGORITHMS") == nullptr;
      try_everything(world, world.size());
      EXPECT_EQ(state_of(self, world, "providers"), shares ? "shared,flat" : "flat");
      EXPECT_NE(state_of(self, world, shares ? "served_by_shared" : "served_by_flat"), "0");
    });
    if (in_rank())
      return;
  }
}

INSTANTIATE_TEST_SUITE_P(, real_ranks, testing::Range(1, most_ranks + 1),
                         testing::PrintToStringParamName());

TEST(a_plugin, serves_the_collectives_that_it_is_set_for) {
  // The test of the installed package sets this to the folder of its own build.
  const char* const folder = std::getenv("TUTTI_PLUGIN_PATH");
  const environment variables{
      {"TUTTI_TRANSPORTS", "tcp"},
      {"TUTTI_ALGORITHMS", "allreduce:@star,broadcast:@star"},
      {"TUTTI_PLUGIN_PATH", folder != nullptr ? folder : TUTTI_STAR_FOLDER}};
  run_ranks({4, variables}, [](node& self, const communicator& world) {
    try_everything(world, world.size());
    const auto sent = [&] { return std::stoi(state_of(self, world, "flat_messages_sent")); };
    const int before = sent();
    EXPECT_EQ(world.allreduce(std::vector{1}, sum).wait().value()[0], 4);
    EXPECT_EQ(sent() - before, world.rank() == 0 ? 3 : 1);
    EXPECT_OK(world.barrier().wait());
  });
}

struct over_a_fabric : over_every_route {};

TEST_P(over_a_fabric, collectives_agree_with_the_reference) {
  run_ranks(ranks(3), [](node& self, const communicator& world) {
    try_everything(world, world.size());
    EXPECT_EQ(endpoint_state(self, (world.rank().value() + 1) % world.size(), "transport"),
              GetParam().name);
    EXPECT_OK(world.barrier().wait());
  });
}

TEST_P(over_a_fabric, a_large_allreduce_ends_when_the_peer_is_killed) {
  job plan = ranks(2);
  plan.victims = {1};
  run_ranks(plan, [](node& self, const communicator& world) {
    std::vector<int> data(1 << 20, 1);
    ASSERT_OK(world.allreduce(data, sum).wait());
    EXPECT_EQ(std::ranges::count(data, 2), std::ssize(data));
    EXPECT_EQ(endpoint_state(self, 1 - world.rank().value(), "transport"), GetParam().name);
    ASSERT_OK(world.barrier().wait());
    if (world.rank() == 0) {
      auto begun = world.allreduce(data, sum);
      ASSERT_OK(world.send(1, tag{0}, std::vector{0}).wait());
      const auto first = begun.wait();
      EXPECT_FAILS(first ? world.allreduce(data, sum).wait() : first, errc::peer_died, "rank 1");
      return;
    }
    ASSERT_OK(world.receive(0, tag{0}, std::vector{0}).wait());
    const auto begun = world.allreduce(data, sum);
    ::raise(SIGKILL);
  });
}

INSTANTIATE_TEST_SUITE_P(, over_a_fabric,
                         testing::ValuesIn(fabric_under_test().empty() ? std::vector<route>{}
                                                                       : over_a_fabric::routes()),
                         over_a_fabric::name_of);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(over_a_fabric);

struct uneven_hosts : testing::TestWithParam<const char*> {};

TEST_P(uneven_hosts, run_everything_through_their_leaders_and_split_by_host) {
  if (const auto why = no_namespaces())
    GTEST_SKIP() << *why;
  // The hosts have the ranks 0, 2, 3 and 5; 1 and 6; and 4.
  const job plan{
      .ranks = 7,
      .variables = {{"TUTTI_ALGORITHMS", GetParam()}},
      .around_launcher = {"unshare", "-rnm", TUTTI_SOURCE_DIR "/tests/system/hosts.sh", "4"},
      .around_rank = {"sh", "-c",
                      R"(exec ip netns exec h$(echo 0100201 | cut -c $((TUTTI_RANK + 1))) "$@")",
                      "sh"}};
  run_ranks(plan, [](node& self, const communicator& world) {
    try_everything(world, world.size());
    EXPECT_EQ(state_of(self, world, "providers"), "hierarchical,flat");
    EXPECT_NE(state_of(self, world, "served_by_hierarchical"), "0");
    const auto local = world.split(locality::host).wait().value();
    EXPECT_EQ(local.size(), (std::array{4, 2, 4, 4, 1, 4, 2}[world.rank().value()]));
    EXPECT_TRUE((attempt{local, {kind::allreduce, 50'000}}.right()));
    EXPECT_EQ(state_of(self, local, "providers"), local.size() > 1 ? "shared,flat" : "flat");
  });
}

INSTANTIATE_TEST_SUITE_P(, uneven_hosts, testing::Values("none", rings_and_trees));

TEST(tutti_info, prints_the_providers_and_the_table_with_the_rules_that_are_set) {
  const auto info = run({tutti_command, "info"},
                        {.environment = {{"TUTTI_PROVIDERS", "shared:off:reduce"},
                                         {"TUTTI_ALGORITHMS", "allreduce:ring:1KiB:3"}}});
  for (const char* line : {"shared +on from 1 ranks, not for reduce\n",
                           "allreduce +ring +from 1024 bytes and 3 ranks .set.\n +allreduce ",
                           "barrier +dissemination +from 0 bytes and 1 ranks\n"})
    EXPECT_THAT(info.out, testing::ContainsRegex(line));
}

TEST(real_providers, fall_back_on_all_ranks_when_one_cannot_share_memory) {
  const job plan{.ranks = 3,
                 .around_rank = {"sh", "-c",
                                 R"([ $TUTTI_RANK = 2 ] && export TUTTI_TRANSPORTS=tcp; exec "$@")",
                                 "sh"}};
  run_ranks(plan, [](node& self, const communicator& world) {
    EXPECT_TRUE((attempt{world, {kind::allreduce}}.right()));
    EXPECT_EQ(state_of(self, world, "providers"), "flat");
    EXPECT_TRUE(state_of(self, world, "fallback").starts_with("shared: "));
  });
}

TEST(real_providers, need_the_same_settings_on_all_ranks) {
  run_processes(
      {.around_rank = {"sh", "-c", R"(TUTTI_BANK_COUNT=$((TUTTI_RANK + 1)) exec "$@")", "sh"}}, [] {
        EXPECT_FAILS(node::start(), errc::incompatible,
                     "rank 0 has bank_count=1, but rank 1 has bank_count=2");
      });
}

// With no spinning every wait is a sleep, and with no thread of ours nothing hides a lost ring.
TEST(shared_banks, wake_sleepers_for_data_and_for_memory) {
  auto variables = tiny_banks;
  variables.insert({{"TUTTI_SPIN", "0"}, {"TUTTI_BACKGROUND_PROGRESS", "false"}});
  run_ranks({3, variables}, [](node& self, const communicator& world) {
    std::mt19937 random(world.rank().value());
    for (int round = 0; round < 600; ++round) {
      if (random() % 8 == 0)
        std::this_thread::sleep_for(random() % 300 * 1us);
      const auto what = std::array{kind::broadcast, kind::allreduce, kind::barrier}[round % 3];
      ASSERT_TRUE((attempt{world, {what, round % 2 * 5000U, round % 9 / 3}}.right()));
    }
    EXPECT_NE(state_of(self, world, "shared_bank_waits"), "0");
    EXPECT_NE(state_of(self, world, "shared_rings"), "0");
  });
}

TEST(communicators, come_and_go_from_several_threads_and_leave_nothing) {
  run_ranks({3}, [](node&, const communicator& world) {
    // A call with a key starts the providers, and so maps the banks.
    const trial with_banks{.what = kind::allreduce, .options = key{}};
    const auto churn = [&](std::uint32_t name) {
      for (int round = 0; round < 20; ++round)
        EXPECT_TRUE((attempt{world.duplicate(key{name}).wait().value(), with_banks}.right()));
    };
    const auto boards = [] {
      return std::ranges::count_if(
          lines_of(run({"cat", "/proc/" + std::to_string(::getpid()) + "/maps"}).out),
          [](const std::string& line) { return line.find("memfd:tutti") != std::string::npos; });
    };
    // These open all connections, and map the world's own banks.
    for (int peer = 0; peer < world.size(); ++peer)
      ASSERT_OK(world.flush(rank{peer}).wait());
    ASSERT_OK(world.barrier().wait());
    const auto before = boards();
    auto other = std::async(std::launch::async, churn, 1);
    churn(2);
    other.get();
    // A communicator ends some time after its last handle. The test's timeout bounds this.
    while (boards() > before)
      std::this_thread::sleep_for(1ms);
    ASSERT_OK(world.barrier().wait());
  });
}

// -- Sizes ---------------------------------------------------------------------------------------

#ifndef TUTTI_SANITIZED

TEST(an_allreduce, of_a_gibibyte_needs_only_the_staging_memory) {
  for (const char* providers : {"none", "shared:off"}) {
    run_ranks({.variables = {{"TUTTI_PROVIDERS", providers}}},
              [](node&, const communicator& world) {
                std::vector<int> data(1 << 28, world.rank().value() + 1);
                ASSERT_OK(world.barrier().wait());
                const auto before = process_status("VmHWM");
                ASSERT_OK(world.allreduce(data, sum).wait());
                // Two banks of 1 MiB, for ourselves and for the peer, and the rings.
                EXPECT_LT(process_status("VmHWM") - before, 6 << 10);
                EXPECT_EQ(std::ranges::count(data, 3), std::ssize(data));
              });
    if (in_rank())
      return;
  }
}

/// Address space in which the same few mebibytes repeat.
std::span<std::byte> mirrored(std::size_t size, std::size_t period) {
  const int file = ::memfd_create("mirror", MFD_CLOEXEC);
  EXPECT_EQ(::ftruncate(file, static_cast<off_t>(period)), 0);
  auto* start = static_cast<std::byte*>(::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  for (std::size_t done = 0; done + period <= size; done += period)
    EXPECT_NE(::mmap(start + done, period, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0),
              MAP_FAILED);
  return {start, size};
}

TEST(a_part, may_have_more_than_four_gibibytes) {
  run_ranks({}, [](node&, const communicator& world) {
    constexpr std::size_t period = 8 << 20;
    constexpr std::size_t large = (std::size_t{1} << 32) + 1;
    const auto data = mirrored(large + 2, period);
    const auto marks = pattern(period, world.rank().value());
    std::ranges::copy(marks, data.begin());
    std::ranges::copy(std::span{marks}.first(3), data.end() - 3);
    ASSERT_OK(world.allgather(in_place, in_parts(data, {large, 1})).wait());
    const auto first = pattern(period, 0);
    EXPECT_TRUE(same(data.first(period), first));
    EXPECT_TRUE(same(data.last(3), std::array{first[0], pattern(2, 1)[1], marks[2]}));
    data.back() = static_cast<std::byte>(world.rank().value());
    ASSERT_OK(world.broadcast(1, data).wait());
    EXPECT_EQ(data.back(), std::byte{1});
  });
}

#endif

// -- Faults --------------------------------------------------------------------------------------

TEST(real_mistakes, are_named_whether_or_not_the_ranks_meet) {
  run_ranks({3}, [](node&, const communicator& world) {
    const bool odd = world.rank() == 1;
    const auto fresh = [&] { return world.duplicate().wait().value(); };
    const std::array copies{fresh(), fresh(), fresh()};
    std::vector data(9, 1);
    EXPECT_FAILS(copies[0].allreduce(std::span{data}.first(odd ? 8 : 4), sum).wait(),
                 errc::mismatch, "the size");
    EXPECT_EQ(data, std::vector(9, 1));
    // A scan goes point to point while the others wait in shared memory.
    EXPECT_FAILS(
        (odd ? copies[1].scan(in_place, data, sum) : copies[1].allreduce(data, sum)).wait(),
        errc::mismatch, "the operation");
    if (!odd) {
      EXPECT_FAILS(copies[2].barrier(within(20ms)).wait(), errc::timed_out, "rank 1 (host");
    }
    EXPECT_OK(world.barrier().wait());
  });
}

TEST(real_floats, have_the_same_bits_on_every_rank_whatever_the_delays) {
  run_ranks({7}, [](node&, const communicator& world) {
    std::mt19937 random(world.rank().value());
    std::vector<float> input(5000);
    for (float& each : input)
      each = std::ldexp(static_cast<float>(random()), static_cast<int>(random() % 16));
    for (const int size : {3, 5, 7}) {
      const auto some = world.split(world.rank() < size ? 0 : 1).wait().value();
      const auto first =
          some.broadcast(0, some.allreduce(std::vector{input}, sum).wait().value()).wait();
      for (int round = 0; round < 10; ++round) {
        std::this_thread::sleep_for(random() % 500 * 1us);
        EXPECT_TRUE(some.allreduce(std::vector{input}, sum).wait() == first.value());
      }
    }
  });
}

TEST(eight_actors, each_start_an_allreduce_in_any_order_and_hold_no_scheduler_thread) {
  run_processes({3, tiny_banks}, [] {
    caf::actor_system_config config;
    prepare(config);
    config.set(std::string{TUTTI_CAF_1 ? "caf." : ""} + "scheduler.max-threads", 1);
    caf::actor_system system{config};
    auto self = node::start(system).value();
    const auto world = communicator::world(self);
    std::array<std::promise<bool>, 8> right;
    for (int i = 0; i < 8; ++i) {
      // With one thread, an actor that blocked would keep the one that its peers wait for from
      // running.
      const auto body = [&](caf::event_based_actor* actor, std::uint32_t name) {
        const std::size_t count = 1 + name * 1000;
        // Not a copy of ours: TSan cannot see that CAF hands the actor to its thread.
        communicator::world(self)
            .allreduce(std::vector(count, name), sum, key{name})
            .then(
                actor,
                [&, name, count](auto& total) {
                  right[name].set_value(total == std::vector(count, 3 * name));
                },
                [&, name](const error&) { right[name].set_value(false); });
      };
      system.spawn(body, static_cast<std::uint32_t>((i * (2 * world.rank().value() + 3)) % 8));
    }
    for (auto& each : right)
      EXPECT_TRUE(each.get_future().get());
  });
}

TEST(the_training_example, learns_as_much_on_three_ranks_as_alone) {
  const std::string program = TUTTI_BIN_DIR "/tutti-training";
  for (const auto& ran : {run({program}), run({tutti_command, "run", "-n", "3", program})}) {
    const auto lines = lines_of(ran.out);
    ASSERT_TRUE(ran.status == 0 && lines.size() == 4) << ran.out << ran.err;
    EXPECT_GT(std::stod(lines[2].substr(lines[2].find(':') + 1)), 90) << ran.out;
  }
}

} // namespace
} // namespace tutti::test
