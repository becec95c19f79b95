#include "apps/cli/script/transcript.hpp"

#include "apps/cli/script/scenario/outcome.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tutti::cli::script {
namespace {

constexpr std::size_t lines_shown = 15;
constexpr std::size_t bytes_shown = 400;

/// Of the matches beyond this number, a later wait is told only of the newest.
constexpr std::size_t matches_kept = 100'000;

bool matches(const output_pattern& wanted, int rank, std::string_view line) {
  return std::ranges::binary_search(wanted.from.ranks, rank) && wanted.text.found_in(line);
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
    throw setup_error{started.error().message()};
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
    echo_->add_message(line);
}

void transcript::add_line(int rank, stream from, std::string_view line) {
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

void transcript::skip_output(int rank) {
  for (progress& each : ranks_[rank].streams) {
    each.taken = each.received;
    each.matches.clear();
  }
}

std::vector<std::string> transcript::omissions() const {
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

} // namespace tutti::cli::script
