// CAF's own streams, flows and groups, across processes.

#include "remote/test_rank.hpp"

#if TUTTI_CAF_1
#include <caf/scheduled_actor/flow.hpp>
#endif

namespace tutti::test::streams_test {
namespace {

struct streams : between_processes {};

INSTANTIATE_TEST_SUITE_P(, streams, testing::ValuesIn(streams::routes()), streams::name_of);

constexpr int endless = std::numeric_limits<int>::max();

// A sink tells its observer `ok_atom` after its first item, and at the end its items or an error.

#if TUTTI_CAF_1

caf::behavior source(caf::event_based_actor* self) {
  return {[self](caf::open_atom, int count) {
    return self->make_observable().iota(0).take(count).to_stream("numbers", 1ms, 100);
  }};
}

caf::behavior sink(caf::event_based_actor* self, caf::actor told) {
  return {[self, observer = std::move(told)](const caf::stream& input) {
    const auto seen = std::make_shared<std::vector<int>>();
    self->observe_as<int>(input, 500, 100)
        .do_on_complete([=] { self->send(observer, *seen); })
        .do_on_error([=](const caf::error& why) { self->send(observer, to_string(why)); })
        .for_each([=](int item) {
          if (seen->empty())
            self->send(observer, caf::ok_atom_v);
          seen->push_back(item);
        });
  }};
}

void connect(test_rank& at, const caf::actor& from, const caf::actor& to, int count) {
  at.self->send(to, at.ask<caf::stream>(from, caf::open_atom_v, count));
}

#else

caf::behavior source(caf::event_based_actor* self) {
  return {[self](caf::open_atom, int count) {
    return caf::attach_stream_source(
        self, [](int& next) { next = 0; },
        [count](int& next, caf::downstream<int>& out, std::size_t wanted) {
          for (; wanted > 0 && next < count; --wanted)
            out.push(next++);
        },
        [count](const int& next) { return next == count; });
  }};
}

caf::behavior sink(caf::event_based_actor* self, caf::actor told) {
  return {[self, observer = std::move(told)](caf::stream<int> input) {
    return caf::attach_stream_sink(
        self, input, [](std::vector<int>&) {},
        [=](std::vector<int>& seen, int item) {
          if (seen.empty())
            self->send(observer, caf::ok_atom_v);
          seen.push_back(item);
        },
        [=](std::vector<int>& seen, const caf::error& why) {
          why ? self->send(observer, to_string(why)) : self->send(observer, seen);
        });
  }};
}

void connect(test_rank&, const caf::actor& from, const caf::actor& to, int count) {
  caf::anon_send(to * from, caf::open_atom_v, count);
}

#endif

void add_stages(caf::actor_system_config& config) {
  config.add_actor_type("source", source);
  config.add_actor_type("sink", sink);
}

caf::actor spawn_sink(const test_rank& at, rank home) {
  return at.node.spawn(home, "sink", caf::make_message(caf::actor{at.self})).wait().value();
}

TEST_P(streams, carry_all_items_in_order_between_two_other_processes) {
  drive_from_rank_0(
      ranks(3),
      [](test_rank& at) {
        const auto from = at.node.spawn(1, "source", {}).wait().value();
        const auto to = spawn_sink(at, 2);
        connect(at, from, to, 20'000);
        at.next<caf::ok_atom>();
        EXPECT_EQ(at.next<std::vector<int>>(), numbers(20'000));
      },
      add_stages);
}

TEST_P(streams, end_with_an_error_when_the_process_of_their_source_dies) {
  auto plan = ranks(2);
  plan.victims = {1};
  drive_from_rank_0(
      plan,
      [](test_rank& at) {
        const auto from = at.node.spawn(1, "source", {}).wait().value();
        const auto to = spawn_sink(at, 0);
        const auto killer = at.spawn_on(1);
        connect(at, from, to, endless);
        at.next<caf::ok_atom>();
        at.self->send(killer, caf::delete_atom_v);
        EXPECT_NE(at.next<std::string>(), "");
      },
      add_stages);
}

#if !TUTTI_CAF_1

caf::behavior member(caf::event_based_actor* self) {
  const auto noted = std::make_shared<std::vector<int>>();
  return {
      [self](caf::join_atom, const caf::group& joined) {
        self->join(joined);
        // This comes back only once the group's home knows of the member.
        self->send(joined, caf::ok_atom_v, caf::actor_cast<caf::actor>(self->current_sender()),
                   caf::actor{self});
      },
      [self](caf::ok_atom, const caf::actor& observer, const caf::actor& joiner) {
        if (joiner == self)
          self->send(observer, caf::ok_atom_v);
      },
      [noted](int number) { noted->push_back(number); },
      [self, noted](caf::flush_atom, const caf::actor& observer) { self->send(observer, *noted); },
      [self](caf::get_atom) { return self->system().groups().get_local("there"); }};
}

void add_member(caf::actor_system_config& config) {
  config.add_actor_type("member", member);
}

TEST_P(streams, a_group_of_caf_reaches_its_members_in_all_processes) {
  drive_from_rank_0(
      ranks(3),
      [](test_rank& at) {
        std::vector<caf::actor> members;
        for (const int home : {0, 1, 2})
          members.push_back(at.node.spawn(home, "member", {}).wait().value());
        const auto shared = at.ask<caf::group>(members[1], caf::get_atom_v);
        for (const caf::actor& each : members) {
          at.self->send(each, caf::join_atom_v, shared);
          at.next<caf::ok_atom>();
        }
        for (int i = 0; i < 100; ++i)
          at.self->send(shared, i);
        at.self->send(shared, caf::flush_atom_v, caf::actor{at.self});
        for (std::size_t i = 0; i < members.size(); ++i)
          EXPECT_EQ(at.next<std::vector<int>>(), numbers(100));
        for (const caf::actor& each : members) {
          at.self->send_exit(each, caf::exit_reason::user_shutdown);
          at.self->wait_for(each);
        }
      },
      add_member);
}

TEST_P(streams, the_members_of_a_group_of_caf_hear_when_its_process_dies) {
  auto plan = ranks(2);
  plan.victims = {1};
  drive_from_rank_0(
      plan,
      [](test_rank& at) {
        const auto there = at.node.spawn(1, "member", {}).wait().value();
        const auto shared = at.ask<caf::group>(there, caf::get_atom_v);
        at.self->join(shared);
        at.self->send(at.spawn_on(1), caf::delete_atom_v);
        EXPECT_EQ(at.next<caf::group_down_msg>().source, shared);
        at.self->leave(shared);
      },
      add_member);
}

#endif

} // namespace
} // namespace tutti::test::streams_test
