// The offload provider with the real UCC, over UCX's TCP between hosts in network namespaces.

#include "support/collective_trial.hpp"
#include "system/job.hpp"

#include <caf/actor_system.hpp>
#include <caf/scoped_actor.hpp>
#include <caf/settings.hpp>
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <list>
#include <random>
#include <thread>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;
using testing::ContainsRegex;

std::string fact(const node& self, const communicator& ranks, const std::string& key) {
  std::string found;
  const caf::scoped_actor asker{self.system()};
  asker->request(ranks.actor(), caf::infinite, caf::get_atom_v)
      .receive([&](caf::settings& answer) { found = caf::to_string(answer[key]); },
               [](const caf::error& why) { ADD_FAILURE() << caf::to_string(why); });
  std::erase(found, '"');
  return found;
}

bool has_loaded_ucc() {
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);)
    if (line.find("libucc") != std::string::npos)
      return true;
  return false;
}

struct ucc : testing::Test {
  void SetUp() override {
    const auto why = no_namespaces();
    ASSERT_FALSE(why) << *why;
  }

  /// Five ranks on three hosts. Rank 2, a leader, also gets the variables in `odd`.
  static job hosts(environment more = {}, const std::string& odd = "") {
    more.insert(
        {{"TUTTI_OFFLOAD", "true"}, {"UCX_TLS", "tcp,self"}, {"UCX_NET_DEVICES", "eth0,lo"}});
    return {.ranks = 5,
            .variables = std::move(more),
            .around_launcher = {"unshare", "-rnm", TUTTI_SOURCE_DIR "/tests/system/hosts.sh", "4"},
            .around_rank = {"sh", "-c",
                            "[ $TUTTI_RANK = 2 ] && export ODD=1 " + odd +
                                R"(; exec ip netns exec h$((TUTTI_RANK % 3)) "$@")",
                            "sh"}};
  }

  /// Runs `body` after a barrier, which starts the providers.
  static void run(const job& plan, const std::function<void(const communicator&)>& body) {
    run_ranks(plan, [&](node& self, const communicator& world) {
      state = [&](const char* key) { return fact(self, world, key); };
      own_node = &self;
      ASSERT_OK(world.barrier().wait());
      body(world);
      if (HasFailure())
        std::cout << "fallback: " << state("fallback") << '\n';
    });
  }

  static int served() { return std::stoi(state("served_by_offload")); }

  /// A duplicate that has started the provider.
  static communicator duplicate(const communicator& world) {
    auto made = world.duplicate().wait().value();
    EXPECT_OK(made.barrier().wait());
    EXPECT_EQ(fact(*own_node, made, "fallback"), "");
    return made;
  }

  static inline const node* own_node = nullptr;
  static inline std::function<std::string(const char*)> state;
};

// -- Serving -------------------------------------------------------------------------------------

