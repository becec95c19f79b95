#pragma once

#include "runtime/bootstrap/bootstrap.hpp"

// Launchers other than `tutti run`: `srun`, `mpirun`, `mpiexec` and their like.

namespace tutti::detail {

/// The bootstrap of the launcher that `values.launcher_variables` show. Null if there is none.
result<std::unique_ptr<bootstrap>> external_bootstrap(const config& values);

/// As `abort_through_launcher`, if this process has started a node under such a launcher.
bool abort_through_external_launcher(int status);

} // namespace tutti::detail
