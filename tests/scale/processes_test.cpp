// Many real processes on this host, with default settings and the usual limit on descriptors.

#include "support/collective_trial.hpp"
#include "system/job.hpp"

#include <csignal>

#include <fcntl.h>

namespace tutti::test {
namespace {

TEST(many_processes, run_every_collective_and_survive_a_death) {
  SKIP_UNDER_SANITIZERS();
  constexpr int victim = 64;
  run_ranks({.ranks = 256, .victims = {victim}}, [](node&, const communicator& world) {
    for (const kind what : all_kinds())
      ASSERT_TRUE(attempt(world, {what, 3, 85}).right());
    // Nobody is still in a collective when the victim goes.
    ASSERT_OK(world.agree(1).wait());
    if (world.rank() == victim)
      (void)std::raise(SIGKILL);
    EXPECT_FAILS(world.barrier().wait(), errc::peer_died, "rank 64");
    const auto survivors = world.shrink().wait();
    ASSERT_OK(survivors);
    EXPECT_EQ(survivors->allreduce(std::vector{1}, sum).wait().value().front(), 255);
    EXPECT_OK(survivors->agree(1).wait());
  });
}

TEST(a_rank, has_more_peers_than_its_limit_on_descriptors_and_leaves_those_to_the_program) {
  SKIP_UNDER_SANITIZERS();
  static constexpr int limit = 64;
  const job plan{.ranks = 100, .around_rank = {"prlimit", "--nofile=64:"}};
  run_ranks(plan, [](node&, const communicator& world) {
    int word = 0;
    if (world.rank() != 0) {
      ASSERT_OK(world.send(0, label, std::span{&word, 1}).wait());
    } else {
      for (int peer = 1; peer < world.size(); ++peer)
        ASSERT_OK(world.receive(peer, label, std::span{&word, 1}).wait());
      for (int i = 0; i < limit / 2; ++i)
        EXPECT_LT(::open("/dev/null", O_RDONLY | O_CLOEXEC), limit);
    }
    EXPECT_OK(world.barrier().wait());
  });
}

} // namespace
} // namespace tutti::test
