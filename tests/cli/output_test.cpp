#include "launching.hpp"

#include <gmock/gmock.h>

#include <csignal>
#include <map>

using namespace tutti::test;
using namespace testing;

namespace {

/// How often each letter makes up a whole line of `length`. Other lines count as '?'.
std::map<char, int> count_lines(const std::string& text, std::size_t length) {
  std::map<char, int> counts;
  for (const auto& line : lines_of(text))
    ++counts[line == std::string(length, line[0]) ? line[0] : '?'];
  return counts;
}

/// A script that writes `bytes` copies of the rank's digit.
std::string digits(int bytes) {
  return "head -c " + std::to_string(bytes) + " /dev/zero | tr '\\0' $TUTTI_RANK";
}

std::vector<std::string> labelled(std::vector<std::string> command) {
  command.insert(command.begin() + 2, "--label");
  return command;
}

} // namespace

TEST(output, of_eight_ranks_with_ten_thousand_long_lines_each_is_whole) {
  const auto job = run(ranks(8, "yes $(" + digits(1000) + ") | head -n 10000"));
  EXPECT_EQ(job.status, 0);
  EXPECT_THAT(count_lines(job.out, 1000), AllOf(SizeIs(8), Each(Pair(Ne('?'), 10'000))));
}

TEST(output, in_lines_too_long_to_hold_is_whole_with_both_streams_in_one_pipe) {
  const auto line = "(" + digits(3'000'000) + "; echo)";
  const auto job = run(inside("\"$@\" 2>&1", ranks(3, line + " >&2 & " + line + "; wait")));
  EXPECT_THAT(count_lines(job.out, 3'000'000), AllOf(SizeIs(3), Each(Pair(Ne('?'), 2))));
}

TEST(output, goes_on_when_the_writer_of_a_huge_line_waits_for_it) {
  // Both streams share a pipe, and the second cannot be written while the first holds it.
  const auto script = digits(2'000'000) + "; yes x | head -n 500000 >&2; echo";
  const auto job = run(inside("\"$@\" 2>&1", ranks(1, script)));
  EXPECT_EQ(job.status, 0);
  EXPECT_EQ(count_lines(job.out, 1)['x'], 500'000);
}

TEST(output, keeps_the_streams_apart_and_labels_every_line) {
  const auto job = run(labelled(ranks(2, "printf 'a\\n\\nb'; echo c >&2")));
  EXPECT_THAT(lines_of(job.out),
              UnorderedElementsAre("[0] a", "[0] ", "[0] b", "[1] a", "[1] ", "[1] b"));
  EXPECT_THAT(job.out, EndsWith("\n"));
  EXPECT_THAT(lines_of(job.err), UnorderedElementsAre("[0] c", "[1] c"));
}

TEST(output, labels_a_huge_line_once) {
  const auto job = run(labelled(ranks(1, digits(3'000'000))));
  EXPECT_TRUE(job.out == "[0] " + std::string(3'000'000, '0') + '\n');
}

TEST(output, without_a_last_newline_is_kept_and_does_not_run_together) {
  EXPECT_EQ(run(ranks(3, "printf end")).out, "end\nend\nend");
}

TEST(output, of_one_writer_is_its_input_byte_for_byte_as_only_rank_0_reads) {
  std::string input(3'000'000, '\0');
  for (std::size_t i = 0; i < input.size(); ++i)
    input[i] = static_cast<char>(i * i / 7);
  EXPECT_TRUE(run(ranks(3, "cat"), {.input = input}).out == input);
  EXPECT_EQ(run(ranks(3, "if read x; then echo $TUTTI_RANK; fi"), {.input = "a\nb\nc\n"}).out,
            "0\n");
}

TEST(output, takes_bounded_memory_with_a_slow_reader_and_no_newline) {
#ifdef TUTTI_SANITIZED
  GTEST_SKIP() << "sanitizers hold on to freed memory";
#endif
  const auto job = run(inside(
      "\"$@\" | (sleep 0.2; wc -c)",
      ranks(1, "head -c 200000000 /dev/zero; grep VmHWM /proc/$PPID/status | tr -dc 0-9 >&2")));
  EXPECT_EQ(job.out, "200000000\n");
  EXPECT_LT(std::stoi(job.err), 32 << 10) << "KiB";
}

TEST(output, that_nobody_reads_does_not_hold_up_a_signal) {
  inherited_pipe unread;
  child_process job{inside(unread.as_stdout(), ranks(2, "exec yes"))};
  ASSERT_TRUE(unread.becomes_full());
  job.send_signal(SIGTERM);
  EXPECT_EQ(job.wait().status, 128 + SIGTERM);
  EXPECT_TRUE(unread.holders_are_gone());
}

TEST(output, whose_reader_leaves_ends_the_job_as_in_a_pipeline) {
  const auto job = run(inside("\"$@\" | head -n 1", ranks(2, "exec yes")));
  EXPECT_EQ(job.out, "y\n");
  EXPECT_EQ(job.status, 128 + SIGPIPE);
}

TEST(output, that_is_lost_to_a_full_disk_is_a_failure) {
  const auto job = run(inside("\"$@\" >/dev/full", ranks(1, "echo lost")));
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.err, HasSubstr("No space left on device"));
}

TEST(output, may_be_closed_from_the_start) {
  EXPECT_EQ(run(inside("\"$@\" <&- >&- 2>&-", ranks(2, "cat; echo a; echo b >&2; exit 5"))).status,
            5);
}

TEST(output, shows_a_prompt_before_its_line_ends) {
  // The answer comes only once the prompt has been read.
  const scratch_folder folder;
  const auto job = run(inside("mkfifo " + folder.path + "/in; exec 3<>" + folder.path +
                                  "/in; \"$@\" <&3 | { head -c 6; echo Ada >&3; cat; }",
                              ranks(2, "[ $TUTTI_RANK = 1 ] || { printf 'Name? '; head -n 1; }")));
  EXPECT_EQ(job.out, "Name? Ada\n");
}

TEST(output, in_lines_that_are_slow_to_end_is_whole) {
  const auto job =
      run(ranks(4, "for i in 1 2 3; do printf $TUTTI_RANK; sleep 0.0$((TUTTI_RANK * 3)); "
                   "echo $TUTTI_RANK; done"));
  EXPECT_THAT(count_lines(job.out, 2), AllOf(SizeIs(4), Each(Pair(Ne('?'), 3))));
}

TEST(output, does_not_take_the_end_of_a_full_buffer_for_a_prompt) {
  child_process job{ranks(2, "if [ $TUTTI_RANK = 0 ]; then " + digits(4096) +
                                 "; else sleep 0.2; echo first; fi; exec sleep 100")};
  EXPECT_EQ(job.wait_for_line(), "first");
}

TEST(output, to_a_terminal_is_flushed_by_the_line_and_passes_unchanged) {
  const tutti::detail::unique_fd terminal{::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};
  if (!terminal || ::unlockpt(terminal.get()) != 0)
    GTEST_SKIP() << "there are no pseudo-terminals";
  const std::string device = ::ptsname(terminal.get());
  for (const auto& hosts : {std::vector<std::string>{}, {"--hosts", "localhost"}}) {
    // `sed` writes through stdio, and its input never ends.
    const tutti::detail::unique_fd kept_open{::open(device.c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC)};
    child_process job{inside("exec \"$@\" >" + device,
                             ranks(1, "(echo one; exec sleep 100) | sed s/o/O/", hosts))};
    std::string shown;
    pollfd watched{terminal.get(), POLLIN, 0};
    for (char letter = 0; !shown.ends_with('\n') && ::poll(&watched, 1, 60'000) == 1 &&
                          ::read(terminal.get(), &letter, 1) == 1;)
      shown += letter;
    EXPECT_EQ(shown, "One\r\n");
  }
}
