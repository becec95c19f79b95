#include "runtime/topology/topology.hpp"

#include "runtime/base/failure.hpp"
#include "runtime/base/os.hpp"
#include "runtime/topology/hwloc_queries.hpp"

#include <algorithm>
#include <array>
#include <thread>

#include <sched.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

const char* binding_to(binding to) {
  return to == binding::core ? "bind to a core" : "bind to a NUMA node";
}

} // namespace

result<topology> topology::discover() {
  const auto loaded = load_hwloc();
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
  const auto loaded = load_hwloc();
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
  found.reserve(places.size());
  for (const auto* place : places)
    found.push_back(common_cpus(cpus.get(), place->cpuset));
  return found;
}

/// Room for twice as many CPUs as Linux can have.
using cpu_mask = std::array<cpu_set_t, 16>;

bool confine_this_thread(const std::vector<int>& cpus) {
  cpu_mask mask{};
  for (const int cpu : cpus)
    CPU_SET_S(cpu, sizeof mask, mask.data());
  return ::sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

void move_this_thread(int cpu) {
  cpu_mask allowed{};
  cpu_mask target{};
  CPU_SET_S(cpu, sizeof target, target.data());
  if (::sched_getaffinity(0, sizeof allowed, allowed.data()) == 0 &&
      CPU_ISSET_S(cpu, sizeof allowed, allowed.data()) &&
      ::sched_setaffinity(0, sizeof target, target.data()) == 0)
    ::sched_setaffinity(0, sizeof allowed, allowed.data());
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
  const auto loaded = load_hwloc();
  const cpu_set cpus{hwloc_bitmap_alloc(), hwloc_bitmap_free};
  if (!loaded || !cpus || hwloc_get_cpubind(loaded->get(), cpus.get(), HWLOC_CPUBIND_THREAD) != 0)
    return std::nullopt;
  const auto nodes = objects_within(loaded->get(), HWLOC_OBJ_NUMANODE, cpus.get());
  return nodes.size() == 1 ? std::optional<int>{nodes.front()->os_index} : std::nullopt;
}

cpu_place place_of(const std::vector<int>& cpus) {
  if (cpus.empty())
    return {};
  const auto loaded = load_hwloc();
  const cpu_set wanted{hwloc_bitmap_alloc(), hwloc_bitmap_free};
  if (!loaded || !wanted)
    return {};
  for (const int cpu : cpus)
    hwloc_bitmap_set(wanted.get(), cpu);
  const auto only = [&](hwloc_obj_type_t type) {
    const auto found = objects_within(loaded->get(), type, wanted.get());
    return found.size() == 1 ? static_cast<int>(found.front()->logical_index) : -1;
  };
  return {only(HWLOC_OBJ_NUMANODE), only(HWLOC_OBJ_L3CACHE)};
}

std::vector<int> bound_cpus() {
  auto cpus = allowed_cpus();
  if (std::ssize(cpus) >= ::sysconf(_SC_NPROCESSORS_ONLN))
    cpus.clear();
  return cpus;
}

std::vector<int> allowed_cpus() {
  // Every node asks this as it starts, and loading hwloc would take milliseconds.
  cpu_mask mask{};
  const bool known = ::sched_getaffinity(0, sizeof mask, mask.data()) == 0;
  const std::size_t count =
      known ? 8 * sizeof mask : std::max(1U, std::thread::hardware_concurrency());
  std::vector<int> cpus;
  for (std::size_t cpu = 0; cpu < count; ++cpu)
    if (!known || CPU_ISSET_S(cpu, sizeof mask, mask.data()))
      cpus.push_back(static_cast<int>(cpu));
  return cpus;
}

} // namespace tutti::detail
