#include "apps/mpi/environment/shared_node.hpp"

#include "apps/mpi/base/abort.hpp"
#include "apps/mpi/base/info.hpp"
#include "apps/mpi/datatypes/datatype.hpp"
#include "apps/mpi/point_to_point/partitioned_send.hpp"

#include <tutti/mpi.hpp>

#include <cerrno>
#include <cstdlib>

#include <unistd.h>

namespace tutti::detail::mpi {

namespace {

constinit std::mutex starting;
/// The process that has opened the first session, and not a child that it has forked. Else 0.
constinit std::atomic<pid_t> opener{0};
constinit std::atomic<int> open_sessions{0};

void describe_environment(int size) {
  const std::scoped_lock lock{global_mutex};
  object_of<info_object>(MPI_INFO_ENV).entries = {{"command", program_invocation_name},
                                                  {"maxprocs", std::to_string(size)},
                                                  {"mpi_memory_alloc_kinds", "mpi,system"}};
}

// Many programs free their arrays in each step. glibc then gives the top of the heap to the kernel,
// and the next step takes a fault for each page, while the other ranks wait. It keeps twice the
// largest block that it has seen freed, unless the user has set its thresholds; see mallopt(3).
void keep_freed_heap() {
  constexpr std::size_t kept = 8 << 20;
  void* volatile const block = std::malloc(kept / 2);
  std::free(block);
}

// A process that exits in the middle of its work does not leave, and so counts as dead.
void leave_at_exit() {
  auto& ours = this_process();
  if (opener == ::getpid() && open_sessions == 0 && ours.own &&
      ours.world_phase != lifecycle::running)
    static_cast<void>(ours.own->stop());
}

} // namespace

void start_node(int thread_level) {
  const std::scoped_lock lock{starting};
  auto& ours = this_process();
  if (ours.node_phase == lifecycle::ended)
    fail(MPI_ERR_OTHER, "the process has left its job in MPI_Finalize, which it does unless a "
                        "session was opened before");
  if (ours.node_phase == lifecycle::running)
    return;
  ours.thread_level = thread_level;
  ours.main_thread = std::this_thread::get_id();
  if (ours.used == nullptr) {
    ours.used = &ours.own.emplace(must(node::start()));
    keep_freed_heap();
  }
  const auto world = communicator::world(*ours.used);
  if (world.rank() < 0 || world.rank() >= world.size() || ours.used->incarnation() != 0)
    fail(MPI_ERR_OTHER, "this process has joined the job later, and is not in MPI_COMM_WORLD");
  ours.world = world;
  ours.alone = communicator_of_self();
  predefine_types();
  describe_environment(world.size());
  listen_for_aborts(*ours.used);
  listen_for_partitioned_receives(*ours.used);
  ours.node_phase = lifecycle::running;
}

void open_session() {
  // The level cannot rise later, when another part of the program may need it.
  start_node(MPI_THREAD_MULTIPLE);
  ++open_sessions;
  if (opener.exchange(::getpid()) == 0 && std::atexit(leave_at_exit) != 0)
    fail(MPI_ERR_NO_MEM, "out of memory");
}

void close_session() {
  --open_sessions;
}

bool has_had_sessions() {
  return opener != 0;
}

bool has_open_sessions() {
  return open_sessions != 0;
}

void stop_node() {
  const std::scoped_lock lock{starting};
  auto& ours = this_process();
  ignore_aborts(*ours.used);
  ignore_partitioned_receives(*ours.used);
  if (ours.own)
    static_cast<void>(ours.own->stop());
  ours.node_phase = lifecycle::ended;
  ours.world.reset();
  ours.alone.reset();
}

communicator communicator_of_self() {
  const node& used = *this_process().used;
  return must(communicator::of(used, std::array{process{used.rank()}}, key{internal_bit}).wait());
}

} // namespace tutti::detail::mpi

namespace tutti::mpi {

result<void> use_node(const node& ours) {
  auto& state = detail::mpi::this_process();
  if (state.node_phase != detail::mpi::lifecycle::not_begun)
    return tl::unexpected{
        error{errc::invalid_argument, "give MPI a node", "MPI has been initialised already"}};
  state.used = &ours;
  return {};
}

const node* current_node() {
  const auto& state = detail::mpi::this_process();
  return state.node_phase == detail::mpi::lifecycle::running ? state.used : nullptr;
}

} // namespace tutti::mpi
