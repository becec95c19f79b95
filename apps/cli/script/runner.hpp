#pragma once

#include "apps/cli/script/sandbox.hpp"
#include "apps/cli/script/test_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <numeric>

namespace tutti::cli::script {

/// What did not hold, with its place in the file.
struct expectation_failure {
  std::string message;
};

/// A scenario may name Tutti's own programs, wherever they are installed.
inline void set_variables(const scenario& plan) {
  std::error_code ignored;
  const char* path = std::getenv("PATH");
  const auto ours = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  ::setenv("PATH", fmt::format("{}:{}", path ? path : "/usr/bin:/bin", ours.string()).c_str(), 1);
  ::setenv("PWD", std::filesystem::current_path(ignored).c_str(), 1);
  for (const auto& [name, value] : plan.variables)
    ::setenv(name.c_str(), value.c_str(), 1);
}

/// Takes the steps of one scenario on its job, and checks the expectations.
class runner {
  using steady_clock = std::chrono::steady_clock;

public:
  runner(const scenario& plan, const rank_spawner& spawner, network& hosts, int control_socket)
      : plan_(plan), hosts_(hosts), transcript_(plan),
        ranks_(plan, spawner, hosts, transcript_, control_socket), all_ranks_(plan.ranks),
        exits_seen_(plan.processes()) {
    std::iota(all_ranks_.begin(), all_ranks_.end(), 0);
  }

  outcome run(bool verbose) {
    try {
      // The echo starts only now, so that its thread has SIGCHLD blocked too.
      if (verbose)
        transcript_.echo();
      begin(0, "start the job");
      for (const int rank : all_ranks_)
        ranks_.start(rank);
      for (; step_ < plan_.steps.size(); ++step_) {
        const step& next = plan_.steps[step_];
        begin(next.line, fmt::format("step {}, {}", step_ + 1, next.title), next.within);
        std::visit([this](const auto& action) { perform(action); }, next.action);
      }
      begin(plan_.ends_within_line, "wait for all ranks to end", plan_.ends_within);
      await([&] { return running(all_ranks_); });
      check_expectations();
      return {};
    } catch (const expectation_failure& why) {
      return failure(why.message);
    } catch (const setup_error& why) {
      return {outcome::kind::not_run, why.what()};
    } catch (const std::runtime_error& why) {
      return failure(fmt::format("{}: {}", context_, why.what()));
    }
  }

private:
  void begin(int line, const std::string& title, std::optional<duration> within = {}) {
    context_ = fmt::format("{}: {}", plan_.place(line), title);
    transcript_.note(title);
    within_ = within;
    began_ = steady_clock::now();
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw expectation_failure{fmt::format("{}: {}", context_, cause)};
  }

  void serve(time_point limit) {
    ranks_.serve(std::min({limit, end_, hosts_.next_change()}));
    hosts_.update_flapping();
    if (ranks_.interrupted())
      fail("interrupted");
    if (transcript_.violation())
      throw expectation_failure{*transcript_.violation()};
  }

  /// Serves the job until `missing` returns no rank, or the time is up.
  void await(const std::function<numbers()>& missing) {
    const auto limit = within_ ? began_ + *within_ : end_;
    for (bool late = false;;) {
      const auto left = missing();
      if (left.empty())
        return;
      if (late)
        fail(fmt::format("{}; {}", limit < end_ ? "not within " + in_words(*within_) : time_is_up(),
                         states_of(left)));
      // What is there when the time is up still counts.
      late = steady_clock::now() >= std::min(limit, end_);
      serve(limit);
    }
  }

  std::string time_is_up() const {
    return fmt::format("the scenario's timeout of {} has passed", in_words(plan_.timeout));
  }

  /// Such as "rank 0 still runs, rank 2 is paused".
  std::string states_of(const numbers& some) const {
    std::vector<std::string> states;
    for (std::size_t i = 0; i < some.size() && i < 4; ++i)
      states.push_back(fmt::format("rank {} {}", some[i], ranks_.state_of(some[i])));
    if (some.size() > states.size())
      states.push_back(fmt::format("and {} more", some.size() - states.size()));
    return fmt::to_string(fmt::join(states, ", "));
  }

  static numbers those_of(numbers some, const std::function<bool(int)>& holds) {
    std::erase_if(some, std::not_fn(holds));
    return some;
  }

  numbers running(const numbers& some) const {
    return those_of(some, [&](int rank) { return ranks_[rank].pid != 0; });
  }

  void perform(const wait_for_output& wait) {
    numbers left = wait.wanted.from.ranks;
    const bool any = wait.wanted.from.how == selection::kind::any;
    for (const int rank : wait.fresh ? left : numbers{}) {
      ranks_.catch_up(rank);
      transcript_.skip_output(rank);
    }
    await([&] {
      const auto has_printed = [&](int rank) { return transcript_.take(step_, rank); };
      if (!any)
        std::erase_if(left, has_printed);
      else if (std::ranges::any_of(left, has_printed))
        left.clear();
      const auto gone = those_of(left, [&](int rank) { return !ranks_.can_print(rank); });
      if (!gone.empty() && (!any || gone == left))
        fail("no such line came, and " + states_of(gone));
      return left;
    });
  }

