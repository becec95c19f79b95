#include "apps/cli/script/director.hpp"

#include "apps/cli/script/ensemble.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <numeric>

namespace tutti::cli::script {
namespace {

using std::chrono::steady_clock;

/// What did not hold, with its place in the file.
struct disappointment {
  std::string complaint;
};

/// A scenario may name Tutti's own programs, wherever they are installed.
void set_variables(const scenario& plan) {
  std::error_code ignored;
  const char* path = std::getenv("PATH");
  const auto ours = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  ::setenv("PATH", fmt::format("{}:{}", path ? path : "/usr/bin:/bin", ours.string()).c_str(), 1);
  ::setenv("PWD", std::filesystem::current_path(ignored).c_str(), 1);
  for (const auto& [name, value] : plan.variables)
    ::setenv(name.c_str(), value.c_str(), 1);
}

class director {
public:
  director(const scenario& plan, const spawner& starter, network& hosts, int lifeline)
      : plan_(plan), hosts_(hosts), record_(plan), ranks_(plan, starter, hosts, record_, lifeline),
        everyone_(plan.ranks), endings_seen_(plan.ranks) {
    std::iota(everyone_.begin(), everyone_.end(), 0);
  }

  outcome run(bool verbose) {
    try {
      // Only now, so that its thread has SIGCHLD blocked too.
      if (verbose)
        record_.echo();
      begin(0, "start the job");
      for (const int rank : everyone_)
        ranks_.start(rank);
      for (; step_ < plan_.steps.size(); ++step_) {
        const step& next = plan_.steps[step_];
        begin(next.line, fmt::format("step {}, {}", step_ + 1, next.title), next.within);
        std::visit([this](const auto& action) { perform(action); }, next.action);
      }
      begin(plan_.ends_within_line, "wait for all ranks to end", plan_.ends_within);
      await([&] { return running(everyone_); });
      judge();
      return {};
    } catch (const disappointment& why) {
      return failure(why.complaint);
    } catch (const obstacle& why) {
      return {outcome::kind::not_run, why.what()};
    } catch (const std::runtime_error& why) {
      return failure(fmt::format("{}: {}", context_, why.what()));
    }
  }

private:
  void begin(int line, const std::string& title, std::optional<duration> within = {}) {
    context_ = fmt::format("{}: {}", plan_.place(line), title);
    record_.note(title);
    within_ = within;
    began_ = steady_clock::now();
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw disappointment{fmt::format("{}: {}", context_, cause)};
  }

  void serve(time_point limit) {
    ranks_.serve(std::min({limit, end_, hosts_.next_change()}));
    hosts_.keep_time();
    if (ranks_.cut_off())
      fail("interrupted");
    if (record_.violation())
      throw disappointment{*record_.violation()};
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
    numbers left = wait.sought.from.ranks;
    const bool any = wait.sought.from.how == selection::kind::any;
    for (const int rank : wait.fresh ? left : numbers{}) {
      ranks_.catch_up(rank);
      record_.pass_over(rank);
    }
    await([&] {
      const auto has_printed = [&](int rank) { return record_.take(step_, rank); };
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
      // An end that no step has seen, or else the last one.
      const auto& endings = ranks_[rank].endings;
      std::size_t& seen = endings_seen_[rank];
      await([&] { return endings.size() > seen ? numbers{} : running({rank}); });
      seen = std::min(seen + 1, endings.size());
      if (!wait.rule.admits(endings[seen - 1]))
        fail(fmt::format("rank {} {}", rank, in_words(endings[seen - 1])));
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
    using deed = act_on_ranks::deed;
    serve(began_);
    if (act.what == deed::restart)
      return restart(act.on.ranks);
    // A fault that strikes nobody would make the scenario pass for the wrong reason.
    const auto targets = running(act.on.ranks);
    if (targets.empty() || (targets != act.on.ranks && act.on.how == selection::kind::listed))
      fail("too late: " +
           states_of(those_of(act.on.ranks, [&](int rank) { return ranks_[rank].pid == 0; })));

    std::map<int, pid_t> struck;
    for (const int rank : targets) {
      struck[rank] = ranks_[rank].pid;
      if (act.what == deed::signal)
        ranks_.signal(rank, act.signal);
      else
        ranks_.signal_group(rank, act.what == deed::kill    ? SIGKILL
                                  : act.what == deed::pause ? SIGSTOP
                                                            : SIGCONT);
    }
    const auto unaffected = [&](int rank) {
      return act.what != deed::signal && ranks_[rank].pid == struck[rank] &&
             (act.what == deed::kill || ranks_[rank].paused != (act.what == deed::pause));
    };
    await([&] { return those_of(targets, unaffected); });
  }

  void restart(const numbers& some) {
    for (const int rank : some)
      ranks_.retire(rank);
    await([&] { return running(some); });
    for (const int rank : some) {
      ranks_.catch_up(rank, true);
      record_.pass_over(rank);
      endings_seen_[rank] = ranks_[rank].endings.size();
      ranks_.start(rank);
    }
  }

  /// All other actions are the network's.
  void perform(const auto& fault) { hosts_.apply(fault); }

  void judge() {
    std::vector<std::string> complaints;
    for (const int rank : everyone_) {
      ranks_.catch_up(rank, true);
      const exit_rule& rule = plan_.exits[rank];
      if (const ending end = ranks_[rank].endings.back(); !rule.admits(end))
        complaints.push_back(fmt::format("{}: rank {} {}; expected {}", plan_.place(rule.line),
                                         rank, in_words(end), rule.describe()));
    }
    if (record_.violation())
      complaints.push_back(*record_.violation());
    std::ranges::copy(record_.omissions(), std::back_inserter(complaints));
    if (!complaints.empty())
      throw disappointment{fmt::to_string(fmt::join(complaints, "\n"))};
  }

  outcome failure(std::string complaint) {
    record_.note("failed");
    auto evidence = "timeline:\n" + record_.timeline();
    for (const int rank : everyone_) {
      try {
        ranks_.catch_up(rank, true);
      } catch (const std::runtime_error&) { // A costly pattern must not hide the first cause.
      }
      const auto& lines = record_.last_lines(rank);
      evidence += fmt::format(
          "rank {} on {} {}; {}\n{}", rank, network::name_of(plan_.host_of(rank)),
          ranks_.state_of(rank),
          lines.empty() ? "it printed nothing" : "its last lines:", fmt::join(lines, ""));
    }
    return {outcome::kind::failed, std::move(complaint), std::move(evidence)};
  }

  const scenario& plan_;
  network& hosts_;
  transcript record_;
  ensemble ranks_;
  numbers everyone_;
  /// By rank, how many of its processes' ends the steps have passed.
  std::vector<std::size_t> endings_seen_;
  time_point end_ = steady_clock::now() + plan_.timeout;

  // Of the step under way.
  std::size_t step_ = 0;
  std::string context_;
  time_point began_;
  std::optional<duration> within_;
};

} // namespace

outcome direct(const scenario& plan, surroundings here, bool verbose) {
  const spawner starter{job{.size = plan.ranks}};
  network hosts{plan, starter, here.sealed};
  set_variables(plan);
  return director{plan, starter, hosts, here.lifeline}.run(verbose);
}

} // namespace tutti::cli::script
