#include "runtime/base/byte_io.hpp"
#include "runtime/base/os.hpp"
#include "runtime/bootstrap/bootstrap.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"
#include "support/child_process.hpp"

#include <gmock/gmock.h>

#include <fcntl.h>
#include <sys/socket.h>

using namespace tutti;
using namespace tutti::detail;
using namespace tutti::test;
using namespace testing;

namespace {

/// Runs `script` as each rank. In it, `$0 STARTS EXCHANGES RECORD_BYTES TIMEOUT_MS` bootstraps.
outcome run_ranks(int size, const std::string& script) {
  return run({tutti_command, "run", "-n", std::to_string(size), "sh", "-c", script,
              TUTTI_EXCHANGING_RANK});
}

void expect_one_secret(const outcome& job, int lines) {
  ASSERT_EQ(job.status, 0) << job.out << job.err;
  const auto secrets = lines_of(job.out);
  ASSERT_THAT(secrets, SizeIs(lines));
  EXPECT_THAT(secrets, Each(AllOf(SizeIs(64), secrets.front())));
}

struct socket_pair {
  explicit socket_pair(int type = SOCK_SEQPACKET) {
    int ends[2] = {-1, -1};
    ::socketpair(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends);
    launcher = unique_fd{ends[0]};
    rank = unique_fd{ends[1]};
  }

  void send(const std::string& bytes) const {
    ASSERT_EQ(::send(launcher.get(), bytes.data(), bytes.size(), 0), std::ssize(bytes));
  }

  void greet(const launcher_protocol::greeting& hello = {.rank = 0, .size = 2}) const {
    byte_writer<std::string> packet;
    packet.plain(hello);
    send(packet.bytes);
  }

  auto bootstrap() const { return make_bootstrap({.size = 2, .launcher_fd = rank.get()}); }

  unique_fd launcher;
  unique_fd rank;
};

template <class T>
std::string failure_of(const result<T>& what) {
  return what ? "no failure" : what.error().message();
}

} // namespace

TEST(bootstrap, alone_is_a_job_of_one_with_a_fresh_secret) {
  const auto job = make_bootstrap({}).value();
  EXPECT_EQ(job->rank(), 0);
  EXPECT_EQ(job->size(), 1);
  EXPECT_THAT(job->exchange("record").value(), ElementsAre("record"));
  EXPECT_THAT(job->secret(), AllOf(SizeIs(32), Ne(make_bootstrap({}).value()->secret())));
}

TEST(bootstrap, refuses_settings_that_describe_no_job) {
  EXPECT_THAT(failure_of(make_bootstrap({.rank = 2, .size = 2})), HasSubstr("no rank 2"));
  EXPECT_THAT(failure_of(make_bootstrap({.size = 3})), HasSubstr("tutti run -n 3"));
  const socket_pair ends;
  ends.greet({.rank = 1, .size = 4});
  EXPECT_THAT(failure_of(ends.bootstrap()), HasSubstr("as rank 1 of 4"));
}

TEST(bootstrap, leaves_a_descriptor_alone_that_is_not_the_launchers) {
  const unique_fd file{::open("/dev/null", O_RDWR)};
  for (const int fd : {file.get(), 1 << 20})
    EXPECT_THAT(failure_of(make_bootstrap({.size = 2, .launcher_fd = fd})),
                HasSubstr("is not a socket of `tutti run`"));

  for (const int type : {SOCK_STREAM, SOCK_SEQPACKET}) {
    const socket_pair ends{type};
    ends.send(std::string(100, 'x'));
    EXPECT_THAT(failure_of(ends.bootstrap()), HasSubstr("is not a socket of `tutti run`"));
    char buffer[200];
    EXPECT_EQ(::recv(ends.launcher.get(), buffer, sizeof buffer, 0), -1);
    EXPECT_EQ(::recv(ends.rank.get(), buffer, sizeof buffer, 0), 100);
  }
}

TEST(bootstrap, names_both_versions_if_they_differ) {
  const socket_pair ends;
  ends.greet({.start = {.version = 99}, .rank = 0, .size = 2});
  EXPECT_THAT(failure_of(ends.bootstrap()), ContainsRegex("version 99 .* version 3"));
}

TEST(bootstrap, fails_without_sigpipe_if_the_launcher_has_gone) {
  socket_pair ends;
  ends.greet();
  ends.launcher = {};
  EXPECT_THAT(failure_of(ends.bootstrap().value()->exchange("")), HasSubstr("launcher has gone"));
}

TEST(bootstrap, ranks_share_a_secret_that_other_jobs_do_not_have) {
  const auto first = run_ranks(3, "exec $0 1 2 20 60000");
  expect_one_secret(first, 3);
  EXPECT_NE(first.out, run_ranks(3, "exec $0 1 2 20 60000").out);
}

TEST(bootstrap, adds_only_three_numbers_to_the_environment) {
  const auto job = run({"env", "-i", tutti_command, "run", "-n", "1", "env"});
  EXPECT_THAT(lines_of(job.out), UnorderedElementsAre("TUTTI_RANK=0", "TUTTI_SIZE=1",
                                                      MatchesRegex("TUTTI_LAUNCHER_FD=[0-9]+")));
}

TEST(bootstrap, serves_a_thousand_starts_and_leaks_no_descriptor) {
  expect_one_secret(run_ranks(3, "exec $0 1000 2 20 60000"), 3);
}

TEST(bootstrap, carries_records_from_empty_to_the_limit_for_one_program_after_another) {
  expect_one_secret(run_ranks(9, "$0 1 2 0 60000 && $0 1 2 65536 60000"), 18);
  EXPECT_THAT(run_ranks(2, "$0 1 1 65537 60000").out, HasSubstr("the limit is 65536"));
}

TEST(bootstrap, works_in_other_namespaces) {
  if (run({"unshare", "-Urnpf", "true"}).status != 0)
    GTEST_SKIP() << "this user may not make namespaces";
  expect_one_secret(run_ranks(2, "unshare -Urnpf --mount-proc $0 1 2 20 60000"), 2);
}

TEST(bootstrap, survives_a_stray_write_to_its_socket) {
  expect_one_secret(
      run_ranks(2, "bash -c 'echo hello >&$TUTTI_LAUNCHER_FD' && exec $0 1 2 20 60000"), 2);
}

TEST(bootstrap, names_a_rank_that_has_exited) {
  const auto job = run_ranks(3, "[ $TUTTI_RANK = 1 ] || $0 1 2 20 600000");
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.out, StartsWith("join the job: rank"));
  EXPECT_THAT(job.out, HasSubstr("rank 1 exited without joining (start_failed: true, rank: 1)"));
}

TEST(bootstrap, names_the_ranks_that_are_late) {
  const auto job = run_ranks(5, "[ $TUTTI_RANK = 1 ] && exec $0 1 2 20 50; exec sleep 600");
  EXPECT_EQ(job.status, 1);
  EXPECT_EQ(job.out, "join the job: ranks 0, 2-4 did not arrive within start_timeout "
                     "(start_failed: true, rank: 0)\n");
}

TEST(bootstrap, does_not_mix_the_records_of_two_starts) {
  // Rank 0 leaves its first start halfway. Rank 1 is told so, and both meet in the next.
  const auto job = run_ranks(2, "$0 1 $((TUTTI_RANK + 1)) 20 60000; $0 1 2 20 60000");
  EXPECT_EQ(job.status, 0);
  EXPECT_THAT(job.out, HasSubstr("rank 0 gave up on this start"));
}
