// How MPI starts and ends in a process.

#include "apps/mpi/base/abort.hpp"
#include "apps/mpi/point_to_point/buffered_send.hpp"
#include "apps/mpi/requests/request.hpp"
#include "apps/mpi/windows/window.hpp"

#include <tutti/mpi.hpp>

#include <cerrno>

namespace tutti::detail::mpi {

namespace {

void predefine_comm(MPI_Comm handle, const char* name, communicator ranks) {
  auto* made = new comm_object{std::move(ranks)};
  made->name = name;
  predefine(handle, made);
}

void describe_environment(int size) {
  object_of<info_object>(MPI_INFO_ENV).entries = {{"command", program_invocation_name},
                                                  {"maxprocs", std::to_string(size)},
                                                  {"mpi_memory_alloc_kinds", "mpi,system"}};
}

/// Waits until all living ranks have called `MPI_Finalize` too, or one of them has needed this rank
/// in `MPI_COMM_WORLD`. Meanwhile every rank that waits for this one finds it gone.
void await_all_ranks(process_state& ours) {
  const communicator& world = comm_of(MPI_COMM_WORLD).ranks;
  // Unlike a barrier, an agreement still works after a death, a mismatch or a revocation.
  auto all_came = world.agree(0, key{internal_bit});
  registration<const communicator>::for_each([&](const communicator& each) {
    if (&each != &world)
      ours.abstentions.push_back(each.abstain());
  });
  auto from_world = world.abstain();
  auto outcome = all_came.wait();
  if (!outcome && outcome.error().code() == errc::peer_left)
    return;
  must(std::move(outcome));
  // A program that gave its own node may go on using the world, so all ranks first end their
  // abstention from it.
  if (!ours.own) {
    from_world = {};
    must(world.agree(0, key{internal_bit}).wait());
  } else {
    ours.abstentions.push_back(std::move(from_world));
  }
}

namespace calls {

void init_thread(int*, char***, int required, int* provided) {
  auto& ours = this_process();
  if (ours.phase != lifecycle::not_begun)
    fail(MPI_ERR_OTHER, "MPI can be initialised only once");
  ours.thread_level = pointee(provided) =
      std::clamp<int>(required, MPI_THREAD_SINGLE, MPI_THREAD_MULTIPLE);
  ours.main_thread = std::this_thread::get_id();
  if (ours.used == nullptr)
    ours.used = &ours.own.emplace(must(node::start()));
  const auto world = communicator::world(*ours.used);
  if (world.rank() < 0 || world.rank() >= world.size() || ours.used->incarnation() != 0)
    fail(MPI_ERR_OTHER, "this process has joined the job later, and is not in MPI_COMM_WORLD");
  const std::array alone{process{ours.used->rank()}};
  predefine_comm(MPI_COMM_SELF, "MPI_COMM_SELF",
                 must(communicator::of(*ours.used, alone, key{internal_bit}).wait()));
  predefine_comm(MPI_COMM_WORLD, "MPI_COMM_WORLD", world);
  ours.world = &comm_of(MPI_COMM_WORLD).ranks;
  predefine_types();
  describe_environment(world.size());
  listen_for_aborts(*ours.used);
  ours.phase = lifecycle::running;
}

void init(int* argc, char*** argv) {
  int provided = 0;
  init_thread(argc, argv, MPI_THREAD_SINGLE, &provided);
}

void finalize() {
  for (MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD})
    comm_of(handle).delete_attributes();
  release_window_locks();
  for (MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD})
    close_send_buffer(&comm_of(handle));
  close_send_buffer(nullptr);
  auto& ours = this_process();
  end_freed_requests([&] { await_all_ranks(ours); });
  ignore_aborts(*ours.used);
  if (ours.own)
    static_cast<void>(ours.own->stop());
  ours.world = nullptr;
  for (MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD})
    delete std::exchange(predefined_objects[number_of(handle)], nullptr);
  ours.phase = lifecycle::ended;
  ours.own.reset();
}

void initialized(int* flag) {
  pointee(flag) = this_process().phase != lifecycle::not_begun;
}

void finalized(int* flag) {
  pointee(flag) = this_process().phase == lifecycle::ended;
}

void abort(MPI_Comm comm, int code) {
  abort_process(code, fmt::format("MPI_Abort was called with the code {}", code),
                comm == MPI_COMM_SELF ? abort_scope::process : abort_scope::job);
}

void query_thread(int* provided) {
  running_node();
  pointee(provided) = this_process().thread_level;
}

void is_thread_main(int* flag) {
  running_node();
  pointee(flag) = this_process().main_thread == std::this_thread::get_id();
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

namespace tutti::mpi {

result<void> use_node(const node& ours) {
  auto& state = detail::mpi::this_process();
  if (state.phase != detail::mpi::lifecycle::not_begun)
    return tl::unexpected{
        error{errc::invalid_argument, "give MPI a node", "MPI has been initialised already"}};
  state.used = &ours;
  return {};
}

const node* current_node() {
  const auto& state = detail::mpi::this_process();
  return state.phase == detail::mpi::lifecycle::running ? state.used : nullptr;
}

result<communicator> communicator_of(MPI_Comm comm) {
  try {
    return detail::mpi::comm_of(comm).ranks;
  } catch (const detail::mpi::mpi_error& what) {
    return tl::unexpected{error{errc::invalid_argument, "find MPI's communicator", what.cause}};
  }
}

} // namespace tutti::mpi

#include "init_finalize.entries"
