#pragma once

// A rank's side of `launcher_protocol.hpp`, and what a process remembers of `tutti run` from one
// node to the next. Any thread may call these.

#include "runtime/bootstrap/bootstrap.hpp"

namespace tutti::detail {

/// The bootstrap through the socket `values.launcher_fd`.
result<std::unique_ptr<bootstrap>> tutti_run_bootstrap(const config& values);

/// Whether `fd` is a socket of `tutti run`.
bool leads_to_tutti_run(int fd);

/// Keeps the socket for `abort_through_launcher`.
void remember_tutti_run(int fd);

/// Makes this process's next node join the running job, as that of a restarted process does.
void note_expulsion();

} // namespace tutti::detail