  void perform(const wait_for_exit& wait) {
    for (const int rank : wait.of.ranks) {
      // Take the first exit that no step has seen, or else the last one.
      const auto& exits = ranks_[rank].exits;
      std::size_t& seen = exits_seen_[rank];
      await([&] { return exits.size() > seen ? numbers{} : running({rank}); });
      seen = std::min(seen + 1, exits.size());
      if (!wait.rule.admits(exits[seen - 1]))
        fail(fmt::format("rank {} {}", rank, in_words(exits[seen - 1])));
    }
  }

  void perform(const sleep_for& rest) {
    while (steady_clock::now() < began_ + rest.time) {
      if (steady_clock::now() >= end_)
        fail(time_is_up());
      serve(began_ + rest.time);
    }
  }

  void perform(const act_on_ranks& act) {
    using operation = act_on_ranks::operation;
    serve(began_);
    if (act.what == operation::restart)
      return restart(act.on.ranks);
    // A fault that hits no process would make the scenario pass for the wrong reason.
    const auto targets = running(act.on.ranks);
    if (targets.empty() || (targets != act.on.ranks && act.on.how == selection::kind::listed))
      fail("too late: " +
           states_of(those_of(act.on.ranks, [&](int rank) { return ranks_[rank].pid == 0; })));

    std::map<int, pid_t> pids_before;
    for (const int rank : targets) {
      pids_before[rank] = ranks_[rank].pid;
      if (act.what == operation::signal)
        ranks_.signal(rank, act.signal);
      else
        ranks_.signal_group(rank, act.what == operation::kill    ? SIGKILL
                                  : act.what == operation::pause ? SIGSTOP
                                                                 : SIGCONT);
    }
    const auto unaffected = [&](int rank) {
      return act.what != operation::signal && ranks_[rank].pid == pids_before[rank] &&
             (act.what == operation::kill || ranks_[rank].paused != (act.what == operation::pause));
    };
    await([&] { return those_of(targets, unaffected); });
  }

  void restart(const numbers& some) {
    for (const int rank : some)
      ranks_.kill_for_restart(rank);
    await([&] { return running(some); });
    for (const int rank : some) {
      ranks_.catch_up(rank, true);
      transcript_.skip_output(rank);
      exits_seen_[rank] = ranks_[rank].exits.size();
      ranks_.start(rank);
    }
  }

  void perform(const start_process& further) {
    all_ranks_.push_back(further.number);
    ranks_.start(further.number);
  }

  /// All other actions are the network's.
  void perform(const auto& fault) { hosts_.apply(fault); }

  void check_expectations() {
    std::vector<std::string> messages;
    for (const int rank : all_ranks_) {
      ranks_.catch_up(rank, true);
      const exit_rule& rule = plan_.exits[rank];
      if (const wait_status end = ranks_[rank].exits.back(); !rule.admits(end))
        messages.push_back(fmt::format("{}: rank {} {}; expected {}", plan_.place(rule.line), rank,
                                       in_words(end), rule.describe()));
    }
    if (transcript_.violation())
      messages.push_back(*transcript_.violation());
    std::ranges::copy(transcript_.omissions(), std::back_inserter(messages));
    if (!messages.empty())
      throw expectation_failure{fmt::to_string(fmt::join(messages, "\n"))};
  }

  outcome failure(std::string message) {
    transcript_.note("failed");
    auto evidence = "timeline:\n" + transcript_.timeline();
    for (const int rank : all_ranks_) {
      try {
        ranks_.catch_up(rank, true);
      } catch (const std::runtime_error&) { // A costly pattern must not hide the first cause.
      }
      const auto& lines = transcript_.last_lines(rank);
      evidence += fmt::format(
          "rank {} on {} {}; {}\n{}", rank, network::name_of(plan_.host_of(rank)),
          ranks_.state_of(rank),
          lines.empty() ? "it printed nothing" : "its last lines:", fmt::join(lines, ""));
    }
    return {outcome::kind::failed, std::move(message), std::move(evidence)};
  }

  const scenario& plan_;
  network& hosts_;
  transcript transcript_;
  test_job ranks_;
  /// With the further processes that have been started.
  numbers all_ranks_;
  /// By rank, how many of its exits the steps have consumed.
  std::vector<std::size_t> exits_seen_;
  time_point end_ = steady_clock::now() + plan_.timeout;

  // These describe the step that is under way.
  std::size_t step_ = 0;
  std::string context_;
  time_point began_;
  std::optional<duration> within_;
};

/// Makes the hosts, starts the ranks, takes the steps and checks the expectations. It runs inside a
/// `sandbox`, which kills the ranks afterwards.
inline outcome run_scenario(const scenario& plan, sandbox_context here, bool verbose) {
  const rank_spawner spawner{job{.size = plan.ranks}};
  network hosts{plan, spawner, here.isolated};
  set_variables(plan);
  return runner{plan, spawner, hosts, here.control_socket}.run(verbose);
}

} // namespace tutti::cli::script
