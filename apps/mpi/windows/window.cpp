// The calls that make, describe and free windows.

#include "apps/mpi/windows/window.hpp"

#include "apps/mpi/communicators/together.hpp"

namespace tutti::detail::mpi {

namespace {

/// The hints that MPI defines, with their defaults. Each only promises or permits something, so
/// Tutti need only keep them.
constexpr std::array<std::pair<const char*, const char*>, 8> window_hints{{
    {"no_locks", "false"},
    {"accumulate_ordering", "rar,raw,war,waw"},
    {"accumulate_ops", "same_op_no_op"},
    {"mpi_accumulate_granularity", "0"},
    {"same_size", "false"},
    {"same_disp_unit", "false"},
    {"alloc_shared_noncontig", "false"},
    {"mpi_memory_alloc_kinds", "mpi,system"},
}};

void take_hints(window_object& win, MPI_Info info) {
  for (std::size_t i = 0; i < window_hints.size(); ++i) {
    if (auto given = hint(info, window_hints[i].first)) {
      const std::scoped_lock lock{global_mutex};
      win.hints[i].second = std::move(*given);
    }
  }
}

byte_span memory_at(void* base, MPI_Count size) {
  if (size < 0)
    fail(MPI_ERR_SIZE, "the size is {}", size);
  if (base == nullptr && size > 0)
    fail(MPI_ERR_BASE, "the memory is at a null pointer");
  return {static_cast<std::byte*>(base), static_cast<std::size_t>(size)};
}

ref<window_object> begin_window(int flavor, MPI_Count size, MPI_Count unit, MPI_Info info,
                                MPI_Comm comm, MPI_Win* into) {
  const comm_object& parent = intra_of(comm);
  pointee(into) = MPI_WIN_NULL;
  if (size < 0)
    fail(MPI_ERR_SIZE, "the size is {}", size);
  if (unit <= 0)
    fail(MPI_ERR_DISP, "the unit of displacements is {}", unit);
  auto made = make<window_object>(must(parent.ranks.duplicate().wait()), flavor);
  made->size = size;
  store_count(&made->unit, unit);
  made->group = indexed_members{parent.local_members()};
  made->hints.assign(window_hints.begin(), window_hints.end());
  take_hints(*made, info);
  return made;
}

void succeed_together(const communicator& ranks, int code, const std::optional<error>& own) {
  on_all_or_none(ranks, [&] {
    if (own)
      fail(code, "{}", own->message());
  });
}

/// Keeps a window in `into` or its error in `failure`, and returns its key.
window_key store(result<window> made, std::optional<window>& into, std::optional<error>& failure) {
  if (made)
    return into.emplace(*made).key();
  failure = made.error();
  return {};
}

/// Tells all ranks where this rank's memory and locks are, and returns the same of each.
std::vector<target_info> exchange_target_infos(window_object& win, result<window> data,
                                               MPI_Count unit) {
  window_resources& resources = *win.resources;
  std::optional<error> failure;
  const target_info own{
      .data = store(std::move(data), resources.data, failure),
      .size = win.size,
      .unit = unit,
      .control = store(window::allocate(running_node(), ticket_lock::window_size(resources.count)),
                       resources.control, failure)};
  if (win.flavor == MPI_WIN_FLAVOR_DYNAMIC && resources.control)
    resources.attached = attached_regions::serve(resources.ranks, *resources.control);
  succeed_together(resources.ranks, MPI_ERR_NO_MEM, failure);
  return must(
      resources.ranks.allgather(std::span{&own, 1}, std::vector<target_info>(resources.count))
          .wait());
}

void describe_targets(const window_object& win, const std::vector<target_info>& infos) {
  for (int rank = 0; rank < win.resources->count; ++rank)
    win.at(rank).describe(infos[rank], win.flavor != MPI_WIN_FLAVOR_CREATE);
}

result<window> allocate_bytes(MPI_Count size) {
  return window::allocate(running_node(), byte_count{static_cast<std::uint64_t>(size)});
}

attached_regions& regions_of(MPI_Win handle) {
  const auto& attached = window_of(handle).resources->attached;
  if (!attached)
    fail(MPI_ERR_RMA_FLAVOR, "the window is not dynamic");
  return *attached;
}

namespace calls {

void win_create(void* base, MPI_Aint size, MPI_Count unit, MPI_Info info, MPI_Comm comm,
                MPI_Win* into) {
  const byte_span memory = memory_at(base, size);
  auto made = begin_window(MPI_WIN_FLAVOR_CREATE, size, unit, info, comm, into);
  describe_targets(*made,
                   exchange_target_infos(*made, window::expose(running_node(), memory), unit));
  made->base = base;
  return_handle(into, made);
}

void win_allocate(MPI_Aint size, MPI_Count unit, MPI_Info info, MPI_Comm comm, void* base,
                  MPI_Win* into) {
  auto& given_base = pointee(static_cast<void**>(base));
  auto made = begin_window(MPI_WIN_FLAVOR_ALLOCATE, size, unit, info, comm, into);
  describe_targets(*made, exchange_target_infos(*made, allocate_bytes(size), unit));
  given_base = made->base = made->resources->data->bytes().data();
  return_handle(into, made);
}

void win_allocate_shared(MPI_Aint size, MPI_Count unit, MPI_Info info, MPI_Comm comm, void* base,
                         MPI_Win* into) {
  auto& given_base = pointee(static_cast<void**>(base));
  auto made = begin_window(MPI_WIN_FLAVOR_SHARED, size, unit, info, comm, into);
  made->noncontiguous = hint(info, "alloc_shared_noncontig") == "true";
  const communicator& ranks = made->ranks();
  MPI_Count total = 0;
  std::vector<MPI_Count> offsets;
  for (const MPI_Aint each :
       must(ranks.allgather(std::span{&size, 1}, std::vector<MPI_Aint>(ranks.size())).wait()))
    offsets.push_back(std::exchange(total, plus(total, each)));
  auto infos = exchange_target_infos(*made, allocate_bytes(ranks.rank() == 0 ? total : 0), unit);
  for (std::size_t i = 0; i < infos.size(); ++i) {
    infos[i].data = infos[0].data;
    infos[i].offset = offsets[i];
  }
  describe_targets(*made, infos);
  target& own = made->at(ranks.rank().value());
  const auto all = own.data().map().wait();
  succeed_together(ranks, MPI_ERR_RMA_SHARED, all ? std::nullopt : std::optional{all.error()});
  given_base = made->base = displaced(all->data(), own.info().offset);
  return_handle(into, made);
}

void win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win* into) {
  auto made = begin_window(MPI_WIN_FLAVOR_DYNAMIC, 0, 1, info, comm, into);
  describe_targets(*made, exchange_target_infos(*made, allocate_bytes(0), 1));
  return_handle(into, made);
}

void win_shared_query(MPI_Win handle, int rank, MPI_Aint* size, auto* unit, void* base) {
  const window_object& win = window_of(handle);
  if (win.flavor == MPI_WIN_FLAVOR_DYNAMIC)
    fail(MPI_ERR_RMA_FLAVOR, "the window is dynamic");
  if (rank == MPI_PROC_NULL) {
    const auto all = win.resources->all();
    const auto first = std::ranges::find_if(all, [](auto& each) { return each.info().size > 0; });
    rank = first == all.end() ? 0 : static_cast<int>(first - all.begin());
  }
  const target_info& info = win.at(rank).info();
  // Each view has a mapping of its own, and the ranks' parts must follow each other in one.
  const target& own = win.at(win.ranks().rank().value());
  const byte_span memory = win.flavor == MPI_WIN_FLAVOR_SHARED
                               ? byte_span{displaced(win.base, info.offset - own.info().offset),
                                           static_cast<std::size_t>(info.size)}
                               : win.at(rank).memory().value_or(byte_span{});
  pointee(size) = std::ssize(memory);
  store_count(unit, info.unit);
  pointee(static_cast<void**>(base)) =
      memory.empty() && win.noncontiguous ? nullptr : memory.data();
}

void win_attach(MPI_Win handle, void* base, MPI_Aint size) {
  regions_of(handle).attach(memory_at(base, size));
}

void win_detach(MPI_Win handle, const void* base) {
  regions_of(handle).detach(base);
}

// The window is freed even if a rank has gone.
void win_free(MPI_Win* handle) {
  window_object& win = window_of(pointee(handle));
  win.require_no_epoch();
  win.delete_attributes();
  const auto taken = take_handle<window_object>(handle, MPI_WIN_NULL);
  try {
    win.flush_all();
    must(win.ranks().barrier().wait());
  } catch (const mpi_error& what) {
    win.resources.reset();
    throw owned_error{what, taken};
  }
  win.resources.reset();
}

void win_get_group(MPI_Win handle, MPI_Group* into) {
  return_group(into, window_of(handle).group.all());
}

void win_set_info(MPI_Win handle, MPI_Info info) {
  take_hints(window_of(handle), info);
}

void win_get_info(MPI_Win handle, MPI_Info* into) {
  const window_object& win = window_of(handle);
  const std::scoped_lock lock{global_mutex};
  return_handle(into, make<info_object>(win.hints));
}

} // namespace calls

} // namespace

std::optional<void*> window_object::own_attribute(int key) {
  switch (key) {
  case MPI_WIN_BASE:
    return base;
  case MPI_WIN_SIZE:
    return &size;
  case MPI_WIN_DISP_UNIT:
    return &unit;
  case MPI_WIN_CREATE_FLAVOR:
    return &flavor;
  case MPI_WIN_MODEL:
    return &model;
  default:
    return {};
  }
}

void window_object::flush_all() const {
  for (target& each : resources->all())
    if (each.busy())
      each.begin_flush();
  first_error attempt;
  for (target& each : resources->all())
    if (each.busy())
      attempt([&] { each.complete_locally(); });
  attempt.report();
}

void window_object::require_no_epoch() const {
  const epoch now = access;
  if (locks != 0 || exposure || (now != epoch::none && now != epoch::fenced))
    fail(MPI_ERR_RMA_SYNC, "an epoch of {} is still open",
         exposure ? "exposure" : "access that no fence has begun");
}

} // namespace tutti::detail::mpi

#include "window.entries"