TEST_F(ucc, serves_four_collectives_and_leaves_the_rest_to_other_providers) {
  run(hosts({{"TUTTI_BANK_SIZE", "256KiB"}}), [](const communicator& world) {
    ASSERT_EQ(state("providers"), "offload,hierarchical,flat") << state("fallback");
    const bool leads = world.rank().value() < 3;
    EXPECT_EQ(has_loaded_ucc(), leads);
    EXPECT_EQ(state("offload_layers").starts_with("allreduce: CL_BASIC {TL_UCP}; "), leads)
        << state("offload_layers");
    for (const std::size_t count : {0, 5, 3000, 150'001}) {
      for (const trial& each : assorted_trials(count, world.size(), static_cast<int>(count % 7))) {
        if (count > 3000 && each.what > kind::allreduce)
          break;
        const int before = served();
        EXPECT_TRUE((attempt{world, each}.right()));
        const bool users = each.ordered && each.what >= kind::reduce;
        EXPECT_EQ(served() - before, each.what <= kind::allreduce && !users ? 1 : 0) << each;
      }
    }
  });
}

template <class T>
void compare_with_own_kernel(const communicator& world, auto how) {
  std::mt19937_64 random;
  std::vector<std::vector<T>> inputs(world.size(), std::vector<T>(100));
  for (auto& input : inputs)
    std::ranges::generate(input, [&] { return static_cast<T>(random() % 4 == 0 ? 0 : random()); });
  auto expected = inputs[0];
  auto* const total = reinterpret_cast<std::byte*>(expected.data());
  for (const auto& input : std::span{inputs}.subspan(1))
    detail::bind<T>(how)(total, total, std::as_bytes(std::span{input}).data(), 100 * sizeof(T));
  EXPECT_EQ(world.allreduce(std::move(inputs[world.rank().value()]), how).wait().value(), expected)
      << sizeof(T) << " bytes, reducer " << static_cast<int>(how.kind);
}

TEST_F(ucc, agrees_with_our_own_kernels_on_every_reducer_of_integers) {
  run(hosts(), [](const communicator& world) {
    const auto try_type = [&]<class T>(T) {
      std::apply([&](auto... how) { (compare_with_own_kernel<T>(world, how), ...); },
                 std::tuple{sum, product, min, max, logical_and, logical_or, logical_xor,
                            bitwise_and, bitwise_or, bitwise_xor});
    };
    std::apply([&](auto... type) { (try_type(type), ...); },
               std::tuple<std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
                          std::uint16_t, std::uint32_t, std::uint64_t>{});
    EXPECT_EQ(served(), 81);
  });
}

TEST_F(ucc, gives_every_rank_the_same_float_bits_each_time) {
  run(hosts(), [](const communicator& world) {
    std::mt19937 random(world.rank().value());
    for (const std::size_t count : {200, 50'000}) {
      std::vector<float> input(count);
      std::ranges::generate(input, [&] { return std::normal_distribution<float>{}(random); });
      input[0] = static_cast<float>(world.rank().value());
      input[1] = std::bit_cast<float>(0xffc00001 + world.rank().value());
      const auto bits_of_sum = [&] {
        std::vector<std::uint32_t> bits;
        const auto total = world.allreduce(std::vector{input}, sum).wait().value();
        for (const float each : total)
          bits.push_back(std::bit_cast<std::uint32_t>(each));
        return bits;
      };
      const auto ours = bits_of_sum();
      EXPECT_EQ(std::bit_cast<float>(ours[0]), 10.F);
      EXPECT_EQ(ours[1], 0x7fc00000U);
      EXPECT_TRUE(ours == bits_of_sum());
      EXPECT_TRUE(ours == world.broadcast(3, std::vector{ours}).wait().value());
    }
    EXPECT_EQ(world.allreduce(std::vector{2.}, product).wait().value()[0], 32.);
    EXPECT_EQ(world.allreduce(std::vector{2.}, max).wait().value()[0], 2.);
    EXPECT_EQ(served(), 8);
  });
}

TEST_F(ucc, serves_keyed_calls_in_any_order_beside_ordered_ones) {
  run(hosts(), [](const communicator& world) {
    std::list<attempt> attempts;
    for (std::uint32_t i = 0; i < 8; ++i) {
      const std::uint32_t name = (i + world.rank().value()) % 8;
      attempts.emplace_back(
          world, trial{.what = kind::allreduce, .count = 4000 + name, .options = key{name}});
      attempts.emplace_back(world, trial{kind::broadcast, 100 * i, 2});
    }
    for (attempt& each : attempts)
      EXPECT_TRUE(each.right());
    EXPECT_EQ(served(), 17);
  });
}

TEST_F(ucc, makes_progress_with_no_spinning_and_no_progress_thread) {
  run(hosts({{"TUTTI_SPIN", "0"}, {"TUTTI_BACKGROUND_PROGRESS", "false"}}),
      [](const communicator& world) {
        for (int round = 0; round < 30; ++round)
          EXPECT_TRUE((attempt{world, {static_cast<kind>(round % 4), 30'000, round % 5}}.right()));
      });
}

TEST_F(ucc, serves_communicators_on_two_pollers_at_once) {
  run_ranks(hosts({{"TUTTI_POLLERS", "2"}}), [](node& self, const communicator& world) {
    const auto work = [&](const communicator& ranks) {
      for (int round = 0; round < 10; ++round)
        EXPECT_TRUE((attempt{ranks, {kind::allreduce, 5000}}.right()));
      EXPECT_EQ(fact(self, ranks, "served_by_offload"), "10");
    };
    const auto first = world.duplicate(poller_id{0}).wait().value();
    const std::jthread other{work, world.duplicate(poller_id{1}).wait().value()};
    work(first);
  });
}

TEST_F(ucc, is_left_by_communicators_that_are_freed) {
  run(hosts(), [](const communicator& world) {
    const auto count = [](const char* folder) {
      return std::distance(std::filesystem::directory_iterator{folder}, {});
    };
    const auto sessions = [] {
      return std::ranges::count_if(std::filesystem::directory_iterator{"/proc/self/task"},
                                   [](const auto& task) {
                                     std::string name;
                                     std::ifstream{task.path() / "comm"} >> name;
                                     return name == "tutti-offload";
                                   });
    };
    const auto churn = [&](int rounds) {
      for (; rounds > 0; --rounds)
        EXPECT_TRUE((attempt{duplicate(world), {kind::allreduce}}.right()));
      while (sessions() > 1)
        std::this_thread::sleep_for(1ms);
      ASSERT_OK(world.barrier(key{}).wait());
    };
    churn(1);
    const auto before = count("/proc/self/fd");
    churn(5);
    EXPECT_LE(count("/proc/self/fd"), before);
  });
}

TEST_F(ucc, leaves_signal_handlers_alone_and_prints_nothing) {
  run_processes(hosts({{"UCX_NET_DEVICES", "eth0,lo,absent0"}}), [] {
    const auto handlers = [] {
      std::vector<void*> all;
      for (int number = 1; number < SIGSYS; ++number) {
        struct sigaction found{};
        ::sigaction(number, nullptr, &found);
        all.push_back(reinterpret_cast<void*>(found.sa_handler));
      }
      return all;
    };
    std::signal(SIGHUP, [](int) {});
    const auto before = handlers();
    testing::internal::CaptureStdout();
    auto self = node::start();
    const auto world = communicator::world(self.value());
    const auto outcome = world.barrier().wait();
    EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
    EXPECT_OK(outcome);
    EXPECT_EQ(fact(*self, world, "served_by_offload"), "1");
    EXPECT_EQ(handlers(), before);
  });
}

// -- Falling back --------------------------------------------------------------------------------

TEST_F(ucc, is_not_loaded_for_too_few_ranks) {
  run(hosts({{"TUTTI_PROVIDERS", "offload:least_ranks:6"}}), [](const communicator&) {
    EXPECT_EQ(state("providers"), "hierarchical,flat");
    EXPECT_FALSE(has_loaded_ucc());
  });
}

TEST_F(ucc, falls_back_for_a_collective_that_it_lacks) {
  run(hosts({{"UCC_TL_UCP_TUNE", "reduce:0"}}), [](const communicator& world) {
    EXPECT_TRUE((attempt{world, {kind::reduce}}.right()));
    EXPECT_TRUE((attempt{world, {kind::allreduce}}.right()));
    EXPECT_EQ(served(), 2);
    EXPECT_EQ(state("served_by_hierarchical"), "1");
  });
}

TEST_F(ucc, falls_back_beside_a_transport_that_has_loaded_another_ucx) {
  if (!TUTTI_HAS_OTHER_UCX)
    GTEST_SKIP() << "there is no ucx plug-in, or it may share UCC's UCX";
  run(hosts({{"TUTTI_TRANSPORTS", "shm,tcp,ucx"}}), [](const communicator& world) {
    EXPECT_EQ(state("providers"), "hierarchical,flat");
    EXPECT_THAT(state("fallback"),
                ContainsRegex(world.rank().value() < 3 ? "older than UCC's|undefined symbol: uc"
                                                       : "could not"));
    EXPECT_TRUE((attempt{world, {kind::allreduce}}.right()));
  });
}

struct mishap {
  const char* name;
  const char* variables;
  const char* there;
  const char* elsewhere;

  friend std::ostream& operator<<(std::ostream& out, const mishap& it) { return out << it.name; }
};

struct ucc_set_up : ucc, testing::WithParamInterface<mishap> {};

TEST_P(ucc_set_up, that_fails_on_one_rank_falls_back_on_all) {
  run(hosts({{"TUTTI_CONNECT_TIMEOUT", "3s"}}, GetParam().variables),
      [](const communicator& world) {
        EXPECT_EQ(state("providers"), "hierarchical,flat");
        EXPECT_THAT(state("fallback"),
                    ContainsRegex(world.rank() == 2 ? GetParam().there : GetParam().elsewhere));
        EXPECT_TRUE((attempt{world, {kind::allreduce, 5000}}.right()));
      });
}

INSTANTIATE_TEST_SUITE_P(
    , ucc_set_up,
    testing::Values(
        mishap{"library", "UCC_CLS=absent", "ucc_lib_config_read", "rank 2.* could not"},
        mishap{"transport", "UCX_TLS=absent", "ucp context", "rank 2.* could not"},
        mishap{"network", "UCX_NET_DEVICES=lo", "ucc_collective_.*connect error", "^offload: "},
        mishap{"tuning", "UCC_TL_UCP_TUNE=reduce:0", "differently", "rank 2.* differently"}),
    testing::PrintToStringParamName());

// -- Failing -------------------------------------------------------------------------------------

TEST_F(ucc, tells_ranks_that_differ_and_writes_past_no_buffer) {
  run(hosts(), [](const communicator& world) {
    for (const std::size_t odd : {0, 3, 200'000}) {
      const auto ranks = duplicate(world);
      ASSERT_OK(world.barrier().wait());
      std::vector<int> data(300'000, 1);
      const auto count = ranks.rank() == 2 ? odd : 20'000;
      EXPECT_FAILS(ranks.allreduce(std::span{data}.first(count), sum).wait(), errc::mismatch,
                   "differ in the size");
      EXPECT_EQ(std::count(&data[count], &data.back() + 1, 1),
                std::ssize(data) - static_cast<long>(count));
    }
  });
}

TEST_F(ucc, ends_at_a_deadline_and_writes_nothing_when_the_last_rank_calls) {
  run(hosts(), [](const communicator& world) {
    const auto ranks = duplicate(world);
    ASSERT_OK(world.barrier().wait());
    std::vector<int> data(50'000, 1);
    if (world.rank() != 3) {
      EXPECT_FAILS(ranks.allreduce(data, sum, deadline{300ms}).wait(), errc::timed_out, "rank 3");
    }
    const auto at_the_end = data;
    ASSERT_OK(world.barrier().wait());
    if (world.rank() == 3) {
      EXPECT_FAILS(ranks.allreduce(data, sum).wait(), errc::timed_out, "rank 3");
    }
    ASSERT_OK(world.barrier().wait());
    EXPECT_TRUE(data == at_the_end);
  });
}

TEST_F(ucc, ends_when_a_rank_is_killed_and_serves_the_survivors_after_a_shrink) {
  job plan = hosts();
  plan.victims = {3};
  run_ranks(plan, [](node& self, const communicator& world) {
    std::vector<int> data(400'000, 0);
    result<void> outcome;
    for (int round = 0; outcome; ++round) {
      auto pending = world.allreduce(data, sum);
      if (round == 5 && world.rank() == 3)
        ::raise(SIGKILL);
      outcome = pending.wait();
    }
    EXPECT_FAILS(outcome, errc::peer_died, "rank 3");
    std::ranges::fill(data, 7);
    const auto rest = world.shrink().wait().value();
    EXPECT_EQ(rest.allreduce(std::vector{1}, sum).wait().value()[0], 4);
    EXPECT_EQ(fact(self, rest, "served_by_offload"), "1");
    EXPECT_EQ(std::ranges::count(data, 7), std::ssize(data));
  });
}

TEST_F(ucc, lets_the_others_exit_while_a_rank_is_frozen) {
  job plan = hosts({{"TUTTI_LIVENESS_TIMEOUT", "2s"}});
  plan.victims = {3};
  run_processes(plan, [] {
    auto self = node::start();
    const auto world = communicator::world(self.value());
    ASSERT_TRUE((attempt{world, {kind::allreduce, 100'000}}.right()));
    EXPECT_EQ(fact(*self, world, "served_by_offload"), "1");
    ASSERT_OK(world.barrier(key{}).wait());
    if (world.rank() != 3) {
      EXPECT_FAILS(world.receive(3, tag{0}, std::vector{0}, deadline{500ms}).wait(),
                   errc::timed_out, "rank 3");
      return;
    }
    // It ends by itself, once the others have given up waiting for it.
    sigevent end{.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
    const itimerspec later{.it_value = {.tv_sec = 10}};
    timer_t alarm{};
    ASSERT_EQ(::timer_create(CLOCK_MONOTONIC, &end, &alarm), 0);
    ASSERT_EQ(::timer_settime(alarm, 0, &later, nullptr), 0);
    ::raise(SIGSTOP);
  });
}

} // namespace
} // namespace tutti::test
