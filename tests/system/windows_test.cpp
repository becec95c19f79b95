#include "support/lowered_limit.hpp"
#include "support/window_trial.hpp"
#include "system/deny.hpp"
#include "system/job.hpp"

#include <tutti/remote.hpp>

#include <caf/scoped_actor.hpp>

#include <csignal>
#include <latch>
#include <thread>

#include <sched.h>
#include <sys/mman.h>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

TUTTI_OVER_EVERY_ROUTE(one_sided);

#ifdef TUTTI_SANITIZED
constexpr std::size_t large_put = 4 << 20;
#else
constexpr std::size_t large_put = 64 << 20;
#endif

window_key key_of_rank(const communicator& world, int root, window_key own) {
  return world.broadcast(root, std::vector{own}).wait().value()[0];
}

std::int64_t view_counter(const node& self, const remote_window& view, const std::string& name) {
  std::int64_t value = -1;
  const caf::scoped_actor asker{self.system()};
  asker->request(view.actor(), caf::infinite, caf::get_atom_v)
      .receive([&](const caf::settings& state) { value = caf::get<std::int64_t>(state, name); },
               [](const caf::error& why) { ADD_FAILURE() << caf::to_string(why); });
  return value;
}

/// Each of two ranks tries the other's window, and returns the view that it used.
remote_window try_each_other(const node& self, const communicator& world, const window& ours) {
  const auto keys = world.allgather(std::vector{ours.key()}, std::vector<window_key>(2)).wait();
  remote_window view{self, keys.value()[1 - world.rank().value()]};
  window_trial trial{view, [](auto&& pending) { return pending.wait(); }, 1};
  const bytes& model = trial.run();
  EXPECT_OK(world.barrier().wait());
  EXPECT_TRUE(same(ours.bytes(), model));
  return view;
}

TEST_P(one_sided, accesses_of_every_kind_work_on_allocated_and_on_exposed_memory) {
  run_ranks(ranks(2), [](node& self, const communicator& world) {
    const std::string route = GetParam().name;
    const auto allocated =
        try_each_other(self, world, window::allocate(self, byte_count{trial_size}).value());
    const char* const layers = std::getenv("UCX_TLS");
    const bool ucx_shares = route == "ucx" && layers != nullptr && std::string{layers} == "sm";
    EXPECT_EQ(view_counter(self, allocated, "mapped_bytes") > 0,
              route.starts_with("shm") || ucx_shares);
    bytes memory(trial_size);
    const auto exposed = try_each_other(self, world, window::expose(self, memory).value());
    EXPECT_EQ(view_counter(self, exposed, "mapped_bytes"), 0);
    if (route == "tcp" || route == "shm_two_copies") {
      EXPECT_EQ(view_counter(self, exposed, "copied_bytes"), 0);
    } else {
      EXPECT_GT(view_counter(self, exposed, "copied_bytes"), 0);
    }
    EXPECT_OK(world.barrier().wait());
  });
}

