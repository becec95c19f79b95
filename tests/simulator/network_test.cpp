// The simulated network must be as unkind as a real one, or the tests on it prove little.

#include "transports/sim/sim.hpp"

#include <gmock/gmock.h>

#include <deque>
#include <map>
#include <random>

namespace tutti::detail::sim {
namespace {

using namespace std::chrono_literals;

constexpr process_id here{0};
constexpr process_id there{1};

/// One end of a connection, and what it has heard.
struct party final : channel_sink {
  explicit party(std::unique_ptr<channel> given) : link(std::move(given)) {
    link->deliver_to(this);
  }

  /// Sends numbered frames, and returns how many were taken.
  int send(int count = 1) {
    int taken = 0;
    for (; taken < count && link->send_short({.word = sent}, {}) == send_status::done; ++taken)
      ++sent;
    return taken;
  }

  void on_frame(frame&& arrived) override { EXPECT_EQ(arrived.header().word, heard++); }
  void on_closed(std::string) override { closed = link->why_closed(); }

  std::unique_ptr<channel> link;
  std::uint64_t sent = 0;
  std::uint64_t heard = 0;
  std::optional<close_reason> closed;
};

struct process {
  process(const clock& time, network& net, process_id place, bool local)
      : loop(poller::make(time).value()),
        carrier(local ? net.open_local(*loop, place) : net.open(*loop, place)) {
    carrier->on_accept(
        [this](std::unique_ptr<channel> made) { accepted.emplace_back(std::move(made)); });
  }

  party& dial(const process& whom) {
    return dialed.emplace_back(carrier->dial(whom.carrier->address()).value());
  }

  std::unique_ptr<poller> loop;
  std::unique_ptr<transport> carrier;
  std::deque<party> dialed;
  std::deque<party> accepted;
  bool frozen = false;
};

/// Two processes and a connection, whose ends are `near` at `a` and `far` at `b`.
class two_processes : public testing::Test {
public:
  explicit two_processes(bool local = false)
      : a(time, net, here, local), b(time, net, there, local) {}

  void step() {
    for (process* each : {&a, &b})
      while (!each->frozen && each->loop->step()) {
      }
  }

  /// It skips from event to event, as a simulation does.
  void pass(duration span) {
    for (const auto end = time.now() + span; time.now() < end; step())
      time.advance(std::min(net.next_event(), end) - time.now());
  }

  party& connect() {
    pass(1ms);
    return b.accepted.back();
  }

