#include "recovery/killable_job.hpp"

namespace tutti::test {
namespace {

using numbers = std::vector<int>;
constexpr tag halo{3};

TEST(an_exchange, moves_a_part_along_each_edge_in_the_order_of_the_lists) {
  sim_job job{4};
  // Rank 0 has two edges to rank 1, and one to itself. Rank 3 takes no part.
  const numbers sent{1, 2, 2, 3, 4};
  auto first = job[0].exchange({.sources = {2, 0}, .destinations = {1, 1, 0, 2}}, halo,
                               in_parts(sent, {1, 2, 1, 1}), numbers(2));
  auto second =
      job[1].exchange({.sources = {0, 0}}, halo, numbers{}, in_parts(numbers(3), {1, 2}, {2, 0}));
  auto third = job[2].exchange({{0}, {0}}, halo, numbers{9}, numbers(1));
  EXPECT_EQ(job.finish(first).value(), (numbers{9, 3}));
  EXPECT_EQ(job.finish(second).value(), (numbers{2, 2, 1}));
  EXPECT_EQ(job.finish(third).value(), numbers{4});
}

TEST(an_exchange, names_bad_arguments_and_a_message_of_another_size) {
  sim_job job{2};
  auto stranger = job[0].exchange({{2}, {}}, halo, numbers{}, numbers(1));
  EXPECT_FAILS(job.finish(stranger), errc::invalid_argument, "rank 2 is named");
  auto uneven = job[0].exchange({{}, {1, 1}}, halo, numbers(3), numbers{});
  EXPECT_FAILS(job.finish(uneven), errc::invalid_argument, "2 equal parts");
  auto sending = job[0].exchange({{}, {1}}, halo, numbers(1), numbers{});
  auto receiving = job[1].exchange({{0}, {}}, halo, numbers{}, numbers(2));
  EXPECT_FAILS(job.finish(receiving), errc::mismatch, "does not fill a part of 8");
}

TEST(an_exchange, ends_at_its_deadline_or_a_cancel_and_leaves_no_receive) {
  sim_job job{2};
  auto late = job[0].exchange({{1}, {}}, halo, numbers{}, numbers(1), within(5ms));
  EXPECT_FAILS(job.finish(late), errc::timed_out, "rank 1");
  auto unwanted = job[0].exchange({{1}, {}}, halo, numbers{}, numbers(1));
  unwanted.cancel();
  EXPECT_FAILS(job.finish(unwanted), errc::cancelled);
  auto sent = job[1].send(0, halo, numbers{5});
  auto got = job[0].receive(1, halo, numbers(1));
  EXPECT_EQ(job.finish(got).value().data, numbers{5});
}

TEST(an_exchange, serves_the_living_neighbours_and_names_the_dead_one) {
  killable_job job{3};
  const numbers large(100'000, 7);
  auto middle = job[1].exchange({{0, 2}, {0, 2}}, halo, large, numbers(large.size()));
  job.kill(2);
  job.settle();
  auto left = job[0].exchange({{1}, {1}}, halo, numbers(50'000), numbers(50'000));
  EXPECT_EQ(job.finish(left).value(), numbers(50'000, 7));
  EXPECT_FAILS(job.finish(middle), errc::peer_died, "rank 2");
}

TEST(a_communicators_id, is_the_same_on_all_its_ranks_and_unlike_any_other) {
  sim_job job{4};
  std::array<request<communicator>, 4> splitting;
  for (int rank = 0; rank < 4; ++rank)
    splitting[rank] = job[rank].split(rank % 2, -rank);
  std::array<communicator_id, 4> ids{};
  for (int rank = 0; rank < 4; ++rank)
    ids[rank] = job.finish(splitting[rank]).value().id();
  EXPECT_TRUE(ids[0] == ids[2] && ids[1] == ids[3] && job[0].id() == job[3].id());
  EXPECT_EQ((std::set{ids[0], ids[1], job[0].id()}).size(), 3U);
}

} // namespace
} // namespace tutti::test
