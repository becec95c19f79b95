#include "system/job.hpp"

#include "support/child_process.hpp"
#include "support/fabric_under_test.hpp"

#include <caf/actor_system.hpp>
#include <caf/scoped_actor.hpp>
#include <caf/settings.hpp>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include <unistd.h>

namespace tutti::test {

namespace {

/// The machine of `./dev test-rdma` is tens of times as slow.
bool emulated() {
  return std::getenv("TEST_EMULATED") != nullptr;
}

std::string verdict(const std::string& rank) {
  return "rank " + rank + " passed";
}

caf::settings state_of(const node& self, const caf::actor& whom) {
  caf::settings state;
  const caf::scoped_actor asker{self.system()};
  asker->request(whom, caf::infinite, caf::get_atom_v)
      .receive([&](const caf::settings& answer) { state = answer; },
               [](const caf::error& why) { ADD_FAILURE() << caf::to_string(why); });
  return state;
}

} // namespace

bool in_rank() {
  return std::getenv("TUTTI_RANK") != nullptr;
}

void run_processes(const job& plan, const std::function<void()>& body) {
  if (in_rank()) {
    body();
    if (!testing::Test::HasFailure())
      std::cout << verdict(std::getenv("TUTTI_RANK")) << std::endl;
    return;
  }
  const auto* test = testing::UnitTest::GetInstance()->current_test_info();
  auto command = plan.around_launcher;
  command.insert(command.end(),
                 {tutti_command, "run", "-n", std::to_string(plan.ranks), "--label"});
  if (plan.expelled)
    command.insert(command.end(), {"--on-failure", "continue"});
  if (!plan.victims.empty())
    command.insert(command.end(), {"sh", "-c", R"("$@" || [ $? = 137 ])", "sh"});
  command.insert(command.end(), plan.around_rank.begin(), plan.around_rank.end());
  command.insert(command.end(),
                 {std::filesystem::read_symlink("/proc/self/exe"), "--gtest_brief=1",
                  std::string{"--gtest_filter="} + test->test_suite_name() + "." + test->name()});
  // On a busy machine any callback may lose its CPU for long enough to be reported as slow.
  auto variables = plan.variables;
  variables.emplace("TUTTI_STALL_LIMIT", "1min");
  const auto ended = child_process{command, {.environment = variables}}.wait((emulated() ? 10 : 1) *
                                                                             default_timeout);
  bool passed = ended.status == (plan.expelled ? 1 : 0);
  for (int i = 0; i < plan.ranks; ++i)
    passed &= (ended.out.find(verdict(std::to_string(i))) == std::string::npos) ==
              plan.victims.contains(i);
  EXPECT_TRUE(passed) << "status " << ended.status << '\n' << ended.out << ended.err;
  if (plan.expelled) {
    const auto its_name = "tutti: rank " + std::to_string(*plan.expelled);
    EXPECT_NE(ended.err.find(its_name + ": out of the job"), std::string::npos) << ended.err;
    for (const auto& line : lines_of(ended.err))
      EXPECT_NE(line.find(its_name), std::string::npos) << line;
  } else if (plan.victims.empty()) {
    EXPECT_EQ(ended.err, "") << "the library prints nothing unasked";
  }
}

void run_ranks(const job& plan, const std::function<void(node&, const communicator&)>& body) {
  run_processes(plan, [&] {
    auto self = node::start();
    ASSERT_OK(self);
    body(*self, communicator::world(*self));
    EXPECT_OK(self->stop());
  });
}

std::vector<route> over_every_route::routes() {
  if (const auto fabric = fabric_under_test(); !fabric.empty())
    return {{fabric.data(),
             {{"TUTTI_TRANSPORTS", fabric.data()},
              {"TUTTI_ADAPTERS", adapters_under_test()},
              {"TUTTI_LIVENESS_TIMEOUT", emulated() ? "5min" : "8s"},
              {"TUTTI_CONNECT_TIMEOUT", emulated() ? "5min" : "30s"}}}};
  return {{"shm", {{"TUTTI_TRANSPORTS", "shm"}}},
          {"shm_two_copies", {{"TUTTI_TRANSPORTS", "shm"}, {"TUTTI_SINGLE_COPY", "false"}}},
          {"tcp", {{"TUTTI_TRANSPORTS", "tcp"}}}};
}

std::string endpoint_state(const node& self, rank peer, const std::string& key) {
  const auto value = state_of(self, self.endpoint_actor(peer))[key];
  const auto* text = caf::get_if<std::string>(&value);
  return text != nullptr ? *text : caf::to_string(value);
}

std::int64_t pool_counter(const node& self, const std::string& key) {
  return caf::get<std::int64_t>(state_of(self, self.pool_actor()), key);
}

long process_status(const std::string& key) {
  std::ifstream in{"/proc/self/status"};
  long value = -1;
  for (std::string word; in >> word;)
    if (word == key + ":")
      in >> value;
  return value;
}

pid_t exchange_pids(const communicator& world) {
  const pid_t own = ::getpid();
  return world.allreduce(std::vector{own}, sum).wait().value()[0] - own;
}

void freeze(pid_t process) {
  ::kill(process, SIGSTOP);
  for (const auto& task :
       std::filesystem::directory_iterator{"/proc/" + std::to_string(process) + "/task"}) {
    for (std::string line; line.find(") T ") == std::string::npos; std::this_thread::yield()) {
      std::ifstream in{task.path() / "stat"};
      std::getline(in, line);
    }
  }
}

std::optional<std::string> no_namespaces() {
  if (in_rank())
    return std::nullopt;
  const auto trial = run({"unshare", "-rnm", "ip", "link", "add", "trial", "type", "bridge"});
  return trial.status == 0 ? std::nullopt : std::optional{"no namespaces here: " + trial.err};
}

} // namespace tutti::test
