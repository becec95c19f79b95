#include "apps/cli/hosts/agent.hpp"
#include "apps/cli/inspect/commands.hpp"
#include "apps/cli/run/run_command.hpp"
#include "apps/cli/run/supervisor.hpp"
#include "apps/cli/script/script.hpp"
#include "runtime/base/printable.hpp"

#include <CLI/CLI.hpp>

#include <filesystem>
#include <iostream>

namespace {

using tutti::cli::add_number;
using tutti::cli::job;

constexpr int usage_status = 2;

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

CLI::App* add_script_command(CLI::App& app, tutti::cli::script::options& into) {
  auto* command = app.add_subcommand("script", "Run test scenarios on simulated hosts");
  command->add_option("--junit", into.junit, "Write a JUnit report")->type_name("F");
  add_number(*command, "--repeat", into.repeat, "Run each scenario that often", 1, 1'000'000);
  command->add_flag("--verbose", into.verbose, "Show all events and output as they come");
  command->add_option("FILE", into.files, "The scenarios")->type_name("")->required();
  return command;
}

CLI::Option* add_seconds(CLI::App& command, const char* name, double& into, const char* help) {
  const auto check = [](const std::string& text) {
    const double seconds = std::strtod(text.c_str(), nullptr);
    return seconds >= 0.01 && seconds <= 3600 ? "" : text + " is not 0.01 to 3600 seconds";
  };
  return command.add_option(name, into, help)->type_name("S")->check(check)->capture_default_str();
}

/// Adds a subcommand with the options that `top` and `dump` share.
CLI::App* add_inspection(CLI::App& app, const char* name, const char* help,
                         tutti::cli::inspection& into) {
  auto* command = app.add_subcommand(name, help);
  auto* pid = add_number(*command, "PID", into.pid, "A rank, or what started it on this host")
                  ->type_name("");
  command->add_option("--address", into.addresses, "Where a rank listens; needs the secret")
      ->type_name("HOST:PORT")
      ->allow_extra_args(false)
      ->excludes(pid);
  add_seconds(*command, "--timeout", into.timeout, "How long to wait for a rank's answer");
  return command;
}

CLI::App* add_top_command(CLI::App& app, tutti::cli::inspection& into) {
  auto* command = add_inspection(app, "top", "Show a running job, rank by rank", into);
  auto* interval = add_seconds(*command, "--interval", into.interval, "The time between tables");
  auto* count = add_number(*command, "--count", into.count, "Stop after that many tables");
  command->add_flag("--prometheus", into.prometheus, "Print all counters once, for Prometheus")
      ->excludes(interval, count);
  return command;
}

} // namespace

int main(int argc, char** argv) {
  CLI::App app{"Tutti, a message-passing runtime for actors", "tutti"};
  app.set_version_flag("--version", "tutti " TUTTI_VERSION);
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App*, const CLI::Error& why) {
    return tutti::detail::printable(why.what()) + "\nRun with --help for more information.\n";
  });

  tutti::cli::run_command run{app};
  // An empty group hides the subcommand from the help.
  auto* agent_command =
      app.add_subcommand("agent", "What `tutti run` starts on each host")->group("");

  auto* info_command =
      app.add_subcommand("info", "Show the topology, the transports and every setting");

  tutti::cli::script::options scenarios;
  auto* script_command = add_script_command(app, scenarios);

  tutti::cli::inspection asked;
  auto* top_command = add_top_command(app, asked);
  auto* dump_command = add_inspection(app, "dump", "Show what each rank of a job waits for", asked);

  int bench_size = 2;
  bool json = false;
  std::vector<std::string> rows;
  auto* bench_command = app.add_subcommand("bench", "Time messages and collectives on this host");
  add_number(*bench_command, "-n", bench_size, "The number of ranks")->capture_default_str();
  bench_command->add_flag("--json", json, "Print one object of row name to nanoseconds");
  bench_command->add_option("ROW", rows, "The rows to time; all by default")->type_name("");

  try {
    const int end = run.end_of_own_arguments(argc, argv);
    app.parse(end, argv);
    if (run)
      run.complete({argv + end, argv + argc});
  } catch (const CLI::ParseError& why) {
    return app.exit(why) == 0 ? EXIT_SUCCESS : usage_status;
  }

  if (run)
    return run.execute();
  if (*agent_command)
    return tutti::cli::run_agent();
  if (*script_command)
    return tutti::cli::script::run_scenarios(scenarios);
  if (*top_command)
    return tutti::cli::top(asked);
  if (*dump_command)
    return tutti::cli::dump(asked);
  if (*info_command)
    return tutti::cli::print_info();
  if (*bench_command)
    return bench(bench_size, json, rows);
  std::cerr << app.help();
  return usage_status;
}
