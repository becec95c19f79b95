// Communicators over a membership that has changed.

#include "role.hpp"

#include <future>

namespace tutti::test {
namespace {

communicator create_with(const node& self, const std::vector<process>& listed) {
  auto made = communicator::of(self, listed, key{1}, within(30s)).wait().value();
  EXPECT_EQ(self.members(), listed);
  EXPECT_EQ(made.allreduce(std::vector(50'000, 1), sum).wait().value(),
            std::vector(50'000, made.size()));
  return made;
}

/// Rank 0 dies with messages unread, on the world and on its first communicator.
std::optional<communicator> lose_first(const node& self) {
  const auto world = communicator::world(self);
  if (self.incarnation() != 0) {
    EXPECT_FAILS(world.barrier().wait(), errc::invalid_argument, "use communicator::of");
    EXPECT_FAILS(world.receive(any_source, any_tag, bytes(1)).wait(), errc::invalid_argument);
    return std::nullopt;
  }
  const auto old = world.duplicate().wait().value();
  if (self.rank() == 0) {
    for (const int peer : {1, 2})
      EXPECT_OK(old.probe(peer, label).wait());
    await_death();
  }
  EXPECT_OK(old.send(0, label, std::vector{-1}).wait());
  EXPECT_FAILS(old.barrier().wait(), errc::peer_died, "rank 0");
  return old;
}

/// The successor's first communicator has the number that `old` had in its predecessor.
void pass_only_new_messages(const communicator& fresh, const std::optional<communicator>& old) {
  if (old) {
    EXPECT_FAILS(old->send(0, label, std::vector{-2}).wait(), errc::peer_died, "rank 0");
    EXPECT_EQ(old->shrink().wait().value().job_ranks(), (std::vector<rank>{1, 2}));
    old->revoke();
    EXPECT_OK(fresh.send(0, label, std::vector{7}).wait());
    return;
  }
  for (int i = 0; i < 2; ++i)
    EXPECT_EQ(fresh.receive(any_source, any_tag, std::vector{0}).wait().value().data[0], 7);
  EXPECT_FAILS(fresh.probe(any_source, any_tag, within(20ms)).wait(), errc::timed_out);
  EXPECT_FALSE(fresh.revoked());
}

void join_as_newcomer(const std::string& address, const std::vector<process>& listed) {
  settings values;
  EXPECT_OK(values.set("address", address));
  EXPECT_OK(values.set("interface", "lo"));
  EXPECT_OK(values.set("rank", "any"));
  EXPECT_OK(values.set("secret", std::getenv("TUTTI_SECRET")));
  const auto self = node::start(values).value();
  EXPECT_OK(create_with(self, listed).agree(1).wait());
}

void live_through_changes() {
  const auto self = node::start().value();
  const auto old = lose_first(self);
  std::vector<process> listed{{0, 1}, {1, 0}, {2, 0}};
  const auto fresh = create_with(self, listed);
  pass_only_new_messages(fresh, old);
  ASSERT_OK(fresh.barrier().wait());

  listed.push_back({3, 0});
  std::future<void> newcomer;
  if (self.rank() == 1)
    newcomer = std::async(std::launch::async, join_as_newcomer, self.address(), listed);
  const auto wider = create_with(self, listed);
  EXPECT_EQ(wider.agree(1).wait().value(), agreement{1});
  EXPECT_EQ(wider.shrink().wait().value().job_ranks(), (std::vector<rank>{0, 1, 2}));
}

void regroup_on_second_poller() {
  const auto self = node::start().value();
  if (self.incarnation() == 0) {
    const auto old = communicator::world(self).duplicate(poller_id{1}).wait().value();
    if (self.rank() == 0) {
      EXPECT_OK(old.probe(1, label).wait());
      await_death();
    }
    EXPECT_OK(old.send(0, label, bytes(1)).wait());
    EXPECT_FAILS(old.receive(0, label, bytes(1)).wait(), errc::peer_died, "rank 0");
  }
  const auto fresh = create_with(self, {{0, 1}, {1, 0}}).duplicate(poller_id{1}).wait().value();
  EXPECT_TRUE(talks_with(fresh, 1 - fresh.rank().value()));
  EXPECT_OK(fresh.barrier().wait());
}

const role regrouping_roles[] = {{"regroup", live_through_changes},
                                 {"regroup-on-poller", regroup_on_second_poller}};

} // namespace
} // namespace tutti::test
