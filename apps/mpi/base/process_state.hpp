#pragma once

#include "apps/mpi/base/object.hpp"

#include <tutti/communicator.hpp>

#include <thread>

namespace tutti::detail::mpi {

/// MPI's own tags, keys and handler IDs have this bit, and the program's tags do not.
inline constexpr std::uint32_t internal_bit = 1U << 31;

/// The tag of the probes that only a cancel is to end. No message has it.
inline constexpr tag unsent_tag{~std::uint32_t{0}};

enum class lifecycle : std::uint8_t { not_begun, running, ended };

/// What the first `MPI_Init` or session sets up. While `node_phase` is `running`, any thread may
/// read it.
struct process_state {
  /// Whether MPI has a node, and whether it has `MPI_COMM_WORLD`.
  std::atomic<lifecycle> node_phase{lifecycle::not_begun};
  std::atomic<lifecycle> world_phase{lifecycle::not_begun};
  /// The node that MPI runs on: `own`, or the one that the program gave to `use_node`.
  const node* used = nullptr;
  std::optional<node> own;
  std::optional<communicator> world;
  /// This process alone, for timers and signals. The program cannot revoke it.
  std::optional<communicator> alone;
  int thread_level = MPI_THREAD_SINGLE;
  std::thread::id main_thread;
  /// While these live, ranks that wait for this finalised one find it gone.
  std::vector<request<void>> abstentions;
};

inline process_state& this_process() {
  return never_destroyed<process_state>();
}

/// Fails unless MPI is running.
inline const node& running_node() {
  const lifecycle phase = this_process().node_phase;
  if (phase != lifecycle::running)
    fail(MPI_ERR_OTHER, "MPI has {}",
         phase == lifecycle::ended ? "been finalised" : "not been initialised");
  return *this_process().used;
}

/// Whether several threads may be in MPI at once.
inline bool is_multithreaded() {
  return this_process().thread_level == MPI_THREAD_MULTIPLE;
}

} // namespace tutti::detail::mpi
