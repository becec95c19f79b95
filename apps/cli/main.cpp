#include "info.hpp"
#include "launch.hpp"

#include <CLI/CLI.hpp>

#include <filesystem>
#include <iostream>
#include <limits>
#include <map>
#include <string_view>

namespace {

using tutti::cli::failure_policy;
using tutti::cli::job;

constexpr int usage_status = 2;

/// A rank has no more incarnations.
constexpr int most_restarts = 0xffff;

/// Where `tutti run`'s own arguments end. The parser never sees the rest, so it cannot take any of
/// it for an option or a subcommand.
int end_of_own_arguments(int argc, char** argv) {
  if (argc < 2 || std::string_view{argv[1]} != "run")
    return argc;
  const auto takes_value = [](std::string_view option) {
    return option == "-n" || option == "--on-failure" || option == "--max-restarts";
  };
  int end = 2;
  while (end < argc && argv[end][0] == '-' && std::string_view{argv[end]} != "--")
    end += takes_value(argv[end]) ? 2 : 1;
  return std::min(end, argc);
}

CLI::Option* add_size_option(CLI::App& command, int& size) {
  return command.add_option("-n", size, "The number of ranks")
      ->type_name("N")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
}

int bench(int size, bool json, const std::vector<std::string>& rows) {
  std::error_code failure;
  const auto self = std::filesystem::read_symlink("/proc/self/exe", failure);
  if (failure) {
    std::cerr << "tutti: find tutti-bench through /proc/self/exe: " << failure.message() << '\n';
    return EXIT_FAILURE;
  }
  job what{.size = size, .command = {self.parent_path() / "tutti-bench"}};
  if (json)
    what.command.emplace_back("--json");
  what.command.insert(what.command.end(), rows.begin(), rows.end());
  return tutti::cli::launch(what);
}

} // namespace

int main(int argc, char** argv) {
  CLI::App app{"Tutti, a message-passing runtime for actors", "tutti"};
  app.set_version_flag("--version", "tutti " TUTTI_VERSION);
  app.require_subcommand(0, 1);

  job to_run;
  auto* run_command = app.add_subcommand("run", "Start N ranks of a program on this host");
  add_size_option(*run_command, to_run.size)->required();
  run_command->add_flag("--label", to_run.label, "Begin each line of output with its rank");
  const std::map<std::string, failure_policy> policies{{"abort", failure_policy::abort},
                                                       {"continue", failure_policy::carry_on},
                                                       {"restart", failure_policy::restart}};
  std::string policy = "abort";
  run_command->add_option("--on-failure", policy, "What to do when a rank fails")
      ->type_name("")
      ->check(CLI::IsMember(policies))
      ->capture_default_str();
  const auto* restarts =
      run_command->add_option("--max-restarts", to_run.max_restarts, "How often to restart a rank")
          ->type_name("N")
          ->check(CLI::Range(0, most_restarts).description(""))
          ->capture_default_str();
  run_command->add_option("PROGRAM", to_run.command, "The program, and then its arguments")
      ->type_name("");

  auto* info_command =
      app.add_subcommand("info", "Show the topology, the transports and every setting");

  int bench_size = 2;
  bool json = false;
  std::vector<std::string> rows;
  auto* bench_command = app.add_subcommand("bench", "Time messages and collectives on this host");
  add_size_option(*bench_command, bench_size)->capture_default_str();
  bench_command->add_flag("--json", json, "Print one object of row name to nanoseconds");
  bench_command->add_option("ROW", rows, "The rows to time; all by default")->type_name("");

  try {
    int end = end_of_own_arguments(argc, argv);
    app.parse(end, argv);
    if (end < argc && std::string_view{argv[end]} == "--")
      ++end;
    to_run.command.insert(to_run.command.end(), argv + end, argv + argc);
    if (*run_command && to_run.command.empty())
      throw CLI::RequiredError{"PROGRAM"};
    to_run.on_failure = policies.at(policy);
    if (*restarts && to_run.on_failure != failure_policy::restart)
      throw CLI::RequiresError{"--max-restarts", "--on-failure restart"};
  } catch (const CLI::ParseError& why) {
    return app.exit(why) == 0 ? EXIT_SUCCESS : usage_status;
  }

  if (*run_command)
    return tutti::cli::launch(to_run);
  if (*info_command)
    return tutti::cli::print_info();
  if (*bench_command)
    return bench(bench_size, json, rows);
  std::cerr << app.help();
  return usage_status;
}
