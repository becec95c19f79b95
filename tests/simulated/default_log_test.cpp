// What a node writes to standard error when it has no handler. Each test has a process of its own,
// since the limit on such lines is the process's.

#include <tutti/testing/cluster.hpp>

#include <caf/all.hpp>
#include <gmock/gmock.h>

#include <fcntl.h>
#include <unistd.h>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

/// Runs `body` on three nodes in a new process, and matches all that it writes to standard error.
void expect_on_standard_error(const std::string& pattern, bool (*body)(testing::cluster&)) {
  const auto run_and_exit = [body] {
    testing::cluster job{3, 1};
    std::_Exit(body(job) ? 0 : 1);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run_and_exit(), ::testing::ExitedWithCode(0), ::testing::MatchesRegex(pattern));
}

/// Each of `count` windows of rank 1 gets a notice that nobody hears.
bool lose_notices(testing::cluster& job, int count) {
  for (int i = 0; i < count; ++i) {
    const auto memory = window::allocate(job.node(1), byte_count{8}).value();
    const remote_window view{job.node(0), memory.key()};
    if (!wait_all(view.put_with_notice(0, std::array{i}, 0), view.flush()))
      return false;
  }
  job.run_for(10ms);
  return true;
}

/// Active messages that no handler takes, whose requests are dropped.
void lose_messages(testing::cluster& job) {
  for (int from = 0; from < job.size(); ++from)
    for (int to = 0; to < job.size(); ++to)
      if (from != to)
        (void)job.node(from).send_active(to, handler_id{1}, std::array{1});
  job.run_for(10ms);
}

TEST(the_default_log, has_a_few_lines_of_each_kind_and_keeps_them_for_a_handler) {
  expect_on_standard_error("(tutti: rank .: [^\n]*message[^\n]*lost[^\n]*\n){3}"
                           "tutti: rank 1: [^\n]*notice[^\n]*lost[^\n]*\n",
                           [](testing::cluster& job) {
                             lose_messages(job);
                             int kept = lose_notices(job, 20) ? 0 : -1;
                             job.node(1).on_warning([&](const std::string&) { ++kept; });
                             job.run_for(10ms);
                             return kept == 3;
                           });
}

TEST(the_default_log, tells_of_an_expulsion_but_not_of_a_death) {
  expect_on_standard_error("tutti: rank 2: out of the job[^\n]*\n", [](testing::cluster& job) {
    job.pause(2);
    const bool lost = !job.world(0).receive(2, tag{}, std::array{0}).wait();
    job.resume(2);
    job.run_for(30s);
    return lost;
  });
}

TEST(the_default_log, is_silent_with_a_handler) {
  expect_on_standard_error("", [](testing::cluster& job) {
    job.node(1).on_warning([](const std::string&) {});
    return lose_notices(job, 1);
  });
}

TEST(the_default_log, outlives_a_pipe_that_is_full_or_has_no_reader) {
  expect_on_standard_error("", [](testing::cluster& job) {
    std::array<int, 2> ends{};
    if (::pipe(ends.data()) != 0 || ::dup2(ends[1], STDERR_FILENO) < 0)
      return false;
    const std::string filling(::fcntl(ends[1], F_GETPIPE_SZ), 'x');
    if (::write(ends[1], filling.data(), filling.size()) != std::ssize(filling))
      return false;
    lose_messages(job);
    ::close(ends[0]);
    return lose_notices(job, 1);
  });
}

} // namespace
} // namespace tutti::test
