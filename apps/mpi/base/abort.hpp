#pragma once

// How one rank ends itself or the whole job.

#include <tutti/node.hpp>

#include <string_view>

namespace tutti::detail::mpi {

enum class abort_scope : std::uint8_t { process, job };

/// Prints `why` and exits. With the scope `job`, the other ranks exit too.
[[noreturn]] void abort_process(int status, std::string_view why, abort_scope scope);

/// Between these two calls, the process exits when a rank that has no launcher aborts the job.
void listen_for_aborts(const node& ours);
void ignore_aborts(const node& ours);

} // namespace tutti::detail::mpi
