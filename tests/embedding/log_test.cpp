#include "embedding/event_loop.hpp"

#include <gmock/gmock.h>

#include <csignal>

namespace tutti::test {
namespace {

/// Has rank 0 see rank 1 die, and then runs `body` there. Nothing may be printed.
void after_a_death(const std::function<void(node&, event_loop&)>& body) {
  run_ranks({.variables = without_a_thread(), .victims = {1}},
            [&](node& self, const communicator& world) {
              ASSERT_OK(world.barrier().wait());
              if (world.rank() == 1)
                ::raise(SIGKILL);
              event_loop loop{self};
              testing::internal::CaptureStderr();
              EXPECT_FAILS(loop.finish(world.probe(1, label)), errc::peer_died, "rank 1");
              loop.run_for(5ms);
              body(self, loop);
              EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
            });
}

TEST(the_log, stays_silent_unless_it_is_asked_for) {
  after_a_death([](node&, event_loop&) {});
}

TEST(the_log, first_gets_what_was_said_before_it_was_set) {
  after_a_death([](node& self, event_loop& loop) {
    const auto lines = std::make_shared<std::vector<std::string>>();
    self.on_warning([lines](const std::string& line) { lines->push_back(line); });
    ASSERT_TRUE(loop.run_until([&] { return !lines->empty(); }));
    EXPECT_THAT(*lines, testing::ElementsAre(testing::ContainsRegex("^lost rank 1 .*peer died")));
  });
}

} // namespace
} // namespace tutti::test
