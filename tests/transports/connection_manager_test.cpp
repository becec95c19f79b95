#include "support/lowered_limit.hpp"
#include "transports/connect/connection_manager.hpp"
#include "transports/join/join_messages.hpp"
#include "transports/rig.hpp"

#include <gmock/gmock.h>

#include <fcntl.h>
#include <sys/resource.h>

namespace tutti::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

struct member final : connection_manager::client {
  connection_manager::answer answer_to(process_id) const override {
    return answered() ? connection_manager::answer::not_now : connection_manager::answer::welcome;
  }

  void on_stranger(std::unique_ptr<channel>) override { ADD_FAILURE() << "no stranger calls"; }

  void on_connected(process_id, std::unique_ptr<channel> made) override {
    EXPECT_FALSE(answered());
    chan = std::move(made);
    chan->deliver_to(&log);
  }

  void on_unreachable(process_id, errc kind, std::string why) override {
    EXPECT_FALSE(answered());
    code = kind;
    cause = std::move(why);
  }

  void on_fallback(std::string text) override { warnings.push_back(std::move(text)); }

  bool answered() const { return chan || code; }

  // The poller's garbage and our channel go before the transports, which the connection manager
  // owns.
  ~member() override {
    chan.reset();
    loop->collect_garbage();
  }

  poller* loop = nullptr;
  credentials self;
  std::vector<std::unique_ptr<transport>> carriers;
  std::string address_record;
  std::unique_ptr<connection_manager> manager;
  std::unique_ptr<channel> chan;
  recorder log;
  std::optional<errc> code;
  std::string cause;
  std::vector<std::string> warnings;
};

/// A job of three, whose members a test may alter before it calls `open`.
struct trio {
  explicit trio(const std::vector<std::string>& names, std::uint64_t seed = 1) : world(seed) {
    for (int i = 0; i < 3; ++i) {
      at[i].loop = &world.add_poller();
      at[i].self = {{.from = process_at(i)}, "secret"};
      for (const auto& name : names)
        at[i].carriers.push_back(world.open(name, *at[i].loop, i));
      at[i].address_record = directory::address_record(at[i].carriers);
    }
  }

  void open() {
    for (const member& each : at)
      peers.add_initial_rank({}, "here", each.address_record);
    for (member& each : at)
      each.manager = connection_manager::make(
          {*each.loop, peers, each.self, std::chrono::hours{1}, std::move(each.carriers)}, each);
  }

  /// Rank 0 dials rank 1.
  member& call() {
    open();
    at[0].manager->connect(process_id{1});
    EXPECT_TRUE(world.step_until([&] { return at[0].answered(); }));
    return at[0];
  }

  rig world;
  directory peers;
  std::array<member, 3> at;
};

struct connecting : testing::TestWithParam<std::string> {};

TEST_P(connecting, both_sides_at_once_gives_one_connection_that_loses_nothing) {
  for (int seed = 0; seed < 24; ++seed) {
    trio job{{GetParam()}, static_cast<std::uint64_t>(seed)};
    job.open();
    const int first = seed % 2;
    job.at[first].manager->connect(static_cast<process_id>(1 - first));
    for (int lag = 0; lag < seed / 2; ++lag)
      job.world.step();
    if (!job.at[1 - first].answered())
      job.at[1 - first].manager->connect(static_cast<process_id>(first));
    // Each sends as soon as it is connected, so frames follow right behind the welcome.
    std::array<std::uint64_t, 2> sent{};
    ASSERT_TRUE(job.world.step_until([&] {
      for (int i : {0, 1})
        if (job.at[i].chan && sent[i] < 20 &&
            job.at[i].chan->send_short({.tag = sent[i]}, {}) <= send_status::posted)
          ++sent[i];
      return job.at[0].log.headers.size() == 20 && job.at[1].log.headers.size() == 20;
    })) << "seed "
        << seed;
    for (int i : {0, 1}) {
      EXPECT_FALSE(job.at[i].log.closed);
      for (std::uint64_t k = 0; k < 20; ++k)
        EXPECT_EQ(job.at[i].log.headers[k].tag, k);
    }
  }
}

