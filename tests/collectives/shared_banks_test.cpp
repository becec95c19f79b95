// How communicators borrow the shared banks of their nodes.

#include "collectives/sim_job.hpp"

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

/// Duplicates of the world, whose providers have started.
std::vector<ranks> started_duplicates(sim_job& job, int count) {
  EXPECT_TRUE(job.passes({{kind::barrier}}));
  std::vector<ranks> made(count);
  for (ranks& handles : made) {
    for (auto& each : job.on_all([](const communicator& world, int) { return world.duplicate(); }))
      handles.push_back(each.value());
    EXPECT_TRUE(job.passes(std::vector<trial>(65, {kind::barrier}), handles));
  }
  return made;
}

/// Every rank of the host reads the others' banks in this call, and writes to two of them.
const trial in_shares{kind::allreduce, 4000};

std::uint64_t sets_lent(sim_job& job, int rank) {
  return job.counter(rank, "node_bank_sets");
}

TEST(shared_banks, serve_many_communicators_in_turn_with_four_sets) {
  for (const char* host_letters : {"aaa", "aabbc"}) {
    sim_job job{host_letters};
    const auto all = started_duplicates(job, 12);
    for (const kind what : all_kinds())
      for (const ranks& handles : all)
        ASSERT_TRUE(job.passes({{what, 1500}}, handles)) << host_letters;
    for (int rank = 0; rank < job.size(); ++rank)
      EXPECT_LE(sets_lent(job, rank), 4U);
    EXPECT_EQ(sets_lent(job, 0), 4U);
    job.pass(20s);
    EXPECT_EQ(sets_lent(job, 0), 0U);
    EXPECT_TRUE(job.passes({in_shares}, all[0]));
  }
}

TEST(shared_banks, never_run_out_whatever_the_order_of_pending_calls) {
  sim_job job{"aaa"};
  auto all = started_duplicates(job, 40);
  std::list<attempt> attempts;
  for (int rank = 0; rank < job.size(); ++rank) {
    std::ranges::shuffle(all, job.random);
    for (const ranks& handles : all)
      attempts.emplace_back(handles[rank], in_shares);
    job.settle();
    EXPECT_EQ(sets_lent(job, 0), 40U);
  }
  EXPECT_TRUE(job.all_right(attempts));
  // The burst is over, though the communicators stay in use.
  for (int round = 0; round < 3; ++round) {
    for (const ranks& handles : all)
      ASSERT_TRUE(job.passes({in_shares}, handles));
    job.pass(100ms);
  }
  EXPECT_LE(sets_lent(job, 0), 4U);
  // The arena has handed out so many sets that these get a new one.
  for (const ranks& handles : started_duplicates(job, 2))
    EXPECT_TRUE(job.passes({in_shares}, handles));
}

TEST(shared_banks, keep_a_broadcast_for_a_late_rank_after_the_root_has_freed_its_communicator) {
  sim_job job{"aa"};
  auto all = started_duplicates(job, 10);
  const auto values_of = [](int index) { return std::vector(1000, index + 1); };
  std::vector<communicator> late;
  for (int index = 0; ranks & handles : all) {
    auto sent = values_of(index++);
    ASSERT_OK(job.finish(handles[0].broadcast(0, std::span{sent})));
    late.push_back(handles[1]);
    handles.clear();
  }
  job.pass(3s);
  for (int index = 0; const communicator& each : late) {
    std::vector got(1000, 0);
    ASSERT_OK(job.finish(each.broadcast(0, std::span{got})));
    EXPECT_EQ(got, values_of(index++));
  }
  job.pass(3s);
  EXPECT_EQ(sets_lent(job, 0), 0U);
}

/// Ranks 0 and 1 start a call that rank 2 never makes, and `interrupt` ends it.
void interrupt_a_call(sim_job& job, const ranks& handles, auto interrupt) {
  std::list<attempt> attempts;
  for (const int rank : {0, 1})
    attempts.emplace_back(handles[rank], in_shares);
  job.settle();
  EXPECT_EQ(sets_lent(job, 0), 1U);
  interrupt();
  for (attempt& each : attempts)
    EXPECT_FALSE(job.finish(each.pending));
  job.pass(3s);
}

TEST(shared_banks, come_back_from_a_communicator_that_is_revoked) {
  sim_job job{"aaa"};
  const ranks handles = started_duplicates(job, 1)[0];
  interrupt_a_call(job, handles, [&] { handles[1].revoke(); });
  EXPECT_EQ(sets_lent(job, 0), 0U);
  EXPECT_TRUE(job.passes({in_shares}));
}

TEST(shared_banks, come_back_from_a_rank_that_is_killed) {
  sim_job job{"aaa"};
  const ranks handles = started_duplicates(job, 1)[0];
  interrupt_a_call(job, handles, [&] { job.kill(2); });
  EXPECT_EQ(sets_lent(job, 0), 0U);
}

TEST(shared_banks, stay_with_a_frozen_rank_that_may_yet_write_to_them) {
  sim_job job{"aaa"};
  const ranks handles = started_duplicates(job, 1)[0];
  interrupt_a_call(job, handles, [&] { job.freeze(2); });
  EXPECT_EQ(sets_lent(job, 0), 1U);
  job.thaw(2);
}

} // namespace
} // namespace tutti::test
