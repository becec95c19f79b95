// Two connection managers whose connections are reset, stalled and cut. The time is virtual.

#include "rails/wires.hpp"
#include "transports/connect/connection_manager.hpp"
#include "transports/rig.hpp"

#include <gmock/gmock.h>

namespace tutti::test {
namespace {

constexpr duration usual_liveness = 8s;

struct linked_end final : connection_manager::client {
  connection_manager::answer answer_to(process_id caller) const override {
    if (peers.state_of(caller) == member_state::died)
      return connection_manager::answer::declared_dead;
    return chan ? connection_manager::answer::not_now : connection_manager::answer::welcome;
  }

  void on_stranger(std::unique_ptr<channel>) override { ADD_FAILURE() << "no stranger calls"; }

  void on_connected(process_id, std::unique_ptr<channel> made) override {
    EXPECT_FALSE(chan);
    chan = std::move(made);
    log.headers.clear();
    log.closed = false;
    chan->deliver_to(&log);
  }

  void on_unreachable(process_id, errc kind, std::string why) override {
    code = kind;
    cause = std::move(why);
  }

  std::optional<close_reason> closed() const {
    return chan && log.closed ? std::optional{chan->why_closed()} : std::nullopt;
  }

  ~linked_end() override {
    chan.reset();
    loop->collect_garbage();
  }

  poller* loop = nullptr;
  directory peers;
  std::unique_ptr<connection_manager> manager;
  std::unique_ptr<channel> chan;
  recorder log;
  std::optional<errc> code;
  std::string cause;
};

struct linked_pair {
  explicit linked_pair(wires links = {.links = {{}}}, std::string_view host_names = "ab")
      : net(std::move(links)) {
    for (const int i : {0, 1}) {
      at[i].loop = loops.emplace_back(poller::make(time).value()).get();
      std::vector<std::unique_ptr<transport>> carriers;
      carriers.push_back(net.open(*at[i].loop, i));
      for (const char name : host_names)
        at[i].peers.add_initial_rank(host_id_of({&name, 1}), {name},
                                     directory::address_record(carriers));
      start(i, {.from = process_at(i)});
    }
  }

  /// Puts a new process in that host's place.
  void start(int host, const greeting& hello) {
    at[host].chan.reset();
    at[host].loop->collect_garbage();
    at[host].manager.reset();
    std::vector<std::unique_ptr<transport>> carriers;
    carriers.push_back(net.open(*at[host].loop, host));
    at[host].manager = connection_manager::make({*at[host].loop,
                                                 at[host].peers,
                                                 {hello, "secret"},
                                                 30s,
                                                 std::move(carriers),
                                                 {8, usual_liveness}},
                                                at[host]);
  }

  void step(duration elapsed = 100us) {
    time.advance(elapsed);
    for (const int i : {0, 1}) {
      if (frozen[i])
        continue;
      at[i].loop->check_events_soon();
      at[i].loop->step();
    }
  }

  void pass(duration span) {
    for (const auto end = time.now() + span; time.now() < end;)
      step(std::min<duration>(span / 20, 5ms));
  }

  [[nodiscard]] bool within(duration limit, function_ref<bool()> done) {
    for (const auto end = time.now() + limit; !done(); step(std::min<duration>(limit / 50, 2ms)))
      if (time.now() >= end)
        return false;
    return true;
  }

  void connect(int from = 0) {
    at[from].manager->connect(process_at(1 - from));
    ASSERT_TRUE(within(10ms, [&] { return at[0].chan && at[1].chan; }));
    pass(5ms);
  }

  /// Returns whether a frame gets across in that time.
  [[nodiscard]] bool delivers(int from, duration limit) {
    const auto before = at[1 - from].log.headers.size();
    bool sent = false;
    return within(limit, [&] {
      sent = sent || at[from].chan->send_short({.kind = 16}, {}) <= send_status::posted;
      return at[1 - from].log.headers.size() > before;
    });
  }

  void declare_dead(int judge) {
    record victim = *at[judge].peers.at(1 - judge);
    victim.state = member_state::died;
    at[judge].peers.enter(victim);
  }

  wire& link() { return net.links[0]; }

  wires net;
  manual_clock time;
  std::vector<std::unique_ptr<poller>> loops;
  std::array<linked_end, 2> at;
  std::array<bool, 2> frozen{};
};

/// Numbered frames of many sizes from one end, with a put before every tenth.
class numbered_stream {
public:
  static constexpr std::size_t count = 60;
  static constexpr std::size_t put_size = 200'000;

