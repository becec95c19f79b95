// MPI's start and end.

#include "apps/mpi/core/datatype.hpp"
#include "apps/mpi/core/request.hpp"

#include <tutti/mpi.hpp>

#include <climits>

#include <cerrno>
#include <thread>

#include <unistd.h>

namespace tutti::detail::mpi {

namespace {

enum class life : std::uint8_t { not_begun, running, ended };

struct process_state {
  std::atomic<life> phase{life::not_begun};
  const node* used = nullptr;
  std::optional<node> own;
  int thread_level = MPI_THREAD_SINGLE;
  std::thread::id main_thread;
  std::vector<request<void>> abstentions;
};

process_state& state() {
  return lasting<process_state>();
}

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

double seconds(std::chrono::steady_clock::duration span) {
  return std::chrono::duration<double>{span}.count();
}

/// Waits until the ranks that live have come to `MPI_Finalize` too, or one of them has needed this
/// one in `MPI_COMM_WORLD`. Meanwhile all who wait for this rank find it gone.
void part_from_the_others(process_state& ours) {
  const communicator& world = comm_of(MPI_COMM_WORLD).ranks;
  // Unlike a barrier, an agreement still works after a death, a mismatch or a revocation.
  auto all_came = world.agree(0, key{internal_bit});
  ours.abstentions = open_communicator::abstain_from_all_but(world);
  auto from_world = world.abstain();
  auto outcome = all_came.wait();
  if (!outcome && outcome.error().code() == errc::peer_left)
    return;
  must(std::move(outcome));
  // The program may go on with the world of its own node, once nobody abstains from that.
  if (!ours.own) {
    from_world = {};
    must(world.agree(0, key{internal_bit}).wait());
  } else {
    ours.abstentions.push_back(std::move(from_world));
  }
}

namespace calls {

void init_thread(int*, char***, int required, int* provided) {
  auto& ours = state();
  if (ours.phase != life::not_begun)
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
  predefine_types();
  describe_environment(world.size());
  obey_aborts(*ours.used);
  ours.phase = life::running;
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
  auto& ours = state();
  end_freed_requests([&] { part_from_the_others(ours); });
  ignore_aborts(*ours.used);
  if (ours.own)
    static_cast<void>(ours.own->stop());
  for (MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD})
    delete std::exchange(predefined_objects[number_of(handle)], nullptr);
  ours.phase = life::ended;
  ours.own.reset();
}

void initialized(int* flag) {
  pointee(flag) = state().phase != life::not_begun;
}

void finalized(int* flag) {
  pointee(flag) = state().phase == life::ended;
}

void abort(MPI_Comm comm, int code) {
  abort_process(code, fmt::format("MPI_Abort was called with the code {}", code),
                comm == MPI_COMM_SELF ? abort_scope::process : abort_scope::job);
}

void query_thread(int* provided) {
  running_node();
  pointee(provided) = state().thread_level;
}

void is_thread_main(int* flag) {
  running_node();
  pointee(flag) = state().main_thread == std::this_thread::get_id();
}

void get_version(int* version, int* subversion) {
  pointee(version) = MPI_VERSION;
  pointee(subversion) = MPI_SUBVERSION;
}

void get_library_version(char* text, int* length) {
  pointee(length) = store_text(text, MPI_MAX_LIBRARY_VERSION_STRING, "Tutti " TUTTI_VERSION);
}

void get_processor_name(char* text, int* length) {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (::gethostname(name.data(), HOST_NAME_MAX) != 0)
    fail(MPI_ERR_OTHER, "cannot get the host's name: {}", std::strerror(errno));
  pointee(length) = store_text(text, MPI_MAX_PROCESSOR_NAME, name.data());
}

void get_hw_resource_info(MPI_Info* into) {
  hand_out(into, make<info_object>());
}

void abi_get_version(int* major, int* minor) {
  pointee(major) = MPI_ABI_VERSION;
  pointee(minor) = MPI_ABI_SUBVERSION;
}

void abi_get_info(MPI_Info* into) {
  hand_out(into, make<info_object>(
                     info_object::pairs{{"mpi_aint_size", std::to_string(sizeof(MPI_Aint))},
                                        {"mpi_count_size", std::to_string(sizeof(MPI_Count))},
                                        {"mpi_offset_size", std::to_string(sizeof(MPI_Offset))}}));
}

void alloc_mem(MPI_Aint size, MPI_Info info, void* into) {
  auto& base = pointee(static_cast<void**>(into));
  if (size < 0)
    fail(MPI_ERR_ARG, "the size is {}", size);
  const auto wish = hint(info, "mpi_minimum_memory_alignment").value_or("");
  const auto alignment = std::max<std::size_t>(std::strtoull(wish.c_str(), nullptr, 10), 64);
  if (const int why = ::posix_memalign(&base, alignment, std::max<MPI_Aint>(size, 1)))
    fail(why == ENOMEM ? MPI_ERR_NO_MEM : MPI_ERR_INFO_VALUE,
         "cannot allocate {} bytes at a multiple of {}", size, alignment);
}

void free_mem(void* base) {
  std::free(base);
}

// The call is there for profiling libraries to replace.
void pcontrol(int) {}

double wtime() {
  return seconds(std::chrono::steady_clock::now().time_since_epoch());
}

double wtick() {
  return seconds(std::chrono::steady_clock::duration{1});
}

} // namespace calls

} // namespace

bool is_running() {
  return state().phase == life::running;
}

const node& running_node() {
  const life phase = state().phase;
  if (phase != life::running)
    fail(MPI_ERR_OTHER, "MPI has {}",
         phase == life::ended ? "been finalised" : "not been initialised");
  return *state().used;
}

bool is_multithreaded() {
  return state().thread_level == MPI_THREAD_MULTIPLE;
}

} // namespace tutti::detail::mpi

namespace tutti::mpi {

result<void> use_node(const node& ours) {
  auto& state = detail::mpi::state();
  if (state.phase != detail::mpi::life::not_begun)
    return tl::unexpected{
        error{errc::invalid_argument, "give MPI a node", "MPI has been initialised already"}};
  state.used = &ours;
  return {};
}

const node* current_node() {
  const auto& state = detail::mpi::state();
  return state.phase == detail::mpi::life::running ? state.used : nullptr;
}

result<communicator> communicator_of(MPI_Comm comm) {
  try {
    return detail::mpi::comm_of(comm).ranks;
  } catch (const detail::mpi::problem& what) {
    return tl::unexpected{error{errc::invalid_argument, "find MPI's communicator", what.cause}};
  }
}

} // namespace tutti::mpi

#include "environment.entries"
