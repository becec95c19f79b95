#pragma once

#include "runtime/bootstrap/bootstrap.hpp"

// Launchers other than `tutti run`: `srun`, `mpirun`, `mpiexec` and their like.

namespace tutti::detail {

/// Fills in `values.launcher_variables` from the environment.
void note_launcher_variables(config& values);

/// The bootstrap of the launcher that those variables tell of. Null if there is none.
result<std::unique_ptr<bootstrap>> foreign_bootstrap(const config& values);

/// As `abort_through_launcher`, if this process has started a node under such a launcher.
bool abort_through_foreign_launcher(int status);

} // namespace tutti::detail
