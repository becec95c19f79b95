#include "cluster/services.hpp"

namespace tutti::test {
namespace {

using job_names = testing::fixture;

TEST_F(job_names, are_found_without_a_rank_and_outlast_the_coordinator) {
  auto& job = start(4);
  auto early = cluster::of(job.node(1)).lookup<counter>("total");
  job.run_for(1s);
  EXPECT_FALSE(early.ended());
  ASSERT_OK(cluster::of(job.node(2))
                .publish("total", job.system(2).spawn(make_counter, activation{}))
                .wait());
  EXPECT_EQ(job.ask<int>(1, early.wait().value(), caf::add_atom_v, 2).value(), 2);
  job.kill(0);
  const auto found = cluster::of(job.node(3)).lookup<counter>("total").wait().value();
  EXPECT_EQ(job.ask<int>(3, found, caf::add_atom_v, 2).value(), 4);
  EXPECT_FAILS(cluster::of(job.node(3)).lookup<greeter>("total").wait(), errc::wrong_interface,
               "look up 'total'");
}

TEST_F(job_names, have_one_holder_until_it_exits_unpublishes_or_dies) {
  auto& job = start(3);
  const auto claim = [&](int rank) {
    const auto actor = job.system(rank).spawn(make_counter, activation{});
    job.run_for(10ms);
    return cluster::of(job.node(rank)).publish("total", actor).wait().map([&] {
      return counter{actor};
    });
  };
  const counter first = claim(1).value();
  EXPECT_FAILS(claim(2), errc::invalid_argument, "an actor on rank 1 has that name");
  EXPECT_FAILS(claim(1), errc::invalid_argument, "another actor of this rank has that name");
  caf::anon_send_exit(first, caf::exit_reason::user_shutdown);
  EXPECT_OK(claim(2));
  cluster::of(job.node(2)).unpublish("total");
  EXPECT_FAILS(cluster::of(job.node(2)).lookup<counter>("total", within(1s)).wait(),
               errc::timed_out);
  EXPECT_OK(claim(1));
  job.kill(1);
  const counter last = claim(0).value();
  EXPECT_EQ(cluster::of(job.node(0)).lookup<counter>("total").wait().value(), last);
}

struct actor_groups : testing::fixture {
  caf::actor join(int rank, int answer) {
    auto member = job.system(rank).spawn([answer]() -> caf::behavior {
      return {[answer](caf::get_atom) -> caf::result<int> {
                if (answer < 0)
                  return caf::make_error(caf::sec::invalid_argument);
                return answer;
              },
              [](caf::ping_atom) {}};
    });
    EXPECT_OK(job.node(rank).join_group("all", member));
    return member;
  }

  testing::cluster& job = start(4);
};

TEST_F(actor_groups, tell_of_each_change_and_of_one_that_was_missed) {
  const auto all = job.node(0).open_group("all").wait().value();
  auto change = all.when_changed(all.members());
  job.run_for(1s);
  EXPECT_FALSE(change.ended());
  join(2, 2);
  EXPECT_OK(change.wait());
  EXPECT_OK(all.when_changed({}).wait());
  EXPECT_FAILS(all.when_changed(all.members(), within(1s)).wait(), errc::timed_out,
               "a change of the group 'all'");
  change = all.when_changed(all.members());
  job.kill(2);
  EXPECT_OK(change.wait());
  EXPECT_TRUE(all.members().empty());
}

TEST_F(actor_groups, gather_an_answer_or_an_error_from_each_member) {
  const auto all = job.node(0).open_group("all").wait().value();
  EXPECT_TRUE(all.ask_all<int>(1s, caf::get_atom_v).wait().value().empty());
  for (const int rank : {0, 1, 2, 3})
    join(rank, rank == 1 ? -1 : 10 * rank);
  ASSERT_TRUE(job.run_until([&] { return all.members().size() == 4; }));
  job.pause(3);
  const auto got = all.ask_all<int>(1s, caf::get_atom_v).wait().value();
  ASSERT_EQ(got.size(), 4U);
  EXPECT_EQ(got[0].answer.value(), 0);
  EXPECT_EQ(got[1].answer.error(), caf::sec::invalid_argument);
  EXPECT_EQ(got[2].answer.value(), 20);
  EXPECT_EQ(got[2].member, all.members()[2]);
  EXPECT_EQ(got[3].answer.error(), caf::sec::request_timeout);
  job.resume(3);
  for (const auto pings = all.ask_all(1s, caf::ping_atom_v).wait().value();
       const auto& each : pings)
    EXPECT_TRUE(each.answer);
}

TEST_F(actor_groups, share_keys_evenly_among_few_members_and_among_many) {
  const auto all = job.node(0).open_group("all").wait().value();
  for (const std::size_t members : {2U, 64U}) {
    for (auto count = all.members().size(); count < members; ++count)
      join(static_cast<int>(count % 4), 0);
    ASSERT_TRUE(job.run_until([&] { return all.members().size() == members; }));
    std::map<caf::actor, int> shares;
    for (std::size_t key = 0; key < 500 * members; ++key)
      ++shares[all.for_key(std::to_string(key))];
    EXPECT_EQ(shares.size(), members);
    for (const auto& [member, share] : shares)
      EXPECT_NEAR(share, 500, 110);
  }
}

} // namespace
} // namespace tutti::test