  numbered_stream(linked_end& from, linked_end& to) : from_(from), to_(to) {}

  void feed() {
    if (!from_.chan || !to_.chan)
      return;
    if (!std::exchange(exposed_, true))
      to_.chan->expose(region_);
    for (int i = 0; i < 2 && sent_ < count; ++i) {
      if (const auto offset = sent_ / 10 * put_size; sent_ % 10 == 0 && offset == put_) {
        if (from_.chan->put(region_.key, offset, stock().subspan(offset, put_size)) >
            send_status::posted)
          return;
        put_ += put_size;
      }
      const auto payload = payload_of(sent_);
      if (from_.chan->send_packed({.kind = 16, .word = sent_}, payload.size(), copy_of(payload)) >
          send_status::posted)
        return;
      ++sent_;
    }
  }

  bool done() const {
    return to_.log.headers.size() >= count && from_.log.sent == from_.chan->posted();
  }

  void check() const {
    ASSERT_EQ(to_.log.headers.size(), count);
    for (std::size_t i = 0; i < count; ++i) {
      ASSERT_EQ(to_.log.headers[i].word, i);
      ASSERT_TRUE(same(to_.log.payloads[i], payload_of(i)));
    }
    EXPECT_EQ(to_.log.landed, room_.size());
    EXPECT_EQ(std::memcmp(room_.data(), stock().data(), room_.size()), 0);
    EXPECT_FALSE(to_.log.closed);
  }

private:
  static byte_view stock() {
    static const bytes all = pattern(count / 10 * put_size, 1);
    return all;
  }

  static byte_view payload_of(std::size_t number) {
    return stock().subspan(number, number % 7 == 0 ? 16 << 10 : number * number % 900);
  }

  linked_end& from_;
  linked_end& to_;
  bytes room_ = bytes(stock().size());
  exposed_region region_{region_key{1}, room_};
  bool exposed_ = false;
  std::size_t sent_ = 0;
  std::size_t put_ = 0;
};

TEST(a_reset, loses_and_doubles_nothing_at_any_moment_and_whoever_notices_it) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random{seed};
    wires net{.links = std::vector<wire>(seed % 3 == 0 ? 2 : 1), .random = random};
    const bool nat = seed % 4 == 1;
    net.may_call[1] = !nat;
    linked_pair job{std::move(net)};
    job.at[0].manager->connect(process_at(1));
    if (seed % 2 == 0)
      job.at[1].manager->connect(process_at(0));
    std::array both{numbered_stream{job.at[0], job.at[1]}, numbered_stream{job.at[1], job.at[0]}};
    // The first ones fall into the first handshake.
    for (int resets = 0; resets < 25; ++resets) {
      for (auto steps = random() % (resets < 4 ? 4 : 12); steps > 0; --steps) {
        std::ranges::for_each(both, &numbered_stream::feed);
        job.step();
      }
      const auto unaware = random() % (nat ? 2 : 3);
      job.net.lose_connections({unaware != 2, unaware != 1});
      job.pass(resets % 3 == 2 ? 3ms : 0ms);
    }
    ASSERT_TRUE(job.within(10s, [&] {
      if (!job.at[0].chan)
        job.at[0].manager->connect(process_at(1));
      std::ranges::for_each(both, &numbered_stream::feed);
      return both[0].done() && both[1].done();
    }));
    job.pass(50ms);
    std::ranges::for_each(both, &numbered_stream::check);
  }
}

TEST(two_first_calls, give_one_connection_that_stays_however_they_overlap) {
  for (int lag = 0; lag < 40; ++lag) {
    linked_pair job;
    job.at[lag % 2].manager->connect(process_at(1 - lag % 2));
    for (int i = 0; i < lag / 2; ++i)
      job.step(2us);
    if (!job.at[1 - lag % 2].chan)
      job.at[1 - lag % 2].manager->connect(process_at(lag % 2));
    for (int i = 0; i < 200; ++i)
      job.step(2us);
    EXPECT_LE(job.link().calls, 2) << lag;
    EXPECT_EQ(job.link().channels, 2) << lag;
  }
}

