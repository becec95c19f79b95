#include "apps/cli/inspect/commands.hpp"

#include "apps/cli/inspect/find_job.hpp"
#include "apps/cli/inspect/tables.hpp"
#include "runtime/base/failure.hpp"

#include <algorithm>
#include <cstdio>

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

namespace tutti::cli {

namespace {

/// A rank that gets nothing done for so long counts as stalled.
constexpr detail::duration time_to_stall = std::chrono::milliseconds{250};

detail::duration from_seconds(double seconds) {
  return std::chrono::duration_cast<detail::duration>(std::chrono::duration<double>{seconds});
}

result<std::unique_ptr<job_query>> connect_to_job(const inspection& asked) {
  // Each rank takes a descriptor.
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  return find_job(asked.pid, asked.addresses).and_then([&](job_access access) {
    return job_query::make(std::move(access), from_seconds(asked.timeout));
  });
}

int fail_with(const error& why) {
  std::fprintf(stderr, "tutti: %s\n", why.message().c_str());
  return EXIT_FAILURE;
}

bool show(const std::string& text) {
  return std::fwrite(text.data(), 1, text.size(), stdout) == text.size() &&
         std::fflush(stdout) == 0;
}

int show_last(const std::string& text, const job_view& job) {
  if (!show(text))
    return fail_with(detail::os_failure("write the output").value());
  return std::ranges::any_of(job, [](const auto& each) { return each.second.silent(); })
             ? EXIT_FAILURE
             : EXIT_SUCCESS;
}

std::string metrics_of(const job_view& job) {
  std::vector<counter_set> all;
  for (const auto& [rank, view] : job) {
    all.push_back({"rank", {{"rank", std::to_string(rank)}}, {{"up", view.state ? 1 : 0}}});
    if (view.state)
      all.insert(all.end(), view.state->counters.begin(), view.state->counters.end());
  }
  return prometheus_text(all);
}

/// On a terminal, a table replaces the last, and is cut to the lines that there are.
std::string as_screen(const std::string& table) {
  winsize window{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0)
    return table + '\n';
  const auto lines = std::ranges::count(table, '\n');
  const int room = window.ws_row - 2;
  std::size_t end = 0;
  for (int line = 0; line < room && lines > room + 1; ++line)
    end = table.find('\n', end) + 1;
  return "\033[H\033[J" +
         (end == 0 ? table
                   : table.substr(0, end) + "and " + std::to_string(lines - room) + " more\n");
}

} // namespace

int top(const inspection& asked) {
  const auto job = connect_to_job(asked);
  auto before = job.and_then([](const auto& ranks) { return ranks->ask(false); });
  if (!before)
    return fail_with(before.error());
  if (asked.prometheus)
    return show_last(metrics_of(*before), *before);
  for (int left = asked.count;; left = std::max(left - 1, 0)) {
    (*job)->pause(from_seconds(asked.interval));
    auto now = (*job)->ask(false);
    if (!now)
      return show_last("The job has ended.\n", {});
    const auto table = top_table(*now, *before);
    if (left == 1)
      return show_last(table, *now);
    if (!show(asked.count == 0 ? as_screen(table) : table + '\n'))
      return fail_with(detail::os_failure("write the output").value());
    before = std::move(now);
  }
}

int dump(const inspection& asked) {
  const auto job = connect_to_job(asked);
  const auto before = job.and_then([](const auto& ranks) { return ranks->ask(true); });
  if (!before)
    return fail_with(before.error());
  (*job)->pause(time_to_stall);
  const auto now = (*job)->ask(true);
  return now ? show_last(dump_text(*now, *before), *now) : fail_with(now.error());
}

} // namespace tutti::cli
