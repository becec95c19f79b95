#pragma once

#include "apps/cli/process/line_forwarder.hpp"
#include "apps/cli/script/scenario/scenario.hpp"

#include <array>
#include <deque>

namespace tutti::cli::script {

enum class stream { out, err };

/// The events and the output of a run. Lines are matched as they come and then forgotten, except
/// for each rank's last ones, so that a rank may print any amount.
class transcript {
public:
  explicit transcript(const scenario& plan);
  ~transcript();

  /// From now on, all lines and events also go to standard error.
  void echo();

  /// Adds to the timeline.
  void note(const std::string& event);

  void add_line(int rank, stream from, std::string_view line);

  /// Whether the rank has printed a line that the wait at `step` looks for, behind the last one
  /// that a wait took. If so, this wait takes it.
  bool take(std::size_t step, int rank);

  /// Makes later waits ignore what the rank has printed so far.
  void skip_output(int rank);

  /// A message about the first forbidden line.
  const std::optional<std::string>& violation() const { return violation_; }

  /// A message for each required line that has not appeared.
  std::vector<std::string> omissions() const;

  const std::string& timeline() const { return timeline_; }
  const std::deque<std::string>& last_lines(int rank) const { return ranks_[rank].last_lines; }

private:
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

  std::string stamped(std::string_view text) const;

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
