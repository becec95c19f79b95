#pragma once

#include "runtime/base/os.hpp"

#include <tutti/error.hpp>

#include <hwloc.h>

#include <memory>
#include <vector>

namespace tutti::detail {

using hwloc_handle = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using cpu_set = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

/// Whether hwloc also discovers PCI devices, which takes longer.
enum class devices : bool { left_out, listed };

inline result<hwloc_handle> load_hwloc(devices wanted = devices::left_out) {
  constexpr const char* operation = "discover the machine's topology";
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0)
    return os_failure(operation);
  hwloc_handle loaded{raw, hwloc_topology_destroy};
  if (wanted == devices::listed) {
    hwloc_topology_set_io_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    // These would start the drivers of GPUs, and call on display servers. The last leaks, and only
    // adds vendors' names to the devices that the Linux component finds.
    for (const char* name : {"gl", "opencl", "cuda", "nvml", "rsmi", "levelzero", "pci"})
      hwloc_topology_set_components(raw, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, name);
  }
  // Otherwise hwloc moves the calling thread to every CPU in turn, to ask each about itself.
  if (hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING) != 0 ||
      hwloc_topology_load(raw) != 0)
    return os_failure(operation);
  return loaded;
}

/// The objects of `type` that have some of the CPUs in `allowed`.
inline std::vector<hwloc_obj_t> objects_within(hwloc_topology_t loaded, hwloc_obj_type_t type,
                                               hwloc_const_cpuset_t allowed) {
  std::vector<hwloc_obj_t> found;
  for (hwloc_obj_t next = nullptr; (next = hwloc_get_next_obj_by_type(loaded, type, next));) {
    // Kinds of memory that serve the same CPUs are NUMA nodes each, but one place to bind to.
    const bool repeated =
        !found.empty() && hwloc_bitmap_isequal(found.back()->cpuset, next->cpuset);
    if (!repeated && hwloc_bitmap_intersects(next->cpuset, allowed))
      found.push_back(next);
  }
  return found;
}

/// The CPUs that are in both, in ascending order.
inline std::vector<int> common_cpus(hwloc_const_cpuset_t one, hwloc_const_cpuset_t other) {
  std::vector<int> found;
  for (int cpu = -1; (cpu = hwloc_bitmap_next(one, cpu)) >= 0;)
    if (hwloc_bitmap_isset(other, cpu))
      found.push_back(cpu);
  return found;
}

} // namespace tutti::detail
