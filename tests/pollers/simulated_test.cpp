// Nodes with three pollers over `sim`.

#include "actors/inspect/statistics_collector.hpp"
#include "actors/messaging/endpoint.hpp"
#include "support/sim_cluster.hpp"

#include <gmock/gmock.h>

#include <random>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr int three = 3;

/// What each rank was told. It outlives the nodes that write to it.
struct logs {
  std::map<int, std::vector<int>> deaths;
  std::map<int, std::vector<std::string>> warnings;
};

/// A job with a communicator on each poller.
struct polled_job : logs, sim_cluster {
  explicit polled_job(int ranks, std::uint64_t seed = 1, detail::config values = tiny_pool(),
                      std::string_view homes = {})
      : sim_cluster(ranks, {.seed = seed}, (values.pollers = three, values), homes) {
    for (int i = 0; i < ranks; ++i) {
      node(i).on_warning([this, i](const std::string& line) { warnings[i].push_back(line); });
      node(i).on_membership([this, i](const membership_change& change) {
        if (change.what == membership_change::kind::died)
          deaths[i].push_back(change.who.rank.value());
      });
    }
    for (std::uint32_t index = 0; index < three; ++index)
      on.push_back(all([&](int i) { return (*this)[i].duplicate(poller_id{index}); }));
  }

  /// The values that the ranks from `first` on get from one collective.
  template <class Call>
  auto all(Call call, int first = 0) -> std::vector<std::decay_t<decltype(*call(0).wait())>> {
    std::vector<decltype(call(0))> pending;
    for (int i = first; i < size(); ++i)
      pending.push_back(call(i));
    decltype(all(call)) values;
    for (auto& each : pending)
      values.push_back(finish(each).value());
    return values;
  }

