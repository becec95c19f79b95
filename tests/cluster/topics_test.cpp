#include "cluster/services.hpp"

namespace tutti::test {
namespace {

struct topics : testing::fixture {
  topics() {
    for (int i = 0; i < job.size(); ++i)
      ends.push_back(cluster::of(job.node(i)).topic<int>("news").wait().value());
  }

  std::shared_ptr<inbox> subscribe(int rank, when_slow policy,
                                   std::chrono::milliseconds delay = 0ms,
                                   std::size_t limit = 10'000) {
    auto got = std::make_shared<inbox>();
    last = delay == 0ms ? job.system(rank).spawn(listener, got)
                        : job.system(rank).spawn(late_listener, got, delay);
    EXPECT_OK(ends[rank].subscribe(last, policy, limit).wait());
    return got;
  }

  void publish(int rank, int count, int first = 0) {
    for (int i = first; i < first + count; ++i)
      ASSERT_OK(ends[rank].publish(i).wait());
  }

  testing::cluster& job = start(4);
  std::vector<topic<int>> ends;
  caf::actor last;
};

TEST_F(topics, reach_every_subscriber_in_order_and_cross_to_each_process_once) {
  std::vector<std::shared_ptr<inbox>> all;
  for (int i = 0; i < 30; ++i)
    all.push_back(subscribe(1 + i % 3, when_slow::hold_back));
  publish(1, 1);
  job.run_for(1s);
  const auto sent = counter_of(job.node(1), "courier", "sent");
  publish(1, 99, 1);
  job.run_for(1s);
  for (const auto& each : all) {
    EXPECT_EQ(each->numbers, numbers_up_to(100));
    EXPECT_TRUE(each->notices.empty());
  }
  EXPECT_EQ(counter_of(job.node(1), "courier", "sent") - sent, 2 * 99U);
}

TEST_F(topics, bring_a_new_subscriber_all_that_follows_and_a_former_one_nothing) {
  publish(0, 5);
  const auto got = subscribe(2, when_slow::drop_oldest);
  publish(0, 5, 5);
  job.run_for(10ms);
  ends[2].unsubscribe(last);
  publish(0, 5, 10);
  job.run_for(10ms);
  EXPECT_EQ(got->numbers, numbers_up_to(10, 5));
  subscribe(3, when_slow::hold_back);
  caf::anon_send_exit(last, caf::exit_reason::user_shutdown);
  job.run_for(10ms);
  EXPECT_EQ(counter_of(job.node(3), "topic", "subscribers"), 0U);
}

TEST_F(topics, hold_publishers_back_for_a_slow_subscriber_that_asks_for_it) {
  for (const int publisher : {0, 1}) {
    const auto got = subscribe(1, when_slow::hold_back, 2s, 100);
    const auto began = job.now();
    publish(publisher, 7000);
    EXPECT_GT(job.now() - began, 1900ms);
    EXPECT_TRUE(job.run_until([&] { return got->numbers.size() == 7000; }));
    EXPECT_EQ(got->numbers, numbers_up_to(7000));
    ends[1].unsubscribe(last);
  }
}

TEST_F(topics, refuse_a_publisher_that_does_not_wait_and_lose_nothing_that_they_have_taken) {
  const auto got = subscribe(0, when_slow::hold_back, 1s, 10);
  job.node(0).on_dead_letters([](const error&, std::uint64_t) {});
  publish(0, 1);
  for (int i = 1; i < 10'010; ++i)
    static_cast<void>(ends[0].publish(i));
  EXPECT_FAILS(ends[0].publish(-1).wait(), errc::overflow, "10000 messages are being held back");
  EXPECT_TRUE(job.run_until([&] { return got->numbers.size() == 10'010; }));
  EXPECT_EQ(got->numbers, numbers_up_to(10'010));
}

TEST_F(topics, drop_the_oldest_or_remove_a_slow_subscriber_and_tell_it) {
  const auto dropping = subscribe(1, when_slow::drop_oldest, 5s, 8);
  const auto removed = subscribe(1, when_slow::remove, 5s, 8);
  const auto quick = subscribe(1, when_slow::remove);
  publish(0, 7000);
  EXPECT_TRUE(job.run_until([&] { return quick->numbers.size() == 7000; }, 1s)) << "nobody is held";
  job.run_for(6s);
  EXPECT_THAT(dropping->numbers, ElementsAre(0, 1, 2, 3, 6996, 6997, 6998, 6999));
  EXPECT_THAT(dropping->notices, ElementsAre(topic_notice{"news", 6992}));
  EXPECT_THAT(removed->numbers, ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(removed->notices, ElementsAre(topic_notice{"news", 5, true}));
}

TEST_F(topics, hold_nobody_for_a_frozen_process_whose_subscribers_may_miss_messages) {
  const auto got = subscribe(2, when_slow::drop_oldest, 0ms, 100'000);
  publish(1, 1);
  job.run_for(10ms);
  job.pause(2);
  constexpr int count = 18'000;
  publish(1, count - 1, 1);
  EXPECT_LT(job.now(), 1s);
  EXPECT_EQ(counter_of(job.node(1), "topic", "waiting"), 10'000U);
  job.resume(2);
  ASSERT_TRUE(
      job.run_until([&] { return got->numbers.size() > 1 && got->numbers.back() == count - 1; }));
  ASSERT_EQ(got->notices.size(), 1U);
  EXPECT_EQ(got->numbers.size() + got->notices[0].dropped, count);
}

TEST_F(topics, go_on_when_a_subscriber_that_held_them_dies_and_so_does_the_coordinator) {
  const auto got = subscribe(2, when_slow::hold_back);
  subscribe(3, when_slow::hold_back, 60s, 10);
  int next = 0;
  request<void> held;
  for (; held.ended() && next < 20'000; job.run_for(held.ended() ? 0ms : 100ms))
    held = ends[1].publish(next++);
  EXPECT_FALSE(held.ended());
  job.kill(3);
  EXPECT_OK(held.wait());
  job.kill(0);
  const auto later = subscribe(2, when_slow::hold_back);
  publish(1, 10, next);
  job.run_for(1s);
  EXPECT_EQ(got->numbers, numbers_up_to(next + 10));
  EXPECT_EQ(later->numbers.back(), next + 9);
}

TEST_F(topics, name_the_cause_of_bad_use) {
  EXPECT_FAILS(cluster::of(job.node(1)).topic<std::string>("news").wait(), errc::wrong_interface,
               "open the topic 'news'");
  EXPECT_FAILS(ends[0].subscribe(caf::actor{}, when_slow::remove).wait(), errc::invalid_argument,
               "the handle is null");
  const auto actor = job.system(1).spawn(listener, std::make_shared<inbox>());
  EXPECT_FAILS(ends[0].subscribe(actor, when_slow::remove).wait(), errc::invalid_argument,
               "not of this node's actor system");
  EXPECT_FAILS(ends[1].subscribe(actor, when_slow::remove, 1).wait(), errc::invalid_argument,
               "at least 2");
}

} // namespace
} // namespace tutti::test
