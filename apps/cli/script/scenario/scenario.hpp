#pragma once

#include "apps/cli/process/children.hpp"
#include "apps/cli/ranks/job.hpp"
#include "apps/cli/script/scenario/pattern.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <variant>

namespace tutti::cli::script {

using duration = std::chrono::nanoseconds;
using time_point = std::chrono::steady_clock::time_point;

/// Ranks or hosts, in ascending order.
using numbers = std::vector<int>;

/// The ranks that a step or an expectation names.
struct selection {
  enum class kind { listed, all, any };

  numbers ranks;
  kind how = kind::listed;

  /// Such as "rank 3", "ranks 0-2" or "any rank".
  std::string describe() const;
};

/// The ways in which a process may end.
struct exit_rule {
  std::set<int> statuses;
  std::set<int> signals;
  bool any_failure = false;
  int line = 0;

  bool admits(wait_status end) const;

  /// Such as "status 0 or SIGKILL".
  std::string describe() const;
};

/// A line of output that must, or must not, appear.
struct output_pattern {
  selection from;
  pattern text;
  int line = 0;
};

struct wait_for_output {
  output_pattern wanted;
  /// Whether what was printed before the step is passed over.
  bool fresh = false;
};

struct wait_for_exit {
  selection of;
  exit_rule rule;
};

struct sleep_for {
  duration time;
};

struct act_on_ranks {
  enum class operation { kill, signal, pause, resume, restart };

  operation what;
  selection on;
  int signal = 0;
};

/// The packets that any of some hosts sends to any of some others.
struct direction {
  numbers from;
  numbers to;
};

/// No packet belongs to two of these directions.
using directions = std::vector<direction>;

/// How a firewall answers the packets that it stops.
enum class rejection { none, reset, icmp };

/// No packet passes these ways.
struct partition {
  directions ways;
  rejection answer = rejection::none;
};

/// A cut that comes and goes.
struct flapping {
  partition cut;
  duration down{};
  duration up{};
};

struct packet_loss {
  double share = 0;
  directions ways;
};

/// Each packet takes `time`, and up to `jitter` more.
struct packet_delay {
  duration time{};
  duration jitter{};
  directions ways;
};

/// Each connection is reset at the sender's end of these ways.
struct connection_reset {
  directions ways;
};

struct heal {};

/// A process beyond the job's ranks. Steps and expectations name it by its `number` as they do a
/// rank.
struct start_process {
  int number = 0;
  int host = 0;
  std::vector<std::string> command;
  std::map<std::string, std::string> variables;
};

struct step {
  std::variant<heal, wait_for_output, wait_for_exit, sleep_for, act_on_ranks, partition, flapping,
               packet_loss, packet_delay, connection_reset, start_process>
      action;
  /// What it does, in words.
  std::string title;
  std::optional<duration> within;
  int line = 0;
};

/// A scenario's file, as it was read. docs/guide/scenarios.md describes the format.
struct scenario {
  std::string path;
  std::string name;
  duration timeout = std::chrono::seconds{60};

  int ranks = 1;
  int hosts = 1;
  failure_policy on_failure = failure_policy::abort;
  int max_restarts = job{}.max_restarts;
  /// Each rank's command. Ranks with the same command share it.
  std::vector<std::shared_ptr<const std::vector<std::string>>> commands;
  std::map<std::string, std::string> variables;

  std::vector<step> steps;
  /// What the steps start, in their order.
  std::vector<start_process> further;

  int processes() const { return ranks + static_cast<int>(further.size()); }

  /// How each rank may end.
  std::vector<exit_rule> exits;
  std::vector<output_pattern> required;
  std::vector<output_pattern> forbidden;
  /// How soon after the last step all ranks must have ended, and the line that says so.
  std::optional<duration> ends_within;
  int ends_within_line = 0;

  template <class Action>
  bool has_step() const {
    return std::ranges::any_of(
        steps, [](const step& each) { return std::holds_alternative<Action>(each.action); });
  }

  /// Ranks are dealt out in blocks, of which the first ones may be longer by one.
  int host_of(int rank) const;

  /// Such as "FILE:12", or just the file for line 0.
  std::string place(int line) const;
};

/// The scenario in a file, or "FILE:LINE: cause". scenario_reader.cpp has it.
tl::expected<scenario, std::string> read_scenario(const std::string& path);

/// How one run of a scenario went.
struct outcome {
  enum class kind : char { passed = 'p', failed = 'f', not_run = 'n' };

  kind what = kind::passed;
  /// What did not hold, or why it could not run.
  std::string cause;
  /// The timeline, and each rank's last lines.
  std::string evidence;
};

/// Thrown when this machine cannot give what a scenario needs.
struct setup_error : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Such as "SIGKILL".
std::string signal_name(int number);

/// Such as "exited with status 3" or "was killed by SIGKILL".
std::string in_words(wait_status end);
std::string in_words(duration time);

/// Such as "host 1" or "hosts 0-2", for the noun "host".
std::string in_words(std::string_view noun, const numbers& which);

} // namespace tutti::cli::script
