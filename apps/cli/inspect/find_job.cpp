#include "apps/cli/inspect/find_job.hpp"

#include "apps/cli/process/children.hpp"
#include "runtime/base/addresses.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/base/procfs.hpp"
#include "runtime/settings/config.hpp"
#include "transports/join/owner_token.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

namespace tutti::cli {

namespace {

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
