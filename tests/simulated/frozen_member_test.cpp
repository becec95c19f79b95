#include <tutti/testing.hpp>

#include <caf/all.hpp>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

caf::behavior idle_member() {
  return {[](int) {}};
}

/// Four ranks with one member of a group each. Rank 2 is frozen.
struct a_frozen_member : testing::fixture {
  a_frozen_member() {
    for (int i = 0; i < job.size(); ++i) {
      const auto member = job.system(i).spawn(idle_member);
      EXPECT_TRUE(job.node(i).join_group("all", member));
      EXPECT_TRUE(job.node(i).publish("member", member));
    }
    job.run_for(10ms);
    job.pause(2);
  }

  testing::cluster& job = start(4, {.configure = [](caf::actor_system_config& config) {
                                  config.add_actor_type("member", idle_member);
                                }});
};

TEST_F(a_frozen_member, holds_up_no_group_and_its_members_come_later) {
  const auto opened = job.node(0).open_group("all", 3).wait().value();
  EXPECT_LT(job.now(), 2s);
  EXPECT_EQ(opened.members().size(), 3U);
  EXPECT_TRUE(job.node(1).open_group("all", 3, within(600ms)).wait());
  auto whole = job.node(3).open_group("all", 4);
  job.run_for(2s);
  EXPECT_FALSE(whole.ended());
  job.resume(2);
  EXPECT_EQ(whole.wait().value().members().size(), 4U);
  EXPECT_TRUE(job.run_until([&] { return opened.members().size() == 4; }));
}

TEST_F(a_frozen_member, that_answers_soon_is_waited_for) {
  auto opening = job.node(0).open_group("all", 1);
  job.run_for(900ms);
  job.resume(2);
  EXPECT_EQ(opening.wait().value().members().size(), 4U);
}

TEST_F(a_frozen_member, holds_up_no_look_up_spawn_or_communicator_of_the_others) {
  const auto stuck = job.node(0).lookup(2, "member");
  EXPECT_TRUE(job.node(0).lookup(3, "member").wait());
  EXPECT_TRUE(job.node(1).spawn(3, "member", caf::make_message()).wait());
  const std::array others{process{0}, process{1}, process{3}};
  std::vector<request<communicator>> made;
  for (const process& each : others)
    made.push_back(communicator::of(job.node(each.rank), others, key{1}));
  std::vector<communicator> handles;
  std::vector<request<void>> barriers;
  for (auto& each : made)
    barriers.push_back(handles.emplace_back(each.wait().value()).barrier());
  EXPECT_TRUE(wait_all(barriers));
  EXPECT_LT(job.now(), 100ms);
}

} // namespace
} // namespace tutti::test
