// Processes that die, and types that one side lacks.

#include "remote/test_rank.hpp"

#include <future>

namespace tutti::test {

/// Each rank registers these types differently.
struct sheet_music {
  int bars = 0;
};
struct baton {
  int length = 0;
};
struct never_registered {
  int number = 0;
};

template <class Inspector, class T>
  requires std::is_same_v<T, sheet_music> || std::is_same_v<T, baton> ||
           std::is_same_v<T, never_registered>
auto inspect(Inspector& f, T& x) {
  auto& [field] = x;
#if TUTTI_CAF_1
  return f.apply(field);
#else
  return f(field);
#endif
}

} // namespace tutti::test

CAF_BEGIN_TYPE_ID_BLOCK(odd, caf::id_block::test_actors::end)
CAF_ADD_TYPE_ID(odd, (tutti::test::sheet_music))
CAF_ADD_TYPE_ID(odd, (tutti::test::baton))
CAF_ADD_TYPE_ID(odd, (tutti::test::never_registered))
CAF_END_TYPE_ID_BLOCK(odd)

namespace tutti::test {
namespace {

using caf::exit_reason;
using caf::sec;

struct failure : between_processes {
  static job with_victim(int count, int victim) {
    auto plan = ranks(count, {{"TUTTI_ACTOR_WINDOW", "4KiB"}});
    plan.victims = {victim};
    return plan;
  }
};

INSTANTIATE_TEST_SUITE_P(, failure, testing::ValuesIn(failure::routes()), failure::name_of);

/// Makes a request without a timeout, and sends `listener` the number or the error that it ends
/// with.
void request_for(test_rank& at, const caf::actor& whom, const caf::message& question) {
  at.system.spawn(
      [=](caf::event_based_actor* self, const caf::actor& listener) {
        self->request(whom, caf::infinite, question)
            .then([=](int answer) { self->send(listener, answer); },
                  [=](const caf::error& why) { self->send(listener, to_string(why)); });
      },
      caf::actor{at.self});
}

TEST_P(failure, a_death_fires_monitors_and_links_and_fails_pending_requests_at_once) {
  drive_from_rank_0(with_victim(3, 1), [](test_rank& at) {
    const auto victim = at.spawn_on(1);
    const auto asleep = at.spawn_on(1);
    const auto gate = at.put_to_sleep(asleep, 1);
    const std::array linked{at.spawn_on(0), at.spawn_on(2)};
    at.ask(linked[0], caf::link_atom_v, victim);
    at.ask(victim, caf::link_atom_v, linked[1]);
    at.ask<int>(victim, caf::forward_atom_v, linked[1], caf::make_message(caf::ping_atom_v));
    const caf::scoped_actor watcher{at.system};
    for (const auto& each : {victim, linked[0], linked[1]})
      watcher->monitor(each);

    // One request is promised, and one waits here behind a full window.
    request_for(at, victim, caf::make_message(caf::open_atom_v));
    at.await_promises(victim, 1);
    while (try_send(at.self, asleep, 0)) {
    }
    request_for(at, asleep, caf::make_message(caf::ping_atom_v));
    at.await_counter("backlog", 0, 1);
    auto room = at.node.when_room(asleep);
    auto lookup = at.node.lookup(1, "never");

    caf::anon_send(victim, caf::delete_atom_v);
    for (int i = 0; i < 2; ++i)
      EXPECT_THAT(at.next<std::string>(), testing::ContainsRegex("rank 1.*peer died"));
    for (int i = 0; i < 3; ++i)
      watcher->receive([](const caf::down_msg& down) {
        EXPECT_TRUE(says(down.reason, exit_reason::remote_link_unreachable, "rank 1"));
      });
    EXPECT_FAILS(room.wait(), errc::peer_died);
    EXPECT_FAILS(lookup.wait(), errc::peer_died);
    EXPECT_FAILS(at.node.spawn(1, "test_actor", {}).wait(), errc::peer_died);
    EXPECT_TRUE(
        says(at.error_of(victim, caf::make_message(1)), sec::request_receiver_down, "peer died"));

    const auto survivor = at.spawn_on(2);
    at.ask(survivor, caf::put_atom_v, victim);
    EXPECT_TRUE(says(
        at.error_of(survivor, caf::make_message(caf::forward_atom_v, victim, caf::make_message(1))),
        sec::request_receiver_down, "peer died"));
  });
}

TEST_P(failure, a_request_fails_with_the_process_that_it_was_delegated_to) {
  drive_from_rank_0(with_victim(3, 2), [](test_rank& at) {
    const auto victim = at.spawn_on(2);
    request_for(
        at, at.spawn_on(1),
        caf::make_message(caf::forward_atom_v, victim, caf::make_message(caf::open_atom_v)));
    at.await_promises(victim, 1);
    caf::anon_send(victim, caf::delete_atom_v);
    EXPECT_THAT(at.next<std::string>(), testing::ContainsRegex("rank 2.*peer died"));
  });
}

TEST_P(failure, a_request_outlives_a_process_that_delegated_it_and_then_left) {
  drive_from_rank_0(ranks(3), [](test_rank& at) {
    const auto relay = at.spawn_on(1);
    const auto last = at.spawn_on(2);
    request_for(at, relay,
                caf::make_message(caf::forward_atom_v, last, caf::make_message(caf::open_atom_v)));
    at.await_promises(last, 1);
    at.self->monitor(relay);
    ASSERT_OK(at.world.send(1, tag{}, bytes{}).wait());
    EXPECT_TRUE(
        says(at.down_of(relay.address()), exit_reason::remote_link_unreachable, "has left"));
    caf::anon_send(last, caf::close_atom_v, 5);
    EXPECT_EQ(at.next<int>(), 5);
  });
}

TEST_P(failure, a_death_during_a_large_send_releases_what_the_process_held) {
  drive_from_rank_0(with_victim(2, 1), [](test_rank& at) {
    const auto victim = at.spawn_on(1);
    const auto killer = at.spawn_on(1);
    auto held = at.spawn_on(0);
    const auto address = held.address();
    at.self->monitor(held);
    at.ask(victim, caf::put_atom_v, std::exchange(held, nullptr));
    at.self->send(victim, caf::forward_atom_v, killer,
                  caf::make_message(0, buffer{byte_count{64 << 20}}));
    at.self->send(killer, caf::delete_atom_v);
    EXPECT_EQ(at.error_of(victim, caf::make_message(caf::open_atom_v)), sec::request_receiver_down);
    EXPECT_EQ(at.down_of(address), exit_reason::unreachable);
  });
}

TEST(handles, one_from_outside_the_job_arrives_as_out_of_reach) {
  drive_from_rank_0({2}, [](test_rank& at) {
    caf::actor_system_config config;
    register_test_actors(config);
    caf::actor_system elsewhere{config};
    const caf::scoped_actor outsider{elsewhere};
    const auto holder = at.spawn_on(1);
    at.ask(holder, caf::put_atom_v, caf::actor{outsider});
    const auto back = at.ask<caf::actor>(holder, caf::receive_atom_v);
    at.self->monitor(back);
    EXPECT_TRUE(
        says(at.down_of(back.address()), exit_reason::remote_link_unreachable, "not in this job"));
    outsider->request(holder, reply_timeout, caf::ping_atom_v)
        .receive([](int) { ADD_FAILURE(); },
                 [](const caf::error& why) {
                   EXPECT_TRUE(says(why, sec::runtime_error, "not in this job"));
                 });
  });
}

// Only rank 0 knows sheet_music. Rank 1 knows baton under that one's ID.
void register_odd_types([[maybe_unused]] caf::actor_system_config& config) {
  const bool first = std::string{std::getenv("TUTTI_RANK")} == "0";
#if TUTTI_CAF_1
  std::vector metas{caf::detail::make_meta_object<baton>("baton")};
  if (first)
    metas.insert(metas.begin(), caf::detail::make_meta_object<sheet_music>("sheet_music"));
  caf::detail::set_global_meta_objects(caf::id_block::odd::begin, metas);
#else
  if (first)
    config.add_message_type<sheet_music>("sheet_music");
  config.add_message_type<baton>("baton");
#endif
}

void with_odd_types(const job& plan, const std::function<void(test_rank&)>& body) {
  drive_from_rank_0(plan, body, register_odd_types);
}

TEST_P(failure, a_type_that_the_receiver_lacks_is_named_and_the_connection_lives) {
  with_odd_types(ranks(2), [](test_rank& at) {
    const auto remote = at.spawn_on(1);
    const auto names_it = [](const caf::error& why) {
      return says(why, sec::unknown_type, "does not know the type sheet_music");
    };
    const auto unknown = caf::make_message(1, sheet_music{});
    EXPECT_TRUE(names_it(at.error_of(remote, unknown)));
    EXPECT_TRUE(names_it(at.error_of(remote, caf::make_message(record{.nested = unknown}))));
    at.self->send(remote, unknown);
    EXPECT_TRUE(names_it(at.next<caf::error>()));
    EXPECT_FAILS(at.node.spawn(1, "test_actor", unknown).wait(), errc::bad_type, "sheet_music");

    // The same for a response, which the test_actor over there asked for.
    const auto requester = at.spawn_on(1);
    at.self->monitor(requester);
    at.self->send(requester, caf::idle_atom_v, caf::actor{at.self});
    at.self->receive([](caf::open_atom) { return sheet_music{}; });
    EXPECT_TRUE(names_it(at.down_of(requester.address())));
    EXPECT_EQ(at.ask<int>(remote, caf::add_atom_v, 1, 2), 3);
  });
}

TEST_P(failure, a_type_under_another_id_is_never_read_as_the_wrong_one) {
  with_odd_types(ranks(2), [](test_rank& at) {
    const auto question = caf::make_message(record{.nested = caf::make_message(baton{40})});
#if TUTTI_CAF_1
    const auto remote = at.spawn_on(1);
    for (const auto& each : {question, caf::make_message(baton{40})})
      EXPECT_TRUE(says(at.error_of(remote, each), sec::unknown_type, "the type baton has the ID"));
#else
    EXPECT_EQ(at.ask<record>(at.spawn_on(1), question).nested.get_as<baton>(0).length, 40);
#endif
  });
}

TEST(types, one_that_the_sender_has_not_registered_fails_there) {
  if (TUTTI_CAF_1)
    GTEST_SKIP() << "CAF 1 cannot even destroy a message with such a type";
  with_odd_types({2}, [](test_rank& at) {
    const auto remote = at.spawn_on(1);
    EXPECT_TRUE(says(at.error_of(remote, caf::make_message(never_registered{})), sec::unknown_type,
                     "never_registered"));
    std::promise<error> lost;
    at.node.on_dead_letters([&](const error& why, std::uint64_t) { lost.set_value(why); });
    caf::anon_send(remote, never_registered{});
    EXPECT_EQ(lost.get_future().get().code(), errc::bad_type);
    EXPECT_EQ(at.ask<int>(remote, caf::add_atom_v, 1, 2), 3);
  });
}

} // namespace
} // namespace tutti::test
