// Receives for which no sender is left.

#include "support/sim_cluster.hpp"

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

/// So many that rank 0 has no connection to most of them.
constexpr int many = 8;

void stop_node(sim_cluster& job, int index) {
  job.core(index).begin_stop();
  EXPECT_TRUE(job.run_until([&] { return job.core(index).stopped(); }, 20s));
  job.pass(10ms);
}

TEST(last_sender, that_dies_fails_pending_and_later_wildcards_after_what_had_arrived) {
  sim_cluster job{3};
  EXPECT_OK(job.finish(job[2].send(0, tag{2}, pattern(8, 2))));
  auto receive = job[0].receive(any_source, label, bytes(8));
  auto probe = job[0].probe(any_source, label);
  job.settle();
  job.crash(2);
  job.pass(2s);
  EXPECT_FALSE(receive.ended());
  job.crash(1);
  EXPECT_FAILS(job.finish(receive), errc::peer_died, "every other rank");
  EXPECT_FAILS(job.finish(probe), errc::peer_died);
  EXPECT_EQ(job.finish(job[0].receive(any_source, any_tag, bytes(8))).value().data, pattern(8, 2));
  EXPECT_FAILS(job.finish(job[0].receive(any_source, any_tag, bytes(8))), errc::peer_died);
  EXPECT_FAILS(job.finish(job[0].matched_probe(any_source, any_tag)), errc::peer_died);
}

TEST(last_sender, that_leaves_fails_them_without_a_connection_to_it) {
  sim_cluster job{many};
  job.settle();
  auto receive = job[0].receive(any_source, label, bytes(8));
  for (const int index : {4, 3, 5, 2, 6, 1, 7}) {
    EXPECT_FALSE(receive.ended());
    stop_node(job, index);
  }
  EXPECT_FAILS(job.finish(receive), errc::peer_left, "every other rank has left");
}

TEST(last_sender, that_has_left_fails_a_receive_that_names_it_without_a_connection) {
  sim_cluster job{many};
  job.settle();
  stop_node(job, 4);
  ASSERT_EQ(job.core(0).endpoint_actor(detail::process_id{4}), nullptr);
  EXPECT_FAILS(job.finish(job[0].receive(4, label, bytes(8))), errc::peer_left);
}

TEST(last_sender, counts_within_the_communicator_even_after_it_is_freed) {
  sim_cluster job{3};
  std::vector<request<communicator>> splits;
  splits.reserve(3);
  for (int i = 0; i < 3; ++i)
    splits.push_back(job[i].split(i / 2, i));
  std::optional pair = job.finish(splits[0]).value();
  const auto other = job.finish(splits[1]).value();
  const auto single = job.finish(splits[2]).value();
  auto in_pair = pair->receive(any_source, label, bytes(8));
  auto in_world = job[0].receive(any_source, label, bytes(8));
  auto alone = single.receive(any_source, label, bytes(8));
  pair.reset();
  job.settle();
  job.crash(1);
  EXPECT_FAILS(job.finish(in_pair), errc::peer_died);
  job.pass(2s);
  EXPECT_OK(job.finish(job[2].send(0, label, bytes(8))));
  EXPECT_OK(job.finish(in_world));
  EXPECT_OK(job.finish(single.send(0, label, bytes(8))));
  EXPECT_OK(job.finish(alone));
}

TEST(last_sender, may_be_the_rank_itself) {
  sim_cluster job{2, {}, tiny_pool()};
  job.settle();
  stop_node(job, 1);
  auto first = job[0].receive(any_source, label, bytes(8));
  job.pass(20ms);
  EXPECT_OK(job.finish(job[0].send(0, label, bytes(8))));
  EXPECT_OK(job.finish(first));

  // This one is deep in a backlog, and much time passes between the steps that bring it.
  auto last = job[0].receive(any_source, label, bytes(8));
  for (int i = 0; i < 500; ++i)
    (void)job[0].send(0, tag{2}, bytes(1000));
  (void)job[0].send(0, label, pattern(8, 1));
  while (!last.ended())
    job.step(150ms);
  EXPECT_EQ(last.wait().value().data, pattern(8, 1));
  EXPECT_FAILS(job.finish(job[0].probe(any_source, label)), errc::peer_left);
}

} // namespace
} // namespace tutti::test
