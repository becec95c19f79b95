// The calls that make and free communicators.

#include "apps/mpi/base/info.hpp"
#include "apps/mpi/communicators/together.hpp"
#include "apps/mpi/point_to_point/buffered_send.hpp"
#include "apps/mpi/requests/request.hpp"

#include <tutti/window.hpp>

#include <climits>

#include <algorithm>

namespace tutti::detail::mpi {

namespace {

std::vector<rank> as_ranks(const std::vector<int>& ranks) {
  return {ranks.begin(), ranks.end()};
}

std::uint32_t checked_tag(int tag_value) {
  if (tag_value < 0)
    fail(MPI_ERR_TAG, "the tag is {}", tag_value);
  return static_cast<std::uint32_t>(tag_value);
}

/// FNV-1a, with the top two bits clear.
std::uint32_t digest_of(std::string_view name, const std::vector<int>& numbers) {
  std::uint32_t hash = 2166136261;
  const auto mix = [&](int value) { hash = (hash ^ static_cast<std::uint32_t>(value)) * 16777619; };
  std::ranges::for_each(name, mix);
  std::ranges::for_each(numbers, mix);
  return (hash ^ hash >> 30) & (internal_bit / 2 - 1);
}

/// Makes a communicator of `those`, who all call this with the same `name`.
communicator create_from_group(const members& those, std::string_view name) {
  std::vector<process> processes;
  for (const int each : those)
    processes.push_back({each});
  // The key includes the members, so calls that overlap in time and share a name get different
  // keys.
  auto made =
      communicator::of(running_node(), processes, key{digest_of(name, those) | internal_bit});
  // The lowest rank waits for all, and the others wait for it.
  const communicator& world = *this_process().world;
  const int lowest = std::ranges::min(those);
  await_all_of(made, world, world.rank() == lowest ? those : members{lowest});
  auto outcome = made.wait();
  if (!outcome && outcome.error().code() == errc::cancelled)
    fail(MPIX_ERR_PROC_FAILED, "a process of the group has finalised");
  return must(std::move(outcome));
}

/// Makes an intercommunicator of two groups, whose ranks all call this with the same `name`.
communicator pair_groups(const members& ours, const members& theirs, std::string_view name) {
  members all = ours;
  all.insert(all.end(), theirs.begin(), theirs.end());
  std::ranges::sort(all);
  if (theirs.empty() || std::ranges::adjacent_find(all) != all.end())
    fail(MPI_ERR_GROUP, "the groups overlap, or one is empty");
  // The same processes may be paired in another way under the same name.
  const auto sides = digest_of({}, std::min(ours, theirs));
  const indexed_members both{all};
  return must(create_from_group(all, fmt::format("{} {}", sides, name))
                  .pair(as_ranks(both.ranks_of(ours)), as_ranks(both.ranks_of(theirs)), key{})
                  .wait());
}

/// What the two leaders of `MPI_Intercomm_create` agree on, and then tell their groups.
struct leader_agreement {
  int code = MPI_SUCCESS;
  int remote_size = 0;
  /// A leader's rank and its count of exchanges, which no other call in the job has.
  std::array<int, 2> name{};
};

/// Sends the other leader our members, and gets `theirs`.
leader_agreement exchange_with_leader(comm_object& peers, int leader, tag tag_value, members ours,
                                      members& theirs) {
  if (leader < 0 || leader >= peers.peers)
    fail(MPI_ERR_RANK, "the remote leader is rank {} of {}", leader, peers.peers);
  static std::atomic<int> exchanges{0};
  ours.insert(ours.end(), {running_node().rank().value(), exchanges++});
  auto sent = peers.ranks.send(leader, tag_value, ours);
  auto probe = peers.ranks.matched_probe(leader, tag_value);
  await(wait_entry_on(peers, probe, leader));
  auto message = must(probe.wait());
  theirs.resize(message.status().count<int>());
  must(std::move(message).receive(theirs).wait());
  must(sent.wait());
  if (theirs.size() < 2)
    fail(MPI_ERR_OTHER, "the remote leader's message lists no group");
  const auto name = std::min(std::array{ours.end()[-2], ours.back()},
                             std::array{theirs.end()[-2], theirs.back()});
  theirs.resize(theirs.size() - 2);
  return {MPI_SUCCESS, static_cast<int>(theirs.size()), name};
}

/// A duplication in progress. The copy inherits what the original has when it begins.
class dup_operation {
public:
  dup_operation(const comm_object& original, MPI_Comm* into)
      : into_(&pointee(into)), handler_(original.current_handler()), session_(original.session),
        topology_(original.topology),
        inherited_(std::make_unique<annotated_object>(object_kind::comm)) {
    first_.posted = original.ranks.duplicate();
    if (original.neighbourhood)
      second_.posted = original.ranks.duplicate();
    inherited_->handle = original.handle;
    original.copy_attributes_to(*inherited_);
  }

