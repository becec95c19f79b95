#pragma once

#include <array>
#include <cstdlib>
#include <string_view>

// The variables by which launchers other than `tutti run` make themselves known.

namespace tutti::detail {

/// Empty if the variable is not set.
inline std::string_view environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// The variables of PMIx and PMI-1, and those that tell one launch from another.
inline constexpr std::array protocol_variables{
    "PMIX_RANK", "PMIX_NAMESPACE", "PMI_FD", "PMI_RANK", "PMI_SIZE", "PMI_PORT", "SLURM_STEP_ID"};

/// A variable which shows that a launcher has started several processes. That is an error unless
/// the launcher also offers a protocol that we speak.
struct launcher_hint {
  /// Holds the number of processes if `is_size`, else this process's rank.
  const char* variable;
  bool is_size;
  const char* launcher;
  const char* advice;
};

inline constexpr auto advise_address = "give it PMIx, or set TUTTI_ADDRESS, TUTTI_RANK, TUTTI_SIZE "
                                       "and TUTTI_SECRET_FILE";

/// Launchers run inside each other's jobs, so the innermost kinds come first.
inline constexpr auto launcher_hints = std::to_array<launcher_hint>({
    {"WORLD_SIZE", true, "torchrun or its like",
     "set TUTTI_TORCH_VARIABLES=true and TUTTI_SECRET_FILE"},
    {"HOROVOD_SIZE", true, "horovodrun", advise_address},
    {"OMPI_COMM_WORLD_SIZE", true, "mpirun", "let PMIx's variables reach the program"},
    {"MV2_COMM_WORLD_SIZE", true, "mpirun_rsh", "use mpiexec"},
    {"MPIRUN_NPROCS", true, "mpirun_rsh", "use mpiexec"},
    {"JSM_NAMESPACE_SIZE", true, "jsrun", advise_address},
    {"MP_PROCS", true, "poe", advise_address},
    {"FLUX_JOB_SIZE", true, "Flux", "give it -o pmi=simple"},
    {"SLURM_STEP_NUM_TASKS", true, "srun", "give it --mpi=pmix or --mpi=pmi2"},
    {"PALS_LOCAL_SIZE", true, "PALS", advise_address},
    {"PMI_SIZE", true, "the launcher", advise_address},
    {"PALS_RANKID", false, "PALS", advise_address},
    {"ALPS_APP_PE", false, "aprun", advise_address},
    {"PMI_RANK", false, "the launcher", advise_address},
    {"PMI_ID", false, "the launcher", advise_address},
});

} // namespace tutti::detail
