// Given a role, the test program is one process of the job that the environment describes.

#include <tutti/tutti.hpp>

#include <caf/event_based_actor.hpp>
#include <gmock/gmock.h>

#include <csignal>
#include <fstream>
#include <iostream>
#include <semaphore>
#include <thread>

#include <unistd.h>

namespace tutti::test::member {
namespace {

template <class T>
T must(result<T>&& outcome) {
  if (!outcome) {
    std::cout << outcome.error().message() << std::endl;
    ::_exit(1);
  }
  if constexpr (!std::is_void_v<T>)
    return std::move(*outcome);
}

void report(const node& self, const std::string& action) {
  std::cout << "rank " << self.rank().value() << '.' << self.incarnation() << ' ' << action
            << std::endl;
}

void sum_ranks(const node& self) {
  auto all = communicator::world(self).allreduce(std::vector{self.rank().value()}, sum);
  report(self, "sum " + std::to_string(must(all.wait()).front()));
}

/// Until it is killed, its actor says how many messages it has had.
void serve(const node& self) {
  const auto counter = self.system().spawn(
      []() -> caf::behavior { return {[count = 0](int) mutable { return ++count; }}; });
  must(self.publish("counter", counter));
  report(self, "serves");
  for (;;)
    ::pause();
}

/// Looks up the actor of every other member.
void greet(const node& self) {
  for (const process each : self.members())
    if (each.rank != self.rank())
      must(self.lookup(each.rank, "counter").wait());
  report(self, "has greeted " + std::to_string(self.members().size() - 1));
}

/// Says where it is, and in the end why it was expelled.
void stay(const node& self) {
  self.set_handler(handler_id{9}, [](rank, auto) {});
  report(self, "is at " + self.address());
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds{10}))
    if (auto sent = self.send_active(self.rank(), handler_id{9}, std::vector{0}).wait();
        !sent && sent.error().code() == errc::expelled)
      must(std::move(sent));
}

/// Rank 0 prints the error of a receive from rank 1, which only leaves.
void miss_the_other(const node& self) {
  if (self.rank() == 0)
    std::cout << communicator::world(self).receive(1, any_tag, std::vector{0}).wait().error()
              << '\n';
}

/// Each first process dies when the rank before it is back, and the last to come back tells all.
void die_in_turn(const node& self) {
  static std::counting_semaphore<> told{0};
  constexpr handler_id word{1};
  const auto tell = [&](int peer) {
    result<std::vector<int>> sent;
    do
      sent = self.send_active(peer, word, std::vector{0}).wait();
    while (!sent && sent.error().code() == errc::unknown_handler);
  };
  self.set_handler(word, [](rank, auto) { told.release(); });
  const int own = self.rank().value();
  if (self.incarnation() == 0) {
    if (own != 0)
      told.acquire();
    ::raise(SIGKILL);
  }
  if (own + 1 < self.size())
    tell(own + 1);
  else
    for (int peer = 0; peer < self.size(); ++peer)
      tell(peer);
  told.acquire();
  report(self, "is back");
}

/// A rank's first process in this folder dies, without having let anybody in.
void die_together(const std::string& trace) {
  if (std::ifstream{trace})
    return sum_ranks(must(node::start()));
  std::ofstream{trace}.close();
  auto values = must(settings::from_environment());
  must(values.set("background_progress", "false"));
  const auto self = must(node::start(values));
  ::raise(SIGKILL);
}

void contact_initial_ranks(const node& self) {
  for (const int initial_rank : {0, 1}) {
    must(self.send_active(initial_rank, handler_id{1}, std::vector(100, self.rank().value()))
             .wait());
    must(self.lookup(initial_rank, "host").wait());
  }
}

} // namespace
} // namespace tutti::test::member

int main(int argc, char** argv) {
  using namespace tutti;
  using namespace test::member;
  const std::string role = argc > 1 ? argv[1] : "";
  if (role.empty() || role.starts_with('-')) {
    testing::InitGoogleMock(&argc, argv);
    return RUN_ALL_TESTS();
  }
  if (role == "sum")
    sum_ranks(must(node::start()));
  else if (role == "serve")
    serve(must(node::start()));
  else if (role == "greet")
    greet(must(node::start()));
  else if (role == "stay")
    stay(must(node::start()));
  else if (role == "miss-the-other")
    miss_the_other(must(node::start()));
  else if (role == "die-in-turn")
    die_in_turn(must(node::start()));
  else if (role == "die-together")
    die_together(std::getenv("TUTTI_RANK"));
  else if (role == "visit" && argc > 2)
    for (int left = std::atoi(argv[2]); left > 0; --left)
      contact_initial_ranks(must(node::start()));
  else
    return 2;
}
