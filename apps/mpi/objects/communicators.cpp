#include "apps/mpi/core/request.hpp"

#include <climits>

#include <algorithm>

namespace tutti::detail::mpi {

namespace {

std::vector<rank> as_ranks(const std::vector<int>& places) {
  return {places.begin(), places.end()};
}

/// The ranks that a group's members have in a communicator.
std::vector<int> ranks_within(const comm_object& comm, MPI_Group group) {
  auto places = places_in(comm.local_members(), members_of(group));
  if (std::ranges::count(places, MPI_UNDEFINED) != 0)
    fail(MPI_ERR_GROUP, "the group has processes that are not in the communicator");
  return places;
}

int own_place(MPI_Group group) {
  return places_in(members_of(group), {running_node().rank().value()})[0];
}

comm_object& inter_of(MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  if (!comm.inter)
    fail(MPI_ERR_COMM, "the communicator has only one group");
  return comm;
}

std::uint32_t checked_tag(int label) {
  if (label < 0)
    fail(MPI_ERR_TAG, "the tag is {}", label);
  return static_cast<std::uint32_t>(label);
}

/// FNV-1a, with the top two bits clear.
std::uint32_t digest_of(std::string_view name, const std::vector<int>& numbers) {
  std::uint32_t hash = 2166136261;
  const auto mix = [&](int value) { hash = (hash ^ static_cast<std::uint32_t>(value)) * 16777619; };
  std::ranges::for_each(name, mix);
  std::ranges::for_each(numbers, mix);
  return (hash ^ hash >> 30) & (internal_bit / 2 - 1);
}

communicator pair_groups(const members& ours, const members& theirs, std::string_view name) {
  members all = ours;
  all.insert(all.end(), theirs.begin(), theirs.end());
  std::ranges::sort(all);
  if (theirs.empty() || std::ranges::adjacent_find(all) != all.end())
    fail(MPI_ERR_GROUP, "the groups overlap, or one is empty");
  // The same processes may be paired in another way under the same name.
  const auto sides = digest_of({}, std::min(ours, theirs));
  return must(found(all, fmt::format("{} {}", sides, name))
                  .pair(as_ranks(places_in(all, ours)), as_ranks(places_in(all, theirs)), key{})
                  .wait());
}

/// What two leaders settle, and then tell their groups.
struct leaders_terms {
  int code = MPI_SUCCESS;
  int remote_size = 0;
  /// No other call has it, whichever communicators and tag that has.
  std::array<int, 2> name{};
};

/// Sends the other leader our members, and gets `theirs`.
leaders_terms meet_leader(comm_object& peers, int leader, tag label, members ours,
                          members& theirs) {
  if (leader < 0 || leader >= peers.peers)
    fail(MPI_ERR_RANK, "the remote leader is rank {} of {}", leader, peers.peers);
  static std::atomic<int> meetings{0};
  ours.insert(ours.end(), {running_node().rank().value(), meetings++});
  auto sent = peers.ranks.send(leader, label, ours);
  auto probe = peers.ranks.matched_probe(leader, label);
  await(awaited_on(peers, probe, leader));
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

/// A duplicate under way. What it inherits is what the original has at the start.
class duplication {
public:
  duplication(const comm_object& original, MPI_Comm* into)
      : into_(&pointee(into)), handler_(original.current_handler()), grid_(original.grid),
        inherited_(std::make_unique<annotated_object>(object_kind::comm)) {
    first_.posted = original.ranks.duplicate();
    if (grid_)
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
    if (grid_)
      made->neighbourhood = must(second_.posted.wait());
    made->grid = grid_;
    made->handler = handler_;
    made->attributes.swap(inherited_->attributes);
    hand_out(&into, made);
  }

private:
  MPI_Comm* into_;
  ref<handler_object> handler_;
  std::optional<cartesian_grid> grid_;
  std::unique_ptr<annotated_object> inherited_;
  single<communicator> first_;
  single<communicator> second_;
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

void hand_out_founded(MPI_Comm* into, communicator ranks, MPI_Errhandler handler) {
  auto made = make<comm_object>(std::move(ranks));
  made->set_handler(handler);
  hand_out(into, made);
}

namespace calls {

void comm_size(MPI_Comm comm, int* size) {
  pointee(size) = comm_of(comm).ranks.size();
}

void comm_rank(MPI_Comm comm, int* place) {
  pointee(place) = comm_of(comm).rank();
}

void comm_group(MPI_Comm comm, MPI_Group* into) {
  hand_out_group(into, comm_of(comm).local_members());
}

void comm_test_inter(MPI_Comm comm, int* flag) {
  pointee(flag) = comm_of(comm).inter;
}

void comm_remote_size(MPI_Comm comm, int* size) {
  pointee(size) = inter_of(comm).peers;
}

void comm_remote_group(MPI_Comm comm, MPI_Group* into) {
  hand_out_group(into, inter_of(comm).remote_members());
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
  hint(info, {});
}

void comm_get_info(MPI_Comm comm, MPI_Info* into) {
  comm_of(comm);
  hand_out(into, make<info_object>());
}

void comm_get_parent(MPI_Comm* parent) {
  pointee(parent) = MPI_COMM_NULL;
}

void comm_dup(MPI_Comm comm, MPI_Comm* into) {
  const comm_object& original = comm_of(comm);
  pointee(into) = MPI_COMM_NULL;
  duplication{original, into}.finish(MPI_STATUS_IGNORE);
}

void comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm* into) {
  comm_set_info(comm, info);
  comm_dup(comm, into);
}

void comm_idup(MPI_Comm comm, MPI_Comm* into, MPI_Request* started) {
  comm_object& original = comm_of(comm);
  run(immediate{started}, original, [&] { return duplication{original, into}; });
}

void comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm* into, MPI_Request* started) {
  comm_set_info(comm, info);
  comm_idup(comm, into, started);
}

void comm_split(MPI_Comm comm, int colour, int order, MPI_Comm* into) {
  if (colour < 0 && colour != MPI_UNDEFINED)
    fail(MPI_ERR_ARG, "the colour is {}", colour);
  hand_out_comm(into, split(comm_of(comm), colour, order));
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
  hand_out_comm(into, made);
}

// The ranks of one group may pass different groups, which are then disjoint.
void comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm* into) {
  const comm_object& parent = comm_of(comm);
  const auto chosen = ranks_within(parent, group);
  const int place = own_place(group);
  const int colour = place == MPI_UNDEFINED ? place : parent.inter ? 0 : chosen[0];
  hand_out_comm(into, split(parent, colour, place));
}

void comm_create_group(MPI_Comm comm, MPI_Group group, int label, MPI_Comm* into) {
  const comm_object& parent = intra_of(comm);
  auto places = ranks_within(parent, group);
  const auto chosen = as_ranks(places);
  // Calls with one tag and other ranks get other keys, above those of persistent collectives.
  std::ranges::sort(places);
  const key name{internal_bit | internal_bit / 2 |
                 digest_of(std::to_string(checked_tag(label)), places)};
  if (own_place(group) == MPI_UNDEFINED)
    return hand_out_comm(into, nullptr);
  hand_out(into, child_of(parent, must(parent.ranks.subset(chosen, name).wait())));
}

void comm_create_from_group(MPI_Group group, const char* name, MPI_Info, MPI_Errhandler handler,
                            MPI_Comm* into) {
  if (own_place(group) == MPI_UNDEFINED)
    return hand_out_comm(into, nullptr);
  hand_out_founded(into, found(members_of(group), &pointee(name)), handler);
}

void intercomm_create(MPI_Comm local, int leader, MPI_Comm peers, int remote_leader, int label,
                      MPI_Comm* into) {
  const comm_object& parent = intra_of(local);
  if (leader < 0 || leader >= parent.peers)
    fail(MPI_ERR_RANK, "the local leader is rank {} of {}", leader, parent.peers);
  const members ours = parent.local_members();
  members theirs;
  leaders_terms terms;
  std::string mistake = "the local leader could not meet the remote one";
  // Only the leaders need pass the same tag. The others must not wait for one that has failed.
  if (leader == parent.rank()) {
    try {
      terms = meet_leader(comm_of(peers), remote_leader, tag{checked_tag(label) | internal_bit},
                          ours, theirs);
    } catch (const problem& what) {
      terms.code = what.code;
      mistake = what.cause;
    }
  }
  must(parent.ranks.broadcast(leader, std::span{&terms, 1}).wait());
  if (terms.code != MPI_SUCCESS)
    throw problem{terms.code, mistake};
  theirs.resize(terms.remote_size);
  must(parent.ranks.broadcast(leader, theirs).wait());
  const auto name = fmt::format("meeting {} of rank {}", terms.name[1], terms.name[0]);
  hand_out(into, child_of(parent, pair_groups(ours, theirs, name)));
}

void intercomm_create_from_groups(MPI_Group local, int, MPI_Group remote, int, const char* name,
                                  MPI_Info, MPI_Errhandler handler, MPI_Comm* into) {
  if (members_of(local).empty() || members_of(remote).empty())
    return hand_out_comm(into, nullptr);
  hand_out_founded(into, pair_groups(members_of(local), members_of(remote), &pointee(name)),
                   handler);
}

void intercomm_merge(MPI_Comm comm, int high, MPI_Comm* into) {
  const comm_object& parent = inter_of(comm);
  hand_out(into, child_of(parent, must(parent.ranks.merge(high != 0).wait())));
}

void comm_free(MPI_Comm* handle) {
  comm_object& comm = comm_of(pointee(handle));
  if (comm.is_predefined())
    fail(MPI_ERR_COMM, "a predefined communicator cannot be freed");
  comm.delete_attributes();
  close_send_buffer(&comm);
  take_back<comm_object>(handle, MPI_COMM_NULL);
}

void comm_disconnect(MPI_Comm* handle) {
  must(comm_of(pointee(handle)).ranks.barrier().wait());
  comm_free(handle);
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
                                           comm_of(MPI_COMM_WORLD).peers};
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

ref<comm_object> child_of(const comm_object& parent, communicator made) {
  auto child = make<comm_object>(std::move(made));
  child->handler = parent.current_handler();
  return child;
}

ref<comm_object> split(const comm_object& parent, int colour, int order) {
  auto made = child_of(parent, must(parent.ranks.split(colour, order).wait()));
  return colour == MPI_UNDEFINED || made->inter != parent.inter ? nullptr : made;
}

void hand_out_comm(MPI_Comm* into, ref<comm_object> made) {
  if (made)
    hand_out(into, std::move(made));
  else
    pointee(into) = MPI_COMM_NULL;
}

communicator found(const members& those, std::string_view name) {
  std::vector<process> processes;
  for (const int each : those)
    processes.push_back({each});
  // With the members in it, calls that overlap in time and share a name get different keys.
  auto made =
      communicator::of(running_node(), processes, key{digest_of(name, those) | internal_bit});
  // The lowest rank waits for all, and the others wait for it.
  const comm_object& world = comm_of(MPI_COMM_WORLD);
  const int lowest = std::ranges::min(those);
  await_all_of(made, world.ranks, lowest == world.rank() ? those : members{lowest});
  auto outcome = made.wait();
  if (!outcome && outcome.error().code() == errc::cancelled)
    fail(MPIX_ERR_PROC_FAILED, "a process of the group has finalised");
  return must(std::move(outcome));
}

} // namespace tutti::detail::mpi

#include "communicators.entries"
