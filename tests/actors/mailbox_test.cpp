#include "actors/core/typed_mailbox.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <vector>

namespace tutti::test {
namespace {

struct counting_actor {
  struct numbered {
    int number;
    std::shared_ptr<int> token;
  };

  void handle(numbered& message) {
    seen.push_back(message.number);
    for (int i = 0; i < 2 && posted < limit; ++i)
      post();
  }

  void post() { mailbox.push<numbered>(posted++, token); }

  bool has_seen_all_in_order() const {
    std::vector<int> all(posted);
    std::iota(all.begin(), all.end(), 0);
    return seen == all;
  }

  std::vector<int> seen;
  int posted = 0;
  /// Until so many have been posted, each message leads to two more.
  int limit = 0;
  std::shared_ptr<int> token = std::make_shared<int>();
  detail::typed_mailbox<counting_actor> mailbox;
};

TEST(a_mailbox, keeps_the_order_of_bursts_of_any_length) {
  counting_actor actor;
  for (std::size_t length = 0; length < 40; ++length) {
    for (std::size_t i = 0; i < length; ++i)
      actor.post();
    ASSERT_EQ(actor.mailbox.size(), length);
    actor.mailbox.drain<counting_actor::numbered>(&actor);
    ASSERT_EQ(actor.mailbox.size(), 0U);
  }
  EXPECT_TRUE(actor.has_seen_all_in_order());
  EXPECT_EQ(actor.mailbox.handled(), actor.seen.size());
  EXPECT_EQ(actor.token.use_count(), 1);
}

TEST(a_mailbox, handles_what_its_handlers_post) {
  counting_actor actor;
  for (int more = 1; more < 60; ++more) {
    actor.limit = actor.posted + more;
    actor.mailbox.push_and_drain<counting_actor::numbered>(&actor, actor.posted++, actor.token);
    ASSERT_EQ(actor.posted, actor.limit);
  }
  EXPECT_TRUE(actor.has_seen_all_in_order());
  EXPECT_EQ(actor.token.use_count(), 1);
}

TEST(a_mailbox, destroys_the_messages_that_are_left) {
  auto actor = std::make_unique<counting_actor>();
  const auto token = actor->token;
  for (int i = 0; i < 100; ++i)
    actor->post();
  actor.reset();
  EXPECT_EQ(token.use_count(), 1);
}

} // namespace
} // namespace tutti::test