  manual_clock time;
  network net{time, {.no_resource = 0, .min_delay = 10us}};
  process a;
  process b;
  party& near = a.dial(b);
  party& far = connect();
};

using a_dropping_cut = two_processes;

TEST_F(a_dropping_cut, silences_a_busy_connection_until_its_next_retry_but_no_fresh_one) {
  near.send(3);
  net.cut(here, there, cut_kind::drop);
  pass(7s);
  net.heal(here, there);
  far.send();
  a.dial(b).send();
  pass(1ms);
  EXPECT_EQ(near.heard, 1U);
  EXPECT_EQ(b.accepted.at(1).heard, 1U);
  // The retries come after 0.2, 0.6, 1.4, 3, 6.2 and 12.6 s.
  near.send();
  pass(5598ms);
  EXPECT_EQ(far.heard, 0U);
  pass(2ms);
  EXPECT_EQ(far.heard, 4U);
}

TEST_F(a_dropping_cut, holds_a_dial_until_its_next_retry) {
  net.cut(here, there, cut_kind::drop);
  a.dial(b).send();
  pass(3500ms);
  net.heal(here, there);
  pass(3499ms);
  EXPECT_EQ(b.accepted.size(), 1U);
  pass(2ms);
  EXPECT_EQ(b.accepted.at(1).heard, 1U);
}

TEST_F(a_dropping_cut, times_dials_and_busy_connections_out_in_the_end) {
  net.cut(here, there, cut_kind::drop);
  near.send();
  const party& dial = a.dial(b);
  pass(128s);
  EXPECT_EQ(dial.closed, close_reason::reset);
  EXPECT_FALSE(near.closed);
  pass(15min);
  EXPECT_EQ(near.closed, close_reason::reset);
  EXPECT_FALSE(far.closed);
}

TEST_F(a_dropping_cut, of_one_way_lets_a_little_through_the_other_and_no_dial) {
  net.cut_one_way(here, there, cut_kind::drop);
  near.send();
  far.send(20);
  a.dial(b);
  b.dial(a);
  pass(2s);
  EXPECT_EQ(far.heard, 0U);
  EXPECT_EQ(near.heard, 10U);
  EXPECT_EQ(a.accepted.size() + b.accepted.size(), 1U);
  net.heal(here, there);
  pass(2s);
  EXPECT_EQ(far.heard, 1U);
  EXPECT_EQ(near.heard, 20U);
  EXPECT_EQ(a.accepted.size() + b.accepted.size(), 3U);
}

TEST_F(a_dropping_cut, hides_a_death_until_it_heals) {
  net.cut(here, there, cut_kind::drop);
  net.kill(there);
  const party& dial = a.dial(b);
  pass(2s);
  EXPECT_FALSE(near.closed || dial.closed);
  net.heal(here, there);
  pass(2s);
  EXPECT_EQ(near.closed, close_reason::hung_up);
  EXPECT_EQ(dial.closed, close_reason::refused);
}

using a_rejecting_cut = two_processes;

TEST_F(a_rejecting_cut, refuses_both_sides_and_resets_each_end_when_it_sends) {
  net.cut(here, there, cut_kind::reject);
  const party& forth = a.dial(b);
  const party& back = b.dial(a);
  near.send();
  pass(1ms);
  EXPECT_EQ(forth.closed, close_reason::refused);
  EXPECT_EQ(back.closed, close_reason::refused);
  EXPECT_EQ(near.closed, close_reason::reset);
  net.heal(here, there);
  pass(1min);
  EXPECT_FALSE(far.closed);
  far.send();
  pass(1ms);
  EXPECT_EQ(far.closed, close_reason::reset);
  EXPECT_EQ(near.heard + far.heard, 0U);
}

TEST_F(a_rejecting_cut, of_one_way_resets_the_end_that_acknowledges) {
  net.cut_one_way(here, there, cut_kind::reject);
  far.send();
  pass(1s);
  EXPECT_EQ(near.heard, 1U);
  EXPECT_EQ(near.closed, close_reason::reset);
  EXPECT_FALSE(far.closed);
  net.heal(here, there);
  pass(1s);
  EXPECT_EQ(far.closed, close_reason::reset);
}

using a_link = two_processes;

TEST_F(a_link, that_is_reset_loses_what_is_in_flight_and_its_ends_notice_apart) {
  near.send(2);
  pass(1ms);
  near.send(2);
  net.reset(there, here, 1h);
  pass(1ms);
  EXPECT_NE(near.closed, far.closed);
  pass(1h);
  EXPECT_EQ(near.closed, close_reason::reset);
  EXPECT_EQ(far.closed, close_reason::reset);
  EXPECT_EQ(far.heard, 2U);
}

TEST_F(a_link, that_is_slow_one_way_keeps_the_order) {
  net.delay(here, there, 50ms, 20ms);
  near.send(30);
  far.send();
  pass(50ms);
  EXPECT_EQ(near.heard, 1U);
  EXPECT_EQ(far.heard, 0U);
  EXPECT_LT(net.next_event(), time.now() + 21ms);
  pass(21ms);
  EXPECT_EQ(far.heard, 30U);
}

TEST_F(a_link, flaps_until_it_is_healed) {
  net.flap(here, there, 1s, 2s, cut_kind::reject);
  const auto is_up = [&] {
    const party& dial = a.dial(b);
    pass(1s);
    return !dial.closed;
  };
  for (const bool expected : {false, true, true, false, true, true})
    EXPECT_EQ(is_up(), expected);
  net.heal(here, there);
  for (int i = 0; i < 4; ++i)
    EXPECT_TRUE(is_up());
}

TEST_F(a_link, tells_how_far_the_bytes_have_got_and_passes_an_abort_on) {
  b.frozen = true;
  near.send();
  EXPECT_TRUE(near.link->progress().outstanding);
  pass(1ms);
  const auto before = near.link->progress();
  EXPECT_FALSE(before.outstanding);
  net.cut_one_way(there, here, cut_kind::drop);
  near.send();
  pass(1ms);
  EXPECT_EQ(near.link->progress().delivered, before.delivered);
  EXPECT_TRUE(near.link->progress().outstanding);
  net.heal(here, there);
  pass(1s);
  EXPECT_GT(near.link->progress().delivered, before.delivered);
  near.link->abort();
  b.frozen = false;
  pass(1ms);
  EXPECT_EQ(far.closed, close_reason::reset);
}

using a_process = two_processes;

TEST_F(a_process, that_is_frozen_takes_dials_and_frames_up_to_the_depth) {
  b.frozen = true;
  party& dial = a.dial(b);
  EXPECT_EQ(dial.send(100), 32);
  pass(1h);
  EXPECT_FALSE(dial.closed);
  b.frozen = false;
  pass(1ms);
  EXPECT_EQ(b.accepted.at(1).heard, 32U);
}

TEST_F(a_process, that_is_killed_resets_only_where_it_had_something_unread) {
  party& busy = a.dial(b);
  connect();
  b.frozen = true;
  busy.send();
  pass(1ms);
  far.send(2);
  net.kill(there);
  const party& late = a.dial(b);
  pass(1ms);
  EXPECT_EQ(near.heard, 2U);
  EXPECT_EQ(near.closed, close_reason::hung_up);
  EXPECT_EQ(busy.closed, close_reason::reset);
  EXPECT_EQ(late.closed, close_reason::refused);
}

TEST_F(a_process, that_crashes_leaves_proof_everywhere) {
  b.frozen = true;
  near.send();
  const party& unanswered = a.dial(b);
  pass(1ms);
  net.crash(there);
  const party& late = a.dial(b);
  pass(1ms);
  for (const party* each : {&std::as_const(near), &unanswered, &late})
    EXPECT_EQ(each->closed, close_reason::peer_gone);
}

TEST_F(a_process, whose_host_vanishes_says_nothing_until_a_successor_is_there) {
  net.vanish(there);
  near.send();
  party& dial = a.dial(b);
  dial.send();
  pass(10s);
  EXPECT_FALSE(near.closed || dial.closed);
  const process successor{time, net, there, false};
  pass(10s);
  successor.loop->step();
  EXPECT_EQ(near.closed, close_reason::reset);
  EXPECT_EQ(successor.accepted.at(0).heard, 1U);
}

TEST_F(a_process, that_is_starved_keeps_its_connections_and_makes_none) {
  net.starve(there, true);
  EXPECT_EQ(b.carrier->dial(a.carrier->address()).error().code(), errc::out_of_resources);
  a.dial(b).send();
  near.send();
  pass(1s);
  EXPECT_EQ(far.heard, 1U);
  EXPECT_EQ(b.accepted.size(), 1U);
  net.starve(there, false);
  pass(1ms);
  EXPECT_EQ(b.accepted.at(1).heard, 1U);
}

TEST_F(a_process, dies_right_after_the_chosen_frame) {
  net.after_frames({there}, 5, [&] { net.kill(there); });
  near.send(2);
  pass(1ms);
  EXPECT_EQ(far.send(10), 3);
  pass(1ms);
  EXPECT_EQ(near.heard, 3U);
  EXPECT_EQ(near.closed, close_reason::hung_up);
}

/// `party` checks that no frame is doubled, skipped or out of order.
struct stormy_pair : two_processes {
  void TestBody() override {}

