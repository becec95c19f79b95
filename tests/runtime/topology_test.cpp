#include "runtime/topology/topology.hpp"
#include "scratch_folder.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <set>
#include <thread>

#include <sched.h>

using namespace tutti::detail;

namespace {

/// The CPUs of a new thread after it is confined to `start` and then binds itself.
std::vector<int> cpus_after_binding(const std::vector<int>& start, binding to, int index) {
  std::vector<int> cpus;
  std::thread{[&] {
    cpu_set_t mask{};
    for (const int cpu : start)
      CPU_SET(cpu, &mask);
    ASSERT_EQ(::sched_setaffinity(0, sizeof mask, &mask), 0);
    const auto bound = bind_this_thread(to, index);
    ASSERT_TRUE(bound) << bound.error();
    cpus = allowed_cpus();
  }}.join();
  return cpus;
}

constexpr const char* v2_mount = "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                                 "30 21 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";

/// The files that `cpu_quota` reads.
struct fake_system : scratch_folder {
  fake_system(const std::string& groups, const std::string& mounts) {
    write("proc/self/cgroup", groups);
    write("proc/self/mountinfo", mounts);
  }

  void limit_v1(const std::string& group, const std::string& quota) const {
    write(group + "/cpu.cfs_quota_us", quota + '\n');
    write(group + "/cpu.cfs_period_us", "100000\n");
  }

  std::optional<double> quota() const { return cpu_quota(path()); }
};

} // namespace

TEST(topology, counts_the_parts_of_a_machine) {
  ::setenv("HWLOC_SYNTHETIC", "package:2 numa:2 l3:2 core:3 pu:2", 1);
  const auto found = topology::discover();
  const auto bound = bind_this_thread(binding::core, 0);
  ::unsetenv("HWLOC_SYNTHETIC");
  ASSERT_TRUE(found) << found.error();
  EXPECT_THAT((std::vector{found->packages, found->numa_nodes, found->l3_caches, found->cores,
                           found->hardware_threads}),
              testing::ElementsAre(2, 4, 8, 24, 48));
  EXPECT_FALSE(bound) << "a thread cannot be bound to a made-up machine";
}

TEST(topology, of_this_machine_has_the_cpus_that_we_may_use) {
  const auto cpus = allowed_cpus();
  EXPECT_THAT(cpus, testing::Contains(::sched_getcpu()));
  EXPECT_TRUE(std::ranges::is_sorted(cpus));
  EXPECT_GE(topology::discover().value().hardware_threads, std::ssize(cpus));
}

TEST(binding, gives_each_index_another_core_and_counts_round) {
  const auto before = allowed_cpus();
  const auto machine = topology::discover().value();
  const std::vector<int> start(before.begin(), before.begin() + std::min(std::ssize(before), 4L));
  const auto first = cpus_after_binding(start, binding::core, 0);
  std::multiset<int> covered(first.begin(), first.end());
  int places = 1;
  for (; places <= 4; ++places) {
    const auto next = cpus_after_binding(start, binding::core, places);
    if (next == first)
      break;
    covered.insert(next.begin(), next.end());
  }
  EXPECT_THAT(covered, testing::ElementsAreArray(start));
  if (machine.cores == machine.hardware_threads) {
    EXPECT_EQ(places, std::ssize(start));
  }
  EXPECT_EQ(allowed_cpus(), before) << "other threads stay as they were";
}

TEST(binding, never_widens_the_threads_affinity) {
  const auto all = allowed_cpus();
  const std::vector<int> last{all.back()};
  EXPECT_EQ(cpus_after_binding(last, binding::core, 0), last);
  EXPECT_EQ(cpus_after_binding(last, binding::numa, 5), last);
  EXPECT_EQ(cpus_after_binding(all, binding::none, 1), all);
}

TEST(moving_a_thread, leaves_its_affinity_as_it_was) {
  const auto all = allowed_cpus();
  std::thread{[&] {
    move_this_thread(all.back());
    EXPECT_EQ(allowed_cpus(), all);
    ASSERT_TRUE(confine_this_thread({all.front()}));
    move_this_thread(all.back());
    EXPECT_EQ(allowed_cpus(), std::vector{all.front()});
  }}.join();
}

TEST(cpu_quota, is_the_tightest_of_nested_groups) {
  const fake_system host{"0::/a/b:c/d\n", v2_mount};
  host.write("sys/fs/cgroup/a/b:c/d/cpu.max", "max 100000\n");
  host.write("sys/fs/cgroup/other/cpu.max", "1000 100000\n");
  EXPECT_EQ(host.quota(), std::nullopt);
  host.write("sys/fs/cgroup/a/b:c/cpu.max", "400000 100000\n");
  EXPECT_EQ(host.quota(), 4.0);
  host.write("sys/fs/cgroup/a/cpu.max", "75000 50000\n");
  EXPECT_EQ(host.quota(), 1.5);
  host.write("sys/fs/cgroup/a/b:c/d/cpu.max", "50000 100000\n");
  EXPECT_EQ(host.quota(), 0.5);
}

TEST(cpu_quota, is_at_the_top_of_a_containers_own_namespace) {
  const fake_system container{"0::/\n", v2_mount};
  container.write("sys/fs/cgroup/cpu.max", "200000 100000\n");
  EXPECT_EQ(container.quota(), 2.0);
  container.write("proc/self/cgroup", "0::/../elsewhere\n");
  EXPECT_EQ(container.quota(), std::nullopt);
}

TEST(cpu_quota, comes_from_the_cpu_controller_of_v1) {
  const fake_system host{"5:cpuset:/x\n4:cpu,cpuacct:/a/b\n0::/a/b\n",
                         "30 21 0:26 / /cg/unified rw - cgroup2 cgroup2 rw\n"
                         "31 21 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
                         "32 21 0:28 / /cg/my\\040cpu rw - cgroup cgroup rw,cpu,cpuacct\n"};
  host.limit_v1("cg/cpuset/a/b", "1000");
  host.limit_v1("cg/my cpu/x", "1000");
  host.limit_v1("cg/my cpu/a/b", "-1");
  EXPECT_EQ(host.quota(), std::nullopt);
  host.limit_v1("cg/my cpu/a", "250000");
  EXPECT_EQ(host.quota(), 2.5);
}

TEST(cpu_quota, follows_a_mount_of_only_the_containers_group) {
  const fake_system container{"4:cpu:/docker/12/job\n",
                              "31 21 0:28 /docker/1 /other ro - cgroup cgroup rw,cpu\n"
                              "32 21 0:28 /docker/12 /cg ro master:9 - cgroup cgroup rw,cpu\n"};
  container.limit_v1("other", "1000");
  container.limit_v1("cg", "300000");
  EXPECT_EQ(container.quota(), 3.0);
  container.limit_v1("cg/job", "100000");
  EXPECT_EQ(container.quota(), 1.0);
}

TEST(cpu_quota, is_none_when_the_files_are_missing_or_garbled) {
  EXPECT_EQ(cpu_quota(scratch_folder{}.path()), std::nullopt);
  const fake_system host{"nonsense\n0::/\n", std::string{"\n- cgroup2\n"} + v2_mount};
  for (const char* text : {"", "5", "5 0\n", "many words\n"}) {
    host.write("sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(host.quota(), std::nullopt) << text;
  }
}
