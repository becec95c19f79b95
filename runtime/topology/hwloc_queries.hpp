#pragma once

#include <tutti/error.hpp>

#include <hwloc.h>

#include <memory>
#include <vector>

namespace tutti::detail {

using hwloc_handle = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using cpu_set = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

/// Whether hwloc also discovers PCI devices, which takes longer.
enum class devices : bool { left_out, listed };

result<hwloc_handle> load_hwloc(devices wanted = devices::left_out);

/// The objects of `type` that have some of the CPUs in `allowed`.
std::vector<hwloc_obj_t> objects_within(hwloc_topology_t loaded, hwloc_obj_type_t type,
                                        hwloc_const_cpuset_t allowed);

/// The CPUs that are in both, in ascending order.
std::vector<int> common_cpus(hwloc_const_cpuset_t one, hwloc_const_cpuset_t other);

} // namespace tutti::detail
