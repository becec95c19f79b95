#include "launching.hpp"

#include <gmock/gmock.h>

#include <fstream>

using namespace tutti::test;
using namespace testing;
using namespace std::string_literals;

namespace {

outcome dry_run(std::vector<std::string> options) {
  options.insert(options.begin(), {tutti_command, "run", "--dry-run"});
  return run(std::move(options));
}

outcome dry_run_of_file(const std::string& text) {
  const scratch_folder folder;
  std::ofstream{folder.path + "/hosts"} << text;
  return dry_run({"--hostfile", folder.path + "/hosts"});
}

/// What a dry run prints for ranks on these hosts.
std::string placed_on(const std::vector<std::string>& hosts) {
  std::string text;
  for (std::size_t rank = 0; rank < hosts.size(); ++rank)
    text += std::to_string(rank) + ' ' + hosts[rank] + '\n';
  return text;
}

} // namespace

TEST(host_file, means_the_same_however_it_was_saved) {
  for (const char* text :
       {"n01\nn01\nn02\nn02\n", "n01:2\nn02:2", "n01 slots=2\r\nn02 slots=2\r\n", "n01:2\rn02:2\r",
        "\xef\xbb\xbfn01:2\r\n\xef\xbb\xbfn02:2\r\n", "n[01-02]:2\n", "n[01,02] slots=2\n",
        "# caf\xc3\xa9\n\n \t\n  n01\tslots=2 \t# first\nn02:2#second\n\n", "n01 2\nn02 : 2\n",
        "n01 Slots = 2 max_slots=8\nn02 max-slots=2\n", "n01:2, n02 cpu=2,\n"}) {
    const auto end = dry_run_of_file(text);
    EXPECT_EQ(end.out, placed_on({"n01", "n01", "n02", "n02"})) << text << end.err;
    EXPECT_EQ(end.status, 0);
  }
}

TEST(host_file, may_be_utf16_or_have_a_comment_in_latin1) {
  for (const auto& text : {"\xff\xfen\0\r\0\n\0"s, "\xfe\xff\0n\0\n"s, "n # caf\xe9\n"s})
    EXPECT_EQ(dry_run_of_file(text).out, placed_on({"n"}));
}

TEST(host_file, takes_ranges_addresses_and_users_in_the_order_given) {
  EXPECT_EQ(dry_run_of_file("a\nr[1-2]n[9-10].x\na\n[fd00::1]:2\nme@[fe80::1%eth0] slots=1\n"
                            "10.0.0.[7,009]\nme@b\n")
                .out,
            placed_on({"a", "r1n9.x", "r1n10.x", "r2n9.x", "r2n10.x", "a", "fd00::1", "fd00::1",
                       "me@fe80::1%eth0", "10.0.0.7", "10.0.0.009", "me@b"}));
}

TEST(host_file, with_a_bad_line_is_an_error_with_file_line_and_cause) {
  const std::pair<std::string, const char*> cases[] = {
      {"b:0", "'0' is not a number of slots"},
      {"b:", "'' is not a number of slots"},
      {"b slots=four", "'four' is not a number of slots"},
      {"b:99999999999999999999", "is not a number of slots"},
      {"b slot=4", "unknown word 'slot'"},
      {"b:2 slots=2", "given twice"},
      {"b slots=4 max_slots=2", "more than max_slots"},
      {"b c", "unexpected 'c'"},
      {"b,4", "'4' is not a host's name"},
      {"b;4", "because of the ';'"},
      {"-x", "'-x' is not a host's name"},
      {":4", "name is missing"},
      {"n[03-01]", "rising range"},
      {"n[01-03", "lacks a ']'"},
      {"n[0-999999999]", "more than 65535 hosts"},
      {"n[1-999][1-999]", "more than 65535 hosts"},
      {"fd00::1:4", "in brackets"},
      {"[fd00:::1]", "not an IPv6 address"},
      {"b\xc2\xa0slots=2", "column 2 has the byte 0xc2"}};
  for (const auto& [line, cause] : cases) {
    const auto end = dry_run_of_file("a\r\n\r\n" + line + "\r\n");
    EXPECT_EQ(end.status, 2) << line;
    EXPECT_EQ(end.out, "");
    EXPECT_THAT(end.err, AllOf(HasSubstr("/hosts:3: "), HasSubstr(cause)));
  }
}

TEST(host_file, that_is_large_and_makes_no_sense_is_refused_in_a_few_words) {
  const std::string letters(200'000, 'n');
  for (const auto& text : {letters + "[1,2-50000]", "n[" + std::string(200'000, '0') + "1-50000,7]",
                           "n[" + letters, "n " + letters, "n[1," + letters + "]"}) {
    const auto end = dry_run_of_file(text);
    EXPECT_EQ(end.status, 2);
    EXPECT_THAT(end.err, AllOf(HasSubstr("/hosts:1: "), SizeIs(Lt(400U))));
  }
}

TEST(names, with_control_characters_are_shown_as_plain_text) {
  const auto name = "/dev/null/no\n\033[2Jsuch";
  const std::vector<std::string> options[] = {
      {"--hostfile", name, "true"},         {"--hosts", name, "true"},      {"-n", name, "true"},
      {"-n", "1", "--trace", name, "true"}, {"--hosts", "localhost", name}, {"-n", "1", name}};
  for (auto words : options) {
    words.insert(words.begin(), {tutti_command, "run"});
    const auto end = run(words);
    EXPECT_NE(end.status, 0);
    EXPECT_THAT(end.err, AllOf(Not(HasSubstr("\033")), Not(HasSubstr("no\n"))));
  }
}

TEST(host_file, that_cannot_be_one_is_named) {
  EXPECT_THAT(dry_run_of_file("# nothing\n").err, HasSubstr("/hosts: the file names no host"));
  EXPECT_THAT(dry_run_of_file("n\0\n\0"s).err, HasSubstr("byte 0x00, which is not plain ASCII"));
  EXPECT_THAT(dry_run({"--hostfile", "/no/such"}).err, HasSubstr("/no/such: No such file"));
  EXPECT_THAT(dry_run({"--hostfile", "/"}).err, HasSubstr("Is a directory"));
}

TEST(slots, are_filled_in_order_and_never_overfilled) {
  EXPECT_EQ(dry_run({"--hosts", "a:2,n[1,3]:2", "-n", "3"}).out, placed_on({"a", "a", "n1"}));
  EXPECT_THAT(dry_run({"--hosts", "a:2,b", "-n", "4"}).err, HasSubstr("the hosts have 3 slots"));
  EXPECT_EQ(dry_run({"--hosts=a,b", "-n5", "true"}).out, placed_on({"a", "a", "a", "b", "b"}));
  EXPECT_EQ(dry_run({"-n", "2", "echo", "started"}).out, placed_on({"localhost", "localhost"}));
}

TEST(slots, come_only_with_options_that_fit) {
  EXPECT_THAT(dry_run({"--hosts", "a,,b"}).err, HasSubstr("--hosts: a host's name is missing"));
  EXPECT_EQ(dry_run({"--hosts", "a", "--hostfile", "b"}).status, 2);
  EXPECT_EQ(dry_run({"-n", "1", "--rsh", "rsh"}).status, 2);
}