  testing::AssertionResult talks(int index, int from, int to) {
    auto send = on[index][from].send(to, tag{99}, pattern(100'000, 1));
    const auto got = finish(on[index][to].receive(from, tag{99}, bytes(100'000)));
    return got && !same(got->data, pattern(100'000, 1)) ? testing::AssertionFailure() << "damaged"
                                                        : succeeded(got);
  }

  void kill(int victim) {
    freeze(victim);
    crash(victim);
  }

  /// By poller, and then by rank.
  std::vector<std::vector<communicator>> on;
};

TEST(binding, is_inherited_and_can_be_changed_again) {
  polled_job job{4, 1, tiny_pool(), "aabb"};
  EXPECT_EQ(job[0].poller(), poller_id{0});
  const auto halves = job.all([&](int i) { return job.on[2][i].split(i % 2); });
  const auto pairs = job.all([&](int i) {
    const std::vector<rank> even{0, 2};
    const std::vector<rank> odd{1, 3};
    return job.on[2][i].pair(i % 2 == 0 ? even : odd, i % 2 == 0 ? odd : even, key{1});
  });
  EXPECT_EQ(halves[3].poller(), poller_id{2});
  EXPECT_EQ(pairs[3].poller(), poller_id{2});
  for (const auto target : {poller_id{0}, poller_id{1}, poller_id{2}}) {
    const auto moved = job.all([&](int i) { return pairs[i].duplicate(target); });
    EXPECT_EQ(moved[1].poller(), target);
    EXPECT_EQ(moved[1].remote_size(), 2);
    const auto merged = job.all([&](int i) { return moved[i].merge(i % 2 == 1); });
    EXPECT_THAT(merged[0].job_ranks(), ElementsAre(0, 2, 1, 3));
    for (const auto& total :
         job.all([&](int i) { return merged[i].allreduce(std::vector(5000, i), sum); }))
      EXPECT_EQ(total, std::vector(5000, 6));
  }
}

TEST(binding, fails_on_all_ranks_if_they_differ_or_name_no_poller) {
  polled_job job{2};
  const auto residents = job.core(0).of_poller(1).actors().adopted().size();
  EXPECT_FAILS(job.finish(job[0].duplicate(poller_id{3})), errc::invalid_argument,
               "there is no poller 3; the setting pollers gives this node 3");
  auto one = job[0].duplicate(poller_id{1});
  auto other = job[1].duplicate(poller_id{2});
  EXPECT_FAILS(job.finish(one), errc::mismatch, "differ in the poller");
  EXPECT_FAILS(job.finish(other), errc::mismatch, "differ in the poller");
  job.all([&](int i) { return job[i].duplicate(poller_id{1}); });
  job.settle();
  EXPECT_EQ(job.core(0).of_poller(1).actors().adopted().size(), residents);
}

TEST(binding, keeps_a_full_pool_from_holding_up_another_poller) {
  polled_job job{2};
  std::vector<request<bytes>> flood;
  for (int i = 0; i < 2000; ++i)
    flood.push_back(job.on[1][0].send(1, label, bytes(1000)));
  job.settle();
  EXPECT_FALSE(flood.back().ended());
  EXPECT_FALSE(job.on[1][0].send(1, tag{2}, bytes(8)).ended());
  EXPECT_OK(job.finish(job.on[2][0].send(1, tag{2}, bytes(8))));
  EXPECT_EQ(job.pool_counter(1, "unexpected_bytes"), 0U);
}

TEST(several_pollers, all_end_their_operations_on_a_killed_or_frozen_rank_and_shrink) {
  for (std::uint64_t seed = 1; seed <= 6; ++seed) {
    polled_job job{4, seed};
    std::vector<request<received<bytes>>> receives;
    std::vector<request<void>> barriers;
    for (const auto& each : job.on) {
      for (int i = 1; i < 4; ++i) {
        receives.push_back(each[i].receive(0, label, bytes(1)));
        barriers.push_back(each[i].barrier());
      }
    }
    job.pass(seed * seed * 10us);
    seed % 2 == 0 ? job.kill(0) : job.freeze(0);
    for (auto& each : receives)
      EXPECT_FAILS(job.finish(each), errc::peer_died, "rank 0");
    for (auto& each : barriers)
      EXPECT_FAILS(job.finish(each), errc::peer_died);
    const auto rest = job.all([&](int i) { return job.on[1][i].shrink(); }, 1);
    EXPECT_THAT(rest[0].job_ranks(), ElementsAre(1, 2, 3));
    EXPECT_EQ(rest[0].poller(), poller_id{1});
    const auto moved = job.all([&](int i) { return rest[i - 1].duplicate(poller_id{2}); }, 1);
    EXPECT_EQ(job.all([&](int i) { return moved[i - 1].agree(5); }, 1)[2], agreement{5});
    for (int i = 1; i < 4; ++i)
      EXPECT_THAT(job.deaths[i], ElementsAre(0));
  }
}

TEST(several_pollers, find_a_cut_in_the_link_of_one_and_give_one_verdict) {
  polled_job job{2};
  ASSERT_TRUE(job.talks(2, 0, 1));
  job.network().cut(job.place_of(0, 2), job.place_of(1, 2));
  auto cut_off = job.on[2][1].receive(0, label, bytes(1));
  auto beside = job.on[1][1].receive(1, label, bytes(1));
  auto opposite = job.on[1][0].receive(1, label, bytes(1));
  EXPECT_FAILS(job.finish(cut_off), errc::expelled, "cannot reach each other");
  EXPECT_FAILS(job.finish(beside), errc::expelled);
  EXPECT_FAILS(job.finish(job[1].receive(1, label, bytes(1))), errc::expelled);
  EXPECT_FAILS(job.finish(opposite), errc::peer_died);
}

TEST(several_pollers, say_which_of_them_found_a_death) {
  polled_job job{3};
  ASSERT_TRUE(job.talks(2, 0, 1));
  auto on_first = job[0].receive(1, label, bytes(1));
  job.network().crash(job.place_of(1, 2));
  EXPECT_FAILS(job.finish(on_first), errc::peer_died, "as poller 2 found");
  job.pass(1s);
  EXPECT_THAT(job.warnings[0], Contains(HasSubstr("poller 2: lost rank 1")));
  EXPECT_THAT(job.deaths[2], ElementsAre(1));
  EXPECT_TRUE(std::ranges::all_of(job.core(1).pollers(), &detail::node_context::expelled));
  EXPECT_TRUE(job.talks(1, 0, 2));
}

bool has_a_line(detail::poller_assembly& first) {
  for (const detail::node_context* each : first.pollers()) {
    const auto& endpoints = first.of_poller(each->index()).endpoints();
    for (const auto& [peer, endpoint] : endpoints.all())
      if (peer != first.self() && endpoints.has_channel(peer))
        return true;
  }
  return false;
}

TEST(several_pollers, quiesce_and_resume_in_any_order_and_lose_nothing) {
  for (std::uint64_t seed = 1; seed <= 8; ++seed) {
    polled_job job{3, seed};
    std::mt19937_64 dice{seed};
    std::vector<request<received<bytes>>> receives;
    std::vector<request<void>> calls;
    for (int round = 0; round < 12; ++round) {
      const auto from = static_cast<int>(dice() % 3);
      const auto& ranks = job.on[dice() % three];
      (void)ranks[from].send((from + 1) % 3, label, pattern(200'000, round));
      receives.push_back(ranks[(from + 1) % 3].receive(from, label, bytes(200'000)));
      const auto who = static_cast<int>(dice() % 3);
      calls.push_back(dice() % 2 == 0 ? job.node(who).quiesce() : job.node(who).resume());
      if (dice() % 4 == 0) {
        ASSERT_OK(job.finish(job.node(who).quiesce()));
        EXPECT_FALSE(has_a_line(job.core(who)));
        job.pass(round % 3 * 6s);
      }
      job.pass(dice() % 3 * 40us);
    }
    for (int i = 0; i < 3; ++i)
      ASSERT_OK(job.finish(job.node(i).resume()));
    for (int round = 0; auto& each : receives)
      EXPECT_TRUE(same(job.finish(each).value().data, pattern(200'000, round++)));
    for (auto& each : calls)
      EXPECT_TRUE(each.ended());
    EXPECT_THAT(job.deaths, IsEmpty()) << "seed " << seed;
  }
}

TEST(several_pollers, deliver_what_was_sent_when_the_node_stops_and_then_it_has_left) {
  polled_job job{2};
  (void)job.on[1][0].send(1, label, pattern(1000, 1));
  auto own = job.on[2][0].receive(any_source, label, bytes(1));
  job.core(0).begin_stop();
  EXPECT_FAILS(job.finish(own), errc::cancelled, "the node stopped");
  job.pass(3s);
  EXPECT_TRUE(std::ranges::all_of(job.core(0).pollers(), &detail::node_context::stopped));
  EXPECT_TRUE(
      same(job.finish(job.on[1][1].receive(0, label, bytes(1000))).value().data, pattern(1000, 1)));
  EXPECT_FAILS(job.finish(job.on[2][1].receive(0, label, bytes(1))), errc::peer_left);
  EXPECT_FAILS(job.finish(job.on[1][0].duplicate(poller_id{2})), errc::stopped);
  EXPECT_THAT(job.deaths, IsEmpty());
}

TEST(several_pollers, keep_listening_while_the_first_is_still_saying_goodbye) {
  polled_job job{2};
  job.network().cut(job.place_of(0, 0), job.place_of(1, 0));
  job.core(0).begin_stop();
  job.pass(100ms);
  EXPECT_FAILS(job.finish(job.on[1][1].receive(0, label, bytes(1))), errc::peer_left);
  job.heal();
}

TEST(several_pollers, are_all_counted_and_dumped) {
  polled_job job{2};
  ASSERT_TRUE(job.talks(2, 0, 1));
  std::map<std::string, std::uint64_t> sent;
  for (const auto sets = job.finish(job.node(0).counters()).value(); const counter_set& each : sets)
    if (each.part == "poller" || each.part == "endpoint")
      sent[each.labels.at("poller")] += each.part == "poller" ? 0 : each.values.at("bytes_sent");
  EXPECT_EQ(sent.size(), 3U);
  EXPECT_GE(sent["2"], 100'000U);
  EXPECT_LT(sent["0"] + sent["1"], 10'000U);

  auto waiting = job.on[1][0].receive(1, tag{7}, bytes(8));
  std::vector<std::string> pending;
  const auto list = [&](const detail::snapshot& found) {
    for (const auto& each : found.pending)
      pending.push_back(each.what);
  };
  job.core(0).of_poller(2).pool_actor().hold();
  job.core(0).statistics().query(true, list, 1s);
  job.pass(2s);
  job.core(0).of_poller(2).pool_actor().release();
  job.settle();
  EXPECT_THAT(pending, ElementsAre("poller 2, which does not answer,",
                                   "receive (communicator 1, tag 7, 8 bytes) on poller 1"));
}

} // namespace
} // namespace tutti::test
