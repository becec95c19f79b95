#include "apps/cli/script/transcript.hpp"

#include "apps/cli/script/outcome.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tutti::cli::script {
namespace {

constexpr std::size_t lines_shown = 15;
constexpr std::size_t bytes_shown = 400;

/// Of more, a wait that is yet to come knows only the newest.
constexpr std::size_t matches_kept = 100'000;

bool matches(const sought_line& sought, int rank, std::string_view line) {
  return std::ranges::binary_search(sought.from.ranks, rank) && sought.text.found_in(line);
}

std::string clipped(std::string_view line) {
  if (line.size() <= bytes_shown)
    return std::string{line};
  return fmt::format("{}... ({} bytes)", line.substr(0, bytes_shown), line.size());
}

} // namespace

transcript::transcript(const scenario& plan)
    : plan_(plan), ranks_(plan.ranks), printed_(plan.required.size()) {}

void transcript::echo() {
  if (const auto started = echo_.emplace(-1).start(); !started)
    throw obstacle{started.error().message()};
}

transcript::~transcript() {
  if (echo_)
    echo_->finish();
}

std::string transcript::stamped(std::string_view text) const {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  return fmt::format("{:8.3f}s  {}\n", elapsed.count(), text);
}

void transcript::note(const std::string& event) {
  const auto line = stamped(event);
  timeline_ += line;
  if (echo_)
    echo_->say(line);
}

void transcript::hear(int rank, stream from, std::string_view line) {
  if (line.ends_with('\r'))
    line.remove_suffix(1);
  if (echo_)
    echo_->say(stamped(fmt::format("[{}] {}", rank, line)));
  auto& last = ranks_[rank].last_lines;
  last.push_back(stamped(clipped(line)));
  if (last.size() > lines_shown)
    last.pop_front();

  progress& here = ranks_[rank].streams[static_cast<int>(from)];
  ++here.heard;
  for (auto step = current_step_; step < plan_.steps.size(); ++step) {
    const auto* wait = std::get_if<wait_for_output>(&plan_.steps[step].action);
    if (wait == nullptr || !matches(wait->sought, rank, line))
      continue;
    auto& found = here.matches[step];
    if (found.size() == matches_kept)
      found.pop_back();
    found.push_back(here.heard);
  }
  for (std::size_t i = 0; i < printed_.size(); ++i)
    if (!printed_[i].contains(rank) && matches(plan_.required[i], rank, line))
      printed_[i].insert(rank);
  for (const sought_line& each : plan_.forbidden)
    if (!violation_ && matches(each, rank, line))
      violation_ = fmt::format("{}: rank {} must not print '{}', but printed: {}",
                               plan_.place(each.line), rank, each.text.source(), clipped(line));
}

bool transcript::take(std::size_t step, int rank) {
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

void transcript::pass_over(int rank) {
  for (progress& each : ranks_[rank].streams) {
    each.taken = each.heard;
    each.matches.clear();
  }
}

std::vector<std::string> transcript::omissions() const {
  std::vector<std::string> complaints;
  for (std::size_t i = 0; i < printed_.size(); ++i) {
    const sought_line& sought = plan_.required[i];
    const bool any = sought.from.how == selection::kind::any;
    numbers silent;
    std::ranges::set_difference(sought.from.ranks, printed_[i], std::back_inserter(silent));
    if (any ? printed_[i].empty() : !silent.empty())
      complaints.push_back(
          fmt::format("{}: {} '{}'", plan_.place(sought.line),
                      any ? "no rank printed" : in_words("rank", silent) + " never printed",
                      sought.text.source()));
  }
  return complaints;
}

} // namespace tutti::cli::script
