// A server is started again while a client holds handles to the old one's actor.

#include "role.hpp"

#include <tutti/remote.hpp>

#include <caf/scoped_actor.hpp>

#include <semaphore>

namespace tutti::test {
namespace {

/// Its actor says how many messages it has had.
void serve_counts() {
  const auto self = node::start().value();
  const auto counter = self.system().spawn(
      []() -> caf::behavior { return {[count = 0](int) mutable { return ++count; }}; });
  ASSERT_OK(self.publish("counter", counter));
  await_death();
}

/// What that actor answers, or -1.
int count_at(const node& self, const caf::actor& counter) {
  int count = -1;
  const caf::scoped_actor asker{self.system()};
  asker->request(counter, caf::infinite, 0)
      .receive([&](int answer) { count = answer; }, [](const caf::error&) {});
  return count;
}

void outlive_two_servers() {
  static std::counting_semaphore<> successors{0};
  const auto self = node::start().value();
  self.on_membership([](const membership_change& change) {
    if (change.what == membership_change::kind::joined && change.who.incarnation > 0)
      successors.release();
  });
  const auto world = communicator::world(self);
  std::vector<caf::actor> stale;
  for (std::uint32_t incarnation = 1; incarnation <= 2; ++incarnation) {
    stale.push_back(self.lookup(0, "counter").wait().value());
    EXPECT_EQ(count_at(self, stale.back()), 1);
    say("holds a handle");
    successors.acquire();
    EXPECT_THAT(self.members(), testing::Contains(process{0, incarnation}));
    // The new actor is there, and may have the old one's number.
    ASSERT_OK(self.lookup(0, "counter").wait());
    for (const caf::actor& each : stale)
      EXPECT_EQ(count_at(self, each), -1);
    EXPECT_FAILS(world.send(0, label, bytes(1)).wait(), errc::peer_died, "rank 0");
  }
  EXPECT_EQ(count_at(self, self.lookup(0, "counter").wait().value()), 1);
}

/// At SIGUSR1, claims a rank whose process is frozen.
void succeed_a_server() {
  say("ready");
  await_sigusr1();
  const auto self = node::start().value();
  EXPECT_THAT(self.members(), testing::ElementsAre(process{0, 0}, process{1, 1}));
  EXPECT_EQ(count_at(self, self.lookup(0, "counter").wait().value()), 1);
}

const role restarting_roles[] = {
    {"server", serve_counts}, {"client", outlive_two_servers}, {"successor", succeed_a_server}};

} // namespace
} // namespace tutti::test
