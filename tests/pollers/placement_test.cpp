// Where pollers go on a machine that is described to hwloc. It has two NUMA nodes: the first with
// CPUs 0 and 2 and the adapters eno1, ib0 and ib1, and the second with CPUs 1 and 3 and ib2.

#include "actors/node/poller_assembly.hpp"
#include "runtime/topology/poller_placement.hpp"
#include "runtime/topology/topology.hpp"
#include "support/child_process.hpp"
#include "system/job.hpp"

#include <gmock/gmock.h>

#include <future>

namespace tutti::test {
namespace {

using testing::ElementsAre;

/// The rows of `tutti info`, without their names.
std::vector<std::string> places_with(const std::string& pollers, environment more) {
  more["TUTTI_POLLERS"] = pollers;
  const auto said = run({tutti_command, "info"}, {.environment = more});
  EXPECT_EQ(said.status, 0) << said.err;
  std::vector<std::string> rows;
  for (const std::string& line : lines_of(said.out))
    if (line.starts_with("  poller " + std::to_string(rows.size())))
      rows.push_back(line.substr(20));
  return rows;
}

TEST(placement, spreads_pollers_over_the_fabric_adapters_and_their_numa_nodes) {
  const environment described{{"HWLOC_XMLFILE", TUTTI_TWO_SOCKETS}};
  const std::string ib0 = "CPUs 0, 2, NUMA node 0, NIC ib0";
  const std::string ib1 = "CPUs 0, 2, NUMA node 0, NIC ib1";
  const std::string ib2 = "CPUs 1, 3, NUMA node 1, NIC ib2";
  EXPECT_THAT(places_with("1", described), ElementsAre("any CPU"));
  EXPECT_THAT(places_with("2", described), ElementsAre(ib0, ib2));
  EXPECT_THAT(places_with("4", described), ElementsAre(ib0, ib2, ib1, ib0));
  EXPECT_THAT(places_with("nic", described), ElementsAre(ib0, ib2, ib1));
  EXPECT_THAT(places_with("numa", described), ElementsAre(ib0, ib2));
}

TEST(placement, keeps_to_a_chosen_interface) {
  const environment described{{"HWLOC_XMLFILE", TUTTI_TWO_SOCKETS},
                              {"TUTTI_INTERFACE", "eno1"},
                              {"TUTTI_TRANSPORTS", "shm"}};
  const std::string near = "CPUs 0, 2, NUMA node 0, NIC eno1";
  EXPECT_THAT(places_with("2", described), ElementsAre(near, near));
  EXPECT_THAT(places_with("numa", described), ElementsAre(near, "CPUs 1, 3, NUMA node 1"));
}

TEST(placement, goes_by_numa_nodes_without_adapters) {
  const environment described{{"HWLOC_SYNTHETIC", "numa:2 core:2 pu:1"}};
  const std::string first = "CPUs 0-1, NUMA node 0";
  EXPECT_THAT(places_with("3", described), ElementsAre(first, "CPUs 2-3, NUMA node 1", first));
  EXPECT_THAT(places_with("nic", described), ElementsAre("any CPU"));
}

/// The CPUs of the thread that runs the callbacks of `on` while nobody waits.
std::vector<int> cpus_of_poller(const communicator& on) {
  const auto found = std::make_shared<std::promise<std::vector<int>>>();
  on.probe(any_source, any_tag, within(std::chrono::milliseconds{1}))
      .then([](const status&) {},
            [found](const error&) { found->set_value(detail::allowed_cpus()); });
  return found->get_future().get();
}

TEST(placement, gives_each_poller_its_cpus_and_the_first_call_on_its_adapter) {
  if (const auto why = no_namespaces())
    GTEST_SKIP() << *why;
  const auto allowed = detail::allowed_cpus();
  if (!std::ranges::includes(allowed, std::array{0, 1}))
    GTEST_SKIP() << "needs the CPUs 0 and 1";
  // A network namespace with no way out, in which ib1 has no link.
  const std::string adapters = R"(set -e; ip link set lo up
    ip link add ib0 type veth peer name ib2; ip link add ib1 type veth peer name eno1
    ip addr add 10.0.0.1/24 dev ib0; ip addr add 10.0.2.1/24 dev ib2
    for i in $(seq 2 24); do echo addr add 10.0.0.$i/24 dev ib0; done | ip -batch -
    ip link set ib0 up; ip link set ib2 up; ip link set ib1 up
    for each in ib0 ib2; do until ip link show $each | grep -q 'state UP'; do sleep 0.01; done; done
    exec taskset -c 0,1 "$@")";
  const job plan{.ranks = 1, .around_rank = {"unshare", "-rn", "sh", "-c", adapters, "sh"}};
  run_processes(plan, [] {
    ::setenv("HWLOC_XMLFILE", TUTTI_TWO_SOCKETS, 1);
    ::setenv("HWLOC_THISSYSTEM", "1", 1);
    settings values;
    ASSERT_OK(values.set("pollers", "nic"));
    ASSERT_OK(values.set("address", "10.0.0.1:0"));
    ASSERT_OK(values.set("secret", "correct-horse-battery-staple"));
    auto self = node::start(values).value();
    EXPECT_THAT(self.pollers(),
                ElementsAre(poller_place{{0}, 0, "ib0"}, poller_place{{1}, 1, "ib2"}));
    const auto world = communicator::world(self);
    EXPECT_THAT(cpus_of_poller(world), ElementsAre(0));
    EXPECT_THAT(cpus_of_poller(world.duplicate(poller_id{1}).wait().value()), ElementsAre(1));
    EXPECT_THAT(detail::allowed_cpus(), ElementsAre(0, 1));

    const auto first_route = [&](std::size_t index) {
      const auto found = std::make_shared<std::promise<std::string>>();
      auto& there = detail::poller_assembly::of(self)->of_poller(index);
      there.run_locked([found, &there] {
        const auto address = there.peers().address(there.self(), "tcp").value();
        const std::string length{static_cast<char>(address.size() % 256),
                                 static_cast<char>(address.size() / 256)};
        const auto address_record = std::string{"\3\0tcp", 5} + length + std::string{address};
        found->set_value(
            there.endpoints().connections().routes_to(address_record, false).at(0).text);
      });
      return found->get_future().get();
    };
    EXPECT_THAT(first_route(0), testing::StartsWith("10.0.0.1:"));
    EXPECT_THAT(first_route(1), testing::StartsWith("10.0.2.1:"));

    ASSERT_OK(values.set("pollers", "16"));
    EXPECT_OK(node::start(values));

    ASSERT_TRUE(detail::confine_this_thread({1}));
    const poller_place near{{1}, 1, "ib2"};
    EXPECT_THAT(detail::place_pollers({.pollers = 2}).value(), ElementsAre(near, near));
  });
}

} // namespace
} // namespace tutti::test
