// Buffers that pass between the processes of a host without a copy.

#include "remote/test_rank.hpp"
#include "support/child_process.hpp"
#include "support/lowered_limit.hpp"

#include <csignal>
#include <filesystem>
#include <random>
#include <thread>

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

namespace tutti::test::shared_buffer_test {
namespace {

constexpr std::size_t mib = 1 << 20;

/// Each word has the buffer's number and its own place.
buffer filled(buffer data, std::uint32_t number) {
  std::uint64_t next = std::uint64_t{number} << 32;
  for (std::uint64_t& each : data.as<std::uint64_t>())
    each = next++;
  return data;
}

/// The number of a buffer that is whole, or else -1.
int number_in(const buffer& data) {
  const auto words = data.as<const std::uint64_t>();
  std::uint64_t next = words.front() >> 32 << 32;
  for (const std::uint64_t each : words)
    if (each != next++)
      return -1;
  return static_cast<int>(words.front() >> 32);
}

buffer make(const test_rank& at, std::size_t size, std::uint32_t number) {
  return filled(at.node.allocate(byte_count{size}, within(reply_timeout)).wait().value(), number);
}

bool is_writable(const buffer& data) {
  const int zeros = ::open("/dev/zero", O_RDONLY | O_CLOEXEC);
  const bool written = ::read(zeros, data.data(), 1) == 1;
  ::close(zeros);
  return written;
}

/// Keeps the buffers that it is sent, and does with them as it is told.
caf::behavior holder(caf::event_based_actor* self) {
  const auto kept = std::make_shared<std::vector<buffer>>();
  return {[kept](const buffer& given) {
            kept->push_back(given);
            return given.is_shared();
          },
          [kept](caf::put_atom, const buffer& given) { kept->push_back(given); },
          [kept](caf::get_atom) {
            std::vector<int> found;
            std::ranges::transform(*kept, std::back_inserter(found), number_in);
            return found;
          },
          [kept](caf::update_atom) { return is_writable(kept->back()); },
          [kept](caf::receive_atom) { return kept->back(); },
          [self, kept](caf::forward_atom, const caf::actor& next) {
            for (const buffer& each : std::exchange(*kept, {}))
              self->send(next, caf::put_atom_v, each);
            return self->delegate(next, caf::get_atom_v);
          },
          [kept](caf::delete_atom) { return kept->clear(), caf::ok_atom_v; },
          [](caf::sys_atom) { return static_cast<int>(::getpid()); }};
}

void add_holder(caf::actor_system_config& config) {
  config.add_actor_type("holder", holder);
}

caf::actor holder_on(const test_rank& at, rank home) {
  return at.node.spawn(home, "holder", {}).wait().value();
}

/// The memory of the largest memory files that this process has open, which are those of buffers.
std::size_t resident_bytes() {
  std::size_t sum = 0;
  for (const auto& each : std::filesystem::directory_iterator{"/proc/self/fd"})
    if (struct stat file{}; ::stat(each.path().c_str(), &file) == 0 && S_ISREG(file.st_mode) &&
                            file.st_nlink == 0 && file.st_size > 16 << 20)
      sum += static_cast<std::size_t>(file.st_blocks) * 512;
  return sum;
}

void await_resident_below(const test_rank& at, std::size_t limit) {
  const auto end = std::chrono::steady_clock::now() + reply_timeout;
  // Nothing signals that pages have gone.
  while (resident_bytes() >= limit) {
    ASSERT_LT(std::chrono::steady_clock::now(), end) << resident_bytes() << " bytes are left";
    static_cast<void>(at.node.lookup(at.node.rank(), "nobody", within(20ms)).wait());
  }
}

job with_budget(int ranks, std::set<int> victims = {}) {
  return {.ranks = ranks,
          .variables = {{"TUTTI_BUFFER_BUDGET", "16MiB"}},
          .victims = std::move(victims)};
}

TEST(a_shared_buffer, passes_on_at_any_size_as_the_same_memory_which_receivers_cannot_write) {
  drive_from_rank_0(
      {.ranks = 3},
      [](test_rank& at) {
        const auto first = holder_on(at, 1);
        const auto second = holder_on(at, 2);
        for (const std::size_t size : {std::size_t{8}, std::size_t{5000}, 64 * mib}) {
          const buffer sent = make(at, size, 7);
          EXPECT_TRUE(at.ask<bool>(first, sent));
          EXPECT_FALSE(at.ask<bool>(first, caf::update_atom_v));
          EXPECT_EQ(at.ask<std::vector<int>>(first, caf::forward_atom_v, second), std::vector{7});
          // Only a test may write now, to see that nobody has a copy.
          filled(sent, 8);
          EXPECT_EQ(at.ask<std::vector<int>>(second, caf::get_atom_v), std::vector{8});
          EXPECT_EQ(at.ask<buffer>(second, caf::receive_atom_v).data(), sent.data());
          at.ask(second, caf::delete_atom_v);
        }
        at.await_counter("shared_bytes", 0, 0);
        await_resident_below(at, mib);
      },
      add_holder);
}

TEST(a_shared_buffer, keeps_its_place_among_other_messages_and_attachments) {
  drive_from_rank_0({.ranks = 2}, [](test_rank& at) {
    const auto there = at.spawn_on(1);
    const buffer shared = make(at, 4 * mib, 1);
    const buffer plain{byte_count{100'000}};
    for (int i = 0; i < 300; ++i)
      i % 3 == 0 ? at.self->send(there, i) : at.self->send(there, i, i % 3 == 1 ? shared : plain);
    EXPECT_EQ(at.ask<std::vector<int>>(there, caf::get_atom_v), numbers(300));
    const record mixed{.values = std::vector(5000, 1.0),
                       .bulk = make(at, 16, 2),
                       .nested = caf::make_message(plain, buffer{byte_count{16}}, shared)};
    const auto back = at.ask<record>(there, mixed);
    EXPECT_EQ(back, mixed);
    EXPECT_FALSE(back.nested.get_as<buffer>(1).is_shared());
    EXPECT_EQ(back.nested.get_as<buffer>(2).data(), shared.data());
  });
}

TEST(a_shared_buffer, is_copied_where_no_memory_is_shared) {
  drive_from_rank_0(
      {.ranks = 2, .variables = {{"TUTTI_TRANSPORTS", "tcp"}}},
      [](test_rank& at) {
        const auto there = holder_on(at, 1);
        EXPECT_FALSE(at.ask<bool>(there, make(at, 8, 1)));
        EXPECT_FALSE(at.ask<bool>(there, make(at, mib, 2)));
        EXPECT_EQ(at.ask<std::vector<int>>(there, caf::get_atom_v), (std::vector{1, 2}));
        at.await_counter("shared_bytes", 0, 0);
      },
      add_holder);
}

TEST(a_shared_buffer, is_copied_while_there_is_no_descriptor_to_pass_it_with) {
#ifdef TUTTI_SANITIZED
  GTEST_SKIP() << "a sanitizer needs descriptors of its own";
#endif
  drive_from_rank_0(
      {.ranks = 2},
      [](test_rank& at) {
        const auto there = holder_on(at, 1);
        const buffer sent = make(at, mib, 1);
        {
          const lowered_limit few{RLIMIT_NOFILE, 3};
          EXPECT_FALSE(at.ask<bool>(there, sent));
        }
        EXPECT_TRUE(at.ask<bool>(there, sent));
        EXPECT_EQ(at.ask<std::vector<int>>(there, caf::get_atom_v), (std::vector{1, 1}));
      },
      add_holder);
}

TEST(a_shared_buffer, past_the_budget_is_refused_or_waits_until_a_holder_drops_one_or_dies) {
  drive_from_rank_0(
      with_budget(2, {1}),
      [](test_rank& at) {
        const byte_count half{8 * mib};
        const auto there = holder_on(at, 1);
        EXPECT_FAILS(at.node.try_allocate(byte_count{17 * mib}), errc::invalid_argument,
                     "buffer_budget");
        EXPECT_FAILS(at.node.allocate(byte_count{17 * mib}).wait(), errc::invalid_argument,
                     "buffer_budget");
        EXPECT_TRUE(at.node.try_allocate(byte_count{0}).value().empty());
        const buffer own = make(at, 8 * mib, 1);
        for (const bool dies : {false, true}) {
          EXPECT_TRUE(at.ask<bool>(there, make(at, 8 * mib, 2)));
          EXPECT_FAILS(at.node.try_allocate(byte_count{1}), errc::out_of_resources,
                       "buffer_budget");
          EXPECT_FAILS(at.node.allocate(half, within(5ms)).wait(), errc::timed_out, "allocate");
          auto waiting = at.node.allocate(half, within(reply_timeout));
          EXPECT_FALSE(waiting.test());
          if (dies)
            ::kill(at.ask<int>(there, caf::sys_atom_v), SIGKILL);
          else
            at.ask(there, caf::delete_atom_v);
          EXPECT_OK(waiting.wait());
        }
        EXPECT_EQ(number_in(own), 1);
        auto never = at.node.allocate(byte_count{16 * mib});
        EXPECT_OK(at.node.stop());
        EXPECT_FAILS(never.wait(), errc::stopped);
        EXPECT_FAILS(at.node.try_allocate(half), errc::stopped);
      },
      add_holder);
}

TEST(a_shared_buffer, outlives_its_owner_whose_other_memory_is_freed) {
  run_processes({.ranks = 3, .victims = {1}}, [] {
    test_rank at{add_holder};
    const caf::actor inbox{at.self};
    EXPECT_OK(at.node.publish("inbox", inbox));
    if (at.node.rank() == 1) {
      const std::array all{make(at, 8 * mib, 1), make(at, 4096, 2), make(at, 8 * mib, 3),
                           make(at, 8 * mib, 4)};
      at.self->send(at.node.lookup(0, "inbox").wait().value(), all[1], all[2]);
      at.next<caf::ok_atom>();
      ::raise(SIGKILL);
    } else if (at.node.rank() == 0) {
      const auto owner = at.node.lookup(1, "inbox").wait().value();
      buffer small;
      buffer large;
      at.self->receive([&](const buffer& a, const buffer& b) { small = a, large = b; });
      EXPECT_GE(resident_bytes(), 24 * mib);
      at.self->send(owner, caf::ok_atom_v);
      await_resident_below(at, 9 * mib);
      EXPECT_EQ(number_in(std::exchange(large, {})), 3);
      await_resident_below(at, mib);
      const auto third = holder_on(at, 2);
      EXPECT_TRUE(at.ask<bool>(third, std::exchange(small, {})));
      await_resident_below(at, 1);
      EXPECT_EQ(at.ask<std::vector<int>>(third, caf::get_atom_v), std::vector{2});
    } else {
      static_cast<void>(at.world.receive(0, tag{}, bytes{}).wait());
    }
    EXPECT_OK(at.node.stop());
  });
}

TEST(a_shared_buffer, arrives_from_a_process_that_stops_at_once_also_from_a_quiesced_one) {
  run_processes({.ranks = 3}, [] {
    test_rank at;
    if (at.node.rank() == 0) {
      EXPECT_OK(at.node.publish("inbox", caf::actor{at.self}));
      std::set<int> found;
      for (int i = 0; i < 2; ++i) {
        const auto got = at.next<buffer>();
        EXPECT_TRUE(got.is_shared());
        found.insert(number_in(got));
      }
      EXPECT_EQ(found, (std::set{1, 2}));
    } else {
      const auto inbox = at.node.lookup(0, "inbox").wait().value();
      if (at.node.rank() == 2) {
        EXPECT_OK(at.node.quiesce().wait());
      }
      caf::anon_send(inbox, make(at, mib, at.node.rank().value()));
    }
    EXPECT_OK(at.node.stop());
  });
}

TEST(a_shared_buffer, stays_whole_for_a_holder_that_has_left_the_job_and_forked) {
  run_processes(with_budget(2), [] {
    test_rank at;
    const pid_t other = exchange_pids(at.world);
    if (at.node.rank() == 1) {
      static std::atomic<bool> told = false;
      std::signal(SIGURG, [](int) { told = true; });
      EXPECT_OK(at.node.publish("inbox", caf::actor{at.self}));
      auto kept = at.next<buffer>();
      if (const pid_t child = ::fork(); child == 0) {
        kept = {};
        ::_exit(0);
      } else {
        ::waitpid(child, nullptr, 0);
      }
      EXPECT_OK(at.node.stop());
      while (!told)
        std::this_thread::yield();
      EXPECT_EQ(number_in(kept), 1);
      return;
    }
    caf::anon_send(at.node.lookup(1, "inbox").wait().value(), make(at, 8 * mib, 1));
    EXPECT_FAILS(at.world.receive(1, tag{}, bytes{}).wait(), errc::peer_left);
    const buffer rest = make(at, 8 * mib, 2);
    EXPECT_FAILS(at.node.try_allocate(byte_count{1}), errc::out_of_resources);
    ::kill(other, SIGURG);
    EXPECT_OK(at.node.allocate(byte_count{8 * mib}, within(reply_timeout)).wait());
  });
}

// -- Random kills --------------------------------------------------------------------------------

/// Keeps a few buffers, and passes each on along its route. It tells `judge` of a damaged one.
caf::behavior relay(caf::event_based_actor* self, caf::actor told) {
  self->set_error_handler([](const caf::error&) {});
  const auto kept = std::make_shared<std::map<int, buffer>>();
  return {[self, kept, judge = std::move(told)](int number, const buffer& given, record route) {
            (*kept)[number] = given;
            if (!route.actors.empty()) {
              const caf::actor next = route.actors.back();
              route.actors.pop_back();
              self->send(next, number, given, route);
            }
            for (const auto& [expected, each] : *kept)
              if (number_in(each) != expected)
                self->send(judge, "buffer " + std::to_string(expected) + " is damaged");
            if (kept->size() > 4)
              kept->erase(kept->begin());
          },
          [=](caf::delete_atom) { return kept->clear(), caf::ok_atom_v; },
          [](caf::sys_atom) { return static_cast<int>(::getpid()); }};
}

/// Rank 0 sends buffers on random routes through the others, and kills one of those in mid-flight.
/// The budget is small, so a buffer that was freed too soon is overwritten at once.
void kill_holders(test_rank& at, int kills) {
  constexpr int holders = 3;
  const caf::scoped_actor judge{at.system};
  std::mt19937 random{18};
  const auto start_relay = [&](int home) {
    for (const auto limit = std::chrono::steady_clock::now() + reply_timeout;;) {
      auto made = at.node.spawn(home, "relay", caf::make_message(caf::actor{judge})).wait();
      if (made || std::chrono::steady_clock::now() > limit)
        return made.value();
      static_cast<void>(at.node.lookup(0, "nobody", within(2ms)).wait());
    }
  };
  std::vector<caf::actor> relays;
  for (int home = 1; home <= holders; ++home)
    relays.push_back(start_relay(home));
  int number = 0;
  for (; kills > 0 && !testing::Test::HasFailure(); --kills) {
    const auto victim = random() % holders;
    const int pid = at.ask<int>(relays[victim], caf::sys_atom_v);
    const auto when = random() % 20;
    for (std::size_t sent = 0; sent < 20; ++sent) {
      record route;
      while (route.actors.size() < 4)
        route.actors.push_back(relays[random() % holders]);
      const buffer next = make(at, 8 * (1 + random() % 2048), ++number);
      caf::anon_send(relays[random() % holders], number, next, route);
      if (sent == when)
        at.ask<int>(relays[victim], caf::sys_atom_v), ::kill(pid, SIGKILL);
    }
    at.self->wait_for(relays[victim]);
    relays[victim] = start_relay(static_cast<int>(victim) + 1);
  }
  // Buffers may still be on their routes.
  do {
    for (const caf::actor& each : relays)
      at.ask(each, caf::delete_atom_v);
  } while (at.counter("shared_bytes") != 0 && !testing::Test::HasFailure());
  EXPECT_TRUE(judge->mailbox().empty());
  EXPECT_OK(at.node.try_allocate(byte_count{512 << 10}));
}

// A sanitizer takes half a second to start each process again.
#ifdef TUTTI_SANITIZED
constexpr int kill_count = 30;
#else
constexpr int kill_count = 200;
#endif

TEST(shared_buffers, are_neither_leaked_nor_damaged_by_200_random_kills_of_their_holders) {
  if (in_rank()) {
    test_rank at{[](caf::actor_system_config& config) { config.add_actor_type("relay", relay); }};
    at.node.on_warning([](const std::string&) {});
    if (at.node.rank() == 0) {
      kill_holders(at, kill_count);
      if (!testing::Test::HasFailure())
        std::cout << "nothing is leaked or damaged" << std::endl;
    } else {
      static_cast<void>(at.node.lookup(0, "nobody").wait());
    }
    return;
  }
  const auto ended =
      child_process{{tutti_command, "run", "-n", "4", "--on-failure", "restart", "--max-restarts",
                     "200", std::filesystem::read_symlink("/proc/self/exe"), "--gtest_brief=1",
                     "--gtest_filter=shared_buffers.*"},
                    {.environment = {{"TUTTI_BUFFER_BUDGET", "512KiB"}}}}
          .wait(110s);
  EXPECT_EQ(ended.status, 0);
  EXPECT_THAT(ended.out, testing::HasSubstr("nothing is leaked or damaged")) << ended.err;
  EXPECT_EQ(std::ranges::count_if(lines_of(ended.err),
                                  [](const std::string& line) {
                                    return line.find("killed by signal 9") != std::string::npos;
                                  }),
            kill_count)
      << ended.err;
}

} // namespace
} // namespace tutti::test::shared_buffer_test
