#include "launching.hpp"
#include "runtime/settings/config.hpp"
#include "runtime/topology/topology.hpp"

#include <gmock/gmock.h>

using namespace tutti::test;
using namespace testing;

TEST(command, tells_its_version_and_its_subcommands) {
  EXPECT_EQ(run({tutti_command, "--version"}).out, "tutti " TUTTI_VERSION "\n");
  const auto help = run({tutti_command, "--help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.out, ContainsRegex("run .*info .*bench "));
}

TEST(command, names_what_is_wrong_with_its_arguments) {
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{}, "Usage"},
      {{"walk"}, "walk"},
      {{"run", "true"}, "-n is required"},
      {{"run", "-n"}, "-n"},
      {{"run", "-n", "2"}, "PROGRAM is required"},
      {{"run", "-n", "0", "true"}, "not in range"},
      {{"run", "-n", "two", "true"}, "two"},
      {{"run", "-n", "2", "--lable", "true"}, "--lable"},
      {{"bench", "-n", "-1"}, "not in range"}};
  for (auto [command, complaint] : cases) {
    command.insert(command.begin(), tutti_command);
    const auto end = run(command);
    EXPECT_EQ(end.status, 2) << complaint;
    EXPECT_THAT(end.err, HasSubstr(complaint));
  }
}

TEST(run, passes_on_what_follows_the_program_untouched) {
  EXPECT_EQ(run({tutti_command, "run", "-n1", "printf", "<%s>", "-n", "3", "--label", "--help",
                 "--", "", "info", "[a,b]", "c d"})
                .out,
            "<-n><3><--label><--help><--><><info><[a,b]><c d>");
  EXPECT_EQ(run({tutti_command, "run", "-n", "1", "--", "echo", "--"}).out, "--\n");
}

TEST(run, takes_np_for_n_but_only_before_the_program) {
  EXPECT_EQ(run({tutti_command, "run", "--bind", "none", "-np", "2", "echo", "-np", "3"}).out,
            "-np 3\n-np 3\n");
}

TEST(bench, launches_the_program_beside_the_command) {
  const scratch_folder folder;
  const auto copy = folder.path + "/tutti";
  std::filesystem::copy_file(tutti_command, copy);
  std::filesystem::create_symlink("/bin/echo", folder.path + "/tutti-bench");
  EXPECT_EQ(run({copy, "bench", "a"}).out, "a\na\n");
  EXPECT_EQ(run({copy, "bench", "a", "-n", "1", "--json", "b"}).out, "--json a b\n");
}

TEST(info, shows_the_topology_and_the_cpus_allowed) {
  const auto cpu = std::to_string(tutti::detail::allowed_cpus().back());
  const auto info = run({"taskset", "-c", cpu, tutti_command, "info"});
  EXPECT_EQ(info.status, 0);
  EXPECT_THAT(lines_of(info.out), IsSupersetOf({MatchesRegex("  cores +[1-9][0-9]*"),
                                                MatchesRegex("  allowed CPUs +" + cpu)}));
}

TEST(info, shows_every_setting_and_the_default_of_one_that_differs) {
  const auto info = run({tutti_command, "info"}, {.environment = {{"TUTTI_SLAB_COUNT", "3"}}});
  for (const auto& each : tutti::detail::report_settings({}))
    EXPECT_THAT(info.out, AllOf(HasSubstr(each.variable), HasSubstr(each.help)));
  EXPECT_THAT(info.out, HasSubstr("slab_count = 3  (TUTTI_SLAB_COUNT, default 32)"));
}

TEST(info, shows_the_usable_transports_and_why_the_others_are_not) {
  const auto info = run({tutti_command, "info"}, {.environment = {{"TUTTI_TRANSPORTS", "tcp"}}});
  EXPECT_THAT(lines_of(info.out),
              IsSupersetOf({MatchesRegex("  shm +not usable: .*the setting transports"),
                            MatchesRegex("  tcp +usable: .*")}));
}

TEST(info, fails_on_a_misspelt_variable) {
  const auto info = run({tutti_command, "info"}, {.environment = {{"TUTTI_SLAB_CONT", "3"}}});
  EXPECT_EQ(info.status, 1);
  EXPECT_THAT(info.err, HasSubstr("TUTTI_SLAB_COUNT"));
}
