// What a node says that its operations wait for.

#include "actors/core/pending_list.hpp"
#include "actors/inspect/statistics_collector.hpp"
#include "windows/rig.hpp"

#include <gmock/gmock.h>

namespace tutti::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

detail::snapshot snapshot_of(sim_cluster& cluster, int rank) {
  cluster.settle();
  std::optional<detail::snapshot> found;
  cluster.core(rank).statistics().query(true,
                                        [&](detail::snapshot state) { found = std::move(state); });
  cluster.settle();
  return found.value_or(detail::snapshot{.pending = {{"no answer"}}});
}

/// Each as "what > ranks".
std::vector<std::string> pending_on(sim_cluster& cluster, int rank) {
  std::vector<std::string> lines;
  for (const auto& each : snapshot_of(cluster, rank).pending) {
    auto& line = lines.emplace_back(each.count == 1 ? "" : std::to_string(each.count) + " x ");
    line += each.what + " >";
    for (const auto other : each.awaited)
      line += ' ' + std::to_string(rank_of(other));
  }
  return lines;
}

TEST(pending, messages_are_listed_on_both_sides_until_they_end) {
  sim_cluster cluster{3};
  EXPECT_THAT(pending_on(cluster, 0), IsEmpty());
  auto first = cluster[0].receive(2, tag{7}, bytes(8));
  auto second = cluster[0].receive(2, tag{7}, bytes(8));
  auto probe = cluster[0].probe(any_source, any_tag);
  auto large = cluster[0].send(1, tag{3}, bytes(1 << 20));
  auto flush = cluster[0].flush(1);
  EXPECT_THAT(pending_on(cluster, 0),
              UnorderedElementsAre("2 x receive (world, tag 7, 8 bytes) > 2",
                                   "probe (world, any tag) >",
                                   "send (world, tag 3, 1048576 bytes) > 1", "flush > 1"));
  EXPECT_THAT(pending_on(cluster, 1), ElementsAre("message (world, tag 3, 1048576 bytes) > 0"));

  ASSERT_OK(cluster.finish(cluster[1].receive(0, any_tag, bytes(1 << 20))));
  first.cancel();
  second.cancel();
  probe.cancel();
  EXPECT_THAT(pending_on(cluster, 0), IsEmpty());
  EXPECT_THAT(pending_on(cluster, 1), IsEmpty());
}

TEST(pending, sends_are_all_there_when_credit_has_run_out_or_the_peer_is_frozen) {
  sim_cluster cluster{2, {}, tiny_pool()};
  std::vector<request<bytes>> sends;
  for (int i = 0; i < 1000; ++i)
    sends.push_back(cluster[0].send_synchronous(1, label, bytes(8)));
  cluster.settle();
  cluster.freeze(1);
  auto active = cluster.node(0).send_active(1, handler_id{4}, bytes(2));
  const auto all = snapshot_of(cluster, 0).pending;
  ASSERT_EQ(all.size(), 3U);
  EXPECT_EQ(all[0].count + all[1].count, sends.size());
  EXPECT_THAT(all[1].action, testing::HasSubstr("no credit"));
  EXPECT_EQ(all[2].what, "active message (handler 4, 2 bytes)");
}

TEST(pending, collectives_and_agreements_name_who_has_not_called) {
  for (const std::string_view homes : {"", "aa"}) {
    sim_cluster cluster{2, {}, {}, homes};
    auto other = cluster[1].barrier();
    ASSERT_OK(cluster.finish(cluster[0].barrier()));
    ASSERT_OK(cluster.finish(other));
    auto total = cluster[0].allreduce(std::vector<int>(100), sum);
    auto keyed = cluster[0].barrier(key{9});
    auto behind = cluster[0].barrier(key{9});
    auto agreed = cluster[0].agree(1);
    const auto members = cluster.node(0).members();
    auto made = communicator::of(cluster.node(0), members, key{5});
    EXPECT_THAT(pending_on(cluster, 0),
                UnorderedElementsAre("allreduce (world, call 1) > 1",
                                     "2 x barrier (world, key 9) > 1", "agree (world) > 1",
                                     "communicator::of (key 5) > 1"));
    EXPECT_THAT(pending_on(cluster, 1), IsEmpty());
  }
}

TEST(pending, a_first_collective_waits_for_those_that_hold_up_the_set_up) {
  sim_cluster cluster{2, {}, {}, "aa"};
  auto total = cluster[1].allreduce(std::vector<int>(100), sum);
  EXPECT_THAT(pending_on(cluster, 1), ElementsAre("allreduce (world, call 0) > 0"));
}

TEST(pending, one_sided_accesses_and_a_withdrawal_wait_for_a_frozen_rank) {
  window_rig rig{served};
  const window& target = rig.open(1 << 20);
  const auto view = rig.attach(target);
  const remote_window late{rig.node(2), target.key()};
  rig.freeze(1);
  auto got = view.get(16, bytes(40'000));
  auto added = view.fetch_and_op(8, std::int64_t{1}, sum);
  auto flushed = view.flush();
  auto first = late.put(0, bytes(4));
  EXPECT_THAT(pending_on(rig, 0), testing::IsSupersetOf({"get (offset 16, 40000 bytes) > 1",
                                                         "atomic access (offset 8, 8 bytes) > 1",
                                                         "flush of a window > 1"}));
  EXPECT_THAT(pending_on(rig, 2), testing::Contains("put (offset 0, 4 bytes) > 1"));
  rig.thaw(1);
  EXPECT_THAT(pending_on(rig, 0), IsEmpty());

  rig.freeze(2);
  auto withdrawn = target.withdraw();
  EXPECT_THAT(pending_on(rig, 1), ElementsAre("withdrawal of a window (1048576 bytes) > 2"));
  rig.thaw(2);
  EXPECT_THAT(pending_on(rig, 1), IsEmpty());
}

TEST(pending, operations_past_the_limit_are_counted) {
  sim_cluster cluster{1};
  std::vector<request<status>> probes;
  for (std::uint32_t i = 0; i < detail::pending_list::most_entries + 5; ++i)
    probes.push_back(cluster[0].probe(0, tag{i}));
  const auto state = snapshot_of(cluster, 0);
  EXPECT_EQ(state.pending.size(), detail::pending_list::most_entries);
  EXPECT_EQ(state.left_out, 5U);
}

} // namespace
} // namespace tutti::test
