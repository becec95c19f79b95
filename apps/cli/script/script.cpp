#include "apps/cli/script/script.hpp"

#include "apps/cli/script/junit.hpp"
#include "apps/cli/script/runner.hpp"
#include "apps/cli/script/scenario/scenario.hpp"

#include <fmt/format.h>

#include <fstream>
#include <iostream>

namespace tutti::cli::script {
namespace {

constexpr int status_failed = 1;
constexpr int status_bad_file = 2;
constexpr int status_not_run = 3;

void print_error(const std::string& message) {
  std::cerr << "tutti: " << message << std::endl;
}

bool write_report(const std::string& path, const std::string& text) {
  if (path.empty() || std::ofstream{path} << text << std::flush)
    return true;
  print_error(fmt::format("write {}: {}", path, detail::errno_text()));
  return false;
}

/// Runs one scenario as often as asked, and adds the runs to `cases`.
void repeat(const scenario& plan, const options& given, sandbox& isolation,
            std::vector<test_case>& cases) {
  int runs = 0;
  int failures = 0;
  while (runs < given.repeat && isolation.interruption() == 0) {
    const auto start = std::chrono::steady_clock::now();
    const outcome ran = isolation.run(
        plan, [&](sandbox_context here) { return run_scenario(plan, here, given.verbose); });
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    ++runs;
    const auto name = given.repeat > 1 ? fmt::format("{} (run {})", plan.name, runs) : plan.name;
    cases.push_back({plan.path, name, took.count(), ran});
    if (ran.what == outcome::kind::not_run)
      return print_error(fmt::format("{}: cannot run here: {}", plan.place(0), ran.cause));
    const bool passed = ran.what == outcome::kind::passed;
    std::cout << fmt::format("{} {}: {} ({:.1f}s)\n", passed ? "PASS" : "FAIL", plan.place(0), name,
                             took.count());
    if (!passed)
      std::cout << ran.cause << '\n' << (++failures == 1 ? ran.evidence : "");
    std::cout.flush();
  }
  if (runs > 1)
    std::cout << fmt::format("{}: {} of {} runs failed", plan.place(0), failures, runs)
              << std::endl;
}

} // namespace

int run_scenarios(const options& given) {
  // A slip such as `--junit *.toml` would overwrite the first scenario.
  if (given.junit.ends_with(".toml")) {
    print_error(fmt::format("--junit would overwrite {}; name a file for the report", given.junit));
    return status_bad_file;
  }
  std::vector<scenario> plans;
  std::vector<test_case> cases;
  for (const auto& file : given.files) {
    if (auto plan = read_scenario(file)) {
      plans.push_back(std::move(*plan));
    } else {
      print_error(plan.error());
      cases.push_back({file, "read the file", 0, {outcome::kind::not_run, plan.error()}});
    }
  }
  // Writing the report now also keeps an earlier one from outliving a run that is killed.
  if (!write_report(given.junit, junit_report(cases)) || !cases.empty())
    return status_bad_file;

  sandbox isolation;
  for (const scenario& plan : plans)
    repeat(plan, given, isolation, cases);
  const auto failed = count_of(cases, outcome::kind::failed);
  const auto not_run = count_of(cases, outcome::kind::not_run);
  if (plans.size() > 1)
    std::cout << fmt::format("{} passed, {} failed{}", count_of(cases, outcome::kind::passed),
                             failed, not_run > 0 ? fmt::format(", {} could not run", not_run) : "")
              << std::endl;
  const bool reported = write_report(given.junit, junit_report(cases));
  if (isolation.interruption() != 0)
    return status_of_signal(isolation.interruption());
  return failed > 0 ? status_failed : not_run > 0 ? status_not_run : reported ? 0 : status_bad_file;
}

} // namespace tutti::cli::script
