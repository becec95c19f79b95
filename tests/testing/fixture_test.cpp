// The fixture as a user has it: through the public headers alone.

#include <tutti/testing.hpp>

#include <caf/all.hpp>
#include <gmock/gmock.h>

#include <set>

namespace {

struct note {
  std::int32_t value = 0;
};

template <class Inspector>
auto inspect(Inspector& f, note& x) {
#if TUTTI_CAF_1
  return f.object(x).fields(f.field("value", x.value));
#else
  return f(caf::meta::type_name("note"), x.value);
#endif
}

} // namespace

CAF_BEGIN_TYPE_ID_BLOCK(notes, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(notes, (note))
CAF_END_TYPE_ID_BLOCK(notes)

namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using tutti::errc;
using tutti::testing::cluster;

#if TUTTI_CAF_1
using doubler = caf::typed_actor<caf::result<note>(note)>;
#else
using doubler = caf::typed_actor<caf::replies_to<note>::with<note>>;
#endif

caf::behavior adder() {
  return {[](int a, int b) { return a + b; }, [](caf::ping_atom) {}};
}

/// Counts seconds for ever.
caf::behavior ticker(caf::event_based_actor* self) {
  const auto ticks = std::make_shared<int>(0);
  self->delayed_send(self, 1s, caf::tick_atom_v);
  return {[=](caf::tick_atom) {
            ++*ticks;
            self->delayed_send(self, 1s, caf::tick_atom_v);
          },
          [=](caf::get_atom) { return *ticks; }};
}

/// Spawns it on one rank, and returns the handle that rank 0 has to it.
template <class Function>
auto place_on(cluster& job, int home, Function actor) {
  auto local = job.system(home).spawn(actor);
  EXPECT_TRUE(job.node(home).publish("it", local));
  return job.node(0).lookup<decltype(local)>(home, "it").wait().value();
}

using a_cluster = tutti::testing::fixture;

TEST_F(a_cluster, carries_requests_of_a_users_types_with_the_latency_asked_for) {
  auto& job = start(2, {.configure = tutti::prepare<caf::id_block::notes>, .latency = 40ms});
  const auto remote = place_on(job, 1, []() -> doubler::behavior_type {
    return {[](note given) { return note{2 * given.value}; }};
  });
  const auto before = job.now();
  EXPECT_EQ(job.ask<note>(0, remote, note{21}).value().value, 42);
  EXPECT_THAT(job.now() - before, testing::AllOf(testing::Ge(80ms), testing::Lt(100ms)));
}

TEST_F(a_cluster, runs_actors_timers_in_virtual_time_and_not_while_they_are_paused) {
  auto& job = start(2);
  const auto clock = place_on(job, 1, ticker);
  job.run_for(2min + 500ms);
  EXPECT_EQ(job.ask<int>(0, clock, caf::get_atom_v).value(), 120);
  job.pause(1);
  job.run_for(3s);
  job.resume(1);
  job.run_for(100ms);
  EXPECT_EQ(job.ask<int>(0, clock, caf::get_atom_v).value(), 121);
}

TEST_F(a_cluster, steps_all_nodes_while_one_waits_or_tests) {
  auto& job = start(3);
  std::vector<tutti::request<std::vector<int>>> sums;
  sums.reserve(job.size());
  for (int i = 0; i < job.size(); ++i)
    sums.push_back(job.world(i).allreduce(std::vector(50'000, i), tutti::sum));
  while (!sums[2].test()) {
  }
  for (auto& each : sums)
    EXPECT_TRUE(each.wait().value() == std::vector(50'000, 3));
  const auto before = job.now();
  const auto none =
      job.world(0).receive(1, tutti::tag{}, std::vector{0}, tutti::within(20s)).wait();
  EXPECT_EQ(none.error().code(), errc::timed_out);
  EXPECT_THAT(job.now() - before, testing::AllOf(testing::Ge(20s), testing::Lt(20s + 1ms)));
}

TEST_F(a_cluster, kills_a_node_for_good) {
  auto& job = start(3);
  const auto victim = place_on(job, 2, adder);
  const auto survivor = place_on(job, 1, adder);
  EXPECT_TRUE(job.ask(0, victim, caf::ping_atom_v));
  const auto before = job.now();
  job.kill(2);
  job.resume(2);
  EXPECT_EQ(job.ask<int>(0, victim, 1, 2).error(), caf::sec::request_receiver_down);
  EXPECT_LT(job.now() - before, 1s);
  EXPECT_EQ(job.ask<int>(0, survivor, 1, 2).value(), 3);
}

TEST_F(a_cluster, partitions_and_heals) {
  tutti::testing::options chosen;
  ASSERT_TRUE(chosen.settings.set("liveness_timeout", "20s"));
  auto& job = start(3, chosen);
  const auto far = place_on(job, 2, adder);
  job.partition({2});
  auto sent = job.world(0).send(2, tutti::tag{}, std::vector{1});
  auto got = job.world(2).receive(0, tutti::tag{}, std::vector{0});
  EXPECT_FALSE(job.run_until([&] { return got.ended(); }, 10s));
  job.heal();
  EXPECT_THAT(got.wait().value().data, ElementsAre(1));
  // The other connections may still be waiting for their next retry.
  job.run_for(10s);

  const auto before = job.now();
  job.partition({0, 1});
  EXPECT_EQ(job.ask<int>(0, far, 1, 2).error(), caf::sec::request_receiver_down);
  EXPECT_THAT(job.now() - before, testing::AllOf(testing::Gt(10s), testing::Lt(30s)));
  EXPECT_EQ(job.node(0).members().size(), 2U);
}

TEST_F(a_cluster, lets_all_of_a_large_job_find_a_killed_node_gone_at_once) {
  auto& job = start(12);
  job.run_for(1s);
  job.kill(5);
  EXPECT_TRUE(job.run_until(
      [&] {
        for (int i = 0; i < job.size(); ++i)
          if (i != 5 && job.node(i).members().size() != 11)
            return false;
        return true;
      },
      100ms));
}

/// A message from one rank to another, whose connection is there.
struct parcel {
  parcel(cluster& job, int from, int to)
      : sent(job.world(from).send(to, tutti::tag{}, std::vector{7})),
        got(job.world(to).receive(from, tutti::tag{}, std::vector{0})) {}

  bool arrives(cluster& job, std::chrono::nanoseconds limit) {
    return job.run_until([&] { return got.ended(); }, limit) && got.wait().value().data[0] == 7;
  }

  decltype(std::declval<tutti::communicator>().send(0, tutti::tag{}, std::vector{0})) sent;
  decltype(std::declval<tutti::communicator>().receive(0, tutti::tag{}, std::vector{0})) got;
};

TEST_F(a_cluster, cuts_one_way_and_one_link) {
  auto& job = start(3);
  job.run_for(100ms);
  job.cut_one_way({0}, {1});
  parcel blocked{job, 0, 1};
  EXPECT_TRUE(parcel(job, 1, 0).arrives(job, 10ms));
  EXPECT_FALSE(blocked.arrives(job, 100ms));
  job.heal();
  EXPECT_TRUE(blocked.arrives(job, 1s));

  job.cut({0}, {1});
  parcel back{job, 1, 0};
  EXPECT_TRUE(parcel(job, 1, 2).arrives(job, 10ms));
  EXPECT_FALSE(back.arrives(job, 100ms));
  job.heal();
  EXPECT_TRUE(back.arrives(job, 1s));
}

TEST_F(a_cluster, delays_one_way_until_it_heals) {
  auto& job = start(2);
  job.run_for(100ms);
  job.delay({0}, {1}, 300ms, 10ms);
  parcel slow{job, 0, 1};
  EXPECT_TRUE(parcel(job, 1, 0).arrives(job, 1ms));
  EXPECT_FALSE(slow.arrives(job, 298ms));
  EXPECT_TRUE(slow.arrives(job, 13ms));
  job.run_for(1s);
  job.heal();
  job.run_for(1s);
  EXPECT_TRUE(parcel(job, 0, 1).arrives(job, 1ms));
}

TEST_F(a_cluster, lets_a_link_flap) {
  auto& job = start(2);
  job.run_for(100ms);
  const auto began = job.now();
  job.flap({0}, {1}, 150ms, 850ms);
  for (const auto next_cut : {1s, 2s, 3s}) {
    parcel held{job, 0, 1};
    EXPECT_FALSE(held.arrives(job, 140ms));
    EXPECT_TRUE(held.arrives(job, 500ms));
    job.run_for(began + next_cut - job.now());
  }
}

/// When messages from two actors on each rank reached one on rank 0, and whose they were.
std::string history_of(std::uint64_t seed) {
  std::string history;
  cluster job{3, seed};
  const auto scribe = place_on(job, 0, [&]() -> caf::behavior {
    return {[&](int from) {
      history += std::to_string(from) + '@' + std::to_string(job.now().count()) + ' ';
    }};
  });
  for (int sender = 0; sender < 6; ++sender)
    job.system(sender / 2).spawn([&job, sender](caf::event_based_actor* self) {
      job.node(sender / 2)
          .lookup(0, "it")
          .then(
              self, [=](const caf::actor& to) { self->send(to, sender); },
              [](const tutti::error&) {});
    });
  EXPECT_TRUE(job.run_until([&] { return std::ranges::count(history, '@') == 6; }));
  return history;
}

TEST(a_seed, gives_one_history_and_another_seed_another) {
  std::set<std::string> histories;
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    const auto history = history_of(seed);
    EXPECT_EQ(history_of(seed), history);
    histories.insert(history);
  }
  EXPECT_GT(histories.size(), 2U);
}

TEST(a_wait, that_cannot_end_is_ended) {
  cluster job{2, 1, {.wait_limit = 5s}};
  EXPECT_FALSE(job.world(0).receive(1, tutti::tag{}, std::vector{0}).wait());
  EXPECT_TRUE(job.hung());
}

TEST(a_cluster_that_ends, kills_its_actors_before_they_handle_any_more) {
  int handled = 0;
  const auto alive = std::make_shared<int>();
  {
    cluster job{2, 1};
    const auto busy = [&handled, alive](caf::event_based_actor* self) -> caf::behavior {
      self->send(self, 0);
      return {[&handled, alive, self](int) { self->send(self, ++handled); }};
    };
    job.system(0).spawn(busy);
    job.system(1).spawn(busy);
    job.node(1).spawn_pinned(ticker);
    job.run_for(100us);
    job.kill(0);
    EXPECT_GT(std::exchange(handled, 0), 0);
  }
  EXPECT_EQ(handled, 0);
  EXPECT_EQ(alive.use_count(), 1);
}

TEST_F(a_cluster, refuses_what_makes_no_sense) {
  EXPECT_THROW(start(0), std::invalid_argument);
  EXPECT_THROW(start(1, {.latency = -1s}), std::invalid_argument);
  auto& job = start(2);
  EXPECT_THROW(job.kill(2), std::out_of_range);
  EXPECT_THROW(job.reset({0}, {2}), std::out_of_range);
  EXPECT_THROW(job.flap({0}, {1}, 0s, 1s), std::invalid_argument);
  EXPECT_THROW(job.delay({0}, {1}, -1s), std::invalid_argument);
}

// CMakeLists.txt runs it, and expects it to fail and say how to replay it.
TEST_F(a_cluster, DISABLED_hangs) {
  (void)start(1, {.wait_limit = 1s}).world(0).receive(0, tutti::tag{}, std::vector{0}).wait();
}

} // namespace
