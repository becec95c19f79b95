// Each scenario of this folder is a test, and each of every_route/ is one for every route.

#include "scenarios/scripting.hpp"

namespace tutti::test {
namespace {

struct stored_scenario : with_namespaces {
  stored_scenario(std::string file, environment variables)
      : file(std::move(file)), variables(std::move(variables)) {}

  void TestBody() override {
    child_process script{{tutti_command, "script", file}, {.environment = variables}};
    // Longer than the scenario's own timeout, whose report says more.
    EXPECT_TRUE(ends_with(0, script.wait(std::chrono::seconds{100}), "PASS"));
  }

  std::string file;
  environment variables;
};

void register_folder(const std::string& folder, const std::string& suite,
                     const environment& variables) {
  for (const auto& entry : std::filesystem::directory_iterator{folder})
    if (const auto& file = entry.path(); file.extension() == ".toml")
      testing::RegisterTest(
          suite.c_str(), file.stem().c_str(), nullptr, nullptr, file.c_str(), 1,
          [file, variables]() -> with_namespaces* { return new stored_scenario{file, variables}; });
}

[[maybe_unused]] const bool registered = [] {
  register_folder(TUTTI_SCENARIOS, "stored", {});
  for (const route& each : over_every_route::routes())
    register_folder(TUTTI_SCENARIOS "/every_route", std::string{"over_"} + each.name,
                    each.variables);
  return true;
}();

using a_wrong_expectation = with_namespaces;

TEST_F(a_wrong_expectation, fails_with_its_line_a_timeline_and_the_last_lines) {
  const auto ran =
      run({tutti_command, "script", TUTTI_SCENARIOS "/wrong/expects_the_victim_to_live.toml"});
  EXPECT_TRUE(ends_with(1, ran, "live.toml:16: rank 2 was killed by SIGKILL; expected status 0\n"));
  EXPECT_THAT(ran.out, ContainsRegex("timeline:\n.*s  step 2, kill rank 2\n"
                                     " +[0-9.]+s  rank 2 was killed by SIGKILL\n"));
  EXPECT_THAT(ran.out, ContainsRegex("rank 2 on host0 was killed by SIGKILL; its last lines:\n"
                                     " +[0-9.]+s  > ready\n"));
}

} // namespace
} // namespace tutti::test
