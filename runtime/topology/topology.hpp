#pragma once

#include "runtime/settings/config.hpp"

#include <tutti/error.hpp>

#include <optional>
#include <string>
#include <vector>

namespace tutti::detail {

/// The machine as hwloc sees it.
struct topology {
  std::string cpu_model;
  int packages = 0;
  int numa_nodes = 0;
  int l3_caches = 0;
  int cores = 0;
  int hardware_threads = 0;

  /// Takes milliseconds, so a node does not call it.
  static result<topology> discover();
};

/// Binds the calling thread, and so the threads that it starts, to the `index`th core or NUMA node
/// among those that it may use. The index wraps around.
result<void> bind_this_thread(binding to, int index);

/// The CPUs of each core or NUMA node, of those that the calling thread may use.
result<std::vector<std::vector<int>>> binding_places(binding to);

/// Sets the calling thread's affinity. It allocates nothing, and leaves a failure's cause in
/// `errno`.
bool confine_this_thread(const std::vector<int>& cpus);

/// Moves the calling thread to `cpu` if its affinity allows that, and leaves the affinity as it
/// was.
void move_this_thread(int cpu);

/// The number of the NUMA node that has all the CPUs which the calling thread may use, if one has.
std::optional<int> numa_node_of_this_thread();

/// What has all of some CPUs, by hwloc's numbers. -1 if they are spread over several.
struct cpu_place {
  int numa_node = -1;
  int l3_cache = -1;
};

/// Takes milliseconds, unless `cpus` is empty.
cpu_place place_of(const std::vector<int>& cpus);

/// The CPUs that the calling thread's affinity allows, or none if it allows all.
std::vector<int> bound_cpus();

/// The CPUs that the calling thread's affinity allows, in ascending order.
std::vector<int> allowed_cpus();

/// The tightest cgroup (v1 or v2) limit on this process in CPUs, if there is one. `root` stands
/// before the paths under /proc and /sys.
std::optional<double> cpu_quota(const std::string& root = "");

} // namespace tutti::detail
