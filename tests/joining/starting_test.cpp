// Starts with no launcher.

#include "joining/loopback_job.hpp"

namespace tutti::test {
namespace {

void expect_sum_of_ranks(const std::vector<node>& all) {
  std::vector<request<std::vector<int>>> sums;
  for (const node& each : all)
    sums.push_back(communicator::world(each).allreduce(std::vector{each.rank().value()}, sum));
  const int size = static_cast<int>(all.size());
  for (auto& each : sums)
    EXPECT_EQ(each.wait().value().front(), size * (size - 1) / 2);
}

TEST(starting, works_in_any_order) {
  std::array order{0, 1, 2};
  do {
    const loopback_job place{3};
    std::array<std::future<result<node>>, 3> pending;
    for (const int rank : order) {
      pending[rank] = place.start_aside(rank);
      if (rank != order.back()) {
        EXPECT_EQ(pending[rank].wait_for(20ms), std::future_status::timeout);
      }
    }
    std::vector<node> all;
    for (auto& each : pending)
      all.push_back(each.get().value());
    expect_sum_of_ranks(all);
  } while (std::ranges::next_permutation(order).found);
}

TEST(starting, works_by_name_and_without_a_thread_of_ours) {
  const loopback_job place{2};
  const choices by_name{{"address", "localhost:" + place.port()}, {"background_progress", "off"}};
  child_process first{{TUTTI_MEMBER, "sum"}, place.variables(0, by_name)};
  EXPECT_EQ(run({TUTTI_MEMBER, "sum"}, place.variables(1, by_name)).out, "rank 1.0 sum 1\n");
  EXPECT_EQ(first.wait().status, 0);
}

// Ring neighbours dial each other as they start.
TEST(starting, ranks_that_dial_each_other_at_once_lose_and_reorder_nothing) {
  for (int round = 0; round < 8; ++round) {
    const loopback_job place{2, {{"transports", round % 2 == 0 ? "tcp" : "shm,tcp"}}};
    const auto talk = [&](int own) {
      const auto self = place.start(own).value();
      const auto world = communicator::world(self);
      std::vector<request<std::vector<int>>> sends;
      for (int i = 0; i < 50; ++i)
        sends.push_back(world.send(1 - own, label, std::vector{i}));
      for (int i = 0; i < 50; ++i)
        EXPECT_EQ(world.receive(1 - own, label, std::vector{-1}).wait().value().data[0], i);
      EXPECT_OK(wait_all(sends));
    };
    const std::jthread other{talk, 1};
    talk(0);
  }
}

TEST(starting, takes_the_variables_of_torch_only_on_request) {
  const loopback_job place{2};
  child_options options{.environment = {{"MASTER_ADDR", "127.0.0.1"},
                                        {"MASTER_PORT", place.port()},
                                        {"RANK", "1"},
                                        {"WORLD_SIZE", "2"},
                                        {"TUTTI_SECRET", the_secret}}};
  EXPECT_THAT(run({TUTTI_MEMBER, "sum"}, options).out, HasSubstr("set TUTTI_TORCH_VARIABLES"));
  options.environment["TUTTI_TORCH_VARIABLES"] = "true";
  child_process first{{TUTTI_MEMBER, "sum"}, place.variables(0)};
  EXPECT_EQ(run({TUTTI_MEMBER, "sum"}, options).out, "rank 1.0 sum 1\n");
}

TEST(starting, that_times_out_names_the_missing_ranks_on_each_rank) {
  const loopback_job place{6};
  auto patient = place.start_aside(2);
  const auto missing = "ranks 1, 3-5 did not arrive within start_timeout";
  EXPECT_FAILS(place.start(0, {{"start_timeout", "1s"}}), errc::start_failed, missing);
  EXPECT_FAILS(patient.get(), errc::start_failed, missing);
}

TEST(starting, that_times_out_before_rank_0_does_names_them_too) {
  const loopback_job place{3};
  const child_process first{{TUTTI_MEMBER, "sum"}, place.variables(0)};
  ASSERT_TRUE(eventually([&] { return bool{place.call()}; }));
  const auto late = place.start(2, {{"start_timeout", "500ms"}});
  EXPECT_FAILS(late, errc::start_failed, "rank 1 did not arrive");
  EXPECT_EQ(late.error().peer(), rank{1});
}

TEST(starting, without_rank_0_names_it_and_the_addresses_tried) {
  const loopback_job place{2};
  const auto alone = place.start(1, {{"start_timeout", "200ms"}});
  EXPECT_FAILS(alone, errc::start_failed, "rank 0 did not arrive");
  EXPECT_FAILS(alone, errc::start_failed, "tcp " + place.address() + ": ");
}

TEST(starting, refuses_a_process_that_does_not_fit_and_goes_on) {
  const loopback_job place{2};
  auto first = place.start_aside(0);
  EXPECT_FAILS(place.start(1, {{"size", "3"}}), errc::incompatible,
               "the job has size=2, but rank 1 has size=3");
  EXPECT_FAILS(place.start(1, {{"bank_count", "5"}}), errc::incompatible, "bank_count=5");
  EXPECT_FAILS(place.start(2), errc::invalid_setting, "there is no rank 2 in a job of size 2");
  EXPECT_FAILS(place.start(0), errc::invalid_setting, "two processes have rank 0");
  EXPECT_FAILS(place.start(1, {{"secret", "another-job's-secret"}}), errc::incompatible,
               "does not know this job's secret");
  const auto second = place.start(1).value();
  EXPECT_TRUE(talks_to(second, first.get().value()));
}

TEST(starting, works_with_tls_and_names_a_secret_or_a_setting_that_differs) {
  const loopback_job place{2, {{"tls", "true"}, {"transports", "tcp"}}};
  auto pending = place.start_aside(0);
  EXPECT_FAILS(place.start(1, {{"secret", "another-job's-secret"}}), errc::incompatible, "secret");
  EXPECT_FAILS(place.start(1, {{"tls", "false"}}), errc::incompatible, "the setting tls");
  const auto second = place.start(1).value();
  EXPECT_TRUE(talks_to(second, pending.get().value()));
  EXPECT_TRUE(talks_to(place.start(0).value(), second));
}

TEST(starting, explains_settings_that_describe_no_job) {
  const loopback_job place{2};
  EXPECT_FAILS(place.start(0, {{"secret", ""}}), errc::invalid_setting, "needs secret");
  EXPECT_FAILS(place.start(0, {{"transports", "shm"}}), errc::invalid_setting, "needs tcp");
  EXPECT_FAILS(place.start(0, {{"address", "127.0.0.1:0"}}), errc::invalid_setting, "may be 0");
  EXPECT_FAILS(place.start(-1, {{"address", ""}}), errc::invalid_setting, "there is no address");
  for (const char* wrong : {"host", "host:", ":1", "host:65536", "::1:80", "a:1,", "a b:1"})
    EXPECT_FAILS(settings{}.set("address", wrong), errc::invalid_setting, "is not HOST:PORT");
}

TEST(starting, rank_0_says_that_its_port_is_taken) {
  const loopback_job place{1};
  const auto other = place.start(0, {{"secret", "another-job's-secret"}}).value();
  EXPECT_FAILS(place.start(0), errc::start_failed, "already in use");
}

/// Runs `script` beside the hosts of `hosts.sh`. In it, `member RANK ADDRESS` starts a rank on the
/// host of that number, where the host's own name resolves to 127.0.1.1.
outcome on_hosts(const char* family, const std::string& script, const char* timeout = "30s") {
  const std::string member =
      R"(member() { TUTTI_RANK=$1 TUTTI_ADDRESS=$2 ip netns exec h$1 "$0" sum; }; )";
  const std::string hosts = TUTTI_SOURCE_DIR "/tests/system/hosts.sh";
  return run(
      {"unshare", "-rnm", hosts, family, "sh", "-c", member + script + "; wait", TUTTI_MEMBER},
      {.environment = {
           {"TUTTI_SIZE", "3"}, {"TUTTI_SECRET", the_secret}, {"TUTTI_START_TIMEOUT", timeout}}});
}

struct starting_on_hosts : testing::Test {
  void SetUp() override {
    if (run({"unshare", "-rnm", "ip", "link", "add", "trial", "type", "bridge"}).status != 0)
      GTEST_SKIP() << "this user may not make namespaces";
  }
};

TEST_F(starting_on_hosts, gets_past_decoy_addresses_and_a_host_name_that_means_loopback) {
  for (const auto& [family, home] : {std::pair{"4", "10.77.0.1"}, {"6", "[fd77::1]"}}) {
    const auto job = on_hosts(family, std::string{"member 0 $(uname -n):7000 & home='"} + home +
                                          R"(:7000'; member 1 "$home" & member 2 "$home")");
    EXPECT_THAT(lines_of(job.out),
                testing::UnorderedElementsAre("rank 0.0 sum 3", "rank 1.0 sum 3", "rank 2.0 sum 3"))
        << job.err;
  }
}

TEST_F(starting_on_hosts, does_not_take_itself_for_rank_0_and_lists_what_it_tried) {
  const auto job =
      on_hosts("none", "TUTTI_PORTS=7000 member 1 172.17.0.1:7000,10.77.0.1:7000", "300ms");
  EXPECT_THAT(job.out, HasSubstr("tcp 172.17.0.1:7000: that is this process"));
  EXPECT_THAT(job.out, HasSubstr("tcp 10.77.0.1:7000: "));
}

TEST_F(starting_on_hosts, leaves_rank_0_its_port_in_a_shared_range) {
  const auto job = on_hosts("4", R"sh(export TUTTI_PORTS=7000-7002 TUTTI_ADDRESS=127.0.0.1:7000
    for rank in 1 2; do
      TUTTI_RANK=$rank ip netns exec h0 "$0" sum &
      for try in $(seq 1000); do
        [ "$(ip netns exec h0 ss -Hltn | grep -o :700. | sort | head -n 1)" = :7001 ] &&
          ip netns exec h0 ss -Hltn | grep -q :700$rank && break
        sleep 0.01
      done
    done
    member 0 $TUTTI_ADDRESS)sh");
  EXPECT_THAT(job.out, HasSubstr("rank 0.0 sum 3")) << job.err;
}

} // namespace
} // namespace tutti::test
