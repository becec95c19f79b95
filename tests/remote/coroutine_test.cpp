// Coroutines that run as part of an actor.

#include "remote/test_rank.hpp"

#include <future>

namespace tutti::test::coroutine_test {
namespace {

/// Counts without a lock, so a coroutine that went on outside its actor would lose counts.
class counting_actor : public caf::event_based_actor {
public:
  counting_actor(caf::actor_config& config, const tutti::node* own)
      : event_based_actor(config), node_(*own) {}

  caf::behavior make_behavior() override {
    return {[this](caf::tick_atom) { ++count_; },
            [this](caf::open_atom, int rounds) { run(make_response_promise(), rounds); },
            [this](caf::get_atom) { return count_; }};
  }

private:
  actor_coroutine run(caf::response_promise answer, int rounds) {
    const auto adder = co_await node_.spawn(1, "test_actor", {});
    const auto missing = co_await node_.try_lookup(1, "nobody");
    EXPECT_FAILS(missing, errc::not_found);
    int sum = 0;
    for (int i = 0; i < rounds; ++i) {
      const auto next =
          co_await response_to<int>(request(*adder, reply_timeout, caf::add_atom_v, sum, 1));
      sum = *next;
      const result<void> room = co_await node_.when_room(*adder);
      EXPECT_OK(room);
      EXPECT_TRUE(current_mailbox_element()->mid.is_response());
      ++count_;
    }
    const auto late = co_await response_to(request(*adder, 1ms, caf::open_atom_v));
    EXPECT_EQ(late.error(), caf::sec::request_timeout);
    send(*adder, caf::close_atom_v, 0);
    answer.deliver(sum);
  }

  const tutti::node& node_;
  int count_ = 0;
};

TEST(an_actor_coroutine, goes_on_in_its_actor_which_handles_other_messages_meanwhile) {
  drive_from_rank_0({.ranks = 2}, [](test_rank& at) {
    const auto counter = at.system.spawn<counting_actor>(&at.node);
    at.self->send(counter, caf::open_atom_v, 300);
    for (int i = 0; i < 5000; ++i)
      at.self->send(counter, caf::tick_atom_v);
    EXPECT_EQ(at.next<int>(), 300);
    EXPECT_EQ(at.ask<int>(counter, caf::get_atom_v), 5300);
  });
}

/// Says when the coroutine that has it is destroyed.
using end_notice = std::shared_ptr<void>;

actor_coroutine await_silence(caf::event_based_actor* self, caf::actor silent, end_notice) {
  co_await response_to<int>(self->request(silent, caf::infinite, caf::open_atom_v));
  ADD_FAILURE() << "it went on";
}

actor_coroutine await_name(caf::event_based_actor* self, const node* own, end_notice) {
  co_await own->lookup(0, "late");
  ADD_FAILURE() << "actor " << self->id() << " went on";
}

TEST(an_actor_coroutine, is_destroyed_where_it_waits_if_its_actor_exits) {
  test_rank at;
  const auto silent = at.spawn_on(0);
  std::promise<void> destroyed;
  const auto waiting = at.system.spawn([&](caf::event_based_actor* self) {
    const end_notice both{nullptr, [&](void*) { destroyed.set_value(); }};
    await_silence(self, silent, both);
    await_name(self, &at.node, both);
  });
  at.await_promises(silent, 1);
  at.self->send_exit(waiting, caf::exit_reason::kill);
  at.self->wait_for(waiting);
  EXPECT_OK(at.node.publish("late", silent));
  EXPECT_EQ(destroyed.get_future().wait_for(reply_timeout), std::future_status::ready);
  at.wake(silent);
}

actor_coroutine throw_later(const node* own, [[maybe_unused]] calculator::pointer self) {
  co_await own->counters();
  throw std::runtime_error{"out of luck"};
}

TEST(an_actor_coroutine, ends_its_actor_with_an_exception_that_leaves_it) {
  test_rank at;
  const auto thrower = at.system.spawn([&](calculator::pointer self) {
    throw_later(&at.node, self);
    return make_calculator(0);
  });
  at.self->monitor(thrower);
  EXPECT_TRUE(says(at.down_of(thrower.address()), caf::sec::runtime_error, "out of luck"));
}

} // namespace
} // namespace tutti::test::coroutine_test