  std::optional<request_view> pending() const {
    return first_.pending() ? first_.pending() : second_.pending();
  }

  void cancel() const {}

  void finish(MPI_Status* status) {
    set_empty_status(status);
    if (into_ == nullptr)
      return;
    MPI_Comm& into = *std::exchange(into_, nullptr);
    into = MPI_COMM_NULL;
    auto made = make<comm_object>(must(first_.posted.wait()));
    if (second_.posted.valid())
      made->neighbourhood = must(second_.posted.wait());
    made->topology = std::move(topology_);
    made->session = session_;
    made->handler = handler_;
    made->attributes.swap(inherited_->attributes);
    return_handle(&into, made);
  }

private:
  MPI_Comm* into_;
  ref<handler_object> handler_;
  ref<session_object> session_;
  any_topology topology_;
  std::unique_ptr<annotated_object> inherited_;
  single_operation<communicator> first_;
  single_operation<communicator> second_;
};

/// What `MPI_Comm_split_type` is asked to split by, if Tutti can tell it.
std::optional<locality> locality_of(int type, MPI_Info info) {
  const auto resource = hint(info, "mpi_hw_resource_type");
  switch (type) {
  case MPI_COMM_TYPE_SHARED:
  case MPI_COMM_TYPE_HW_UNGUIDED:
    return locality::host;
  case MPI_COMM_TYPE_HW_GUIDED:
  case MPI_COMM_TYPE_RESOURCE_GUIDED:
    return resource == "mpi_shared_memory" ? std::optional{locality::host} : std::nullopt;
  case MPI_UNDEFINED:
    return {};
  default:
    fail(MPI_ERR_ARG, "{} is no type of split", type);
  }
}

/// Of the ranks of one host, those that can share memory with this one. A rank that cannot map the
/// first one's, as without the transport `shm`, stays alone.
ref<comm_object> sharing_memory(const comm_object& host) {
  std::optional<window> sample;
  on_all_or_none(host.ranks, [&] {
    if (host.rank() == 0)
      sample = must(window::allocate(running_node(), byte_count{1}));
  });
  window_key where = sample ? sample->key() : window_key{};
  must(host.ranks.broadcast(0, std::span{&where, 1}).wait());
  const remote_window view{running_node(), where};
  return split(host, view.map().wait() ? 0 : host.rank(), 0);
}

/// Gives the program the communicator that `create` makes from `group`, with its error `handler`.
void return_from_group(MPI_Comm* into, MPI_Group group, MPI_Errhandler handler,
                       const std::function<communicator()>& create) {
  raising_to(handler, object_kind::comm, [&] {
    auto made = make<comm_object>(create());
    made->set_handler(handler);
    made->session = origin_of(group);
    return_handle(into, made);
  });
}

namespace calls {

void comm_dup(MPI_Comm comm, MPI_Comm* into) {
  const comm_object& original = comm_of(comm);
  pointee(into) = MPI_COMM_NULL;
  dup_operation{original, into}.finish(MPI_STATUS_IGNORE);
}

void comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm* into) {
  comm_of(comm);
  check_info(info);
  comm_dup(comm, into);
}

void comm_idup(MPI_Comm comm, MPI_Comm* into, MPI_Request* started) {
  comm_object& original = comm_of(comm);
  run(immediate{started}, original, [&] { return dup_operation{original, into}; });
}

void comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm* into, MPI_Request* started) {
  comm_of(comm);
  check_info(info);
  comm_idup(comm, into, started);
}

void comm_split(MPI_Comm comm, int colour, int order, MPI_Comm* into) {
  if (colour < 0 && colour != MPI_UNDEFINED)
    fail(MPI_ERR_ARG, "the colour is {}", colour);
  return_comm(into, split(comm_of(comm), colour, order));
}

void comm_split_type(MPI_Comm comm, int type, int order, MPI_Info info, MPI_Comm* into) {
  const comm_object& parent = comm_of(comm);
  const auto by = locality_of(type, info);
  ref<comm_object> made;
  if (const auto willing = split(parent, by ? 0 : MPI_UNDEFINED, 0))
    made = child_of(parent, must(willing->ranks.split(*by, order).wait()));
  const bool is_all = made && made->ranks.size() == parent.ranks.size();
  if (made && (made->inter != parent.inter || (type == MPI_COMM_TYPE_HW_UNGUIDED && is_all)))
    made.reset();
  if (made && !made->inter && made->peers > 1 && type != MPI_COMM_TYPE_HW_UNGUIDED)
    made = sharing_memory(*made);
  return_comm(into, made);
}

// The ranks of one group may pass different groups, which are then disjoint.
void comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm* into) {
  const comm_object& parent = comm_of(comm);
  const auto chosen = indexed_members{parent.local_members()}.ranks_of_all(group, "communicator");
  const int rank = own_rank(group);
  const int colour = rank == MPI_UNDEFINED ? rank : parent.inter ? 0 : chosen[0];
  return_comm(into, split(parent, colour, rank));
}

