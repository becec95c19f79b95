#include "role.hpp"

#include <csignal>
#include <iostream>
#include <map>

#include <unistd.h>

namespace tutti::test {
namespace {

std::map<std::string, void (*)()>& all_roles() {
  static std::map<std::string, void (*)()> all;
  return all;
}

sigset_t only_sigusr1() {
  sigset_t set;
  ::sigemptyset(&set);
  ::sigaddset(&set, SIGUSR1);
  return set;
}

} // namespace

role::role(const char* name, void (*function)()) {
  all_roles()[name] = function;
}

void say(const std::string& text) {
  std::cout << "> " + text + '\n' << std::flush;
}

void await_sigusr1() {
  const sigset_t set = only_sigusr1();
  while (::sigwaitinfo(&set, nullptr) < 0) {
  }
}

void await_death() {
  say("ready");
  for (;;)
    ::pause();
}

testing::AssertionResult talks_with(const communicator& world, rank other) {
  auto greeting = world.send(other, label, pattern(100'000, 1));
  const auto got = world.receive(other, label, bytes(100'000)).wait();
  if (got && !same(got->data, pattern(100'000, 1)))
    return testing::AssertionFailure() << "the message is damaged";
  return got ? succeeded(greeting.wait()) : succeeded(got);
}

} // namespace tutti::test

int main(int argc, char** argv) {
  using namespace tutti::test;
  const auto found = all_roles().find(argc == 2 ? argv[1] : "");
  if (found == all_roles().end()) {
    std::cerr << "Usage: scenario-rank ROLE\n";
    return 2;
  }
  const sigset_t set = only_sigusr1();
  ::sigprocmask(SIG_BLOCK, &set, nullptr);
  found->second();
  return testing::UnitTest::GetInstance()->Failed() ? 1 : 0;
}
