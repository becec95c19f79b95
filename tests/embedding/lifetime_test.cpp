// A node among forks, closed streams, too few threads, and destructors in the wrong order.

#include "support/child_process.hpp"
#include "system/job.hpp"

#include <tutti/remote.hpp>
#include <tutti/window.hpp>

#include <caf/all.hpp>
#include <gmock/gmock.h>

#include <filesystem>
#include <future>
#include <latch>
#include <thread>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tutti::test {
namespace {

using testing::HasSubstr;

struct host_config : caf::actor_system_config {
  host_config() { prepare(*this); }
};

caf::behavior echoing() {
  return {[](int number) { return number; }};
}

#ifdef TUTTI_SANITIZED
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif

/// Under a sanitizer it leaves out pipes, which the sanitizer opens to its symbolizer. It goes by
/// path, since using a descriptor would race with the thread that may be closing it.
std::set<int> open_descriptors() {
  std::set<int> found;
  struct stat about;
  for (int fd = 0; fd < 1024; ++fd)
    if (::stat(("/proc/self/fd/" + std::to_string(fd)).c_str(), &about) == 0 &&
        !(sanitized && S_ISFIFO(about.st_mode)))
      found.insert(fd);
  return found;
}

int exit_status_of(pid_t child) {
  int status = 0;
  ::waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void expect_a_working_job(const communicator& world) {
  std::vector ones(100'000, 1);
  EXPECT_OK(world.allreduce(ones, sum).wait());
  EXPECT_EQ(ones.back(), world.size());
}

/// Runs `body` in a process of its own, and returns what that wrote to standard error. In that
/// process it returns nothing.
std::optional<std::string> errors_of(const std::function<void()>& body) {
  if (std::getenv("TEST_ON_ITS_OWN") != nullptr) {
    body();
    return std::nullopt;
  }
  const auto* test = testing::UnitTest::GetInstance()->current_test_info();
  const auto ended =
      run({std::filesystem::read_symlink("/proc/self/exe"),
           std::string{"--gtest_filter="} + test->test_suite_name() + "." + test->name()},
          {.environment = {{"TEST_ON_ITS_OWN", "1"}, {"TUTTI_STOP_TIMEOUT", "500ms"}}});
  EXPECT_EQ(ended.status, 0) << ended.out << ended.err;
  return ended.err;
}

void expect_silence(const std::function<void()>& body) {
  EXPECT_EQ(errors_of(body).value_or(""), "");
}

void expect_one_line(const std::string& text, const std::function<void()>& body) {
  if (const auto errors = errors_of(body)) {
    EXPECT_THAT(lines_of(*errors), testing::ElementsAre(HasSubstr(text)));
  }
}

TUTTI_OVER_EVERY_ROUTE(a_forked_child);

TEST_P(a_forked_child, has_no_descriptor_of_the_node_and_may_run_every_destructor) {
  run_processes(ranks(2), [] {
    constexpr int all_well = 42;
    const auto before = open_descriptors();
    pid_t child = -1;
    bool clean = false;
    {
      host_config config;
      caf::actor_system system{config};
      const caf::scoped_actor asker{system};
      const auto self = node::start(system).value();
      const auto world = communicator::world(self);
      const int other = 1 - world.rank().value();
      ASSERT_OK(self.publish("echo", system.spawn(echoing)));
      const auto remote = self.lookup(other, "echo").wait().value();
      const auto twin = world.duplicate().wait().value();
      std::array<int, 4> memory{};
      const auto exposed = window::expose(self, memory).value();
      int inbox = 0;
      auto pending = twin.receive(other, label, std::span{&inbox, 1});
      expect_a_working_job(twin);

      child = ::fork();
      if (child == 0) {
        clean = std::ranges::includes(before, open_descriptors()) &&
                failed(twin.send(other, label, std::vector{-1}).wait(), errc::stopped, "fork");
      } else {
        EXPECT_EQ(exit_status_of(child), all_well);
        EXPECT_OK(twin.send(other, label, std::vector{7}).wait());
        EXPECT_OK(pending.wait());
        EXPECT_EQ(inbox, 7);
        asker->request(remote, caf::infinite, 5)
            .receive([](int) {}, [](const caf::error& why) { ADD_FAILURE() << to_string(why); });
        expect_a_working_job(twin);
      }
    }
    if (child == 0)
      ::_exit(clean ? all_well : 1);
  });
}

TEST(a_fork, may_exit_with_a_static_system_or_inside_a_callback) {
  expect_silence([] {
    // This runs last, and keeps a leak checker from finding what other threads pointed to.
    static const pid_t parent = ::getpid();
    std::atexit([] {
      if (::getpid() != parent)
        ::_exit(3);
    });
    // CAF 0.17 crashes at the exit of the thread that has made a static system.
    const auto make_system = [] {
      static host_config config;
      static caf::actor_system system{config};
      return &system;
    };
    const auto self = node::start(*std::async(std::launch::async, make_system).get()).value();
    const auto fork_and_exit = [] {
      const pid_t child = ::fork();
      if (child == 0)
        std::exit(0);
      return exit_status_of(child);
    };
    std::fflush(nullptr);
    EXPECT_EQ(fork_and_exit(), 3);
    std::promise<int> in_callback;
    self.on_membership([&](const membership_change&) { in_callback.set_value(fork_and_exit()); });
    EXPECT_EQ(in_callback.get_future().get(), 3);
    self.on_membership(nullptr);
  });
}

TEST(a_fork, may_destroy_a_node_that_has_its_own_system) {
  std::optional self{node::start(settings{}).value()};
  const pid_t child = ::fork();
  if (child == 0) {
    const bool stopped = self->stop().has_value();
    self.reset();
    ::_exit(stopped ? 0 : 1);
  }
  EXPECT_EQ(exit_status_of(child), 0);
  expect_a_working_job(communicator::world(*self));
}

TUTTI_OVER_EVERY_ROUTE(standard_streams);

TEST_P(standard_streams, may_be_closed_and_opened_again) {
  run_processes(ranks(3), [] {
    const std::array streams{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    std::array<int, 3> saved{};
    for (const int each : streams)
      saved.at(each) = ::fcntl(each, F_DUPFD_CLOEXEC, 3);
    for (const int each : streams)
      ::close(each);
    const auto self = node::start().value();
    const auto world = communicator::world(self);
    const bool connected = world.barrier().wait().has_value();
    const int lowest = *open_descriptors().begin();
    for (const int each : streams)
      ::dup2(saved.at(each), each);
    EXPECT_TRUE(connected);
    EXPECT_GT(lowest, STDERR_FILENO);
    expect_a_working_job(world);
  });
}

TEST(too_few_threads, fail_the_start_by_name_and_leave_none_behind) {
  if (::geteuid() != 0)
    GTEST_SKIP() << "only root can become a user who has no other threads";
  if (sanitized)
    GTEST_SKIP() << "a sanitizer may need a process for its symbolizer at any moment";
  expect_silence([] {
    // The limit counts all threads of a user, so tests that run at once need one each.
    const auto user = static_cast<uid_t>(1'000'000 + ::getpid());
    if (::setresuid(user, user, 0) != 0)
      return;
    const long threads = process_status("Threads");
    int failures = 0;
    for (rlim_t most = threads;; ++most, ++failures) {
      const rlimit limit{most, 1000};
      ASSERT_EQ(::setrlimit(RLIMIT_NPROC, &limit), 0);
      const auto self = node::start();
      if (self)
        break;
      ASSERT_TRUE(failed(self, errc::out_of_resources, "out of threads"));
      while (process_status("Threads") > threads)
        std::this_thread::yield();
    }
    EXPECT_GE(failures, 4);
  });
}

TEST(the_nodes_own_system, runs_actors_that_block_side_by_side) {
  const auto self = node::start(settings{}).value();
  std::latch all_running{3};
  for (int i = 0; i < 3; ++i)
    self.system().spawn([&](caf::event_based_actor*) { all_running.arrive_and_wait(); });
  self.system().await_all_actors_done();
}

TEST(the_wrong_order, of_a_system_and_its_node_is_named) {
  expect_one_line("the system must outlive the node", [] {
    std::optional<node> self;
    {
      host_config config;
      caf::actor_system system{config};
      self = node::start(system).value();
    }
    EXPECT_FAILS(communicator::world(*self).barrier().wait(), errc::stopped);
  });
}

TEST(the_wrong_order, is_none_once_the_node_has_stopped) {
  expect_silence([] {
    std::optional<node> self;
    host_config config;
    caf::actor_system system{config};
    self = node::start(system).value();
    EXPECT_OK(self->stop());
  });
}

TEST(the_wrong_order, is_none_for_a_static_node_in_whose_system_the_program_has_spawned) {
  expect_silence([] {
    static const auto self = node::start().value();
    self.system().spawn([](caf::event_based_actor*) {});
  });
}

TEST(the_wrong_order, of_a_living_actor_and_its_node_is_named) {
  expect_one_line("must not outlive the node", [] {
    std::optional<caf::scoped_actor> asker;
    caf::actor kept;
    const auto self = node::start().value();
    asker.emplace(self.system());
    kept = self.spawn_pinned(echoing);
  });
}

TEST(the_wrong_order, does_no_harm_to_handles_requests_and_communicators) {
  run_processes({}, [] {
    caf::actor remote;
    caf::actor pool;
    std::optional<group<caf::actor>> all;
    std::optional<communicator> twin;
    std::optional<window> memory;
    request<received<bytes>> pending;
    {
      const auto self = node::start().value();
      twin = communicator::world(self).duplicate().wait().value();
      ASSERT_OK(self.publish("echo", self.system().spawn(echoing)));
      remote = self.lookup(1 - self.rank().value(), "echo").wait().value();
      pool = self.pool_actor();
      all = self.open_group("nobody").wait().value();
      memory = window::allocate(self, byte_count{64}).value();
      pending = twin->receive(self.rank(), label, bytes(1));
      ASSERT_OK(twin->barrier().wait());
    }
    caf::anon_send(remote, 1);
    caf::anon_send(pool, 1);
    EXPECT_TRUE(all->members().empty());
    EXPECT_FAILS(pending.wait(), errc::cancelled);
    EXPECT_FAILS(twin->barrier().wait(), errc::stopped);
  });
}

TEST(the_wrong_order, does_no_harm_if_another_thread_has_spawned_in_the_nodes_system) {
  std::optional self{node::start(settings{}).value()};
  self->system().spawn([](caf::event_based_actor*) {});
  std::thread{[&] { self.reset(); }}.join();
}

} // namespace
} // namespace tutti::test