TEST(one_sided_on_shm, is_served_once_direct_copies_are_denied) {
  run_ranks({2, {{"TUTTI_TRANSPORTS", "shm"}}}, [](node& self, const communicator& world) {
    bytes memory(trial_size);
    const auto ours = window::expose(self, memory).value();
    const remote_window early{self, key_of_rank(world, 1, ours.key())};
    EXPECT_OK(early.get(0, bytes(100'000)).wait());
    const auto copied = view_counter(self, early, "copied_bytes");
    EXPECT_EQ(copied, world.rank() == 0 ? 100'000 : 0);
    deny(SYS_process_vm_readv);
    deny(SYS_process_vm_writev);
    EXPECT_EQ(early.get(0, pattern(100'000, 1)).wait().value(), bytes(100'000));
    EXPECT_EQ(view_counter(self, early, "copied_bytes"), copied);
    EXPECT_EQ(view_counter(self, try_each_other(self, world, ours), "copied_bytes"), 0);
  });
}

TEST(one_sided_on_shm, has_small_accesses_served_while_the_owner_is_expected_to_poll) {
  cpu_set_t cpus;
  ASSERT_EQ(::sched_getaffinity(0, sizeof cpus, &cpus), 0);
  if (CPU_COUNT(&cpus) < 2)
    GTEST_SKIP() << "on one CPU the ranks are crowded, and always copy";
  run_ranks({2, {{"TUTTI_TRANSPORTS", "shm"}}}, [](node& self, const communicator& world) {
    bytes memory(100'000);
    const auto ours = window::expose(self, memory).value();
    const remote_window view{self, key_of_rank(world, 1, ours.key())};
    const auto bytes_copied_for = [&](std::size_t size) {
      const auto before = view_counter(self, view, "copied_bytes");
      EXPECT_OK(view.put_synchronous(0, pattern(size, size)).wait());
      EXPECT_TRUE(same(view.get(0, bytes(size)).wait().value(), pattern(size, size)));
      return view_counter(self, view, "copied_bytes") - before;
    };
    if (world.rank() == 0) {
      view.expect_polling_owner();
      EXPECT_EQ(bytes_copied_for(20'000), 0);
      EXPECT_EQ(bytes_copied_for(100'000), 200'000);
      view.expect_polling_owner(false);
      EXPECT_EQ(bytes_copied_for(8), 16);
    }
    EXPECT_OK(world.barrier().wait());
  });
}

// Over shared memory, rank 2 cannot map the window, so its accesses are served while those of the
// other two are their processors' own.
TEST_P(one_sided, atomic_accesses_lose_nothing_whichever_way_each_rank_takes) {
#ifdef TUTTI_UBSAN
  GTEST_SKIP() << "UBSan needs a descriptor to check a type, and rank 2 has none for a while";
#endif
  run_ranks(ranks(3), [](node& self, const communicator& world) {
    constexpr int rounds = 300;
    constexpr std::size_t width = 1000;
    using wide = std::complex<double>;
    const auto ours = window::allocate(self, byte_count{32 + width * sizeof(int)}).value();
    const remote_window view{self, key_of_rank(world, 0, ours.key())};
    // All connections are made first: a fabric's library may need descriptors for them.
    for (int other = 0; other < world.size(); ++other)
      EXPECT_OK(world.flush(other).wait());
    EXPECT_OK(world.barrier().wait());
    if (world.rank() == 2) {
      const lowered_limit none{RLIMIT_NOFILE, 0};
      EXPECT_OK(view.get(0, std::span<std::byte>{}).wait());
    }
    EXPECT_OK(world.barrier().wait());
    std::vector<int> tickets(3 * rounds);
    for (int i = 0; i < rounds; ++i) {
      ++tickets.at(view.fetch_and_op(0, 1, sum).wait().value());
      for (int seen = -1, guess = 0; seen != guess;)
        seen = view.compare_and_swap(4, guess = seen, seen + 1).wait().value();
      (void)view.accumulate(16, std::vector{wide{1, 2}}, sum);
      (void)view.accumulate(32, std::vector(width, 1), sum);
    }
    EXPECT_OK(view.flush().wait());
    EXPECT_TRUE(world.rank() != 2 || view_counter(self, view, "mapped_bytes") == 0);
    EXPECT_EQ(world.allreduce(std::move(tickets), sum).wait().value(), std::vector(3 * rounds, 1));
    EXPECT_EQ(view.fetch_and_op(4, 0, no_op).wait().value(), 3 * rounds);
    EXPECT_EQ(view.fetch_and_op(16, wide{}, no_op).wait().value(), wide(3 * rounds, 6 * rounds));
    EXPECT_EQ(view.get(32, std::vector<int>(width)).wait().value(), std::vector(width, 3 * rounds));
    EXPECT_OK(world.barrier().wait());
  });
}

TEST_P(one_sided, a_large_put_needs_no_further_call_from_either_side) {
  run_ranks(ranks(2), [](node& self, const communicator& world) {
    std::vector<int> memory(large_put / sizeof(int));
    const auto ours = window::expose(self, memory).value();
    const remote_window view{self, key_of_rank(world, 1, ours.key())};
    if (world.rank() == 0) {
      auto put = view.put_synchronous(4, bytes(large_put - 4, std::byte{7}));
      while (!put.ended())
        std::this_thread::yield();
      EXPECT_OK(put.wait());
      EXPECT_OK(view.fetch_and_op(0, 1, replace).wait());
      return;
    }
    while (std::atomic_ref{memory[0]}.load() == 0)
      std::this_thread::yield();
    const bytes expected(large_put - 4, std::byte{7});
    EXPECT_EQ(std::memcmp(&memory[1], expected.data(), expected.size()), 0);
  });
}

TEST_P(one_sided, a_key_goes_in_an_actors_message_and_a_notice_comes_to_an_actor) {
  run_ranks(ranks(2), [](node& self, const communicator& world) {
    const caf::scoped_actor me{self.system()};
    const auto handle = caf::actor_cast<caf::actor>(me);
    if (world.rank() == 0) {
      EXPECT_OK(self.publish("writer", handle));
      me->receive([&](const window_key& key) {
        (void)remote_window{self, key}.put_with_notice(8, pattern(50'000, 1), 42);
      });
      me->receive([&](const put_notice& echo) { EXPECT_EQ(echo.size.value(), 50'000U); });
      self.unpublish("writer");
    } else {
      const auto ours = window::allocate(self, byte_count{50'008}).value();
      ours.subscribe(handle);
      const auto writer = self.lookup(0, "writer").wait().value();
      caf::anon_send(writer, ours.key());
      me->receive([&](const put_notice& notice) {
        EXPECT_EQ(std::tuple(notice.window, notice.source, notice.offset, notice.value),
                  std::tuple(ours.key(), rank{0}, 8U, 42U));
        EXPECT_TRUE(same(ours.bytes().subspan(8), pattern(50'000, 1)));
        caf::anon_send(writer, notice);
      });
    }
    EXPECT_OK(world.barrier().wait());
  });
}

// A write after the withdrawal would show in the new memory, or end the process.
TEST_P(one_sided, memory_at_a_withdrawn_address_has_fresh_bytes_and_refuses_the_old_key) {
  run_ranks(ranks(2), [](node& self, const communicator& world) {
    constexpr std::size_t size = 1 << 20;
    void* address = nullptr;
    for (std::uint64_t round = 0; round < 4; ++round) {
      address = ::mmap(address, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (round > 0 ? MAP_FIXED : 0), -1, 0);
      const std::span memory{static_cast<std::byte*>(address), size};
      std::ranges::copy(pattern(size, round), memory.begin());
      const auto ours = window::expose(self, memory).value();
      const remote_window view{self, key_of_rank(world, 1, ours.key())};
      if (world.rank() == 0) {
        EXPECT_TRUE(same(view.get(0, bytes(size)).wait().value(), pattern(size, round)));
        const bytes noise(size, std::byte{1});
        auto go = world.send(1, label, bytes{});
        result<void> outcome;
        while (outcome)
          outcome = wait_all(view.put(0, noise), view.put(0, noise));
        EXPECT_FAILS(outcome, errc::withdrawn, "put to rank 1");
        EXPECT_FAILS(remote_window{self, view.key()}.get(0, bytes(8)).wait(), errc::withdrawn);
      } else {
        EXPECT_OK(world.receive(0, label, bytes{}).wait());
        EXPECT_OK(ours.withdraw().wait());
        EXPECT_EQ(::mprotect(address, size, PROT_NONE), 0);
      }
      EXPECT_OK(world.barrier().wait());
    }
  });
}

TEST_P(one_sided, a_death_during_gets_names_the_rank_and_frees_its_leases) {
  job plan = ranks(3);
  plan.victims = {2};
  run_ranks(plan, [](node& self, const communicator& world) {
    bytes memory(4 << 20);
    const auto ours = window::expose(self, memory).value();
    const auto keys = world.allgather(std::vector{ours.key()}, std::vector<window_key>(3)).wait();
    const remote_window first{self, keys.value()[0]};
    EXPECT_OK(first.get(0, bytes(8)).wait());
    if (world.rank() == 2) {
      for (const int peer : {0, 1})
        ASSERT_OK(world.probe(peer, label).wait());
      ::raise(SIGKILL);
    }
    const remote_window victim{self, keys.value()[2]};
    bytes into(memory.size());
    auto outcome = victim.get(0, into).wait();
    EXPECT_OK(outcome);
    (void)world.send(2, label, bytes{});
    while (outcome)
      outcome = victim.get(0, into).wait();
    EXPECT_FAILS(outcome, errc::peer_died, "get from rank 2 (host ");
    EXPECT_EQ(outcome.error().peer(), rank{2});
    EXPECT_OK(first.fetch_and_op(0, 1, sum).wait());
    const rank other = 1 - world.rank().value();
    EXPECT_OK(wait_all(world.send(other, label, bytes{}), world.receive(other, label, bytes{})));
    EXPECT_OK(ours.withdraw().wait());
  });
}

TEST_P(one_sided, a_frozen_holder_that_was_declared_dead_writes_nothing_when_it_wakes) {
#ifdef TUTTI_SANITIZED
  GTEST_SKIP() << "it waits out a liveness timeout, which a sanitizer would make too tight";
#endif
  auto plan = ranks(3, {{"TUTTI_LIVENESS_TIMEOUT", "1s"}});
  plan.expelled = 2;
  run_processes(plan, [] {
    const auto self = node::start().value();
    const auto world = communicator::world(self);
    std::vector<pid_t> pids{::getpid()};
    bytes memory(100'000);
    const auto ours = window::expose(self, memory).value();
    const remote_window view{self, key_of_rank(world, 0, ours.key())};
    EXPECT_OK(view.get(0, bytes(8)).wait());
    EXPECT_OK(world.broadcast(2, pids).wait());
    EXPECT_OK(world.barrier().wait());
    if (world.rank() == 2) {
      const auto expelled = std::make_shared<std::latch>(1);
      self.on_membership([expelled](const membership_change& change) {
        if (change.what == membership_change::kind::expelled)
          expelled->count_down();
      });
      EXPECT_OK(world.send(0, label, bytes{}).wait());
      ::raise(SIGSTOP);
      EXPECT_FALSE(view.put_synchronous(0, pattern(100'000, 1)).wait());
      // Over a fabric, the put may fail before the news has come.
      expelled->wait();
    } else if (world.rank() == 0) {
      EXPECT_OK(world.receive(2, label, bytes{}).wait());
      freeze(pids[0]);
      EXPECT_OK(ours.withdraw().wait());
      for (; ::kill(pids[0], SIGCONT) == 0; std::this_thread::yield())
        (void)world.probe(1, tag{2}, within(5ms)).wait();
      EXPECT_TRUE(same(memory, bytes(100'000)));
      EXPECT_OK(world.send(1, label, bytes{}).wait());
    } else {
      EXPECT_OK(world.receive(0, label, bytes{}).wait());
    }
  });
}

TEST_P(one_sided, reaches_past_4_GiB) {
  SKIP_UNDER_SANITIZERS();
  run_ranks(ranks(2), [](node& self, const communicator& world) {
    constexpr std::uint64_t far = (1UL << 32) + 1;
    const auto ours = window::allocate(self, byte_count{far + 100'000}).value();
    const remote_window view{self, key_of_rank(world, 1, ours.key())};
    if (world.rank() == 0) {
      EXPECT_OK(view.put_synchronous(far, pattern(100'000, 1)).wait());
    }
    EXPECT_OK(world.barrier().wait());
    EXPECT_TRUE(same(view.get(far, bytes(100'000)).wait().value(), pattern(100'000, 1)));
    EXPECT_TRUE(same(view.get(1, bytes(100'000)).wait().value(), bytes(100'000)));
    EXPECT_OK(world.barrier().wait());
  });
}

} // namespace
} // namespace tutti::test