TEST_P(connecting, needs_the_secret) {
  trio job{{GetParam()}};
  job.at[1].self.secret = "another";
  EXPECT_THAT(job.call().cause, HasSubstr("does not know this job's secret"));
  EXPECT_FALSE(job.at[1].answered());
}

TEST_P(connecting, needs_the_right_rank) {
  trio job{{GetParam()}};
  job.at[1].address_record = job.at[2].address_record;
  EXPECT_THAT(job.call().cause, HasSubstr("rank 2 answered"));
  EXPECT_FALSE(job.at[2].answered());
}

TEST_P(connecting, names_a_protocol_setting_that_differs) {
  trio job{{GetParam()}};
  job.at[1].self.hello.slab_count = 3;
  EXPECT_THAT(job.call().cause, HasSubstr("slab_count is 0 here and 3 there"));
  EXPECT_EQ(job.at[0].code, errc::incompatible);
}

/// Rank 2 speaks to rank 1 by hand. Returns what it hears before rank 1 hangs up.
std::vector<frame_header> impostor(const std::string& name, std::uint64_t version) {
  trio job{{name}};
  transport& carrier = *job.at[2].carriers.front();
  const auto route = carrier.routes(job.at[1].carriers.front()->address(), true).at(0);
  job.open();
  const auto chan = carrier.dial(route).value();
  recorder log;
  chan->deliver_to(&log);
  const auto hello = with_nonce({.from = process_id{2}, .to = process_id{1}});
  chan->send_packed({.kind = 1, .tag = protocol_magic, .word = version}, sizeof hello,
                    copy_of(bytes_of(hello)));
  chan->send_short({.kind = 3, .tag = protocol_magic, .word = version}, bytes_of(proof{}));
  EXPECT_TRUE(job.world.step_until([&] { return log.closed; }));
  EXPECT_FALSE(job.at[1].answered());
  return log.headers;
}

TEST_P(connecting, a_caller_with_a_false_proof_is_hung_up_on) {
  EXPECT_EQ(impostor(GetParam(), protocol_version).size(), 1U);
}

TEST_P(connecting, a_caller_of_another_version_is_told_ours) {
  const auto heard = impostor(GetParam(), protocol_version + 1);
  ASSERT_EQ(heard.size(), 1U);
  EXPECT_EQ(heard[0].word, protocol_version);
}

/// Callers of rank 1 that dial from rank 2, and have proved nothing.
struct crowd {
  crowd(const std::string& name, std::size_t count) : job({name}), logs(count) {
    transport& carrier = *job.at[2].carriers.front();
    const auto route = carrier.routes(job.at[1].carriers.front()->address(), true).at(0);
    job.open();
    for (recorder& each : logs) {
      channels.emplace_back(carrier.dial(route).value())->deliver_to(&each);
      job.world.step();
    }
  }

  std::size_t waiting() const { return std::ranges::count(logs, false, &recorder::closed); }

  trio job;
  std::deque<recorder> logs;
  std::vector<std::unique_ptr<channel>> channels;
};

TEST_P(connecting, unproven_callers_are_limited_in_number_and_time_and_keep_no_peer_out) {
  crowd callers{GetParam(), 100};
  rig& world = callers.job.world;
  EXPECT_TRUE(
      world.step_until([&] { return callers.waiting() == connection_manager::spare_callers + 3; }));
  callers.job.at[0].manager->connect(process_id{1});
  EXPECT_TRUE(world.step_until([&] { return callers.job.at[0].chan != nullptr; }));
  world.step(std::chrono::hours{1});
  EXPECT_TRUE(world.step_until([&] { return callers.waiting() == 0; }));
}

TEST_P(connecting, a_caller_that_skips_the_handshake_is_hung_up_on_and_reaches_nobody) {
  crowd callers{GetParam(), 1};
  const auto asked = join_protocol::encode(join_protocol::join_request{});
  callers.channels[0]->send_packed({.kind = join_protocol::frame_kind, .word = asked.size()},
                                   asked.size(), copy_of(std::as_bytes(std::span{asked})));
  EXPECT_TRUE(callers.job.world.step_until([&] { return callers.waiting() == 0; }));
  EXPECT_TRUE(callers.logs[0].headers.empty());
  EXPECT_FALSE(callers.job.at[1].answered());
}

