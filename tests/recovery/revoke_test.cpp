#include "recovery/killable_job.hpp"

namespace tutti::test {
namespace {

const assignments little_credit{{"slab_count", "1"}, {"slab_size", "128KiB"}};

TEST(revoke, ends_pending_and_later_operations_on_ranks_that_never_called_a_collective) {
  killable_job job{6};
  std::vector<request<received<bytes>>> receives;
  std::vector<request<bytes>> sends;
  std::vector<request<status>> probes;
  std::vector<request<void>> flushes;
  for (int i = 0; i < 6; ++i) {
    receives.push_back(job[i].receive(any_source, tag{9}, bytes(1)));
    receives.push_back(job[i].receive((i + 1) % 6, tag{9}, bytes(1)));
    probes.push_back(job[i].probe(any_source, tag{9}));
    sends.push_back(job[i].send((i + 1) % 6, label, bytes(1 << 20)));
    sends.push_back(job[i].send_synchronous(i, label, bytes(1)));
    flushes.push_back(job[i].flush((i + 1) % 6));
  }
  job.settle();
  job[4].revoke();
  EXPECT_TRUE(job[4].revoked());
  for (auto& each : receives)
    EXPECT_FAILS(job.finish(each), errc::revoked);
  for (auto& each : sends)
    EXPECT_FAILS(job.finish(each), errc::revoked);
  for (auto& each : probes)
    EXPECT_FAILS(job.finish(each), errc::revoked);
  for (auto& each : flushes)
    (void)job.finish(each);
  for (int i = 0; i < 6; ++i) {
    EXPECT_TRUE(job[i].revoked());
    auto refused = job[i].send(0, label, bytes(3));
    EXPECT_FAILS(refused.wait(), errc::revoked, "send to rank 0");
    EXPECT_EQ(refused.reclaim().value().size(), 3U);
    EXPECT_FAILS(job[i].receive(any_source, label, bytes(1)).wait(), errc::revoked);
    EXPECT_FAILS(job[i].matched_probe(0, label).wait(), errc::revoked);
    EXPECT_FAILS(job[i].flush(0).wait(), errc::revoked);
    EXPECT_FAILS(job.finish(job[i].barrier()), errc::revoked, "rank 4 revoked");
    EXPECT_EQ(job.pool_counter(i, "unexpected"), 0U);
  }
}

TEST(revoke, fails_a_receive_that_another_thread_had_already_checked) {
  killable_job job{1};
  job[0].revoke();
  job.settle();
  auto* op = new detail::operation{job.core(0), detail::operation_kind::receive, {}, {}};
  EXPECT_FAILS(job.finish(request<status>{job.core(0).start(op, {})}), errc::revoked);
}

TEST(revoke, ends_transfers_at_any_step_as_revoked_or_whole) {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    killable_job job{2, {}, {.seed = seed}};
    const auto data = pattern(600'000, seed);
    auto send = job[0].send(1, label, bytes(data));
    auto receive = job[1].receive(0, label, bytes(data.size()));
    job.steps(seed * 2);
    job[seed % 2].revoke();
    const auto sent = job.finish(send);
    const auto got = job.finish(receive);
    EXPECT_TRUE(sent || failed(sent, errc::revoked)) << sent.error();
    EXPECT_TRUE(got ? same(got->data, data) : failed(got, errc::revoked)) << seed;
  }
}

TEST(revoke, does_not_wait_for_a_silent_peer_and_spares_other_communicators) {
  killable_job job{2, little_credit};
  const ranks other = job.duplicates();
  std::vector<request<bytes>> sends;
  for (int i = 0; i < 200; ++i)
    sends.push_back(job[0].send(1, label, bytes(70'000)));
  auto spared = other[0].send(1, label, pattern(70'000, 1));
  auto flush = job[0].flush(1);
  job.settle();
  job.network().cut(job.core(0).self(), job.core(1).self());
  job[0].revoke();
  job.steps(2);
  EXPECT_TRUE(std::ranges::all_of(sends, &request<bytes>::ended) && flush.ended());
  job.network().heal(job.core(0).self(), job.core(1).self());
  EXPECT_TRUE(
      same(job.finish(other[1].receive(0, label, bytes(70'000))).value().data, pattern(70'000, 1)));
}

TEST(messages, to_a_revoked_or_freed_communicator_give_their_credit_back) {
  for (const bool revoking : {false, true}) {
    killable_job job{2, little_credit};
    ranks doomed = job.duplicates();
    std::vector<request<bytes>> sends;
    const auto flood = [&] {
      for (int i = 0; i < 200; ++i)
        sends.push_back(doomed[0].send(1, label, bytes(i % 2 == 0 ? 1000 : 100'000)));
    };
    flood();
    job.settle();
    EXPECT_GT(job.pool_counter(1, "unexpected"), 0U);
    revoking ? doomed[1].revoke() : drop(doomed[1]);
    flood();
    for (auto& each : sends)
      (void)job.finish(each);
    job.settle();
    EXPECT_EQ(job.pool_counter(1, "unexpected"), 0U);
    EXPECT_OK(job.finish(job[0].send(1, label, bytes(1000)))) << "it would wait without credit";
  }
}

TEST(revoke, reaches_a_rank_whichever_others_have_died_or_freed_it) {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    // Ranks 0 and 11 are no power of two apart, and have no connection.
    killable_job job{
        24, {{"require_majority", "false"}, {"liveness_timeout", "0s"}}, {.seed = seed}};
    ranks handles = seed % 2 == 0 ? job.duplicates() : job.world();
    auto waiting = handles[11].receive(any_source, label, bytes(1));
    std::vector<int> later;
    for (int i = 1; i < 24; ++i)
      if (i != 11 && job.random() % 8 < seed % 3)
        later.push_back(i);
      else if (i != 11)
        seed % 2 == 0 && job.random() % 4 != 0 ? drop(handles[i]) : job.kill(i);
    handles[0].revoke();
    if (later.empty())
      drop(handles[0]);
    for (const int i : later) {
      job.steps(job.random() % 6);
      job.kill(i);
    }
    EXPECT_FAILS(job.finish(waiting), errc::revoked) << seed;
  }
}

TEST(revoke, reaches_ranks_that_are_still_making_the_communicator) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    killable_job job{5, {}, {.seed = seed, .max_delay = 200us}};
    std::vector<request<communicator>> calls;
    for (int i = 0; i < 5; ++i)
      calls.push_back(job[i].duplicate());
    while (std::ranges::none_of(calls, &request<communicator>::ended))
      job.step();
    const auto first = std::ranges::find_if(calls, &request<communicator>::ended);
    first->wait().value().revoke();
    calls.erase(first);
    for (auto& each : calls) {
      const auto made = job.finish(each).value();
      EXPECT_FAILS(job.finish(made.receive(any_source, label, bytes(1))), errc::revoked) << seed;
    }
  }
}

TUTTI_WITH_EVERY_PROVIDER(revoked);

TEST_P(revoked, communicators_fail_their_collectives_and_leave_nothing_behind) {
  killable_job job{host_letters};
  ASSERT_TRUE(job.can_sum(job.world()));
  (void)job.duplicates();
  job.settle();
  const auto residents = job.core(0).actors().adopted().size();
  for (int round = 0; round < 5; ++round) {
    ranks handles = job.duplicates();
    ASSERT_TRUE(round % 2 == 0 || job.can_sum(handles));
    std::array calls{handles[0].allreduce(std::vector(50'000, 1), sum),
                     handles[2].allreduce(std::vector(50'000, 1), sum)};
    job.steps(round * 10ULL);
    handles[3].revoke();
    for (auto& each : calls)
      EXPECT_FAILS(job.finish(each), errc::revoked, "allreduce: rank 3 revoked");
  }
  job.settle();
  EXPECT_EQ(job.core(0).actors().adopted().size(), residents);
  for (int i = 0; i < 4; ++i)
    EXPECT_EQ(job.manager_counter(i, "communicators"), 1U);
}

} // namespace
} // namespace tutti::test
