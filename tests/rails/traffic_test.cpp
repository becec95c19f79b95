// Messages between real nodes over several links. The time is virtual.

#include "rails/two_hosts.hpp"
#include "support/window_trial.hpp"

namespace tutti::test {
namespace {

const bytes& stock() {
  static const bytes all = pattern(5 << 20, 1);
  return all;
}

/// Messages with one tag, each a different part of the stock, which must be matched in order.
class message_batch {
public:
  message_batch(two_hosts& job, int from, const std::vector<std::size_t>& sizes) : job_(job) {
    for (const std::size_t size : sizes) {
      sent_.push_back(std::span{stock()}.subspan(sent_.size(), size));
      receives_.push_back(job[1 - from].receive(from, label, rooms_.emplace_back(size + 1)));
      sends_.push_back(job[from].send(1 - from, label, sent_.back()));
    }
  }

  bool arrived() const {
    return std::ranges::all_of(receives_, [](const auto& each) { return each.ended(); });
  }

  void check() {
    for (std::size_t i = 0; i < sent_.size(); ++i) {
      const auto got = job_.finish(std::move(receives_[i]));
      EXPECT_OK(got);
      EXPECT_TRUE(same(std::span{rooms_[i]}.first(sent_[i].size()), sent_[i])) << "message " << i;
      EXPECT_OK(job_.finish(std::move(sends_[i])));
    }
  }

private:
  two_hosts& job_;
  std::vector<std::span<const std::byte>> sent_;
  std::deque<bytes> rooms_;
  std::vector<request<void>> sends_;
  std::vector<request<status>> receives_;
};

std::vector<std::size_t> tiny_and_large(std::mt19937_64& random) {
  constexpr std::array<std::size_t, 4> bounds{40, 2000, 40'000, 700'000};
  std::vector<std::size_t> sizes(16);
  for (std::size_t& each : sizes)
    each = random() % bounds[random() % bounds.size()];
  sizes[random() % sizes.size()] = 1'200'000;
  return sizes;
}

wires two_links() {
  return {.links = {{}, {}}};
}

TEST(striping, follows_the_speeds_of_the_links) {
  for (const bool has_puts : {true, false}) {
    two_hosts job{{.links = {{1e8}, {7e8}, {2e8}}, .has_puts = has_puts}};
    ASSERT_TRUE(job.reach_rails(3));
    message_batch{job, 0, {2 << 20}}.check();
    const auto before = job.net.links;
    const auto start = job.now();
    constexpr double total = 3 * (4 << 20);
    message_batch{job, 0, {4 << 20, 4 << 20, 4 << 20}}.check();
    for (std::size_t i = 0; i < before.size(); ++i)
      EXPECT_NEAR(static_cast<double>(job.net.links[i].carried[0] - before[i].carried[0]) / total,
                  before[i].speed / 1e9, 0.04);
    EXPECT_LT(std::chrono::duration<double>{job.now() - start}.count(), total / 1e9 * 1.25);
  }
}

TEST(striping, follows_a_link_that_changes_its_speed) {
  two_hosts job{two_links()};
  ASSERT_TRUE(job.reach_rails(2));
  message_batch{job, 0, {4 << 20}}.check();
  job.net.links[0].speed = 5e7;
  message_batch{job, 0, {4 << 20}}.check();
  const auto before = job.net.links[0].carried[0];
  message_batch{job, 0, {4 << 20}}.check();
  EXPECT_LT(job.net.links[0].carried[0] - before, 1 << 19);
}

TEST(striping, matches_tiny_and_large_messages_in_order_over_links_of_unequal_delay) {
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    wires net{.links = {{}, {}}, .has_puts = seed / 2 == 0, .random = std::mt19937_64{seed}};
    net.links[seed % 2].delay = 3ms;
    two_hosts job{std::move(net)};
    ASSERT_TRUE(job.reach_rails(2));
    message_batch{job, 0, tiny_and_large(job.net.random)}.check();
    for (const wire& each : job.net.links)
      EXPECT_GT(each.carried[0], 16 << 10);
  }
}

TEST(striping, starts_in_the_middle_of_what_went_over_the_first_link) {
  for (int steps = 0; steps < 40; steps += 10) {
    two_hosts job{{.links = {{2e8}, {.now = wire::state::silent}}}};
    message_batch there{job, 0, {2 << 20, 5, 2 << 20, 20'000}};
    message_batch back{job, 1, {7, 1 << 20}};
    for (int i = 0; i < 8 + steps; ++i)
      job.step();
    job.net.links[1].now = wire::state::up;
    there.check();
    back.check();
    EXPECT_GT(job.net.links[1].carried[0], 16 << 10);
  }
}

TEST(a_rail, is_one_link_however_many_addresses_it_has) {
  two_hosts job{{.links = {{}, {}, {}}}};
  ASSERT_TRUE(job.reach_rails(3));
  job.pass(liveness);
  // Each connection has two ends. The first link also has an idle connection from each host.
  for (const wire& each : job.net.links)
    EXPECT_EQ(each.channels, &each == job.net.links.data() ? 6 : 2);
}

TEST(a_rail, is_not_added_beyond_the_setting_nor_within_a_host) {
  const auto rails_of = [](int most, const char* host_names) {
    two_hosts job{{.links = {{}, {}, {}}}, {.rails = most}, host_names};
    job.pass(20ms);
    return job.rails_at(0);
  };
  EXPECT_EQ(rails_of(2, "ab"), 2);
  EXPECT_EQ(rails_of(1, "ab"), 1);
  EXPECT_EQ(rails_of(8, "aa"), 1);
}

TEST(a_rail, that_never_answers_holds_nothing_up_and_is_dialed_once) {
  two_hosts job{{.links = {{}, {.now = wire::state::silent}}}, {.connect_timeout = 20ms}};
  const auto start = job.now();
  message_batch{job, 0, {1 << 20}}.check();
  EXPECT_LT(job.now() - start, 5ms);
  job.pass(liveness / 2);
  EXPECT_EQ(job.net.links[1].channels, 0);
}

TEST(a_rail, comes_back_although_its_interface_was_down_when_all_rails_were_replaced) {
  two_hosts job{two_links()};
  ASSERT_TRUE(job.reach_rails(2));
  job.net.links[0].now = wire::state::broken;
  job.net.links[0].has_routes = false;
  job.net.lose_connections({true, true});
  message_batch{job, 0, {10, 300'000}}.check();
  job.pass(liveness);
  EXPECT_EQ(job.rails_at(0), 1);
  job.net.links[0].now = wire::state::up;
  job.net.links[0].has_routes = true;
  EXPECT_TRUE(job.reach_rails(2));
}

struct failover : testing::TestWithParam<int> {};

TEST_P(failover, loses_and_doubles_nothing_wherever_links_fail) {
  constexpr std::array failures{wire::state::silent, wire::state::one_way, wire::state::broken};
  for (std::uint64_t seed = GetParam(); seed < 24; seed += 4) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random{seed};
    wires net{.has_puts = random() % 3 != 0, .random = random};
    net.links.resize(2 + random() % 2);
    for (wire& each : net.links)
      each = {1e8 * static_cast<double>(1 + random() % 5), 1us * static_cast<int>(random() % 400)};
    two_hosts job{std::move(net)};
    auto& links = job.net.links;
    ASSERT_TRUE(job.reach_rails(links.size()));
    job.pass(2ms);
    const auto start = job.now();
    message_batch there{job, 0, tiny_and_large(random)};
    message_batch back{job, 1, tiny_and_large(random)};
    // Of three links, the second may fail while the first is being replaced.
    const auto survivor = random() % links.size();
    for (std::size_t i = 1; i < links.size(); ++i) {
      for (auto steps = random() % (i == 1 ? 10 : 450); steps > 0; --steps)
        job.step();
      EXPECT_FALSE(i == 1 && there.arrived());
      links[(survivor + i) % links.size()].now = failures[random() % failures.size()];
    }
    there.check();
    back.check();
    EXPECT_LT(job.now() - start, liveness / 2);
    EXPECT_TRUE(job.reach_rails(1) || links.size() == 3);

    for (wire& each : links)
      each.now = wire::state::up;
    ASSERT_TRUE(job.reach_rails(links.size()));
    message_batch{job, 1, {3, 1 << 20}}.check();
    for (const int i : {0, 1}) {
      auto extra = job[i].probe(1 - i, any_tag, within(1ms));
      EXPECT_FAILS(job.finish(std::move(extra)), errc::timed_out);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, failover, testing::Range(0, 4));

TEST(a_window, is_reached_over_both_links_and_accumulates_once_when_one_fails) {
  for (const int victim : {0, 1}) {
    // They outlive the nodes, since a wait would step only one of them.
    bytes memory(trial_size);
    std::optional<window> target;
    two_hosts job{two_links()};
    ASSERT_TRUE(job.reach_rails(2));
    target.emplace(window::expose(job.node(1), memory).value());
    const remote_window view{job.node(0), target->key()};
    window_trial trial{view, [&](auto pending) { return job.finish(std::move(pending)); }, 1};
    EXPECT_TRUE(same(trial.run(), memory));
    for (const wire& each : job.net.links)
      EXPECT_GT(std::min(each.carried[0], each.carried[1]), trial_size / 4);

    constexpr int rounds = 8;
    constexpr std::size_t count = 100'000;
    ASSERT_OK(job.finish(view.put_synchronous(0, std::vector(count, 0))));
    for (int i = 0; i < rounds; ++i)
      (void)view.accumulate(0, std::vector(count, 1), sum);
    auto flush = view.flush();
    job.pass(1ms);
    ASSERT_FALSE(flush.ended());
    job.net.links[victim].now = wire::state::one_way;
    EXPECT_OK(job.finish(std::move(flush)));
    EXPECT_TRUE(job.finish(view.get(0, std::vector<int>(count))).value() ==
                std::vector(count, rounds));
    EXPECT_EQ(job.rails_at(0), 1);
  }
}

TEST(a_job, outlives_the_loss_of_each_link_in_turn_while_it_is_idle) {
  two_hosts job{two_links()};
  for (const int link : {0, 1, 0}) {
    ASSERT_TRUE(job.reach_rails(2));
    job.pass(2ms);
    job.net.links[link].now = wire::state::silent;
    job.pass(liveness * 5 / 4);
    message_batch{job, 0, {10, 300'000}}.check();
    job.net.links[link].now = wire::state::up;
  }
}

TEST(a_peer, that_is_frozen_for_a_while_keeps_its_rails) {
  two_hosts job{two_links()};
  ASSERT_TRUE(job.reach_rails(2));
  message_batch there{job, 0, {4 << 20}};
  job.pass(1ms);
  job.frozen[1] = true;
  job.pass(liveness * 3 / 4);
  job.frozen[1] = false;
  for (int i = 0; i < 400; ++i, job.step())
    ASSERT_EQ(job.rails_at(0), 2);
  there.check();
}

/// How long after `fault` a send that is under way fails.
detail::duration time_to_fail(const std::function<void(wires&)>& fault) {
  two_hosts job{two_links()};
  EXPECT_TRUE(job.reach_rails(2));
  auto receive = job[1].receive(0, label, bytes(stock().size()));
  auto send = job[0].send(1, label, std::span{stock()});
  job.pass(1ms);
  const auto start = job.now();
  fault(job.net);
  EXPECT_FAILS(job.finish(std::move(send)), errc::peer_died, "rank 1");
  return job.now() - start;
}

TEST(a_peer, that_is_killed_is_noticed_at_once) {
  EXPECT_LT(time_to_fail([](wires& net) { net.killed[1] = true; }), 1ms);
}

TEST(a_peer, that_is_killed_behind_a_silent_link_is_noticed_soon) {
  EXPECT_LT(time_to_fail([](wires& net) {
              net.killed[1] = true;
              net.links[1].now = wire::state::silent;
            }),
            liveness / 4);
}

TEST(a_peer, that_no_link_reaches_dies_after_the_liveness_timeout) {
  EXPECT_GE(time_to_fail([](wires& net) {
              for (wire& each : net.links)
                each.now = wire::state::silent;
            }),
            liveness * 7 / 8);
}

TEST(a_quiesce, closes_all_rails_and_a_resume_brings_them_back) {
  for (const int sleeper : {0, 1}) {
    two_hosts job{two_links()};
    ASSERT_TRUE(job.reach_rails(2));
    message_batch before{job, 0, {2 << 20, 9, 1 << 20}};
    job.pass(500us);
    ASSERT_OK(job.finish(job.node(sleeper).quiesce()));
    job.pass(liveness / 4);
    for (const wire& each : job.net.links)
      EXPECT_EQ(each.channels, 0);
    message_batch meanwhile{job, 1, {1 << 20, 9}};
    ASSERT_OK(job.finish(job.node(sleeper).resume()));
    before.check();
    meanwhile.check();
    EXPECT_TRUE(job.reach_rails(2));
  }
}

TEST(a_quiesce, and_a_stop_lose_nothing_to_resets_at_any_of_their_steps) {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random{seed};
    two_hosts job{{.links = std::vector<wire>(1 + seed / 12), .random = random}};
    ASSERT_TRUE(job.reach_rails(job.net.links.size()));
    const auto with_resets = [&](detail::function_ref<bool()> done) {
      for (int steps = 0; steps < 20'000 && !done(); ++steps, job.step())
        if (random() % 8 == 0)
          job.net.lose_connections({true, random() % 2 == 0});
      return done();
    };
    const int one = static_cast<int>(seed % 2);
    message_batch before{job, 0, {300'000, 9, 20'000}};
    auto asleep = job.node(one).quiesce();
    ASSERT_TRUE(with_resets([&] { return asleep.ended(); }));
    ASSERT_OK(asleep.wait());
    ASSERT_OK(job.finish(job.node(one).resume()));
    before.check();

    auto last_words = job[1 - one].receive(one, label, bytes(1000));
    ASSERT_OK(job.finish(job[one].send(1 - one, label, pattern(1000, seed))));
    job.core(one).begin_stop();
    ASSERT_TRUE(with_resets([&] { return job.core(one).stopped(); }));
    EXPECT_OK(job.core(one).stop());
    EXPECT_TRUE(same(job.finish(std::move(last_words)).value().data, pattern(1000, seed)));
  }
}

} // namespace
} // namespace tutti::test