INSTANTIATE_TEST_SUITE_P(, connecting, testing::ValuesIn(fabric_or({"shm", "tcp", "sim"})),
                         [](const auto& each) { return each.param; });

TEST(choosing, takes_the_quickest_transport) {
  trio job{{"tcp", "shm"}};
  EXPECT_EQ(job.call().chan->limits().transport, "shm");
  EXPECT_TRUE(job.at[0].warnings.empty());
}

TEST(choosing, goes_on_to_the_next_if_that_does_not_really_reach_the_peer) {
  trio job{{"tcp", "shm"}};
  job.at[1].carriers.pop_back();
  EXPECT_EQ(job.call().chan->limits().transport, "tcp");
  EXPECT_THAT(job.at[0].warnings,
              testing::ElementsAre(AllOf(HasSubstr("over tcp"), HasSubstr("shm @tutti-"))));
}

TEST(choosing, a_failure_lists_what_was_tried) {
  trio job{{"tcp", "shm"}};
  job.at[1].carriers.clear();
  EXPECT_THAT(job.call().cause, AllOf(HasSubstr("shm @tutti-"), HasSubstr("tcp 127.0.0.1:"),
                                      HasSubstr("Connection refused")));
  EXPECT_EQ(job.at[0].code, errc::peer_died);
}

TEST(choosing, a_silent_peer_is_given_up_on) {
  trio job{{"sim"}};
  job.world.network().cut(process_id{0}, process_id{1});
  job.open();
  job.at[0].manager->connect(process_id{1});
  job.world.step(std::chrono::minutes{59});
  EXPECT_FALSE(job.at[0].answered());
  job.world.step(std::chrono::minutes{1});
  EXPECT_THAT(job.at[0].cause, HasSubstr("no answer"));
}

// -- Shortages -----------------------------------------------------------------------------------

std::vector<unique_fd> all_free_descriptors() {
  std::vector<unique_fd> taken;
  while (unique_fd one{::open("/dev/null", O_RDONLY | O_CLOEXEC)})
    taken.push_back(std::move(one));
  return taken;
}

// The sanitizers need descriptors to check an object's type.
TEST(a_lack_of_descriptors, at_any_step_of_either_end_is_waited_out_on_the_quickest_transport) {
  SKIP_UNDER_SANITIZERS();
  for (const auto& names : {std::vector<std::string>{"shm", "tcp"}, {"tcp"}}) {
    for (std::size_t left = 0; left < 3; ++left) {
      trio job{names};
      job.open();
      const lowered_limit few{RLIMIT_NOFILE, 128};
      auto taken = all_free_descriptors();
      taken.resize(taken.size() - left);
      job.at[0].manager->connect(process_id{1});
      for (int i = 0; i < 500; ++i)
        job.world.step(std::chrono::milliseconds{20});
      EXPECT_TRUE(left != 0 || job.at[0].manager->starved_for(process_id{1}));
      taken.clear();
      ASSERT_TRUE(job.world.step_until([&] {
        job.world.step(std::chrono::milliseconds{1});
        return job.at[0].answered();
      }));
      ASSERT_TRUE(job.at[0].chan) << job.at[0].cause;
      EXPECT_EQ(job.at[0].chan->limits().transport, names.front());
    }
  }
}

TEST(a_limit_on_file_sizes, raises_no_signal_and_is_named_in_the_end) {
  trio job{{"shm", "tcp"}};
  job.open();
  {
    const lowered_limit small{RLIMIT_FSIZE, 4096};
    job.at[0].manager->connect(process_id{1});
    job.world.step(std::chrono::minutes{59});
    job.world.step(std::chrono::minutes{1});
  }
  EXPECT_EQ(job.at[0].code, errc::out_of_resources);
  EXPECT_THAT(job.at[0].cause, HasSubstr("size"));
}

} // namespace
} // namespace tutti::test
