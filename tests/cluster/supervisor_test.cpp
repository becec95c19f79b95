#include "cluster/services.hpp"

namespace tutti::test {
namespace {

/// Adds up, and exits with the reason that it is sent.
caf::behavior fragile(caf::event_based_actor* self) {
  return {[total = 0](caf::add_atom, int amount) mutable { return total += amount; },
          [self](caf::get_atom) { return caf::actor_cast<caf::actor>(self); },
          [self](caf::close_atom, bool fails) {
            self->quit(fails ? caf::make_error(caf::sec::runtime_error) : caf::error{});
          }};
}

struct supervisors : testing::fixture {
  supervisors() {
    job.node(0).on_warning([said = warnings](const std::string& text) { said->push_back(text); });
  }

  caf::actor supervise_here(const supervisor& by) {
    return by.supervise([starts = starts](caf::actor_system& system) {
      starts->push_back(system.clock().now().time_since_epoch());
      return system.spawn(fragile);
    });
  }

  /// Gets the actor's exit reason.
  static std::shared_ptr<std::optional<caf::error>> watch(const caf::actor& actor) {
    auto reason = std::make_shared<std::optional<caf::error>>();
    actor->attach_functor([reason](const caf::error& why) { *reason = why; });
    return reason;
  }

  testing::cluster& job = start(3, {.configure = [](caf::actor_system_config& config) {
                                  config.add_actor_type("fragile", fragile);
                                }});
  std::shared_ptr<std::vector<std::chrono::nanoseconds>> starts =
      std::make_shared<std::vector<std::chrono::nanoseconds>>();
  std::shared_ptr<std::vector<std::string>> warnings = std::make_shared<std::vector<std::string>>();
};

TEST_F(supervisors, restart_with_growing_pauses_and_keep_what_comes_meanwhile) {
  const auto by =
      supervisor::start(job.node(0),
                        {.max_restarts = 9, .first_pause = 100ms, .longest_pause = 500ms})
          .value();
  const auto child = supervise_here(by);
  for (const auto pause : {100ms, 200ms, 400ms, 500ms, 500ms}) {
    EXPECT_EQ(job.ask<int>(0, child, caf::add_atom_v, 1).value(), 1);
    const auto failed = job.now();
    caf::anon_send(child, caf::close_atom_v, true);
    job.run_for(1ms);
    EXPECT_EQ(job.ask<int>(0, child, caf::add_atom_v, 0).value(), 0);
    EXPECT_GE(job.now() - failed, pause);
    EXPECT_LT(job.now() - failed, pause + 5ms);
  }
}

TEST_F(supervisors, leave_a_child_that_has_ended_normally) {
  const auto child = supervise_here(supervisor::start(job.node(0)).value());
  const auto ended = watch(child);
  caf::anon_send(child, caf::close_atom_v, false);
  job.run_for(1min);
  EXPECT_EQ(starts->size(), 1U);
  EXPECT_TRUE(ended->has_value());
  EXPECT_EQ(job.ask<int>(0, child, caf::add_atom_v, 1).error(), caf::sec::request_receiver_down);
}

TEST_F(supervisors, escalate_past_their_limit_and_take_their_other_children_along) {
  std::vector<caf::actor> children;
  supervisor::start(job.node(0)).value().supervise([&](caf::actor_system&) {
    const auto inner = supervisor::start(job.node(0), {.max_restarts = 2, .within = 10s}).value();
    children = {supervise_here(inner), supervise_here(inner)};
    return inner.actor();
  });
  job.run_for(1ms);
  const auto sibling = watch(job.ask<caf::actor>(0, children[1], caf::get_atom_v).value());
  const auto fail = [&](std::chrono::seconds then) {
    caf::anon_send(children[0], caf::close_atom_v, true);
    job.run_for(then);
  };
  for (int i = 0; i < 4; ++i)
    fail(6s);
  EXPECT_FALSE(sibling->has_value()) << "old failures are forgiven";
  fail(1s);
  fail(1s);
  ASSERT_TRUE(sibling->has_value());
  EXPECT_EQ(**sibling, caf::sec::runtime_error);
  EXPECT_THAT(*warnings,
              ElementsAre(HasSubstr("a supervisor gives up, since a child has failed 3 times")));
  EXPECT_EQ(job.ask<int>(0, children[1], caf::add_atom_v, 1).value(), 1) << "all have started anew";
}

TEST_F(supervisors, restart_a_child_on_its_member_and_then_on_another) {
  const auto by = supervisor::start(job.node(0)).value();
  const auto child = by.supervise(2, "fragile", {}).wait().value();
  const auto running = [&] {
    return job.ask<caf::actor>(0, retrying(child, 1s), caf::get_atom_v).value();
  };
  const auto first = running();
  EXPECT_EQ(first.node(), job.system(2).node());
  caf::anon_send(child, caf::close_atom_v, true);
  EXPECT_NE(running(), first);
  EXPECT_EQ(running().node(), job.system(2).node());
  job.kill(2);
  EXPECT_NE(running().node(), job.system(2).node());
  const auto ended = watch(running());
  by.stop();
  EXPECT_TRUE(job.run_until([&] { return ended->has_value(); }));
}

TEST_F(supervisors, end_their_remote_children_by_dying) {
  const auto child =
      supervisor::start(job.node(1)).value().supervise(2, "fragile", {}).wait().value();
  ASSERT_OK(job.node(1).publish("child", child));
  const auto ended =
      watch(job.ask<caf::actor>(2, job.node(2).lookup(1, "child").wait().value(), caf::get_atom_v)
                .value());
  job.kill(1);
  EXPECT_TRUE(job.run_until([&] { return ended->has_value(); }));
}

TEST_F(supervisors, name_the_cause_of_bad_use) {
  EXPECT_FAILS(supervisor::start(job.node(0), {.within = 0s}), errc::invalid_argument,
               "within must be positive");
  const auto by = supervisor::start(job.node(0), {.max_restarts = 0}).value();
  EXPECT_FAILS(by.supervise(1, "unknown", {}).wait(), errc::not_found, "no such actor type");
  by.supervise([](caf::actor_system&) -> caf::actor { throw std::runtime_error{"no disk"}; });
  job.run_for(1ms);
  EXPECT_THAT(*warnings, ElementsAre(HasSubstr("no disk")));
}

} // namespace
} // namespace tutti::test
