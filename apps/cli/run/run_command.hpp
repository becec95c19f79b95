#pragma once

// The command line of `tutti run`. All of it is in this header, so that CLI11 is compiled only
// once.

#include "apps/cli/hosts/host_list.hpp"
#include "apps/cli/run/supervisor.hpp"

#include <CLI/CLI.hpp>

#include <iostream>
#include <limits>
#include <map>
#include <span>

namespace tutti::cli {

inline CLI::Option* add_number(CLI::App& command, const char* name, int& into, const char* help,
                               int least = 1, int most = std::numeric_limits<int>::max()) {
  return command.add_option(name, into, help)
      ->type_name("N")
      ->check(CLI::Range(least, most).description(""));
}

class run_command {
public:
  explicit run_command(CLI::App& app)
      : command_(*app.add_subcommand("run", "Start N ranks of a program, here or on other hosts")) {
    add_number(command_, "-n", job_.size, "The number of ranks; -np is the same");
    command_.add_flag("--label", job_.label, "Begin each line of output with its rank");
    add_choice("--on-failure", policy_, policies_, "What to do when a rank fails");
    add_number(command_, "--max-restarts", job_.max_restarts, "How often to restart a rank", 0,
               most_restarts)
        ->capture_default_str();
    add_choice("--bind", binding_, bindings_, "Give each rank a core, or a NUMA node");
    add_text("--trace", job_.trace, "FILE", "Write a timeline of all ranks, for Perfetto");
    auto* list = add_text("--hosts", hosts_, "LIST", "The hosts, such as a,b:4,node[01-03]");
    add_text("--hostfile", host_file_, "FILE", "A file of hosts, one a line")->excludes(list);
    add_text("--rsh", job_.remote_shell, "COMMAND", "What to run as COMMAND HOST sh, if not ssh");
    add_number(command_, "--host-timeout", host_timeout_, "How long a host may be silent", 1,
               longest_timeout)
        ->type_name("SECONDS")
        ->capture_default_str();
    command_.add_flag("--dry-run", dry_, "Print each rank and its host, and start nothing");
    command_.add_option("PROGRAM", job_.command, "The program, and then its arguments")
        ->type_name("");
  }

  run_command(const run_command&) = delete;

  explicit operator bool() const { return bool{command_}; }

  /// Where our own arguments end. The parser never sees the rest, so it cannot take any of it for
  /// an option or a subcommand. It cannot take mpirun's `-np` for one either, so that becomes `-n`.
  int end_of_own_arguments(int argc, char** argv) const {
    if (argc < 2 || std::string_view{argv[1]} != "run")
      return argc;
    int end = 2;
    while (end < argc && argv[end][0] == '-' && std::string_view{argv[end]} != "--") {
      if (static char usual[] = "-n"; std::string_view{argv[end]} == "-np")
        argv[end] = usual;
      const auto* option = command_.get_option_no_throw(argv[end]);
      end += option != nullptr && option->get_items_expected_max() > 0 ? 2 : 1;
    }
    return std::min(end, argc);
  }

  /// Completes the job after parsing, with the arguments past that end. Throws as the parser does.
  void complete(std::span<char* const> rest) {
    if (!rest.empty() && std::string_view{rest.front()} == "--")
      rest = rest.subspan(1);
    job_.command.insert(job_.command.end(), rest.begin(), rest.end());
    job_.on_failure = policies_.at(policy_);
    job_.bind = bindings_.at(binding_);
    job_.host_timeout = std::chrono::seconds{host_timeout_};
    const bool elsewhere = given("--hosts") || given("--hostfile");
    if (!elsewhere && !given("-n"))
      throw CLI::RequiredError{"-n"};
    if (job_.command.empty() && !dry_)
      throw CLI::RequiredError{"PROGRAM"};
    if (given("--max-restarts") && job_.on_failure != failure_policy::restart)
      throw CLI::RequiresError{"--max-restarts", "--on-failure restart"};
    for (const char* option : {"--rsh", "--host-timeout"})
      if (given(option) && !elsewhere)
        throw CLI::RequiresError{option, "--hosts or --hostfile"};
    if (elsewhere)
      place();
  }

  int execute() const {
    if (!dry_)
      return launch(job_);
    for (int rank = 0; rank < job_.size && std::cout; ++rank)
      std::cout << rank << ' ' << (job_.hosts.empty() ? "localhost" : job_.hosts[rank]) << '\n';
    return std::cout.flush() ? EXIT_SUCCESS : EXIT_FAILURE;
  }

private:
  static constexpr int longest_timeout = 7 * 24 * 3600;

  void add_choice(const char* name, std::string& word, const auto& choices, const char* help) {
    command_.add_option(name, word, help)
        ->type_name("")
        ->check(CLI::IsMember(choices))
        ->capture_default_str();
  }

  CLI::Option* add_text(const char* name, std::string& text, const char* type, const char* help) {
    return command_.add_option(name, text, help)
        ->type_name(type)
        ->check([](const std::string& value) -> std::string {
          return value.empty() ? "it is empty" : "";
        });
  }

  bool given(const char* option) const { return command_.count(option) != 0; }

  void place() {
    const auto hosts = given("--hosts") ? parse_hosts(hosts_) : read_host_file(host_file_);
    if (!hosts)
      throw CLI::ValidationError{(given("--hosts") ? "--hosts: " : "") + hosts.error()};
    auto placed = place_ranks(*hosts, given("-n") ? std::optional{job_.size} : std::nullopt);
    if (!placed)
      throw CLI::ValidationError{placed.error()};
    job_.hosts = std::move(*placed);
    job_.size = static_cast<int>(job_.hosts.size());
  }

  const std::map<std::string, failure_policy> policies_{{"abort", failure_policy::abort},
                                                        {"continue", failure_policy::carry_on},
                                                        {"restart", failure_policy::restart}};
  const std::map<std::string, detail::binding> bindings_{{"none", detail::binding::none},
                                                         {"core", detail::binding::core},
                                                         {"numa", detail::binding::numa}};
  CLI::App& command_;
  job job_;
  std::string policy_ = "abort";
  std::string binding_ = "none";
  std::string hosts_;
  std::string host_file_;
  int host_timeout_ = static_cast<int>(job_.host_timeout.count());
  bool dry_ = false;
};

} // namespace tutti::cli
