// Actors that put messages aside until a later one has come.

#include "remote/test_rank.hpp"

namespace tutti::test::skipping_test {
namespace {

struct skipping : between_processes {};

INSTANTIATE_TEST_SUITE_P(, skipping, testing::ValuesIn(skipping::routes()), skipping::name_of);

/// More than two windows of the default size.
constexpr int jobs = 12'000;

caf::behavior closed_until_opened(caf::event_based_actor* self) {
  self->set_default_handler(caf::skip);
  return {[self](caf::open_atom) {
    const auto noted = std::make_shared<std::vector<int>>();
    self->become([noted](int job) { noted->push_back(job); },
                 [noted](caf::get_atom) { return *noted; });
  }};
}

void add_stash(caf::actor_system_config& config) {
  config.add_actor_type("stash", closed_until_opened);
}

TEST_P(skipping, an_actor_gets_the_message_that_it_waits_for_behind_thousands) {
  drive_from_rank_0(
      ranks(2),
      [](test_rank& at) {
        const auto stash = at.node.spawn(1, "stash", {}).wait().value();
        for (int i = 0; i < jobs; ++i)
          at.self->send(stash, i);
        at.self->send(stash, caf::open_atom_v);
        EXPECT_EQ(at.ask<std::vector<int>>(stash, caf::get_atom_v), numbers(jobs));
      },
      add_stash);
}

TEST_P(skipping, a_sender_that_waits_for_room_gets_it_up_to_the_budget) {
  drive_from_rank_0(
      ranks(2, {{"TUTTI_ACTOR_WINDOW", "4KiB"}, {"TUTTI_ACTOR_BUDGET", "64KiB"}}),
      [](test_rank& at) {
        const auto stash = at.node.spawn(1, "stash", {}).wait().value();
        int sent = 0;
        for (; sent < 280; ++sent)
          while (!try_send(at.self, stash, sent))
            ASSERT_OK(at.node.when_room(stash, within(reply_timeout)).wait());
        while (at.node.when_room(stash, within(100ms)).wait())
          sent += try_send(at.self, stash, sent) ? 1 : 0;
        EXPECT_LT(sent, 320);
        at.self->send(stash, caf::open_atom_v);
        EXPECT_EQ(at.ask<std::vector<int>>(stash, caf::get_atom_v), numbers(sent));
        EXPECT_OK(at.node.when_room(stash, within(reply_timeout)).wait());
      },
      add_stash);
}

TEST_P(skipping, a_blocking_actor_gets_the_message_that_it_waits_for_too) {
  drive_from_rank_0(ranks(2), [](test_rank& at) {
    const auto relay = at.spawn_on(1);
    const caf::actor here{at.self};
    for (int i = 0; i < jobs; ++i)
      at.self->send(relay, caf::forward_atom_v, here, caf::make_message(i));
    at.self->send(relay, caf::forward_atom_v, here, caf::make_message(std::string{"open"}));
    EXPECT_EQ(at.next<std::string>(), "open");
    for (int i = 0; i < jobs; ++i)
      ASSERT_EQ(at.next<int>(), i);
    EXPECT_FALSE(at.has_message());
  });
}

} // namespace
} // namespace tutti::test::skipping_test
