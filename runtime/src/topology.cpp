#include "topology.hpp"

#include "failure.hpp"
#include "os.hpp"

#include <hwloc.h>

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <thread>

#include <sched.h>

namespace tutti::detail {

namespace {

using machine = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using cpu_set = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

result<machine> load_machine() {
  constexpr const char* operation = "discover the machine's topology";
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0)
    return os_failure(operation);
  machine loaded{raw, hwloc_topology_destroy};
  // Otherwise hwloc moves the calling thread to every CPU in turn, to ask each about itself.
  if (hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING) != 0 ||
      hwloc_topology_load(raw) != 0)
    return os_failure(operation);
  return loaded;
}

/// The objects of `type` that have some of the CPUs in `allowed`.
std::vector<hwloc_obj_t> objects_within(hwloc_topology_t loaded, hwloc_obj_type_t type,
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

const char* binding_to(binding to) {
  return to == binding::core ? "bind to a core" : "bind to a NUMA node";
}

} // namespace

result<topology> topology::discover() {
  const auto loaded = load_machine();
  if (!loaded)
    return tl::unexpected{loaded.error()};
  const auto count = [&](hwloc_obj_type_t type) {
    return std::max(0, hwloc_get_nbobjs_by_type(loaded->get(), type));
  };
  auto* package = hwloc_get_obj_by_type(loaded->get(), HWLOC_OBJ_PACKAGE, 0);
  const char* model =
      hwloc_obj_get_info_by_name(package ? package : hwloc_get_root_obj(loaded->get()), "CPUModel");
  return topology{.cpu_model = model ? model : "unknown",
                  .packages = count(HWLOC_OBJ_PACKAGE),
                  .numa_nodes = count(HWLOC_OBJ_NUMANODE),
                  .l3_caches = count(HWLOC_OBJ_L3CACHE),
                  .cores = count(HWLOC_OBJ_CORE),
                  .hardware_threads = count(HWLOC_OBJ_PU)};
}

result<std::vector<std::vector<int>>> binding_places(binding to) {
  const char* operation = binding_to(to);
  const auto loaded = load_machine();
  if (!loaded)
    return tl::unexpected{loaded.error()};
  auto* host = loaded->get();
  if (!hwloc_topology_is_thissystem(host))
    return failure(errc::system_error, operation,
                   "hwloc describes another machine; see the HWLOC_* variables");
  const cpu_set cpus{hwloc_bitmap_alloc(), hwloc_bitmap_free};
  if (!cpus || hwloc_get_cpubind(host, cpus.get(), HWLOC_CPUBIND_THREAD) != 0)
    return os_failure(operation);
  auto places =
      objects_within(host, to == binding::core ? HWLOC_OBJ_CORE : HWLOC_OBJ_NUMANODE, cpus.get());
  // Without /sys, hwloc knows CPUs but not which of them share a core.
  if (places.empty() && to == binding::core)
    places = objects_within(host, HWLOC_OBJ_PU, cpus.get());
  if (places.empty())
    return failure(errc::system_error, operation, "hwloc finds none with a CPU that we may use");
  std::vector<std::vector<int>> found;
  for (const auto* place : places) {
    auto& own = found.emplace_back();
    for (int cpu = -1; (cpu = hwloc_bitmap_next(cpus.get(), cpu)) >= 0;)
      if (hwloc_bitmap_isset(place->cpuset, cpu))
        own.push_back(cpu);
  }
  return found;
}

bool confine_this_thread(const std::vector<int>& cpus) {
  std::array<cpu_set_t, 16> mask{}; // Twice as many as Linux can have.
  for (const int cpu : cpus)
    CPU_SET_S(cpu, sizeof mask, mask.data());
  return ::sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

result<void> bind_this_thread(binding to, int index) {
  TUTTI_ASSERT(index >= 0);
  if (to == binding::none)
    return {};
  const auto places = binding_places(to);
  if (!places)
    return tl::unexpected{places.error()};
  if (!confine_this_thread((*places)[index % places->size()]))
    return os_failure(binding_to(to));
  return {};
}

std::optional<int> numa_node_of_this_thread() {
  const auto loaded = load_machine();
  const cpu_set cpus{hwloc_bitmap_alloc(), hwloc_bitmap_free};
  if (!loaded || !cpus || hwloc_get_cpubind(loaded->get(), cpus.get(), HWLOC_CPUBIND_THREAD) != 0)
    return std::nullopt;
  const auto nodes = objects_within(loaded->get(), HWLOC_OBJ_NUMANODE, cpus.get());
  return nodes.size() == 1 ? std::optional<int>{nodes.front()->os_index} : std::nullopt;
}

std::vector<int> allowed_cpus() {
  // Every node asks this as it starts, and loading hwloc would take milliseconds. The kernel
  // refuses a mask that is smaller than its own.
  for (std::size_t sets = 1; sets <= 1024; sets *= 2) {
    std::vector<cpu_set_t> mask(sets);
    const auto bytes = sets * sizeof(cpu_set_t);
    if (::sched_getaffinity(0, bytes, mask.data()) != 0)
      continue;
    std::vector<int> cpus;
    for (std::size_t cpu = 0; cpu < sets * CPU_SETSIZE; ++cpu)
      if (CPU_ISSET_S(cpu, bytes, mask.data()))
        cpus.push_back(static_cast<int>(cpu));
    return cpus;
  }
  std::vector<int> all(std::max(1u, std::thread::hardware_concurrency()));
  std::iota(all.begin(), all.end(), 0);
  return all;
}

} // namespace tutti::detail
