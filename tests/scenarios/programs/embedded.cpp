// Rank 0 has no thread of Tutti's: a host's event loop drives it, and sees rank 1 go.

#include "embedding/event_loop.hpp"
#include "role.hpp"

namespace tutti::test {
namespace {

void freeze_beside_a_loop() {
  const auto self = node::start().value();
  const auto world = communicator::world(self);
  ASSERT_OK(world.barrier().wait());
  if (world.rank() == 1) {
    say("ready");
    // Only a wait keeps its heartbeats going.
    (void)world.probe(0, label).wait();
    FAIL() << "the wait ended";
  }
  event_loop loop{self};
  say("ready");
  EXPECT_FAILS(loop.finish(world.probe(1, label)), errc::peer_died, "no sign of life");
}

void death_before_the_log_is_set() {
  auto self = node::start().value();
  const auto world = communicator::world(self);
  ASSERT_OK(world.barrier().wait());
  if (world.rank() == 1)
    await_death();
  event_loop loop{self};
  say("ready");
  EXPECT_FAILS(loop.finish(world.probe(1, label)), errc::peer_died, "rank 1");
  loop.run_for(5ms);
  const auto lines = std::make_shared<std::vector<std::string>>();
  self.on_warning([lines](const std::string& line) { lines->push_back(line); });
  ASSERT_TRUE(loop.run_until([&] { return !lines->empty(); }));
  EXPECT_THAT(*lines, testing::ElementsAre(testing::ContainsRegex("^lost rank 1 .*peer died")));
}

const role embedded_roles[] = {{"freeze-beside-a-loop", freeze_beside_a_loop},
                               {"death-before-the-log-is-set", death_before_the_log_is_set}};

} // namespace
} // namespace tutti::test
