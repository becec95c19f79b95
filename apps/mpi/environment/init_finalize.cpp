// How `MPI_COMM_WORLD` begins and ends in a process.

#include "apps/mpi/base/abort.hpp"
#include "apps/mpi/environment/shared_node.hpp"
#include "apps/mpi/point_to_point/buffered_send.hpp"
#include "apps/mpi/requests/request.hpp"
#include "apps/mpi/windows/window.hpp"

#include <tutti/mpi.hpp>

namespace tutti::detail::mpi {

namespace {

void predefine_comm(MPI_Comm handle, const char* name, communicator ranks) {
  auto* made = new comm_object{std::move(ranks)};
  made->name = name;
  predefine(handle, made);
}

/// Waits until all living ranks have called `MPI_Finalize` too, or one of them has needed this rank
/// in `MPI_COMM_WORLD`. Meanwhile every rank that waits for this one finds it gone.
void await_all_ranks(process_state& ours) {
  const communicator& world = comm_of(MPI_COMM_WORLD).ranks;
  // Unlike a barrier, an agreement still works after a death, a mismatch or a revocation.
  auto all_came = world.agree(0, key{internal_bit});
  registration<const communicator>::for_each([&](const communicator& each) {
    // An open session may go on using any of them.
    if (&each != &world && !has_open_sessions())
      ours.abstentions.push_back(each.abstain());
  });
  auto from_world = world.abstain();
  auto outcome = all_came.wait();
  if (!outcome && outcome.error().code() == errc::peer_left)
    return;
  must(std::move(outcome));
  // A node that stays may go on using the world, so all ranks first end their abstention from it.
  if (!ours.own || has_had_sessions()) {
    from_world = {};
    must(world.agree(0, key{internal_bit}).wait());
  } else {
    ours.abstentions.push_back(std::move(from_world));
  }
}

namespace calls {

void init_thread(int*, char***, int required, int* provided) {
  auto& ours = this_process();
  if (ours.world_phase != lifecycle::not_begun)
    fail(MPI_ERR_OTHER, "MPI can be initialised only once");
  int& level = pointee(provided);
  start_node(std::clamp<int>(required, MPI_THREAD_SINGLE, MPI_THREAD_MULTIPLE));
  level = ours.thread_level;
  ours.main_thread = std::this_thread::get_id();
  predefine_comm(MPI_COMM_SELF, "MPI_COMM_SELF", communicator_of_self());
  predefine_comm(MPI_COMM_WORLD, "MPI_COMM_WORLD", *ours.world);
  ours.world_phase = lifecycle::running;
}

void init(int* argc, char*** argv) {
  int provided = 0;
  init_thread(argc, argv, MPI_THREAD_SINGLE, &provided);
}

void finalize() {
  for (MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD})
    comm_of(handle).delete_attributes();
  if (!has_open_sessions())
    release_window_locks();
  for (MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD})
    close_send_buffer(&comm_of(handle));
  close_send_buffer(nullptr);
  auto& ours = this_process();
  end_freed_requests(nullptr, [&] { await_all_ranks(ours); });
  if (!has_had_sessions())
    stop_node();
  for (MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD})
    delete std::exchange(predefined_objects[number_of(handle)], nullptr);
  ours.world_phase = lifecycle::ended;
  if (ours.node_phase == lifecycle::ended)
    ours.own.reset();
}

void initialized(int* flag) {
  pointee(flag) = this_process().world_phase != lifecycle::not_begun;
}

void finalized(int* flag) {
  pointee(flag) = this_process().world_phase == lifecycle::ended;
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

result<communicator> communicator_of(MPI_Comm comm) {
  try {
    return detail::mpi::comm_of(comm).ranks;
  } catch (const detail::mpi::mpi_error& what) {
    return tl::unexpected{error{errc::invalid_argument, "find MPI's communicator", what.cause}};
  }
}

} // namespace tutti::mpi

#include "init_finalize.entries"
