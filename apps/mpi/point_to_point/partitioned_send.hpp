#pragma once

#include <tutti/node.hpp>

namespace tutti::detail::mpi {

/// Between these two calls, partitioned sends hear when their receives are started.
void listen_for_partitioned_receives(const node& ours);
void ignore_partitioned_receives(const node& ours);

} // namespace tutti::detail::mpi
