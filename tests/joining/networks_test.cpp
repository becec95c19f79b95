// Hosts whose addresses are mostly useless, or that do not know the one that works.

#include "joining/loopback_job.hpp"

namespace tutti::test {
namespace {

struct awkward_hosts : testing::Test {
  void SetUp() override {
    if (run({"unshare", "-rnmpf", "--mount-proc", "ip", "link", "add", "trial", "type", "veth"})
            .status != 0)
      GTEST_SKIP() << "this user may not make namespaces";
  }

  /// Runs `script` beside the hosts of `networks.sh`, and ends what it leaves running. In it,
  /// `on HOST ROLE [VARIABLE=VALUE...]` runs a member.
  static outcome among(const char* kind, const std::string& script, choices variables) {
    const std::string on = R"(on() { host=$1 role=$2; shift 2
                                     ip netns exec "h$host" env "$@" "$0" "$role"; }; )";
    const std::string hosts = TUTTI_SOURCE_DIR "/tests/joining/networks.sh";
    variables.insert({{"TUTTI_SECRET", the_secret}, {"TUTTI_START_TIMEOUT", "20s"}});
    return run({"unshare", "-rnmpf", "--mount-proc", "--kill-child", hosts, kind, "sh", "-c",
                on + script, TUTTI_MEMBER, tutti_command},
               {.environment = std::move(variables)});
  }

  static void expect_three_ranks(const outcome& job) {
    for (const char* line : {"rank 0.0 sum 3", "rank 1.0 sum 3", "rank 2.0 sum 3"})
      EXPECT_THAT(job.out, HasSubstr(line)) << job.err;
  }
};

struct hosts_behind_nat : awkward_hosts {
  void SetUp() override {
    awkward_hosts::SetUp();
    const char* trial = "PATH=$PATH:/usr/sbin nft 'add table ip nat; add chain ip nat trial { type "
                        "nat hook postrouting priority 0; }'";
    if (run({"unshare", "-rn", "sh", "-c", trial}).status != 0)
      GTEST_SKIP() << "nftables cannot translate addresses here";
  }
};

// A launcher gives no hint of the address that works. Tried 250 ms apart, it would come too late.
TEST_F(awkward_hosts, find_the_one_interface_of_sixty_one_that_works) {
  expect_three_ranks(
      among("crowded", R"("$1" run -n 3 sh -c 'exec ip netns exec "h$TUTTI_RANK" "$0" sum' "$0")",
            {{"TUTTI_CONNECT_TIMEOUT", "10s"}}));
}

TEST_F(hosts_behind_nat, reach_each_other_where_they_were_seen) {
  expect_three_ranks(among("nat", "for i in 0 1 2; do on $i sum TUTTI_RANK=$i & done; wait",
                           {{"PUBLISHED", "7000"},
                            {"TUTTI_PORTS", "7000"},
                            {"TUTTI_SIZE", "3"},
                            {"TUTTI_ADDRESS", "10.88.0.1:7000"}}));
}

TEST_F(hosts_behind_nat, reach_those_that_join_later) {
  const auto job =
      among("nat", R"(on 0 serve TUTTI_RANK=0 TUTTI_ADDRESS=0.0.0.0:7000 &
                                   mkfifo /run/news
                                   on 1 serve TUTTI_RANK=any >/run/news &
                                   read -r _ </run/news
                                   on 2 greet TUTTI_RANK=any)",
            {{"PUBLISHED", "7000"}, {"TUTTI_PORTS", "7000"}, {"TUTTI_ADDRESS", "10.88.0.1:7000"}});
  EXPECT_THAT(job.out, HasSubstr("rank 2.0 has greeted 2")) << job.err;
}

TEST_F(hosts_behind_nat, advertise_a_port_that_has_another_number_outside) {
  expect_three_ranks(among("nat", R"(on 0 sum TUTTI_RANK=0 TUTTI_ADDRESS=0.0.0.0:7000 &
                                     for i in 1 2; do
                                       on $i sum TUTTI_RANK=$i TUTTI_ADVERTISE=10.88.0.$((i + 1)):8000 &
                                     done; wait)",
                           {{"PUBLISHED", "8000"},
                            {"TUTTI_PORTS", "7000"},
                            {"TUTTI_SIZE", "3"},
                            {"TUTTI_ADDRESS", "10.88.0.1:8000"}}));
}

TEST_F(awkward_hosts, with_a_newline_and_an_escape_in_their_name_start_and_are_named_plainly) {
  const auto job = run(
      {"unshare", "-ru", "python3", "-c",
       R"(import os, socket, sys; socket.sethostname("a\nb\x1b[2J"); os.execv(sys.argv[1], sys.argv[1:]))",
       tutti_command, "run", "-n", "2", TUTTI_MEMBER, "miss-the-other"});
  if (job.status == 127)
    GTEST_SKIP() << "there is no python3 to set such a name";
  EXPECT_THAT(job.out, HasSubstr(R"(rank 1 (host a\nb\x1b[2J))")) << job.err;
}

} // namespace
} // namespace tutti::test