TEST(a_reset, that_swallows_the_welcome_is_mended_by_either_end) {
  for (const bool dialer_is_told : {true, false}) {
    linked_pair job;
    job.at[0].manager->connect(process_at(1));
    while (!job.at[1].chan)
      job.step();
    ASSERT_FALSE(job.at[0].chan);
    job.net.lose_connections({dialer_is_told, !dialer_is_told});
    job.net.may_call = {dialer_is_told, !dialer_is_told};
    EXPECT_TRUE(job.delivers(1, 20ms));
    EXPECT_FALSE(job.at[0].code);
  }
}

TEST(a_reset, that_both_ends_notice_is_mended_in_a_few_round_trips_and_leaves_one_connection) {
  linked_pair job;
  job.connect();
  for (int i = 0; i < 100; ++i) {
    job.net.lose_connections({true, true});
    job.step();
    ASSERT_TRUE(job.delivers(i % 2, 3ms));
  }
  job.pass(1s);
  EXPECT_EQ(job.link().channels, 2);
  for (const linked_end& each : job.at)
    EXPECT_EQ(each.loop->next_timer(), time_point::max());
}

TEST(a_reset, and_refusals_between_hosts_prove_nothing) {
  linked_pair job;
  job.connect();
  job.link().now = wire::state::broken;
  job.pass(2 * usual_liveness);
  job.link().now = wire::state::up;
  EXPECT_TRUE(job.delivers(0, 400ms));
}

TEST(a_reset, and_a_refusal_on_one_host_prove_a_death) {
  linked_pair job{{.links = {{}}}, "aa"};
  job.connect();
  job.net.lose_connections({true, true});
  job.net.killed[0] = true;
  EXPECT_TRUE(job.within(2ms, [&] { return job.at[1].closed() == close_reason::peer_gone; }));
}

TEST(a_reset, proves_a_death_if_a_namesake_answers_but_not_if_another_rank_does) {
  for (const auto& [hello, proves] : {std::pair{greeting{.from = process_at(1, 1)}, true},
                                      {greeting{.from = process_at(1), .job = 7}, true},
                                      {greeting{.from = process_at(2)}, false}}) {
    linked_pair job;
    job.connect();
    job.net.lose_connections({true, false});
    job.start(1, hello);
    EXPECT_EQ(job.within(1s, [&] { return job.at[0].closed() == close_reason::peer_gone; }),
              proves);
  }
}

TEST(a_stall, is_over_soon_after_the_cut_although_the_old_connections_stay_dead) {
  for (const duration cut : {700ms, 1930ms, 7400ms}) {
    linked_pair job;
    job.connect();
    job.net.may_call[1] = false;
    job.link().now = wire::state::silent;
    ASSERT_FALSE(job.delivers(0, cut));
    EXPECT_LE(job.link().channels, 8);
    job.net.lose_connections({false, false});
    job.link().now = wire::state::up;
    EXPECT_TRUE(job.within(250ms, [&] { return job.at[1].log.headers.size() == 1; }));
  }
}

TEST(a_stall, of_the_first_call_is_met_with_new_ones) {
  linked_pair job;
  job.link().now = wire::state::silent;
  job.at[0].manager->connect(process_at(1));
  job.pass(5s);
  job.net.lose_connections({false, false});
  job.link().now = wire::state::up;
  EXPECT_TRUE(job.within(250ms, [&] { return job.at[0].chan != nullptr; }));
}

TEST(a_stall, of_a_frozen_peer_brings_few_calls_and_keeps_the_connection) {
  linked_pair job;
  job.connect();
  const int calls = job.link().calls;
  job.frozen[1] = true;
  ASSERT_FALSE(job.delivers(0, 20s));
  const int after_20s = job.link().calls;
  EXPECT_LE(after_20s - calls, 30);
  job.pass(20s);
  EXPECT_LE(job.link().calls - after_20s, 4);
  job.frozen[1] = false;
  job.pass(1s);
  EXPECT_EQ(job.at[1].log.headers.size(), 1);
  EXPECT_EQ(job.link().channels, 2);
}

