#include "apps/cli/inspect/commands.hpp"

#include "apps/cli/inspect/job_query.hpp"
#include "apps/cli/inspect/tables.hpp"
#include "apps/cli/process/children.hpp"
#include "runtime/base/addresses.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/base/procfs.hpp"
#include "runtime/settings/config.hpp"
#include "transports/join/owner_token.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <fstream>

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

constexpr const char* finding_the_job = "find the job";

std::string program_name(pid_t pid) {
  std::string name;
  std::getline(std::ifstream{fmt::format("/proc/{}/comm", pid)}, name);
  return name;
}

result<job_access> by_secret(const std::vector<std::string>& addresses,
                             const detail::config& values) {
  for (const std::string& each : addresses)
    if (!detail::host_and_port::parse(each))
      return detail::failure(errc::invalid_argument, finding_the_job,
                             fmt::format("'{}' is not HOST:PORT", each));
  const auto secret = given_secret(values);
  if (!secret)
    return tl::unexpected{secret.error()};
  if (secret->empty())
    return detail::failure(
        errc::invalid_setting, finding_the_job,
        "an address needs the job's secret, in TUTTI_SECRET_FILE or TUTTI_SECRET");
  return job_access{.secret = *secret, .tls = values.tls, .addresses = addresses};
}

result<job_access> as_owner(int ancestor) {
  const auto processes = all_processes();
  if (ancestor != 0 && std::ranges::count(processes, ancestor) == 0)
    return detail::failure(errc::not_found, finding_the_job,
                           fmt::format("there is no process {}", ancestor));
  std::map<std::pair<std::string, std::uint64_t>, job_access> jobs;
  for (const pid_t pid : processes) {
    if (ancestor != 0 && std::ranges::count(detail::procfs::lineage(pid), ancestor) == 0)
      continue;
    for (detail::owner_token& token : detail::owner_token::held_by(pid)) {
      job_access& job = jobs[{token.secret, token.job}];
      job.secret = token.secret;
      job.tls = token.tls;
      job.size = token.initial_ranks;
      job.members.emplace_back(std::move(token.who), pid);
    }
  }
  if (jobs.size() == 1)
    return std::move(jobs.begin()->second);
  if (jobs.empty())
    return detail::failure(
        errc::not_found, finding_the_job,
        (ancestor != 0 ? fmt::format("no rank of yours is process {} or stems from it", ancestor)
                       : "no rank of yours runs on this host") +
            "; run this on a host of the job as its owner, or give --address and the secret");
  std::vector<std::string> choices;
  for (const auto& [key, job] : jobs) {
    const auto pid = static_cast<int>(job.members.front().second);
    choices.push_back(fmt::format("{} ({}, {} ranks)", pid, program_name(pid), job.size));
  }
  std::ranges::sort(choices);
  return detail::failure(errc::invalid_argument, finding_the_job,
                         fmt::format("there are {} jobs; name one by its PID: {}", jobs.size(),
                                     fmt::join(choices, ", ")));
}

/// The job that the user means: that of process `pid` or of its descendants, if it is not 0; else
/// the one at `addresses` or at the setting `address`; else the user's only one on this host.
result<job_access> find_job(int pid, const std::vector<std::string>& addresses) {
  if (pid != 0)
    return as_owner(pid);
  const auto given = settings::from_environment();
  if (!given)
    return tl::unexpected{given.error()};
  const auto& values = detail::config::of(*given);
  if (addresses.empty() && values.address.empty())
    return as_owner(0);
  return by_secret(addresses.empty() ? values.address : addresses, values);
}

result<std::unique_ptr<job_query>> connect_to_job(const inspection& asked) {
  // Each rank takes a descriptor.
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  return find_job(asked.pid, asked.addresses).and_then([&](job_access access) {
    auto made = std::make_unique<job_query>(std::move(access), from_seconds(asked.timeout));
    return made->open().map([&] { return std::move(made); });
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