void comm_create_group(MPI_Comm comm, MPI_Group group, int tag_value, MPI_Comm* into) {
  const comm_object& parent = intra_of(comm);
  auto ranks = indexed_members{parent.local_members()}.ranks_of_all(group, "communicator");
  const auto chosen = as_ranks(ranks);
  // Calls with one tag and other ranks get other keys, above those of persistent collectives.
  std::ranges::sort(ranks);
  const key name{internal_bit | internal_bit / 2 |
                 digest_of(std::to_string(checked_tag(tag_value)), ranks)};
  if (own_rank(group) == MPI_UNDEFINED)
    return return_comm(into, nullptr);
  return_handle(into, child_of(parent, must(parent.ranks.subset(chosen, name).wait())));
}

void comm_create_from_group(MPI_Group group, const char* name, MPI_Info, MPI_Errhandler handler,
                            MPI_Comm* into) {
  if (own_rank(group) == MPI_UNDEFINED)
    return return_comm(into, nullptr);
  return_from_group(into, group, handler,
                    [&] { return create_from_group(members_of(group), &pointee(name)); });
}

void intercomm_create(MPI_Comm local, int leader, MPI_Comm peers, int remote_leader, int tag_value,
                      MPI_Comm* into) {
  const comm_object& parent = intra_of(local);
  if (leader < 0 || leader >= parent.peers)
    fail(MPI_ERR_RANK, "the local leader is rank {} of {}", leader, parent.peers);
  const members ours = parent.local_members();
  members theirs;
  leader_agreement agreed;
  std::string cause = "the local leader could not meet the remote one";
  // Only the leaders' tags need match. A leader's failure is broadcast, so that its group does not
  // wait for it.
  if (leader == parent.rank()) {
    try {
      agreed =
          exchange_with_leader(comm_of(peers), remote_leader,
                               tag{checked_tag(tag_value) % INT_MAX | internal_bit}, ours, theirs);
    } catch (const mpi_error& what) {
      agreed.code = what.code;
      cause = what.cause;
    }
  }
  must(parent.ranks.broadcast(leader, std::span{&agreed, 1}).wait());
  if (agreed.code != MPI_SUCCESS)
    throw mpi_error{agreed.code, cause};
  theirs.resize(agreed.remote_size);
  must(parent.ranks.broadcast(leader, theirs).wait());
  const auto name = fmt::format("meeting {} of rank {}", agreed.name[1], agreed.name[0]);
  return_handle(into, child_of(parent, pair_groups(ours, theirs, name)));
}

void intercomm_create_from_groups(MPI_Group local, int, MPI_Group remote, int, const char* name,
                                  MPI_Info, MPI_Errhandler handler, MPI_Comm* into) {
  if (members_of(local).empty() || members_of(remote).empty())
    return return_comm(into, nullptr);
  return_from_group(into, local, handler, [&] {
    return pair_groups(members_of(local), members_of(remote), &pointee(name));
  });
}

void intercomm_merge(MPI_Comm comm, int high, MPI_Comm* into) {
  const comm_object& parent = inter_of(comm);
  return_handle(into, child_of(parent, must(parent.ranks.merge(high != 0).wait())));
}

void comm_free(MPI_Comm* handle) {
  comm_object& comm = comm_of(pointee(handle));
  if (comm.is_predefined())
    fail(MPI_ERR_COMM, "a predefined communicator cannot be freed");
  comm.delete_attributes();
  close_send_buffer(&comm);
  take_handle<comm_object>(handle, MPI_COMM_NULL);
}

void comm_disconnect(MPI_Comm* handle) {
  must(comm_of(pointee(handle)).ranks.barrier().wait());
  comm_free(handle);
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "comm_constructors.entries"
