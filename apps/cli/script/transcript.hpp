#pragma once

#include "apps/cli/process/line_forwarder.hpp"
#include "apps/cli/script/scenario/scenario.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>

namespace tutti::cli::script {

enum class stream { out, err };

/// The events and the output of a run. Lines are matched as they come and then forgotten, except
/// for each rank's last ones, so that a rank may print any amount.
class transcript {
public:
  explicit transcript(const scenario& plan)
      : plan_(plan), ranks_(plan.processes()), printed_(plan.required.size()) {}

  ~transcript() {
    if (echo_)
      echo_->finish();
  }

  /// From now on, all lines and events also go to standard error.
  void echo() {
    if (const auto started = echo_.emplace(-1).start(); !started)
      throw setup_error{started.error().message()};
  }

  /// Adds to the timeline.
  void note(const std::string& event) {
    const auto line = stamped(event);
    timeline_ += line;
    if (echo_)
      echo_->add_message(line);
  }

  void add_line(int rank, stream from, std::string_view line) {
    if (line.ends_with('\r'))
      line.remove_suffix(1);
    if (echo_)
      echo_->add_message(stamped(fmt::format("[{}] {}", rank, line)));
    auto& last = ranks_[rank].last_lines;
    last.push_back(stamped(clipped(line)));
    if (last.size() > lines_shown)
      last.pop_front();

    progress& here = ranks_[rank].streams[static_cast<int>(from)];
    ++here.received;
    for (auto step = current_step_; step < plan_.steps.size(); ++step) {
      const auto* wait = std::get_if<wait_for_output>(&plan_.steps[step].action);
      if (wait == nullptr || !matches(wait->wanted, rank, line))
        continue;
      auto& found = here.matches[step];
      if (found.size() == matches_kept)
        found.pop_back();
      found.push_back(here.received);
    }
    for (std::size_t i = 0; i < printed_.size(); ++i)
      if (!printed_[i].contains(rank) && matches(plan_.required[i], rank, line))
        printed_[i].insert(rank);
    for (const output_pattern& each : plan_.forbidden)
      if (!violation_ && matches(each, rank, line))
        violation_ = fmt::format("{}: rank {} must not print '{}', but printed: {}",
                                 plan_.place(each.line), rank, each.text.source(), clipped(line));
  }

  /// Whether the rank has printed a line that the wait at `step` looks for, behind the last one
  /// that a wait took. If so, this wait takes it.
  bool take(std::size_t step, int rank) {
    current_step_ = step;
    for (progress& each : ranks_[rank].streams) {
      const auto& found = each.matches[step];
      if (const auto next = std::ranges::upper_bound(found, each.taken); next != found.end()) {
        each.taken = *next;
        return true;
      }
    }
    return false;
  }

  /// Makes later waits ignore what the rank has printed so far.
  void skip_output(int rank) {
    for (progress& each : ranks_[rank].streams) {
      each.taken = each.received;
      each.matches.clear();
    }
  }

  /// A message about the first forbidden line.
  const std::optional<std::string>& violation() const { return violation_; }

  /// A message for each required line that has not appeared.
  std::vector<std::string> omissions() const {
    std::vector<std::string> messages;
    for (std::size_t i = 0; i < printed_.size(); ++i) {
      const output_pattern& wanted = plan_.required[i];
      const bool any = wanted.from.how == selection::kind::any;
      numbers silent;
      std::ranges::set_difference(wanted.from.ranks, printed_[i], std::back_inserter(silent));
      if (any ? printed_[i].empty() : !silent.empty())
        messages.push_back(
            fmt::format("{}: {} '{}'", plan_.place(wanted.line),
                        any ? "no rank printed" : in_words("rank", silent) + " never printed",
                        wanted.text.source()));
    }
    return messages;
  }

  const std::string& timeline() const { return timeline_; }
  const std::deque<std::string>& last_lines(int rank) const { return ranks_[rank].last_lines; }

private:
  static constexpr std::size_t lines_shown = 15;
  static constexpr std::size_t bytes_shown = 400;

  /// Of the matches beyond this number, a later wait is told only of the newest.
  static constexpr std::size_t matches_kept = 100'000;

  static bool matches(const output_pattern& wanted, int rank, std::string_view line) {
    return std::ranges::binary_search(wanted.from.ranks, rank) && wanted.text.found_in(line);
  }

  static std::string clipped(std::string_view line) {
    if (line.size() <= bytes_shown)
      return std::string{line};
    return fmt::format("{}... ({} bytes)", line.substr(0, bytes_shown), line.size());
  }

  using line_number = std::uint64_t;

  /// The order of lines is known only within a stream, so each has a position of its own.
  struct progress {
    line_number received = 0;
    line_number taken = 0;
    /// For each step that waits, the lines that match it.
    std::map<std::size_t, std::deque<line_number>> matches;
  };

  struct rank_lines {
    std::array<progress, 2> streams;
    std::deque<std::string> last_lines;
  };

  std::string stamped(std::string_view text) const {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    return fmt::format("{:8.3f}s  {}\n", elapsed.count(), text);
  }

  const scenario& plan_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<rank_lines> ranks_;
  /// No step before this one looks for output any more.
  std::size_t current_step_ = 0;
  /// For each required line, the ranks that have printed it.
  std::vector<std::set<int>> printed_;
  std::optional<std::string> violation_;
  std::string timeline_;
  /// Its thread does the writing, so a slow reader does not hold up the steps.
  std::optional<line_forwarder> echo_;
};

} // namespace tutti::cli::script