  void strike(std::mt19937& luck) {
    const auto kind = static_cast<cut_kind>(luck() % 3);
    const bool forth = luck() % 2 == 0;
    const auto from = forth ? here : there;
    const auto to = forth ? there : here;
    switch (luck() % 12) {
    case 0:
      return net.cut(from, to, kind);
    case 1:
      return net.cut_one_way(from, to, kind);
    case 2:
      return net.flap(from, to, 70ms, 130ms, kind);
    case 3:
      return net.delay(from, to, 100ms, 100ms);
    case 4:
      return net.heal(from, to);
    default:
      (forth ? near : far).send(static_cast<int>(luck() % 16));
    }
  }
};

TEST(random_faults, end_in_a_reset_or_in_all_frames_and_then_the_orderly_close) {
  std::map<std::optional<close_reason>, int> endings;
  for (unsigned seed = 1; seed <= 300; ++seed) {
    std::mt19937 luck{seed};
    stormy_pair both;
    for (int i = 0; i < 12; ++i, both.pass(luck() % 300 * 1ms))
      both.strike(luck);
    both.far.link.reset();
    both.net.heal_all();
    both.pass(1min);
    // A reset may have been lost, and shows once there is something to send.
    both.near.send();
    both.pass(1min);
    ++endings[both.near.closed];
    EXPECT_TRUE(both.near.closed == close_reason::reset ||
                (both.near.closed == close_reason::hung_up && both.near.heard == both.far.sent))
        << "seed " << seed;
  }
  EXPECT_EQ(endings.size(), 2U);
}

struct one_host : two_processes {
  one_host() : two_processes(true) {}
};

TEST_F(one_host, knows_no_faults_of_links_and_proves_a_death) {
  EXPECT_FALSE(a.carrier->may_reset());
  EXPECT_THAT(a.carrier->routes(b.carrier->address(), false), testing::IsEmpty());
  net.cut(here, there, cut_kind::reject);
  net.reset(here, there);
  near.send();
  pass(1ms);
  EXPECT_EQ(far.heard, 1U);
  b.frozen = true;
  near.send();
  pass(1ms);
  net.kill(there);
  pass(1ms);
  EXPECT_EQ(near.closed, close_reason::peer_gone);
  EXPECT_FALSE(a.carrier->dial(b.carrier->address()));
}

} // namespace
} // namespace tutti::detail::sim
