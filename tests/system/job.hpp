#pragma once

#include "support/checks.hpp"

#include <tutti/communicator.hpp>

#include <functional>
#include <map>
#include <set>

#include <sys/types.h>

// A test here runs as real processes: it starts itself again under `tutti run`, and each rank then
// runs the body. The first process only checks that they all passed.

namespace tutti::test {

using environment = std::map<std::string, std::string>;

struct job {
  int ranks = 2;
  environment variables;
  /// Stands before `tutti run`, and before each rank.
  std::vector<std::string> around_launcher;
  std::vector<std::string> around_rank;
  /// Ranks that are killed on the way. The launcher does not get to know.
  std::set<int> victims;
  /// A rank that is expelled on the way, and so fails for the launcher although its body passes.
  std::optional<int> expelled;
};

/// Whether this process is a rank.
bool in_rank();

/// For a body that starts its own nodes.
void run_processes(const job& plan, const std::function<void()>& body);

void run_ranks(const job& plan, const std::function<void(node&, const communicator&)>& body);

/// A way for two ranks to talk.
struct route {
  const char* name;
  environment variables;
};

/// For tests that hold over shared memory, with one copy and two, and over TCP.
struct over_every_route : testing::TestWithParam<route> {
  static std::vector<route> routes();
  static std::string name_of(const testing::TestParamInfo<route>& each) { return each.param.name; }

  static job ranks(int count, environment more = {}) {
    more.insert(GetParam().variables.begin(), GetParam().variables.end());
    return {count, std::move(more)};
  }
};

#define TUTTI_OVER_EVERY_ROUTE(suite)                                                              \
  struct suite : over_every_route {};                                                              \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(suite::routes()), suite::name_of)

/// What one of a node's actors says of itself.
std::string endpoint_state(const node& self, rank peer, const std::string& key);
std::int64_t pool_counter(const node& self, const std::string& key);

/// A number from /proc/self/status, such as "VmRSS" in KiB.
long process_status(const std::string& key);

/// The process ID of the other rank of two.
pid_t exchange_pids(const communicator& world);

/// Stops the process, and returns once all its threads have.
void freeze(pid_t process);

/// Why namespaces cannot be made here, or nothing.
std::optional<std::string> no_namespaces();

} // namespace tutti::test
