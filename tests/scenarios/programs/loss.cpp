// One rank is killed, frozen or cut off while a request, large transfers and an allreduce are under
// way.

#include "role.hpp"
#include "system/mirror.hpp"

namespace tutti::test {
namespace {

constexpr tag ready{2};
constexpr std::size_t large = 16 << 20;

void go_down(const communicator& world) {
  const bytes out = pattern(large, 0);
  std::array in{bytes(large), bytes(large)};
  std::vector<request<void>> sends;
  std::vector<request<status>> receives;
  for (const int peer : {1, 2})
    ASSERT_OK(world.receive(peer, ready, bytes{}).wait());
  (void)world.allreduce(std::vector(large / sizeof(int), 1), sum);
  for (const int peer : {1, 2}) {
    sends.push_back(world.send(peer, label, out));
    receives.push_back(world.receive(peer, label, in[peer - 1]));
  }
  // One step sends what was posted. No thread takes another until the fault has been injected.
  EXPECT_FALSE(sends.back().test());
  say("ready");
  await_sigusr1();
  EXPECT_FAILS(world.receive(any_source, tag{9}, bytes{}).wait(), errc::expelled);
  EXPECT_FAILS(world.agree(1).wait(), errc::expelled);
  EXPECT_FAILS(world.shrink().wait(), errc::expelled);
}

void outlive(const node& self, const communicator& world, const std::vector<caf::actor>& mirrors) {
  const caf::scoped_actor asker{self.system()};
  auto asked = asker->request(mirrors[0], caf::infinite, caf::open_atom_v);
  auto send = world.send(0, label, bytes(large));
  auto receive = world.receive(0, label, bytes(large));
  // The victim calls only the first, so the second cannot end.
  auto first = world.allreduce(std::vector(large / sizeof(int), 1), sum);
  auto second = world.allreduce(std::vector{1}, sum);
  ASSERT_OK(world.send(0, ready, bytes{}).wait());

  EXPECT_THAT(to_string(outcome_of(asked, "")), testing::HasSubstr("rank 0"));
  EXPECT_FAILS(send.wait(), errc::peer_died, "rank 0");
  // With a single copy, a frozen sender's memory can still be read.
  const auto got = receive.wait();
  EXPECT_TRUE(got ? same(got->data, pattern(large, 0)) : failed(got, errc::peer_died, "rank 0"));
  EXPECT_FAILS(first.wait(), errc::peer_died, "rank 0");
  EXPECT_FAILS(second.wait(), errc::peer_died, "rank 0");

  const int other = 3 - world.rank().value();
  EXPECT_TRUE(talks_with(world, other));
  EXPECT_FALSE(outcome_of(asker->request(mirrors[other], caf::infinite, std::string{"ab"}), "ba"));
  EXPECT_EQ(world.agree(3).wait().value(), (agreement{3, {0}}));
  const auto rest = world.shrink().wait().value();
  EXPECT_EQ(rest.allreduce(std::vector{other}, sum).wait().value(), std::vector{3});
}

void lose_rank_0() {
  auto values = settings::from_environment().value();
  ASSERT_OK(values.set("background_progress",
                       std::getenv("TUTTI_RANK") == std::string{"0"} ? "false" : "true"));
  const auto self = node::start(values).value();
  self.on_warning([](const std::string&) {});
  const auto world = communicator::world(self);
  const auto mirrors = meet_mirrors(self);
  ASSERT_OK(world.barrier().wait());
  if (world.rank() == 0) {
    go_down(world);
  } else {
    outlive(self, world, mirrors);
    say("went on");
    // The survivors stay, so that rank 0 can be told that it was expelled.
    await_sigusr1();
  }
  caf::anon_send(mirrors[world.rank().value()], caf::close_atom_v);
}

const role loss_role{"lost-in-mid-flight", lose_rank_0};

} // namespace
} // namespace tutti::test
