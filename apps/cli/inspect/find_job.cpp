#include "apps/cli/inspect/find_job.hpp"

#include "runtime/base/addresses.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/settings/config.hpp"
#include "transports/join/owner_token.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace tutti::cli {

namespace {

constexpr const char* finding_the_job = "find the job";

/// A line of /proc/PID/stat.
struct process_info {
  std::string name;
  int parent = 0;
};

std::map<int, process_info> list_processes() {
  std::map<int, process_info> all;
  std::error_code failed;
  for (std::filesystem::directory_iterator next{"/proc", failed};
       !failed && next != std::filesystem::directory_iterator{}; next.increment(failed)) {
    int pid = 0;
    std::string line;
    std::ifstream in{next->path() / "stat"};
    if (!(std::istringstream{next->path().filename()} >> pid) || !std::getline(in, line, '\0'))
      continue;
    // The name may hold anything, brackets too.
    const auto first = line.find('(') + 1;
    const auto last = line.rfind(')');
    if (char state = 0; last != line.npos) {
      all[pid].name = line.substr(first, last - first);
      std::istringstream{line.substr(last + 1)} >> state >> all[pid].parent;
    }
  }
  return all;
}

bool descends_from(const std::map<int, process_info>& all, int pid, int ancestor) {
  // The list was not made in one instant, so it could have a loop.
  for (std::size_t steps = 0; pid != ancestor && all.contains(pid) && steps < all.size(); ++steps)
    pid = all.at(pid).parent;
  return pid == ancestor;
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
  const auto processes = list_processes();
  if (ancestor != 0 && !processes.contains(ancestor))
    return detail::failure(errc::not_found, finding_the_job,
                           fmt::format("there is no process {}", ancestor));
  std::map<std::pair<std::string, std::uint64_t>, job_access> jobs;
  for (const auto& [pid, info] : processes) {
    if (ancestor != 0 && !descends_from(processes, pid, ancestor))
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
    choices.push_back(fmt::format("{} ({}, {} ranks)", pid, processes.at(pid).name, job.size));
  }
  std::ranges::sort(choices);
  return detail::failure(errc::invalid_argument, finding_the_job,
                         fmt::format("there are {} jobs; name one by its PID: {}", jobs.size(),
                                     fmt::join(choices, ", ")));
}

} // namespace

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

} // namespace tutti::cli
