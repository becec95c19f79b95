#include "apps/mpi/communicators/communicator.hpp"

#include "apps/mpi/base/errors.hpp"
#include "apps/mpi/base/info.hpp"

#include <climits>

#include <algorithm>

namespace tutti::detail::mpi {

namespace {

namespace calls {

void comm_size(MPI_Comm comm, int* size) {
  pointee(size) = comm_of(comm).ranks.size();
}

void comm_rank(MPI_Comm comm, int* rank) {
  pointee(rank) = comm_of(comm).rank();
}

void comm_group(MPI_Comm comm, MPI_Group* into) {
  return_group(into, comm_of(comm).local_members(), comm_of(comm).session);
}

void comm_test_inter(MPI_Comm comm, int* flag) {
  pointee(flag) = comm_of(comm).inter;
}

void comm_remote_size(MPI_Comm comm, int* size) {
  pointee(size) = inter_of(comm).peers;
}

void comm_remote_group(MPI_Comm comm, MPI_Group* into) {
  return_group(into, inter_of(comm).remote_members(), comm_of(comm).session);
}

void comm_compare(MPI_Comm first, MPI_Comm second, int* outcome) {
  const comm_object& a = comm_of(first);
  const comm_object& b = comm_of(second);
  const int groups =
      std::max({compare_members(a.local_members(), b.local_members()),
                compare_members(a.remote_members(), b.remote_members()), int{MPI_CONGRUENT}});
  pointee(outcome) = first == second ? MPI_IDENT : groups;
}

// No hint changes what a communicator does, so it reports none.
void comm_set_info(MPI_Comm comm, MPI_Info info) {
  comm_of(comm);
  check_info(info);
}

void comm_get_info(MPI_Comm comm, MPI_Info* into) {
  comm_of(comm);
  return_handle(into, make<info_object>());
}

void topo_test(MPI_Comm comm, int* kind) {
  // In the order of `any_topology`.
  constexpr std::array<int, 4> kinds{MPI_UNDEFINED, MPI_CART, MPI_GRAPH, MPI_DIST_GRAPH};
  pointee(kind) = kinds[comm_of(comm).topology.index()];
}

void comm_get_parent(MPI_Comm* parent) {
  pointee(parent) = MPI_COMM_NULL;
}

} // namespace calls

} // namespace

comm_object::comm_object(communicator given)
    : error_owner(own_kind,
                  is_multithreaded() ? sharing::all_threads : sharing::one_thread_at_a_time),
      ranks(std::move(given)), peers(ranks.remote_size() != 0 ? ranks.remote_size() : ranks.size()),
      inter(ranks.remote_size() != 0) {
  ranks.keep_wildcards_posted();
}

std::optional<void*> comm_object::own_attribute(int key) {
  static std::array<std::atomic<int>, MPI_UNIVERSE_SIZE - MPI_TAG_UB + 1> values;
  if (key < MPI_TAG_UB || key > MPI_UNIVERSE_SIZE)
    return {};
  // In the order of the keys.
  const std::array<int, values.size()> now{INT_MAX,
                                           MPI_ANY_SOURCE,
                                           MPI_PROC_NULL,
                                           0,
                                           0,
                                           last_error_code(),
                                           this_process().world->size()};
  // Another thread may be reading it, so it is written only when it changes.
  auto& value = values[key - MPI_TAG_UB];
  if (value != now[key - MPI_TAG_UB])
    value = now[key - MPI_TAG_UB];
  return &value;
}

members comm_object::local_members() const {
  members ours;
  for (const auto each : ranks.job_ranks())
    ours.push_back(each.value());
  ours.resize(ranks.size());
  return ours;
}

members comm_object::remote_members() const {
  const auto all = ranks.job_ranks();
  members theirs;
  for (const auto each : std::span{all}.subspan(ranks.size()))
    theirs.push_back(each.value());
  return theirs;
}

comm_object& intra_of(MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  if (comm.inter)
    fail(MPI_ERR_COMM, "the call is not defined for an intercommunicator");
  return comm;
}

comm_object& inter_of(MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  if (!comm.inter)
    fail(MPI_ERR_COMM, "the communicator has only one group");
  return comm;
}

ref<comm_object> child_of(const comm_object& parent, communicator made) {
  auto child = make<comm_object>(std::move(made));
  child->handler = parent.current_handler();
  child->session = parent.session;
  return child;
}

ref<comm_object> split(const comm_object& parent, int colour, int order) {
  auto made = child_of(parent, must(parent.ranks.split(colour, order).wait()));
  return colour == MPI_UNDEFINED || made->inter != parent.inter ? nullptr : made;
}

void return_comm(MPI_Comm* into, ref<comm_object> made) {
  if (made)
    return_handle(into, std::move(made));
  else
    pointee(into) = MPI_COMM_NULL;
}

void return_with_topology(MPI_Comm* into, const ref<comm_object>& made, any_topology shape) {
  if (made) {
    made->topology = std::move(shape);
    made->neighbourhood = must(made->ranks.duplicate().wait());
  }
  return_comm(into, made);
}

} // namespace tutti::detail::mpi

#include "communicator.entries"
