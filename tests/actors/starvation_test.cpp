// A sender without credit, and a receiver that has posted more receives than it forwards at once.

#include "actors/messaging/frames/protocol.hpp"
#include "support/sim_cluster.hpp"

namespace tutti::test {
namespace {

struct a_starved_sender : testing::Test {
  static constexpr std::uint32_t many = 5 * detail::receives_per_page + 7;
  static constexpr tag unwanted{1 << 20};

  a_starved_sender() {
    for (int i = 0; i < 400; ++i)
      (void)job[0].send(1, unwanted, bytes(1000));
    job.settle();
    EXPECT_EQ(job.endpoint_counter(0, 1, "times_starved"), 1U);
  }

  std::vector<request<received<bytes>>> post_many(auto tag_of) {
    std::vector<request<received<bytes>>> posted;
    for (std::uint32_t i = 0; i < many; ++i)
      posted.push_back(
          job[1].receive(i % 2 == 0 ? source_filter{0} : any_source, tag_of(i), bytes(8)));
    return posted;
  }

  static tag own_tag(std::uint32_t i) { return tag{i}; }

  sim_cluster job{2, {}, tiny_pool()};
};

TEST_F(a_starved_sender, reaches_a_receive_behind_pages_that_fit_nothing) {
  (void)job[0].send(1, tag{many - 1}, pattern(8, 1));
  auto posted = post_many(own_tag);
  EXPECT_EQ(job.finish(posted.back()).value().data, pattern(8, 1));
  EXPECT_EQ(job.endpoint_counter(0, 1, "times_starved"), 1U);
}

TEST_F(a_starved_sender, asks_again_for_receives_that_it_forgot_before_their_messages_came) {
  auto posted = post_many(own_tag);
  for (const std::uint32_t i : {many - 1, 0U, many / 2}) {
    job.settle();
    (void)job[0].send(1, tag{i}, pattern(8, i));
    EXPECT_EQ(job.finish(posted[i]).value().data, pattern(8, i));
  }
  EXPECT_GT(job.endpoint_counter(0, 1, "times_starved"), 1U);
}

TEST_F(a_starved_sender, keeps_the_order_of_receives_that_it_forgot_and_those_that_it_has) {
  auto posted = post_many([](std::uint32_t i) { return i % 1000 == 0 ? tag{0} : tag{i}; });
  for (int i = 0; i < 10; ++i)
    job.settle();
  for (std::uint32_t i = 0; i < many; i += 1000)
    (void)job[0].send(1, tag{0}, pattern(8, i));
  for (std::uint32_t i = 0; i < many; i += 1000)
    EXPECT_EQ(job.finish(posted[i]).value().data, pattern(8, i));
}

TEST_F(a_starved_sender, goes_on_when_the_receives_at_the_end_of_a_page_are_cancelled) {
  auto posted = post_many(own_tag);
  for (std::uint32_t i = detail::receives_per_page - 2; i < many - 1; ++i)
    posted[i].cancel();
  (void)job[0].send(1, tag{many - 1}, pattern(8, 1));
  EXPECT_EQ(job.finish(posted.back()).value().data, pattern(8, 1));
}

TEST_F(a_starved_sender, makes_a_peek_that_finds_nothing_inconclusive) {
  EXPECT_TRUE(job[1].peek(0, unwanted).message.has_value());
  EXPECT_FALSE(job[1].peek(0, tag{1}).conclusive);
}

} // namespace
} // namespace tutti::test