TEST(a_stall, is_not_seen_in_a_link_that_takes_seconds_for_one_put) {
  linked_pair job;
  job.connect();
  job.link().speed = 1e5;
  const int calls = job.link().calls;
  const bytes data = pattern(300'000, 1);
  bytes room(data.size());
  const exposed_region region{region_key{1}, room};
  job.at[1].chan->expose(region);
  ASSERT_EQ(job.at[0].chan->put(region.key, 0, data), send_status::posted);
  EXPECT_TRUE(job.within(4s, [&] { return job.at[1].log.landed == data.size(); }));
  EXPECT_EQ(job.link().calls, calls);
}

TEST(a_closing, delivers_what_was_sent_and_is_proof_although_it_meets_a_reset) {
  for (int steps = 0; steps < 4; ++steps) {
    linked_pair job;
    job.connect();
    job.net.may_call[1] = false;
    ASSERT_LE(job.at[0].chan->send_short({.kind = 16}, {}), send_status::posted);
    job.at[0].chan.reset();
    for (int i = 0; i < steps; ++i)
      job.step(5us);
    job.net.lose_connections({true, true});
    ASSERT_TRUE(job.within(10ms, [&] { return !job.at[0].manager->lingering(); }));
    EXPECT_EQ(job.at[1].closed(), close_reason::peer_gone);
    EXPECT_EQ(job.at[1].log.headers.size(), 1);
  }
}

TEST(a_closing, that_a_cut_has_hidden_is_found_out_by_the_next_frame_or_the_next_channel) {
  for (const bool by_frame : {true, false}) {
    linked_pair job;
    job.connect();
    job.link().now = wire::state::silent;
    job.at[0].chan.reset();
    ASSERT_TRUE(job.within(usual_liveness / 7, [&] { return !job.at[0].manager->lingering(); }));
    job.net.lose_connections({false, false});
    job.link().now = wire::state::up;
    if (by_frame)
      job.at[1].chan->send_short({.kind = 16}, {});
    else
      job.at[0].manager->connect(process_at(1));
    EXPECT_TRUE(job.within(1s, [&] { return job.at[1].closed() == close_reason::peer_gone; }));
  }
}

TEST(a_closing, for_a_peer_that_was_declared_dead_tells_it_so) {
  linked_pair job;
  job.connect();
  job.declare_dead(0);
  job.at[0].chan.reset();
  EXPECT_TRUE(job.within(5ms, [&] { return job.at[1].closed().has_value(); }));
  EXPECT_EQ(job.at[1].closed(), close_reason::dismissed);
}

TEST(a_watch, proves_a_kill_that_has_reset_the_busy_connection) {
  linked_pair job;
  job.connect();
  job.net.lose_connections({true, true});
  job.at[0].manager->watch(std::array{process_at(1)});
  job.pass(5ms);
  job.net.killed[1] = true;
  EXPECT_TRUE(job.within(2ms, [&] { return job.at[0].code == errc::peer_died; }));
}

TEST(a_watch, outlives_resets_and_takes_no_quiesce_or_stop_for_a_death) {
  linked_pair job;
  for (const int i : {0, 1})
    job.at[i].manager->watch(std::array{process_at(1 - i)});
  job.pass(5ms);
  job.net.lose_connections({true, true});
  job.pass(5ms);
  EXPECT_EQ(job.link().channels, 4);
  job.at[1].manager->suspend();
  job.pass(1s);
  EXPECT_EQ(job.link().channels, 0);
  ASSERT_OK(job.at[1].manager->resume());
  job.pass(1s);
  EXPECT_EQ(job.link().channels, 4);
  job.at[1].manager.reset();
  job.net.listening[1] = false;
  job.pass(1s);
  EXPECT_FALSE(job.at[0].code || job.at[1].code);
}

TEST(a_shortage, is_waited_out_when_dialing_and_when_dialing_again) {
  linked_pair job;
  job.net.may_call[1] = false;
  job.net.starved[0] = true;
  job.at[0].manager->connect(process_at(1));
  job.pass(2s);
  EXPECT_TRUE(job.at[0].manager->starved_for(process_at(1)));
  job.net.starved[0] = false;
  ASSERT_TRUE(job.within(100ms, [&] { return job.at[0].chan != nullptr; }));
  job.net.starved[0] = true;
  job.net.lose_connections({true, true});
  job.pass(2s);
  EXPECT_TRUE(job.at[0].manager->starved_for(process_at(1)));
  job.net.starved[0] = false;
  EXPECT_TRUE(job.delivers(0, 100ms));
  EXPECT_FALSE(job.at[0].manager->starved_for(process_at(1)));
  EXPECT_FALSE(job.at[0].code);
}

TEST(a_shortage, that_lasts_is_named_as_our_own) {
  linked_pair job;
  job.net.starved[0] = true;
  job.at[0].manager->connect(process_at(1));
  job.pass(31s);
  EXPECT_EQ(job.at[0].code, errc::out_of_resources);
  EXPECT_THAT(job.at[0].cause, testing::HasSubstr("descriptor"));
}

} // namespace
} // namespace tutti::test
